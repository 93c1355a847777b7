//! The bytes of version 1, and what happens to other bytes.

use zabra_jute::{Acl, Create, CreateMode, List, Multi, OpCode, Request, Step};
use zabra_tree::{Entries, Generation, Lifetime, Options, SessionId, StoredStat, Tree, request};

use crate::driver::{
    Batch, Leader, PASSWORD, SESSION, builder, create, creation, delete, encoded, listing, restore,
    set,
};

/// A batch with every kind of step and node, and the tree that it makes.
fn sample() -> (Batch, Tree) {
    let mut leader = Leader::of(Tree::new(Options {
        extended_types: true,
        ..Options::default()
    }));
    for id in [SESSION, SessionId(8)] {
        leader.submit(|out| request::open_session(out, id, PASSWORD, 4000));
    }
    leader.submit(|out| request::resume_session(out, SessionId(8), PASSWORD, 5000));
    leader.submit(|out| request::close_session(out, SessionId(8), Generation(2)));
    let steps = [
        Step::Check {
            path: Some(b"/a"),
            version: 1,
        },
        Step::Create(creation("/a/e", CreateMode::EphemeralSequential)),
        Step::Create(Create {
            data: None,
            ..creation("/box", CreateMode::Container)
        }),
        Step::Create(Create {
            opcode: OpCode::CreateTtl,
            ttl_ms: 60,
            ..creation("/t", CreateMode::Ttl)
        }),
    ];
    let multi = Request::Multi {
        steps: Multi::new(&steps),
    };
    let acl = [Acl::new(5, "ip", "10.0.0.0/8")];
    let set_acl = Request::SetAcl {
        path: Some(b"/a"),
        acl: List::new(&acl),
        version: 0,
    };
    let writes = [create("/a", "one"), set("/a", "two"), multi, multi, set_acl];
    for request in writes
        .into_iter()
        .chain([create("/b", ""), delete("/b"), delete("/b")])
    {
        leader.propose(request);
    }
    let batch = leader.seal();
    batch.apply(&mut leader.tree, false);
    (batch, leader.tree)
}

fn assert_golden(bytes: &[u8], golden: &str) {
    let line = |line: &[u8]| {
        line.iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
            + "\n"
    };
    let hex: String = bytes.chunks(32).map(line).collect();
    assert!(
        hex == golden,
        "the format has changed, which needs a new version:\n{hex}"
    );
}

/// `bytes` cut short at each place, and with each byte changed in two ways.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..bytes.len()).flat_map(|at| {
        let flipped = |mask: u8| [&bytes[..at], &[bytes[at] ^ mask], &bytes[at + 1..]].concat();
        [bytes[..at].to_vec(), flipped(1), flipped(0xff)]
    })
}

#[test]
fn entries_keep_their_bytes() {
    assert_golden(&sample().0.bytes, include_str!("golden/entries-1.hex"));
}

#[test]
fn snapshots_and_the_digest_keep_their_bytes() {
    let chunks: Vec<_> = sample().1.snapshot().collect();
    assert_golden(&chunks.concat(), include_str!("golden/snapshot-1.hex"));
}

#[test]
fn a_batch_of_the_wrong_version_or_length_is_refused() {
    let (Batch { bytes, count, .. }, _) = sample();
    let complaint = |bytes: Vec<u8>, count| {
        Entries::validate(bytes.into(), count)
            .err()
            .map(|error| error.0)
    };
    assert_eq!(
        complaint(bytes.clone(), 13).unwrap(),
        "a batch of 13 entries holds 12"
    );
    assert_eq!(
        complaint([&[2], &bytes[1..]].concat(), count).unwrap(),
        "the tree format 2 is unknown"
    );
    // Damage to mere values is for the batch's checksum to find.
    let refused = damaged(&bytes)
        .filter_map(|bytes| complaint(bytes, count))
        .count();
    assert!(refused > bytes.len());
}

#[test]
fn a_damaged_snapshot_never_yields_another_state() {
    let (_, mut tree) = sample();
    let (chunk, digest) = (tree.snapshot().next().unwrap(), tree.digest());
    let replicated = |tree: &Tree| {
        let mut nodes = listing(tree);
        nodes.remove("/zookeeper/config");
        nodes
    };
    let nodes = replicated(&tree);
    for bytes in damaged(&chunk) {
        let _refused_or_harmless = restore(&mut tree, [bytes]);
        assert_eq!((tree.digest(), &replicated(&tree)), (digest, &nodes));
    }
    assert!(restore(&mut tree, []).is_err());
    assert!(restore(&mut tree, [chunk.clone(), chunk]).is_err());
}

#[test]
fn the_builder_names_what_it_refuses() {
    let orphan = StoredStat {
        lifetime: Lifetime::Ephemeral(SESSION),
        ..StoredStat::default()
    };
    for (path, stat, complaint) in [
        ("/", StoredStat::default(), "a node appears twice"),
        (
            "/a/b",
            StoredStat::default(),
            "a node comes before its parent",
        ),
        ("/..", StoredStat::default(), "a node's name is invalid"),
        ("/e", orphan, "an ephemeral node has no session"),
    ] {
        let error = builder()
            .add_node(path.as_bytes(), None, stat, &encoded(Acl::OPEN))
            .unwrap_err();
        assert_eq!(error.0, format!("{complaint}: {path:?}"));
    }
}
