//! Schedules that have lost data or broken sessions in ZooKeeper and its relatives.

use zabra_jute::CreateMode::{Ephemeral, EphemeralSequential, Persistent, PersistentSequential};
use zabra_jute::{
    Acl, Create, ErrorCode, EventType, List, Multi, OpCode, Reply, Request, SetWatches, Step, perms,
};
use zabra_service::Settings;
use zabra_sim::{Cluster, Delay, Shape};
use zabra_tree::{Builder, Options, SessionId, StoredStat, Tree, Znode};
use zabra_zab::{Control, Message};

use crate::script::{MOMENT, PATIENCE, Script, TIMEOUT, create, get, set};
use crate::wire::Credentials;
use crate::world::{Link, World, hello};

impl Script {
    fn restart_all(&mut self) {
        for server in self.cluster.shape.servers() {
            self.cluster.power_loss(server);
        }
        self.cluster.start_all();
    }

    fn assert_replicas_agree(&mut self) {
        self.settle();
        let digests = self.followers.map(|follower| self.tree(follower).digest());
        assert_eq!(digests, [self.tree(self.leader).digest(); 2]);
    }
}

#[test]
fn scenario_12_a_snapshot_taken_under_writes_is_the_state_at_one_zxid() {
    let mut script = Script::new();
    let [restarted, wiped] = script.followers;
    let (link, _) = script.open(script.leader);
    script.must(link, create("/pairs", Persistent));
    for round in 0..60 {
        match round {
            10 => script.cluster.control(restarted, Control::Snapshot),
            20 => script.cluster.wipe(wiped),
            21 => script.cluster.start(wiped),
            _ => {}
        }
        let pair = [PersistentSequential, EphemeralSequential]
            .map(|mode| Step::Create(Create::new(b"/pairs/", b"", mode)));
        (0..3).for_each(|_| {
            script.send(
                link,
                Request::Multi {
                    steps: Multi::new(&pair),
                },
            )
        });
        (0..3).for_each(|_| assert_eq!(script.next(link).error(), None));
    }
    script.settle();
    script.cluster.power_loss(restarted);
    script.cluster.start(restarted);
    script.assert_replicas_agree();
    for server in script.followers {
        assert!(
            !script
                .cluster
                .inspect(server)
                .snapshots()
                .unwrap()
                .is_empty()
        );
        assert_eq!(
            script
                .tree(server)
                .node(b"/pairs")
                .unwrap()
                .stat()
                .num_children,
            360
        );
        assert_eq!(script.tree(server).counters().ephemerals, 180);
    }
}

#[test]
fn scenario_15_an_ephemeral_create_ordered_behind_expiry_fails() {
    // The link is given so long that the create is still on it when the session expires.
    let mut shape = Shape::new(3, 0);
    (shape.settings.silence, shape.settings.sync_limit) = (TIMEOUT * 2, TIMEOUT * 2);
    let mut script = Script::with(Settings::default(), shape);
    let (leader, [host, _]) = (script.leader, script.followers);
    let (link, session) = script.open(host);
    script.cluster.cut_one_way(host, leader);
    script.send(link, create("/late", Ephemeral));
    script.cluster.run_for(TIMEOUT * 3 / 2);
    assert!(script.tree(leader).session(SessionId(session.id)).is_none());
    let expired_at = script.cluster.committed();
    script.cluster.heal();
    assert!(
        script
            .cluster
            .run_until(PATIENCE, |cluster| cluster.committed() > expired_at)
    );
    script.assert_replicas_agree();
    assert!(!script.exists(leader, "/late"));
}

#[test]
fn scenario_15_an_upgrade_precedes_its_create_and_a_close_removes_both() {
    let settings = Settings {
        local_sessions: true,
        upgrade_local_sessions: true,
        ..Settings::default()
    };
    let mut script = Script::with(settings, Shape::new(3, 0));
    let (link, _) = script.open(script.followers[0]);
    script.send(link, create("/mine", Ephemeral));
    script.send(link, Request::CloseSession);
    script.send(link, create("/too-late", Ephemeral));
    assert_eq!(
        [script.next(link).error(), script.next(link).error()],
        [None, None]
    );
    assert!(script.closes(link));
    script.assert_replicas_agree();
    let counters = script.tree(script.leader).counters();
    assert_eq!((counters.sessions, counters.ephemerals), (0, 0));
}

