//! Sessions through elections, partitions and the server's other modes.

use std::time::Duration;

use zabra_jute::CreateMode::{Ephemeral, Persistent};
use zabra_jute::{ConnectRequest, Create, CreateMode, ErrorCode, OpCode, Request};
use zabra_service::{Availability, Settings};
use zabra_sim::{Cluster, Shape};
use zabra_zab::{Control, ServerId};

use crate::script::{MOMENT, Script, TIMEOUT, create, get, set};
use crate::wire::Credentials;
use crate::world::{Link, World, hello};

#[test]
fn writes_and_a_handshake_wait_out_an_election() {
    let mut script = Script::new();
    let host = script.followers[0];
    let (link, _) = script.open(host);
    script.must(link, create("/a", Persistent));
    (0..10).for_each(|_| script.send(link, set("/a", b"")));
    script.cluster.power_loss(script.leader);
    script.cluster.run_for(Duration::from_millis(300));
    script.open(host);
    (0..10).for_each(|_| assert_eq!(script.next(link).error(), None));
    assert_eq!(script.must(link, get("/a", false)).data().1.version, 10);
}

#[test]
fn a_cut_off_server_goes_silent_and_then_closes() {
    let mut script = Script::new();
    let host = script.followers[0];
    let (link, _) = script.open(host);
    script.cluster.isolate(&[host]);
    let cut_at = script.cluster.time();
    script.cluster.run_for(TIMEOUT / 8);
    script.must(link, Request::Ping);
    script.cluster.run_for(TIMEOUT / 8 + MOMENT);
    script.send(link, Request::Ping);
    assert!(script.closes(link));
    assert!(script.cluster.time() - cut_at <= TIMEOUT / 2 + 3 * MOMENT);
    assert_eq!(
        script.service(host).summary().availability,
        Availability::NotServing
    );
}

#[test]
fn a_silent_session_expires_on_time() {
    let mut script = Script::new();
    let (link, session) = script.open(script.followers[0]);
    script.must(link, create("/lock", Ephemeral));
    script.cluster.run_for(TIMEOUT - MOMENT);
    assert!(script.exists(script.leader, "/lock"));
    script.cluster.run_for(4 * MOMENT);
    assert!(!script.exists(script.leader, "/lock"));
    assert!(script.closes(link));
    assert_eq!(script.resume(script.leader, &session), None);
}

/// A session on a follower, with enough ephemeral nodes for a close of fifty steps.
fn large_session() -> (Script, Link, Credentials) {
    let mut settings = Settings::default();
    settings.tree.deletions_per_entry = 2;
    let mut script = Script::with(settings, Shape::new(3, 0));
    let (link, session) = script.open(script.followers[0]);
    for number in 0..100 {
        script.must(link, create(&format!("/{number}"), Ephemeral));
    }
    (script, link, session)
}

fn ephemerals_on(cluster: &Cluster<World>, server: ServerId) -> u64 {
    let service = cluster.node(server).unwrap().machine();
    service.tree().counters().ephemerals
}

#[test]
fn closing_a_large_session_is_answered_once_its_nodes_are_gone_and_lets_writes_pass() {
    let (mut script, link, session) = large_session();
    script.world().history.note_closing(session.id);
    let host = script.followers[0];
    let (other, _) = script.open(host);
    script.send(link, Request::CloseSession);
    assert!(
        script
            .cluster
            .run_until(TIMEOUT, |it| ephemerals_on(it, host) < 100)
    );
    script.must(other, create("/between", Persistent));
    assert!(ephemerals_on(&script.cluster, host) > 0);
    assert_eq!(script.next(link).error(), None);
    assert_eq!(ephemerals_on(&script.cluster, host), 0);
    assert!(script.closes(link));
}

#[test]
fn the_expiry_of_a_large_session_outlives_its_leader_and_cannot_be_undone() {
    let (mut script, link, session) = large_session();
    let survivor = script.followers[1];
    assert!(
        script
            .cluster
            .run_until(2 * TIMEOUT, |it| ephemerals_on(it, survivor) < 100)
    );
    script.cluster.power_loss(script.leader);
    assert!(ephemerals_on(&script.cluster, survivor) > 50);
    assert_eq!(script.resume(survivor, &session), None);
    assert!(script.closes(link));
    script.cluster.run_for(TIMEOUT / 4);
    assert_eq!(ephemerals_on(&script.cluster, survivor), 0);
    assert_eq!(script.tree(survivor).counters().sessions, 0);
}

