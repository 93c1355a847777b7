//! Valid requests, from which the seeds are made.

use zabra_jute::{Acl, Create, CreateMode, List, Multi, OpCode, Request, SetWatches, Step};

use crate::Leader;

const PATH: Option<&[u8]> = Some(b"/a");
const PATHS: List<'_, Option<&[u8]>> = List::new(&[PATH]);
const ACL: &[Acl<'_>] = &[
    Acl::new(31, "auth", ""),
    Acl::new(5, "ip", "10.0.0.0/8"),
    Acl::new(5, "ip", "fe80::1/64"),
    Acl::new(1, "digest", "other:hash"),
    Acl::new(1, "sasl", "user@REALM"),
    Acl::new(1, "x509", "CN=user,O=example"),
];
const WRITES: &[Step<'_>] = &[
    Step::Check {
        path: PATH,
        version: -1,
    },
    Step::Create(Create::new(b"/a/e", b"", CreateMode::EphemeralSequential)),
    Step::Create(Create::new(b"/box", b"", CreateMode::Container)),
    Step::Create(Create::new(b"/box/in", b"", CreateMode::Persistent)),
    Step::SetData {
        path: PATH,
        data: None,
        version: -1,
    },
    Step::Delete {
        path: Some(b"/box/in"),
        version: 0,
    },
];
const READS: &[Step<'_>] = &[
    Step::GetData {
        path: PATH,
        watch: false,
    },
    Step::GetChildren {
        path: PATH,
        watch: false,
    },
];

/// Requests of every shape. Their writes succeed in this order.
pub fn sample_requests() -> Vec<Request<'static>> {
    let create = |path, data| Request::Create(Create::new(path, data, CreateMode::Persistent));
    let (path, watch, version) = (PATH, true, -1);
    let watches = SetWatches {
        relative_zxid: 1,
        data: PATHS,
        exist: PATHS,
        child: PATHS,
    };
    vec![
        create(b"/a", b"one"),
        create(b"/zookeeper/quota/a", b""),
        create(
            b"/zookeeper/quota/a/zookeeper_limits",
            b"count=2,bytes=9;countHardLimit=4",
        ),
        create(b"/zookeeper/quota/a/zookeeper_stats", b"count=0,bytes=0"),
        Request::SetData {
            path,
            data: Some(&[7; 300]),
            version,
        },
        Request::Multi {
            steps: Multi::new(WRITES),
        },
        Request::Create(Create {
            opcode: OpCode::CreateTtl,
            ttl_ms: 60,
            ..Create::new(b"/t", b"", CreateMode::Ttl)
        }),
        Request::SetAcl {
            path,
            acl: List::new(ACL),
            version,
        },
        create(b"/b", b""),
        Request::Delete {
            path: Some(b"/b"),
            version,
        },
        Request::MultiRead {
            steps: Multi::new(READS),
        },
        Request::GetChildren2 { path, watch },
        Request::GetData { path, watch },
        Request::SetWatches2 {
            watches,
            persistent: PATHS,
            recursive: PATHS,
        },
        Request::Auth {
            auth_type: 0,
            scheme: Some(b"digest"),
            credential: Some(b"user:secret"),
        },
        Request::Reconfig {
            joining: None,
            leaving: Some(b"1"),
            new_members: None,
            from_config: -1,
        },
    ]
}

/// A leader that has committed the first `count` samples.
pub fn sample_leader(count: usize) -> Leader {
    let mut leader = Leader::default();
    for request in sample_requests().into_iter().take(count) {
        leader.propose(request);
    }
    leader.commit();
    leader
}