#[test]
fn scenario_16_a_write_from_a_superseded_connection_is_refused() {
    let mut script = Script::new();
    let (leader, [first, second]) = (script.leader, script.followers);
    let (old, session) = script.open(first);
    script.must(old, create("/a", Persistent));
    script.cluster.cut(first, leader);
    script.send(old, set("/a", b"old"));
    let new = script.resume(second, &session).unwrap();
    let written = script.must(new, set("/a", b"new")).header.zxid;
    script.cluster.heal();
    assert!(script.closes(old));
    script.settle();
    assert!(
        script.cluster.committed().0 as i64 > written,
        "the old write reached the leader"
    );
    assert_eq!(script.must(new, get("/a", false)).data().0, b"new");
}

#[test]
fn scenario_16_a_resume_that_arrives_last_closes_the_other_connection() {
    let mut script = Script::new();
    let (leader, [first, second]) = (script.leader, script.followers);
    let (_, session) = script.open(leader);
    script.cluster.run_for(MOMENT);
    script.cluster.cut(first, leader);
    let abandoned = script
        .world()
        .dial(first, hello(Some(&session), 0, TIMEOUT));
    script.cluster.run_for(MOMENT);
    script.world().wire(abandoned).hung_up = true;
    let current = script.resume(second, &session).unwrap();
    script.cluster.heal();
    assert!(script.closes(current));
    let again = script.resume(second, &session).unwrap();
    script.must(again, create("/alive", Ephemeral));
}

/// A session on the second follower, which is sent no further entries.
fn session_on_a_lagging_server(mut shape: Shape) -> (Script, Link, Credentials) {
    (shape.settings.sync_limit, shape.settings.window_bytes) = (TIMEOUT * 3, 1);
    let mut script = Script::with(Settings::default(), shape);
    let lagging = script.followers[1];
    let (link, session) = script.open(lagging);
    script.cluster.set_disk_stalled(lagging, true);
    script.must(link, create("/fills-the-window", Persistent));
    (script, link, session)
}

#[test]
fn scenario_16_a_resume_that_the_leader_has_yet_to_apply_ends_the_old_lease() {
    let mut shape = Shape::new(3, 0);
    (shape.settings.prompt_entries, shape.settings.silence) = (0, TIMEOUT);
    let (mut script, link, session) = session_on_a_lagging_server(shape);
    let (leader, late) = (script.leader, script.followers[0]);
    script.cluster.run_for(MOMENT);
    script.world().dial(late, hello(Some(&session), 0, TIMEOUT));
    let has_put_off = |it: &Cluster<World>| it.node(leader).unwrap().waits_for_sending();
    assert!(script.cluster.run_until(PATIENCE, has_put_off));
    script.cluster.set_paused(leader, true);
    script.cluster.run_for(TIMEOUT / 5);
    // It wakes slowly, so that the heartbeats sent meanwhile reach it before its next turn.
    let usual = std::mem::replace(
        &mut script.cluster.shape.stage,
        Delay::micros(300_000, 300_000),
    );
    script.cluster.set_paused(leader, false);
    script.cluster.shape.stage = usual;
    script.cluster.run_for(TIMEOUT / 10);
    script.send(link, Request::Ping);
    assert!(script.closes(link));
}

#[test]
fn scenario_16_a_resume_that_commits_during_a_handover_ends_the_old_lease() {
    let mut shape = Shape::new(3, 0);
    shape.settings.silence = TIMEOUT;
    let (mut script, link, session) = session_on_a_lagging_server(shape);
    let (leader, [late, lagging]) = (script.leader, script.followers);
    script.cluster.set_disk_stalled(late, true);
    script.world().dial(late, hello(Some(&session), 0, TIMEOUT));
    script.cluster.run_for(MOMENT);
    let handover = Control::TransferLeadership(Some(lagging));
    script.cluster.control(leader, handover);
    script.cluster.run_for(MOMENT);
    script.cluster.set_disk_stalled(late, false);
    script.cluster.run_for(TIMEOUT / 2);
    script.send(link, Request::Ping);
    assert!(script.closes(link));
}

#[test]
fn scenario_16_a_server_that_lags_behind_a_late_resume_stops_answering() {
    let (mut script, link, session) = session_on_a_lagging_server(Shape::new(3, 0));
    let late = script.followers[0];
    let abandoned = script.resume(late, &session).unwrap();
    script.world().wire(abandoned).hung_up = true;
    // The history fails the test if any of these is answered too close to the expiry.
    for _ in 0..12 {
        script.send(link, Request::Ping);
        script.cluster.run_for(TIMEOUT / 8);
    }
    assert!(script.world().peek(link).closed);
    assert_eq!(script.tree(script.leader).counters().sessions, 0);
}

