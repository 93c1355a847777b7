//! Order and memory with clients that pipeline, dawdle or never read.

use zabra_jute::CreateMode::Persistent;
use zabra_jute::{Create, Encode, ErrorCode, EventType, Multi, OpCode, Request, Step, write_frame};
use zabra_service::{Limits, Settings};
use zabra_sim::Shape;

use crate::script::{MOMENT, Script, TIMEOUT, create, get, set};
use crate::world::Link;

const VALUE: &[u8] = &[7; 10_000];
const LIMITS: Limits = Limits {
    window: 50_000,
    narrow_window: 1000,
    backlog: 1000,
    unsent: 100_000,
    all_connections: 400_000,
    connection_watches: 1000,
    all_watches: 1 << 20,
};

/// An ensemble with small limits, and a client of its leader that has made a large node.
fn cramped() -> (Script, Link) {
    let mut script = Script::with(
        Settings {
            limits: LIMITS,
            ..Settings::default()
        },
        Shape::new(3, 0),
    );
    let (link, _) = script.open(script.leader);
    script.must(link, create("/large", Persistent));
    script.must(link, set("/large", VALUE));
    script.must(link, create("/small", Persistent));
    (script, link)
}

#[test]
fn pipelined_reads_see_earlier_writes_and_no_later_ones_in_one_round() {
    let mut script = Script::new();
    let (link, _) = script.open(script.followers[0]);
    script.must(link, create("/a", Persistent));
    script
        .cluster
        .shape
        .servers()
        .into_iter()
        .for_each(|server| script.cluster.set_disk_stalled(server, true));
    for value in 0..50 {
        script.send(link, set("/a", &[value]));
        script.send(link, get("/a", false));
    }
    script.cluster.run_for(MOMENT);
    assert_eq!(
        script
            .service(script.followers[0])
            .summary()
            .outstanding_requests,
        100
    );
    script
        .cluster
        .shape
        .servers()
        .into_iter()
        .for_each(|server| script.cluster.set_disk_stalled(server, false));
    for value in 0..50 {
        script.next(link).reply(OpCode::SetData);
        assert_eq!(script.next(link).data().0, [value]);
    }
}

#[test]
fn a_slow_reader_holds_one_window_and_is_not_dropped() {
    let (mut script, link) = cramped();
    script.world().unsent_bound = LIMITS.window + 2 * VALUE.len();
    for _ in 0..100 {
        script.send(link, set("/small", b""));
        script.send(link, get("/large", false));
    }
    for _ in 0..100 {
        if script.world().peek(link).received.is_empty() {
            script.world().wire(link).reading = false;
            script.cluster.run_for(TIMEOUT / 2);
            script.world().wire(link).reading = true;
        }
        script.next(link).reply(OpCode::SetData);
        assert_eq!(script.next(link).data().0, VALUE);
    }
}

#[test]
fn a_client_that_never_reads_loses_its_session() {
    let (mut script, link) = cramped();
    script.world().unsent_bound = LIMITS.window + 2 * VALUE.len();
    script.world().wire(link).reading = false;
    (0..1000).for_each(|_| script.send(link, get("/large", false)));
    script.cluster.run_for(MOMENT);
    assert!(script.world().peek(link).paused);
    assert!(script.closes(link));
    script.settle();
    assert_eq!(script.tree(script.leader).counters().sessions, 0);
    assert_eq!(script.service(script.leader).summary().unsent_bytes, 0);
}

#[test]
fn many_clients_that_never_read_stay_within_the_total_and_a_reader_is_served() {
    let (mut script, reader) = cramped();
    for _ in 0..60 {
        let (link, _) = script.open(script.leader);
        script.world().wire(link).reading = false;
        (0..20).for_each(|_| script.send(link, get("/large", false)));
        assert_eq!(script.must(reader, get("/small", false)).data().0, b"");
        assert!(script.service(script.leader).summary().unsent_bytes <= LIMITS.all_connections);
    }
    assert!(
        script
            .service(script.leader)
            .summary()
            .statistics
            .connections_dropped
            > 0
    );
}

#[test]
fn a_watcher_that_never_reads_is_closed() {
    let (mut script, writer) = cramped();
    let (watcher, _) = script.open(script.leader);
    script.must(
        watcher,
        Request::AddWatch {
            path: Some(b"/"),
            mode: 1,
        },
    );
    script.world().wire(watcher).reading = false;
    for number in 0..20 {
        script.must(writer, create(&format!("/{number:010000}"), Persistent));
    }
    script.cluster.run_for(MOMENT);
    assert!(script.world().peek(watcher).closed);
    assert_eq!(script.service(script.leader).summary().watches, 0);
}

