//! The corners of ZooKeeper's rules, and the places where we are stricter.

use zabra_jute::ErrorCode::{self, *};
use zabra_jute::{Create, CreateMode, List, Multi, OpCode, Request, Step};
use zabra_tree::{Generation, Lifetime, Options, ReapScan, SessionId, StoredStat, request};
use zabra_zab::{Epoch, Zxid};

use crate::driver::{Leader, PASSWORD, SESSION, create, creation, delete, leader_with, set, write};

fn extended() -> Leader {
    Leader::new(Options {
        extended_types: true,
        ..Options::default()
    })
}

fn timed(path: &str, flags: i32, ttl_ms: i64) -> Create<'_> {
    Create {
        opcode: OpCode::CreateTtl,
        flags,
        ttl_ms,
        ..creation(path, CreateMode::Ttl)
    }
}

#[test]
fn the_first_failing_check_names_the_error() {
    let plain = creation("/a/b", CreateMode::Persistent);
    let cases: &[(Request<'_>, Result<(), ErrorCode>)] = &[
        (create("/a", ""), Ok(())),
        (create("/", ""), Err(NodeExists)),
        (create("a", ""), Err(BadArguments)),
        (create("x/y", ""), Err(NoNode)),
        (create("//a", ""), Err(BadArguments)),
        (create("/a//b", ""), Err(NoNode)),
        (create("/a/", ""), Err(BadArguments)),
        (create("/a/..", ""), Err(BadArguments)),
        (create("/missing/\0", ""), Err(BadArguments)),
        (create("/missing/😀", ""), Err(NoNode)),
        (
            Request::Create(creation("/a/", CreateMode::PersistentSequential)),
            Ok(()),
        ),
        (
            Request::Create(Create {
                flags: 7,
                path: None,
                ..plain
            }),
            Err(BadArguments),
        ),
        (
            Request::Create(Create {
                path: None,
                ..plain
            }),
            Err(MarshallingError),
        ),
        (
            Request::Create(Create {
                path: Some(b"/x/y"),
                acl: List::NULL,
                ..plain
            }),
            Err(InvalidAcl),
        ),
        (Request::Create(timed("/t", 5, 0)), Err(Unimplemented)),
        (delete("/zookeeper/quota"), Err(BadArguments)),
        (delete("//a"), Err(NoNode)),
        (delete("/a/"), Err(NoNode)),
        (
            Request::Delete {
                path: Some(b"/a"),
                version: 3,
            },
            Err(BadVersion),
        ),
        (delete("/a"), Err(NotEmpty)),
        (delete("/a/0000000000"), Ok(())),
        (set("", ""), Err(BadArguments)),
        (set("/a/", ""), Err(BadArguments)),
        (set("/b", ""), Err(NoNode)),
        (set("/", "root"), Ok(())),
        (set("/zookeeper/config", ""), Err(NoAuth)),
        (
            Request::Reconfig {
                joining: None,
                leaving: None,
                new_members: None,
                from_config: -1,
            },
            Err(ReconfigDisabled),
        ),
        (Request::Ping, Err(Unimplemented)),
    ];
    let mut leader = Leader::new(Options::default());
    for (request, expected) in cases {
        assert_eq!(leader.run(*request), *expected, "{request:?}");
    }
    assert_eq!(leader.data("").as_deref(), Some("root"));
}

#[test]
fn every_truncated_request_gets_an_error_entry() {
    let mut leader = Leader::new(Options::default());
    let mut whole = Vec::new();
    write(
        &mut whole,
        SESSION,
        Generation::FIRST,
        &leader.identities,
        create("/a", "data"),
    );
    for length in 0..whole.len() {
        assert_eq!(
            leader.commit(|out| out.extend(&whole[..length])),
            Err(MarshallingError)
        );
    }
}

#[test]
fn flags_pick_the_kind_only_inside_a_multi() {
    let mut leader = extended();
    let lifetime = |leader: &Leader, path| leader.tree.node(path).unwrap().stored_stat().lifetime;
    leader
        .run(Request::Create(creation("/plain", CreateMode::Container)))
        .unwrap();
    assert_eq!(lifetime(&leader, b"/plain"), Lifetime::Persistent);
    for (flags, ttl_ms) in [(0, -1), (0, 5), (5, 0), (5, 1 << 40)] {
        assert_eq!(
            leader.run(Request::Create(timed("/t", flags, ttl_ms))),
            Err(BadArguments)
        );
    }
    let steps = [creation("/box", CreateMode::Container), timed("/t", 0, 5)].map(Step::Create);
    leader
        .run(Request::Multi {
            steps: Multi::new(&steps),
        })
        .unwrap();
    assert_eq!(lifetime(&leader, b"/box"), Lifetime::Container);
    assert_eq!(lifetime(&leader, b"/t"), Lifetime::Persistent);

    // An unreadable step outranks an earlier one that fails.
    let steps = [
        creation("/box", CreateMode::Persistent),
        creation("/u", CreateMode::Ttl),
    ];
    leader.propose(Request::Multi {
        steps: Multi::new(&steps.map(Step::Create)),
    });
    assert_eq!(leader.flush(), Err((MarshallingError, None)));
}

#[test]
fn a_version_never_becomes_the_wildcard() {
    for (before, after) in [(-2, 0), (i32::MAX, i32::MIN)] {
        let mut leader = leader_with(StoredStat {
            version: before,
            ..StoredStat::default()
        });
        leader.propose(set("/a", ""));
        leader
            .run(Request::SetData {
                path: Some(b"/a"),
                data: None,
                version: after,
            })
            .unwrap();
        assert_eq!(leader.tree.node(b"/a").unwrap().stat().version, after + 1);
    }
}

#[test]
fn a_spent_sequence_counter_is_never_reused() {
    let mut leader = leader_with(StoredStat {
        creations: i32::MAX - 1,
        ..StoredStat::default()
    });
    let sequential = Request::Create(creation("/a/n", CreateMode::PersistentSequential));
    leader.propose(sequential);
    assert_eq!(leader.run(sequential), Err(BadArguments));
    leader.run(delete("/a/n2147483646")).unwrap();
    leader.run(create("/a/named", "")).unwrap();
    assert_eq!(leader.run(sequential), Err(BadArguments));
    assert_eq!(leader.tree.counters().highest_sequence_counter, i32::MAX);
    leader.run(delete("/a/named")).unwrap();
    leader.run(delete("/a")).unwrap();
    assert_eq!(leader.tree.counters().highest_sequence_counter, 0);
}

#[test]
fn only_the_current_generation_and_epoch_may_end_a_session() {
    let mut leader = Leader::new(Options::default());
    let wrong_password = leader.commit(|out| request::resume_session(out, SESSION, [0; 16], 1));
    assert_eq!(wrong_password, Err(SessionExpired));
    leader.run(create("/undisturbed", "")).unwrap();
    leader.next.origin.boot = 5;
    leader
        .commit(|out| request::resume_session(out, SESSION, PASSWORD, 9000))
        .unwrap();
    let session = *leader.tree.session(SESSION).unwrap();
    assert_eq!((session.timeout_ms, session.owner.boot), (9000, 5));
    assert_eq!(leader.run(create("/late", "")), Err(SessionMoved));
    let mut expire = |generation, epoch| {
        leader.commit(|out| request::expire_session(out, SESSION, generation, Epoch(epoch)))
    };
    assert_eq!(expire(Generation::FIRST, 1), Err(SessionMoved));
    assert_eq!(expire(session.generation, 0), Err(SessionMoved));
    assert_eq!(expire(session.generation, 1), Ok(()));
    assert_eq!(expire(session.generation, 1), Err(SessionExpired));
}

#[test]
fn a_local_session_writes_but_owns_nothing() {
    let mut leader = Leader::new(Options::default());
    let identities = leader.identities.clone();
    let mut run = |mode| {
        let request = Request::Create(creation("/a", mode));
        leader.commit(|out| write(out, SessionId(99), Generation::LOCAL, &identities, request))
    };
    assert_eq!(run(CreateMode::Ephemeral), Err(EphemeralOnLocalSession));
    assert_eq!(run(CreateMode::Persistent), Ok(()));
}

#[test]
fn reaping_spares_a_node_that_was_used_after_the_scan() {
    let mut leader = extended();
    let paths = [
        "/unused",
        "/used",
        "/refilled",
        "/idle",
        "/touched",
        "/pending",
        "/reborn",
    ];
    for path in &paths[..3] {
        let container = Create {
            opcode: OpCode::CreateContainer,
            ..creation(path, CreateMode::Container)
        };
        leader.run(Request::Create(container)).unwrap();
    }
    for path in &paths[3..] {
        leader.run(Request::Create(timed(path, 5, 100))).unwrap();
    }
    for path in ["/used/a", "/refilled/a"] {
        leader.propose(create(path, ""));
        leader.run(delete(path)).unwrap();
    }
    leader.next.wall_ms += 101;
    let (mut scan, mut due) = (ReapScan::default(), Vec::new());
    while !leader
        .tree
        .reap_candidates(&mut scan, leader.next.wall_ms, 2, |found| due.push(found))
    {}
    assert_eq!(due.len(), 6);
    for request in [
        create("/refilled/b", ""),
        set("/touched", ""),
        delete("/reborn"),
        create("/reborn", ""),
    ] {
        leader.run(request).unwrap();
    }
    leader.propose(set("/pending", ""));
    due.iter()
        .chain(&due)
        .for_each(|&found| leader.submit(|out| request::reap(out, found)));
    leader.flush().unwrap_err();
    let reaped: Vec<_> = paths
        .into_iter()
        .filter(|path| leader.data(path).is_none())
        .collect();
    assert_eq!(reaped, ["/used", "/idle"]);
}

#[test]
fn the_config_node_is_local() {
    let mut leader = Leader::new(Options::default());
    let digest = leader.tree.digest();
    leader.tree.set_config(b"version=5", Zxid(5), 77);
    let stat = leader.tree.node(b"/zookeeper/config").unwrap().stat();
    assert_eq!(
        (stat.version, stat.aversion, stat.mzxid, stat.data_length),
        (-1, -1, 5, 9)
    );
    assert_eq!(leader.tree.digest(), digest);
    let cversion = |path| leader.tree.node(path).unwrap().stat().cversion;
    assert_eq!((cversion(b"/"), cversion(b"/zookeeper")), (-1, -2));
}