#[test]
fn scenario_17_a_lagging_server_catches_up_before_it_restores_watches() {
    let mut script = Script::new();
    let (leader, [lagging, _]) = (script.leader, script.followers);
    let (link, session) = script.open(leader);
    for path in ["/data", "/gone", "/parent", "/quiet"] {
        script.must(link, create(path, Persistent));
    }
    script.settle();
    script.cluster.cut(leader, lagging);
    let seen = script.must(link, set("/quiet", b"seen")).header.zxid;
    let (other, _) = script.open(leader);
    script.must(other, set("/data", b"missed"));
    script.must(
        other,
        Request::Delete {
            path: Some(b"/gone"),
            version: -1,
        },
    );
    script.must(other, create("/parent/new", Persistent));

    let link = script
        .world()
        .dial(lagging, hello(Some(&session), seen, TIMEOUT));
    script.cluster.run_for(MOMENT);
    assert!(script.world().peek(link).received.is_empty());
    script.cluster.heal();
    script.next_bytes(link).unwrap();
    let paths = |paths: &[&'static str]| {
        paths
            .iter()
            .map(|path| Some(path.as_bytes()))
            .collect::<Vec<_>>()
    };
    let (data, exist, child) = (
        paths(&["/quiet", "/data", "/gone"]),
        paths(&["/parent/new"]),
        paths(&["/parent"]),
    );
    let watches = SetWatches {
        relative_zxid: seen,
        data: List::new(&data),
        exist: List::new(&exist),
        child: List::new(&child),
    };
    script.send(link, Request::SetWatches { watches });
    assert_eq!(script.next(link).event(), (EventType::DataChanged, "/data"));
    assert_eq!(script.next(link).event(), (EventType::Deleted, "/gone"));
    assert_eq!(
        script.next(link).event(),
        (EventType::Created, "/parent/new")
    );
    assert_eq!(
        script.next(link).event(),
        (EventType::ChildrenChanged, "/parent")
    );
    assert_eq!(script.next(link).reply(OpCode::SetWatches), Reply::Empty);
    assert_eq!(
        script.call(link, set("/quiet", b"now")).event(),
        (EventType::DataChanged, "/quiet")
    );
}

#[test]
fn scenario_17_a_client_that_has_seen_more_than_the_history_is_refused() {
    let mut script = Script::new();
    let link = script
        .cluster
        .workload
        .dial(script.leader, hello(None, i64::MAX, TIMEOUT));
    assert!(script.closes(link));
}

/// A tree whose `/worn` is two writes from version -1, and one child from its counter's end.
fn worn_tree() -> Tree {
    let mut builder = Builder::new(Options::default(), 0);
    let fresh = Tree::new(Options::default());
    let copy = |path: &[u8], node: Znode<'_>| {
        builder.add_node(path, node.data(), node.stored_stat(), node.acl().encoded())
    };
    fresh.walk(copy).unwrap();
    let root = fresh.node(b"/").unwrap();
    let stat = StoredStat {
        version: -3,
        creations: i32::MAX - 1,
        ..root.stored_stat()
    };
    builder
        .add_node(b"/worn", None, stat, root.acl().encoded())
        .unwrap();
    builder.finish().unwrap()
}

#[test]
fn scenario_18_counters_at_their_ends_agree_on_all_replicas_and_after_replay() {
    let mut world = World::new(Settings::default());
    world.first_state = Some(worn_tree);
    let mut script = Script::of(world, Shape::new(3, 0));
    let (link, _) = script.open(script.followers[0]);
    for version in [-2, 0, 1] {
        let frame = script.call(link, set("/worn", b""));
        std::assert_matches!(frame.reply(OpCode::SetData), Reply::Stat(stat) if stat.version == version);
    }
    (0..2).for_each(|_| script.send(link, create("/worn/", PersistentSequential)));
    assert_eq!(
        script.next(link).reply(OpCode::Create),
        Reply::Path(Some(b"/worn/2147483646"))
    );
    assert_eq!(script.next(link).error(), Some(ErrorCode::BadArguments));
    script.must(link, create("/worn/plain", Persistent));
    let stat = script.must(link, get("/worn", false)).data().1;
    script.restart_all();
    script.assert_replicas_agree();
    assert_eq!(
        script.tree(script.leader).node(b"/worn").unwrap().stat(),
        stat
    );
}

#[test]
fn scenario_19_a_session_with_megabytes_of_ephemerals_closes_in_a_small_entry() {
    let mut script = Script::new();
    let (link, session) = script.open(script.followers[0]);
    let long = "x".repeat(10_000);
    (0..300).for_each(|number| script.send(link, create(&format!("/{number}{long}"), Ephemeral)));
    (0..300).for_each(|_| assert_eq!(script.next(link).error(), None));
    script.world().history.note_closing(session.id);
    let (leader, before) = (script.leader, script.cluster.committed());
    script.must(link, Request::CloseSession);
    assert_eq!(script.cluster.committed(), before.plus(1));
    script.restart_all();
    script.assert_replicas_agree();
    assert_eq!(script.tree(leader).counters().ephemerals, 0);
}

