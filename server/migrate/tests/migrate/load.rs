//! Filling a server with every kind of write, and reading all of it back.

use fastrand::Rng;
use zabra_client::Client;
use zabra_harness::Member;
use zabra_jute::{
    Acl, Create, CreateMode, Encode, List, Multi, OpCode, Reply, Request, Step, perms,
};

use crate::files::Listing;

const IN_FLIGHT: usize = 200;

/// The 4 of ZooKeeper 3.4.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Release(pub(crate) u32);

impl Release {
    pub(crate) fn of(member: &Member) -> Release {
        let answer = member.ask("srvr").unwrap();
        Release(answer.split('.').nth(1).unwrap().parse().unwrap())
    }

    pub(crate) fn has_digests(self) -> bool {
        self >= Release(6)
    }
}

fn random_path(random: &mut Rng) -> String {
    let name =
        |random: &mut Rng| format!("/{}", random.choice(["a", "b", "c", "é", "世"]).unwrap());
    (0..random.usize(1..4)).map(|_| name(random)).collect()
}

fn send_write(client: &mut Client, random: &mut Rng, release: Release) {
    let (path, other) = (random_path(random), random_path(random));
    let (path, other) = (Some(path.as_bytes()), Some(other.as_bytes()));
    let bytes = vec![random.u8(..); random.usize(..40)];
    let data = (random.u8(..10) > 0).then_some(&bytes[..]);
    // ACLs that first appear during a snapshot are missing from its table.
    let address = format!("10.0.{}.{}", random.u8(..), random.u8(..));
    let acl = [Acl::OPEN[0], Acl::new(perms::READ, "ip", &address)];
    let acl = List::new(&acl[..random.usize(1..3)]);
    let (opcode, mode, ttl_ms) = match random.u8(..12) {
        0 => (
            OpCode::CreateContainer,
            CreateMode::Container,
            Create::NO_TTL,
        ),
        1 => (OpCode::CreateTtl, CreateMode::TtlSequential, 3_600_000),
        2 => (
            OpCode::Create,
            CreateMode::EphemeralSequential,
            Create::NO_TTL,
        ),
        3 => (OpCode::Create2, CreateMode::Ephemeral, Create::NO_TTL),
        4..7 => (
            OpCode::Create2,
            CreateMode::PersistentSequential,
            Create::NO_TTL,
        ),
        _ => (OpCode::Create, CreateMode::Persistent, Create::NO_TTL),
    };
    let (opcode, mode, ttl_ms) = match opcode {
        _ if release > Release(4) => (opcode, mode, ttl_ms),
        OpCode::Create | OpCode::Create2 => (OpCode::Create, mode, ttl_ms),
        _ => (OpCode::Create, CreateMode::Persistent, Create::NO_TTL),
    };
    let create = Create {
        opcode,
        path,
        data,
        acl,
        flags: mode.code(),
        ttl_ms,
    };
    let steps = [
        Step::Create(create),
        Step::Check {
            path: other,
            version: -1,
        },
        Step::SetData {
            path: other,
            data,
            version: -1,
        },
        Step::Delete { path, version: -1 },
    ];
    client.send(&match random.u8(..10) {
        0..4 => Request::Create(create),
        4..6 => Request::Delete { path, version: -1 },
        6 => Request::SetData {
            path,
            data,
            version: -1,
        },
        7 => Request::SetAcl {
            path,
            acl,
            version: -1,
        },
        _ => Request::Multi {
            steps: Multi::new(&steps[..random.usize(..=4)]),
        },
    });
}

/// Pipelines `count` random writes, many of which fail, and waits for their replies.
pub(crate) fn write(client: &mut Client, random: &mut Rng, release: Release, count: usize) {
    for left in (0..count).rev() {
        send_write(client, random, release);
        while client.pending() > IN_FLIGHT.min(left) {
            client.receive().unwrap();
        }
    }
}

pub(crate) fn set_quota(client: &mut Client) {
    for (path, data) in [
        ("/zookeeper/quota/a", ""),
        (
            "/zookeeper/quota/a/zookeeper_limits",
            "count=1000000,bytes=-1",
        ),
        ("/zookeeper/quota/a/zookeeper_stats", "count=0,bytes=0"),
    ] {
        client
            .create(path, data.as_bytes(), CreateMode::Persistent)
            .unwrap();
    }
}

/// Every node, as a client sees it.
pub(crate) fn read_all(client: &mut Client) -> Listing {
    let (mut nodes, mut paths) = (Listing::new(), vec!["/".to_owned()]);
    while !paths.is_empty() {
        let round = paths.split_off(paths.len().saturating_sub(IN_FLIGHT));
        for path in round.iter().map(|path| Some(path.as_bytes())) {
            client.send(&Request::GetData { path, watch: false });
            client.send(&Request::GetAcl { path });
            client.send(&Request::GetChildren { path, watch: false });
        }
        for path in round {
            let responses = [(); 3].map(|()| client.receive().unwrap());
            let replies = responses
                .each_ref()
                .map(|response| response.reply().unwrap());
            let [
                Reply::Data(data, stat),
                Reply::Acl(acl, _),
                Reply::Names(names),
            ] = replies
            else {
                panic!("unexpected replies {replies:?}");
            };
            let child = |name| {
                format!(
                    "{}/{}",
                    path.trim_end_matches('/'),
                    String::from_utf8_lossy(name)
                )
            };
            paths.extend(names.iter().flatten().map(child));
            let mut encoded = Vec::new();
            acl.encode(&mut encoded);
            nodes.insert(path, (data.map(<[u8]>::to_vec), stat, encoded));
        }
    }
    nodes
}