#[test]
fn a_client_that_hears_of_its_expiry_can_create_all_its_nodes_again() {
    let (mut script, _, session) = large_session();
    let host = script.followers[1];
    assert!(
        script
            .cluster
            .run_until(2 * TIMEOUT, |it| ephemerals_on(it, host) < 100)
    );
    assert_eq!(script.resume(host, &session), None);
    let (link, _) = script.open(host);
    for number in (0..100).rev() {
        script.must(link, create(&format!("/{number}"), Ephemeral));
    }
}

#[test]
fn a_large_session_goes_on_closing_after_all_servers_restart_from_snapshots() {
    let (mut script, _, session) = large_session();
    let (host, servers) = (script.followers[1], script.cluster.shape.servers());
    assert!(
        script
            .cluster
            .run_until(2 * TIMEOUT, |it| ephemerals_on(it, host) < 100)
    );
    for &id in &servers {
        script.cluster.control(id, Control::Snapshot);
    }
    assert!(script.cluster.run_until(TIMEOUT, |it| {
        let counters = |id| it.node(id).unwrap().report().counters;
        (servers.iter()).all(|&id| counters(id).last_snapshot.is_some())
    }));
    assert!(ephemerals_on(&script.cluster, host) > 20);
    servers.iter().for_each(|&id| script.cluster.power_loss(id));
    script.cluster.start_all();
    assert_eq!(script.resume(host, &session), None);
    assert_eq!(ephemerals_on(&script.cluster, host), 0);
    assert_eq!(script.tree(host).counters().sessions, 0);
}

#[test]
fn a_wrong_password_disturbs_nobody() {
    let mut script = Script::new();
    let (link, session) = script.open(script.leader);
    let forged = Credentials {
        password: [7; 16],
        ..session
    };
    for server in script.cluster.shape.servers() {
        assert_eq!(script.resume(server, &forged), None);
    }
    script.must(link, create("/mine", Ephemeral));
}

#[test]
fn a_local_session_takes_no_zxid_and_resumes_only_on_its_server() {
    let mut script = Script::with(
        Settings {
            local_sessions: true,
            ..Settings::default()
        },
        Shape::new(3, 0),
    );
    let (host, before) = (script.followers[0], script.cluster.committed());
    let (old, session) = script.open(host);
    let link = script.resume(host, &session).unwrap();
    assert!(script.closes(old));
    assert_eq!(script.cluster.committed(), before);
    script.must(link, create("/plain", Persistent));
    assert_eq!(
        script.call(link, create("/lock", Ephemeral)).error(),
        Some(ErrorCode::EphemeralOnLocalSession)
    );
    assert_eq!(script.resume(script.leader, &session), None);
    assert!(script.closes(link));
    assert_eq!(script.service(host).summary().local_sessions, 0);
}

#[test]
fn read_only_mode_serves_willing_clients_until_a_leader_is_back() {
    let settings = Settings {
        read_only_after: Some(Duration::from_secs(2)),
        ..Settings::default()
    };
    let mut script = Script::with(settings, Shape::new(3, 0));
    let host = script.followers[0];
    let (link, _) = script.open(host);
    script.must(link, create("/a", Persistent));
    script.cluster.isolate(&[host]);
    script.cluster.run_for(TIMEOUT);
    let unwilling = script.world().dial(host, hello(None, 0, TIMEOUT));
    assert!(script.closes(unwilling));
    let (link, _) = script.shake_hands(
        host,
        ConnectRequest {
            read_only: Some(true),
            ..hello(None, 0, TIMEOUT)
        },
    );
    script.must(link, get("/a", false));
    for refused in [set("/a", b""), Request::Sync { path: Some(b"/") }] {
        assert_eq!(
            script.call(link, refused).error(),
            Some(ErrorCode::NotReadOnly)
        );
    }
    script.keep_alive(link, TIMEOUT * 2);
    script.cluster.heal();
    assert!(script.closes(link));
    assert_ne!(
        script.service(host).summary().availability,
        Availability::ReadOnly
    );
}

#[test]
fn a_leader_that_does_not_serve_refuses_clients() {
    let mut script = Script::with(
        Settings {
            leader_serves: false,
            ..Settings::default()
        },
        Shape::new(3, 0),
    );
    let refused = script
        .cluster
        .workload
        .dial(script.leader, hello(None, 0, TIMEOUT));
    assert!(script.closes(refused));
    script.open(script.followers[0]);
}