#[test]
fn scenario_20_a_leader_that_wakes_up_deposed_expires_nobody() {
    let mut script = Script::new();
    let (sleeper, [host, _]) = (script.leader, script.followers);
    let (steady, _) = script.open(host);
    let (_, mover) = script.open(sleeper);
    script.must(steady, create("/lock", Ephemeral));
    script.cluster.set_paused(sleeper, true);
    let moved = script.resume(host, &mover).unwrap();
    for round in 0..12 {
        if round == 8 {
            script.cluster.set_paused(sleeper, false);
        }
        script.keep_alive(steady, TIMEOUT / 4);
        script.must(moved, Request::Ping);
    }
    script.assert_replicas_agree();
    assert_eq!(script.tree(sleeper).counters().sessions, 2);
    assert!(script.exists(sleeper, "/lock"));
}

#[test]
fn scenario_20_a_wall_clock_jump_expires_nobody() {
    let mut script = Script::new();
    let (link, _) = script.open(script.followers[0]);
    for jump_ms in [86_400_000, -200_000_000] {
        for server in script.cluster.shape.servers() {
            script.cluster.jump_wall_clock(server, jump_ms);
        }
        script.cluster.run_for(TIMEOUT / 2);
        script.must(link, Request::Ping);
    }
}

#[test]
fn scenario_20_a_new_leader_grants_a_full_timeout() {
    let mut script = Script::new();
    let (_, session) = script.open(script.leader);
    script.cluster.run_for(TIMEOUT * 7 / 8);
    script.cluster.kill(script.leader);
    script.cluster.run_for(TIMEOUT * 7 / 8);
    assert!(script.resume(script.followers[0], &session).is_some());
}

#[test]
fn scenario_33_outcomes_that_rest_on_uncommitted_entries_are_the_same_everywhere() {
    let mut script = Script::new();
    let (leader, [slow, _]) = (script.leader, script.followers);
    let (owner, session) = script.open(leader);
    let (rival, _) = script.open(leader);
    script.must(owner, create("/lock", Ephemeral));
    script.must(owner, create("/guarded", Persistent));
    script.world().history.note_closing(session.id);
    script.cluster.hold(leader, slow, |_: &Message| true);
    script
        .cluster
        .shape
        .servers()
        .into_iter()
        .for_each(|server| script.cluster.set_disk_stalled(server, true));
    let acl = [Acl::new(perms::READ, "world", "anyone")];
    script.send(
        owner,
        Request::SetAcl {
            path: Some(b"/guarded"),
            acl: List::new(&acl),
            version: -1,
        },
    );
    script.send(owner, Request::CloseSession);
    script.cluster.run_for(MOMENT);
    script.send(rival, set("/guarded", b"denied"));
    script.send(rival, create("/lock", Ephemeral));
    script.cluster.run_for(MOMENT);
    assert!(
        script.world().peek(owner).received.is_empty(),
        "nothing has committed"
    );
    script
        .cluster
        .shape
        .servers()
        .into_iter()
        .for_each(|server| script.cluster.set_disk_stalled(server, false));
    assert_eq!(
        [script.next(rival).error(), script.next(rival).error()],
        [Some(ErrorCode::NoAuth), None]
    );
    script.cluster.heal();
    script.assert_replicas_agree();
}

#[test]
fn scenario_34_a_deposed_leader_forgets_what_it_had_prepared() {
    let mut script = Script::new();
    let (deposed, [other, _]) = (script.leader, script.followers);
    let (stranded, session) = script.open(deposed);
    script.settle();
    script.cluster.isolate(&[deposed]);
    script.send(stranded, create("/phantom", Persistent));
    script.cluster.run_for(TIMEOUT / 2);
    let link = script.resume(other, &session).unwrap();
    script.cluster.heal();
    script.settle();
    let successor = script.cluster.leader().unwrap();
    script
        .cluster
        .control(successor, Control::TransferLeadership(Some(deposed)));
    assert!(
        script
            .cluster
            .run_until(PATIENCE, |cluster| cluster.leader() == Some(deposed))
    );
    assert_eq!(
        script
            .call(link, create("/phantom/child", Persistent))
            .error(),
        Some(ErrorCode::NoNode)
    );
    script.must(link, create("/phantom", Persistent));
    script.assert_replicas_agree();
}