#[test]
fn requests_past_a_limit_are_refused_and_the_connection_goes_on() {
    let (mut script, link) = cramped();
    let steps = [Step::GetData {
        path: Some(b"/large"),
        watch: false,
    }; 1000];
    assert_eq!(
        script
            .call(
                link,
                Request::MultiRead {
                    steps: Multi::new(&steps)
                }
            )
            .error(),
        Some(ErrorCode::MarshallingError)
    );
    let add_watch = Request::AddWatch {
        path: Some(&[b'/'; 1000]),
        mode: 0,
    };
    assert_eq!(
        script.call(link, add_watch).error(),
        Some(ErrorCode::QuotaExceeded)
    );
    script.must(link, get("/small", true));
}

#[test]
fn undecodable_writes_and_internal_opcodes_take_no_zxid() {
    let (mut script, link) = cramped();
    let before = script.cluster.committed();
    for (opcode, error) in [
        (OpCode::Create.code(), ErrorCode::MarshallingError),
        (20, ErrorCode::Unimplemented),
    ] {
        write_frame(&mut script.world().wire(link).to_server, |out| {
            (1, opcode, "/small").encode(out)
        });
        assert_eq!(script.next(link).error(), Some(error));
    }
    assert!(script.closes(link));
    assert_eq!(script.cluster.committed(), before);
}

#[test]
fn when_the_engine_is_full_a_light_writer_gets_its_turn() {
    let mut shape = Shape::new(3, 0);
    shape.settings.outbox_bytes = 1000;
    let mut script = Script::with(Settings::default(), shape);
    let ((heavy, _), (light, _)) = (script.open(script.leader), script.open(script.leader));
    script.must(heavy, create("/a", Persistent));
    (0..200).for_each(|_| script.send(heavy, set("/a", &VALUE[..500])));
    script.next(heavy);
    script.must(light, set("/a", b""));
    assert!(script.world().peek(heavy).received.len() < 20);
}

#[test]
fn a_crowd_of_watchers_is_told_after_the_writer_is_answered() {
    let mut script = Script::new();
    let (writer, _) = script.open(script.leader);
    script.must(writer, create("/a", Persistent));
    let (leader, world) = (script.leader, script.world());
    let crowd: Vec<_> = (0..300)
        .map(|_| world.dial(leader, crate::world::hello(None, 0, TIMEOUT)))
        .collect();
    crowd
        .iter()
        .for_each(|link| script.send(*link, get("/a", true)));
    for &link in &crowd {
        script.next_bytes(link).unwrap();
        script.next(link).data();
    }
    script.must(writer, set("/a", b""));
    assert!(
        crowd
            .iter()
            .any(|link| script.world().peek(*link).received.is_empty())
    );
    for link in crowd {
        assert_eq!(script.next(link).event(), (EventType::DataChanged, "/a"));
    }
}

#[test]
fn looking_ahead_in_a_large_tree_changes_no_answer() {
    let mut script = Script::new();
    let (link, _) = script.open(script.leader);
    let paths: Vec<String> = (0..25_000).map(|number| format!("/n{number}")).collect();
    for batch in paths.chunks(5000) {
        let paths = batch.iter().map(String::as_bytes);
        let named_after = |path| Step::Create(Create::new(path, path, Persistent));
        let steps: Vec<Step> = paths.map(named_after).collect();
        let steps = Multi::new(&steps);
        script.must(link, Request::Multi { steps });
    }
    let sample = || paths.iter().step_by(250);
    for is_behind_write in [false, true] {
        if is_behind_write {
            script.send(link, create("/first", Persistent));
        }
        for path in sample() {
            script.send(link, get(path, false));
            script.send(link, get(&format!("{path}//absent"), false));
            write_frame(&mut script.world().wire(link).to_server, |out| {
                (1, OpCode::GetData.code(), i32::MAX).encode(out)
            });
        }
        if is_behind_write {
            script.next(link).reply(OpCode::Create);
        }
        for path in sample() {
            assert_eq!(script.next(link).data().0, path.as_bytes());
            assert_eq!(script.next(link).error(), Some(ErrorCode::NoNode));
            assert_eq!(script.next(link).error(), Some(ErrorCode::MarshallingError));
        }
    }
}