#[test]
fn the_leader_reaps_spent_containers_within_its_rate() {
    let settings = Settings {
        reap_interval: 2 * MOMENT,
        reaps_per_minute: 2,
        ..Settings::default()
    };
    let mut script = Script::with(settings, Shape::new(3, 0));
    let (link, _) = script.open(script.followers[0]);
    for path in ["/a", "/b", "/c"] {
        let container = Create::new(path.as_bytes(), b"", CreateMode::Container);
        script.must(
            link,
            Request::Create(Create {
                opcode: OpCode::CreateContainer,
                ..container
            }),
        );
        script.must(link, create(&format!("{path}/child"), Ephemeral));
    }
    script.cluster.run_for(TIMEOUT * 2);
    assert_eq!(script.tree(script.leader).counters().reapable, 1);
    script.cluster.run_for(Duration::from_secs(60));
    assert_eq!(script.tree(script.leader).counters().reapable, 0);
}

#[test]
fn a_write_whose_connection_was_lost_is_not_resubmitted() {
    let mut script = Script::new();
    let (link, _) = script.open(script.leader);
    script.settle();
    script.cluster.isolate(&[script.leader]);
    script.send(link, create("/extra", Persistent));
    assert!(script.closes(link));
    script.cluster.heal();
    script.settle();
    script.open(script.leader);
    assert!(!script.exists(script.leader, "/extra"));
}

#[test]
fn sync_on_a_cut_off_server_waits_and_then_shows_what_it_missed() {
    let mut script = Script::new();
    let (deposed, [other, _]) = (script.leader, script.followers);
    let (reader, _) = script.shake_hands(deposed, hello(None, 0, TIMEOUT * 10));
    script.settle();
    script.cluster.isolate(&[deposed]);
    let (writer, _) = script.open(other);
    script.must(writer, create("/new", Persistent));
    assert_eq!(
        script.call(reader, get("/new", false)).error(),
        Some(ErrorCode::NoNode)
    );
    script.send(reader, Request::Sync { path: Some(b"/") });
    script.send(reader, get("/new", false));
    script.cluster.run_for(MOMENT);
    script.cluster.heal();
    assert_eq!(
        [script.next(reader).error(), script.next(reader).error()],
        [None, None]
    );
}

#[test]
fn a_snapshot_closes_connections_but_not_a_waiting_handshake() {
    let mut shape = Shape::new(3, 0);
    (
        shape.settings.cache_bytes,
        shape.settings.snapshot_log_bytes,
    ) = (0, 2000);
    (
        shape.storage.retain_snapshots,
        shape.storage.spare_cap_bytes,
    ) = (1, 0);
    let mut script = Script::with(Settings::default(), shape);
    let behind = script.followers[0];
    script.cluster.run_for(TIMEOUT);
    let (watcher, _) = script.open(behind);
    let (writer, _) = script.open(script.leader);
    script.must(writer, create("/a", Persistent));
    script.settle();
    script.must(watcher, get("/a", true));
    script.cluster.isolate(&[behind]);
    script.cluster.reset_links(behind, 1.0);
    for _ in 0..50 {
        script.must(writer, set("/a", &[7; 2000]));
    }
    assert!(script.cluster.run_until(TIMEOUT, |cluster| {
        !cluster.node(behind).unwrap().status().is_serving()
    }));
    let waiting = script.world().dial(behind, hello(None, 0, TIMEOUT));
    script.cluster.run_for(MOMENT);
    script.cluster.heal();
    assert!(
        script.closes(watcher),
        "its event is unknown, so it must reconnect"
    );
    assert!(script.next_bytes(waiting).is_some());
}

#[test]
fn a_client_that_reconnects_through_a_write_stall_keeps_its_session() {
    let mut shape = Shape::new(3, 0);
    shape.settings.outbox_bytes = 64;
    shape.settings.sync_limit = 5 * TIMEOUT;
    shape.settings.init_limit = 5 * TIMEOUT;
    let mut script = Script::with(Settings::default(), shape);
    let host = script.followers[0];
    let (link, session) = script.open(host);
    script.must(link, create("/held", Ephemeral));
    let servers = script.cluster.shape.servers();
    servers
        .iter()
        .for_each(|&id| script.cluster.set_disk_stalled(id, true));
    script.send(link, set("/held", &[0; 100]));
    script.cluster.run_for(TIMEOUT / 2);

    let again = script.world().dial(host, hello(Some(&session), 0, TIMEOUT));
    script.cluster.run_for(TIMEOUT);
    servers
        .iter()
        .for_each(|&id| script.cluster.set_disk_stalled(id, false));
    let reply = script.next_bytes(again).expect("the handshake is answered");
    assert!(
        Credentials::read(&reply).is_some(),
        "the session has expired"
    );
    script.settle();
    assert!(script.exists(host, "/held"));
}
