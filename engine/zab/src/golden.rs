//! Pins the bytes that the protocol stores and sends. A change to them needs a new version of the
//! log, the snapshot or the peer handshake.

use std::fmt::{Debug, Write};

use bytes::Bytes;

use crate::batch::Trailer;
use crate::election::{Ballot, Participation, Profile};
use crate::ledger::Ledger;
use crate::{
    Base, Confirmation, Credentials, Epoch, Hello, Member, MemberRole, Membership, Message,
    Notification, Origin, Role, Run, ServerId, Standing, SyncMode, Vouch, Wire, Zxid, archived,
};

const EARLY: Zxid = Zxid::new(Epoch(2), 3);
const LATE: Zxid = Zxid::new(Epoch(4), 2);
const BASE: Base = Base {
    zxid: EARLY,
    digest: 0xd1,
};
const CREDENTIALS: Credentials = Credentials {
    epoch: Epoch(5),
    last: LATE,
};

fn trailer() -> Trailer {
    let member = Member {
        id: ServerId(7),
        role: MemberRole::Observer,
        quorum_addresses: vec!["a:1".into()],
        election_addresses: vec!["a.example:2".into()],
        client_address: Some("a:3".into()),
        group: Some(8),
        weight: 9,
    };
    let origin = Origin {
        server: ServerId(7),
        boot: 0xb0,
    };
    Trailer {
        ensemble: 0xe5,
        first: Zxid::new(Epoch(4), 1),
        wall_ms: 0x77,
        runs: vec![Run {
            origin,
            first_sequence: 0x51,
            count: 2,
        }],
        membership: Some(Membership {
            version: LATE,
            members: vec![member],
        }),
    }
}

fn hello() -> Hello {
    Hello {
        accepted: Epoch(6),
        credentials: CREDENTIALS,
        base: Some(BASE),
        applied: EARLY,
        tail_ends: vec![LATE],
        ensemble: Some(0xe5),
        standing: Standing::Damaged,
        vouch: Some(Vouch {
            accepted: Epoch(7),
            credentials: CREDENTIALS,
        }),
    }
}

fn messages() -> Vec<Message> {
    let (bulk, id) = (Bytes::from_static(b"bulk"), Confirmation(0xc0));
    vec![
        Message::Hello(hello()),
        Message::Refused("no".into()),
        Message::NewEpoch(Epoch(6)),
        Message::AckEpoch { fresh: true },
        Message::Sync {
            mode: SyncMode::TruncDiff,
            from: EARLY,
        },
        Message::SnapshotChunk(bulk.clone()),
        Message::AckChunk(4),
        Message::SnapshotEnd,
        Message::Proposal {
            previous: EARLY,
            last: LATE,
            committed: Zxid(1),
            payload: bulk.clone(),
        },
        Message::Ack(LATE),
        Message::Commit(LATE),
        Message::NewLeader,
        Message::AckNewLeader,
        Message::UpToDate,
        Message::Forward {
            boot: 0xb0,
            first_sequence: 0x51,
            count: 2,
            requests: bulk,
        },
        Message::Ping(9),
        Message::Pong {
            round: 9,
            applied: LATE,
            digest: 0xd1,
        },
        Message::Confirm { boot: 0xb0, id },
        Message::Confirmed {
            id,
            decided: EARLY,
            committed: LATE,
        },
        Message::TakeOver,
        Message::Diverged(LATE),
    ]
}

fn notification() -> Notification {
    Notification {
        boot: 0xb0,
        sequence: 0x51,
        profile: Profile {
            attempt: 3,
            role: Role::Leading,
            serving: true,
            participation: Participation::Withdrawn,
            credentials: CREDENTIALS,
            accepted: Epoch(6),
            standing: Standing::Blank,
            preferred: true,
            membership: EARLY,
            ensemble: Some(0xe5),
        },
        memberships: trailer().membership.into_iter().collect(),
        ballot: Ballot {
            hears: vec![ServerId(7)],
            voting: true,
            candidate: false,
            vote: Some(ServerId(8)),
        },
    }
}

fn add_line(text: &mut String, name: &str, bytes: &[u8]) {
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    writeln!(text, "{name} {digits}").unwrap();
}

fn add_frame<M: Wire + Clone + Debug + PartialEq>(text: &mut String, message: M) {
    let mut head = Vec::new();
    let bulk = message.clone().encode(&mut head);
    assert_eq!(M::decode(&head, bulk.clone()).unwrap(), message);
    assert!(M::decode(&head[..head.len() / 4], bulk.clone()).is_err());
    let description = format!("{message:?}");
    let name = description.split([' ', '(']).next().unwrap();
    add_line(text, name, &[head, bulk.to_vec()].concat());
}

#[test]
fn the_bytes_are_those_of_version_one() {
    let mut text = String::new();
    let record = trailer().seal(b"body".to_vec(), EARLY, LATE);
    add_line(&mut text, "Batch", &record.payload);

    let (mut ledger, mut chunk) = (Ledger::starting_at(BASE), Vec::new());
    ledger.apply(&trailer(), LATE);
    archived::append(&ledger, &mut chunk);
    add_line(&mut text, "Ledger", &chunk);

    for message in messages() {
        add_frame(&mut text, message);
    }
    add_frame(&mut text, notification());
    assert!(
        text == include_str!("golden.txt"),
        "the bytes are now:\n{text}"
    );
}
