//! Quotas, the memory ceiling, and shapes that break other servers.

use zabra_jute::ErrorCode::{QuotaExceeded, SessionExpired, SessionMoved};
use zabra_jute::{CreateMode, Request};
use zabra_tree::{Generation, Options, Tree, request};
use zabra_zab::Zxid;

use crate::driver::{Leader, PASSWORD, SESSION, create, creation, delete, restore, set};

fn set_quota(leader: &mut Leader, path: &str, limits: &str) {
    let mirror = format!("/zookeeper/quota{path}");
    leader.propose(create(&mirror, ""));
    leader.propose(create(&format!("{mirror}/zookeeper_limits"), limits));
    leader
        .run(create(
            &format!("{mirror}/zookeeper_stats"),
            "count=0,bytes=0",
        ))
        .unwrap();
}

fn usage(leader: &Leader, path: &str) -> String {
    leader
        .data(&format!("/zookeeper/quota{path}/zookeeper_stats"))
        .unwrap()
}

#[test]
fn only_the_deepest_quota_is_charged() {
    let mut leader = Leader::new(Options::default());
    leader.propose(create("/a", "12"));
    leader.propose(create("/a/b", "345"));
    set_quota(&mut leader, "/a", "count=-1,bytes=-1=;countHardLimit=1");
    set_quota(&mut leader, "/a/b", "count=9,bytes=-1");
    for request in [
        create("/a/c", "6"),
        create("/a/b/d", "78"),
        set("/a/b/d", "7"),
        set("/a", ""),
    ] {
        leader.run(request).unwrap();
    }
    assert_eq!(usage(&leader, "/a"), "count=3,bytes=4");
    assert_eq!(usage(&leader, "/a/b"), "count=2,bytes=4");
    leader.propose(delete("/zookeeper/quota/a/b/zookeeper_limits"));
    leader.run(delete("/a/b/d")).unwrap();
    assert_eq!(usage(&leader, "/a"), "count=2,bytes=3");
    assert_eq!(
        leader
            .tree
            .node(b"/zookeeper/quota/a/zookeeper_stats")
            .unwrap()
            .stat()
            .version,
        0
    );
    restore(&mut Tree::new(Options::default()), leader.tree.snapshot()).unwrap();
}

#[test]
fn a_servers_own_config_text_decides_no_charge() {
    let digest_after = |own_text: &[u8]| {
        let mut leader = Leader::new(Options {
            skip_acl: true,
            ..Options::default()
        });
        leader.tree.set_config(own_text, Zxid(1), 1);
        set_quota(&mut leader, "/zookeeper", "count=99,bytes=-1");
        // Any charge, even of nothing, would rewrite this text.
        let stats = "/zookeeper/quota/zookeeper/zookeeper_stats";
        let garbled = "x".repeat(usage(&leader, "/zookeeper").len());
        leader.run(set(stats, &garbled)).unwrap();
        leader.run(set("/zookeeper/config", "abc")).unwrap();
        leader.tree.digest()
    };
    assert_eq!(digest_after(b"123"), digest_after(b"12345"));
}

#[test]
fn hard_limits_refuse_and_soft_ones_count() {
    let mut leader = Leader::new(Options {
        enforce_quota: true,
        ..Options::default()
    });
    leader.propose(create("/hard", "123456"));
    leader.propose(create("/soft", ""));
    set_quota(
        &mut leader,
        "/hard",
        "count=-1,bytes=-1=;byteHardLimit=4;countHardLimit=2",
    );
    set_quota(&mut leader, "/soft", "count=1,bytes=-1");
    assert_eq!(leader.run(set("/hard", "654321")), Ok(()));
    assert_eq!(leader.run(set("/hard", "12345")), Err(QuotaExceeded));
    assert_eq!(leader.run(set("/hard", "123")), Ok(()));
    assert_eq!(leader.run(create("/hard/a", "4")), Ok(()));
    assert_eq!(leader.run(create("/hard/b", "")), Err(QuotaExceeded));
    assert_eq!(leader.run(create("/soft/a", "")), Ok(()));
    let counters = leader.tree.counters();
    assert_eq!(
        (counters.hard_quota_refusals, counters.soft_quota_breaches),
        (2, 1)
    );
}

#[test]
fn the_memory_ceiling_counts_uncommitted_growth_and_allows_deletes() {
    let mut leader = Leader::new(Options {
        memory_limit_bytes: 10_000,
        ..Options::default()
    });
    let large = "x".repeat(6000);
    leader.propose(create("/a", &large));
    assert_eq!(leader.run(create("/b", &large)), Err(QuotaExceeded));
    assert_eq!(leader.run(set("/", &large)), Err(QuotaExceeded));
    assert_eq!(leader.run(set("/a", &large)), Ok(()));
    assert_eq!(leader.run(delete("/a")), Ok(()));
    assert_eq!(leader.run(create("/b", &large)), Ok(()));
}

#[test]
fn a_large_session_closes_in_steps_and_is_dead_from_the_first() {
    let mut leader = Leader::new(Options::default());
    leader.propose(create("/a", ""));
    for _ in 0..70_000 {
        leader.propose(Request::Create(creation(
            "/a/",
            CreateMode::EphemeralSequential,
        )));
    }
    leader.flush().unwrap();
    assert_eq!(leader.tree.counters().highest_sequence_counter, 70_000);
    let chunks: Vec<_> = leader.tree.snapshot().collect();
    assert!(chunks.len() > 10 && chunks.iter().all(|chunk| chunk.len() <= 256 * 1024));
    restore(&mut leader.tree, chunks).unwrap();

    let mut generation = Generation::FIRST;
    for left in (1..7).rev().map(|steps| steps * 10_000) {
        let close = |out: &mut _| request::close_session(out, SESSION, generation);
        assert_eq!(leader.commit(close), Ok(()));
        assert_eq!(leader.tree.counters().ephemerals, left);
        generation = leader.tree.session(SESSION).unwrap().generation;
        let resume = |out: &mut _| request::resume_session(out, SESSION, PASSWORD, 4000);
        assert_eq!(leader.commit(resume), Err(SessionExpired));
        assert_eq!(leader.run(create("/b", "")), Err(SessionMoved));
    }
    leader.submit(|out| request::close_session(out, SESSION, generation));
    leader.flush().unwrap();
    assert_eq!(leader.tree.session(SESSION), None);
    assert_eq!(leader.tree.counters().nodes, 5);
    restore(&mut Tree::new(Options::default()), leader.tree.snapshot()).unwrap();
}

/// On this stack, any recursion over the depth would overflow.
#[test]
fn a_deep_path_needs_no_stack() {
    let test = || {
        let (mut leader, path) = (Leader::new(Options::default()), "/d".repeat(2000));
        (2..=path.len())
            .step_by(2)
            .for_each(|end| leader.propose(create(&path[..end], "")));
        leader.flush().unwrap();
        assert!(leader.run(create(&"/d".repeat(100_000), "")).is_err());
        let mut copy = Tree::new(Options::default());
        restore(&mut copy, leader.tree.snapshot()).unwrap();
        assert_eq!(copy.node(b"/d").unwrap().descendant_count(), 1999);
    };
    std::thread::Builder::new()
        .stack_size(48 * 1024)
        .spawn(test)
        .unwrap()
        .join()
        .unwrap();
}
