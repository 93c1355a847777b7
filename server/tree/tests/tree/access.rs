//! What ACLs are stored, and whom they admit.

use zabra_jute::ErrorCode::{self, InvalidAcl, NoAuth};
use zabra_jute::{Acl, Create, CreateMode, List, Multi, Request, Step, perms};
use zabra_tree::{Identities, Options, Scheme};

use crate::driver::{Leader, creation, encoded, set};

fn guarded<'a>(path: &'a str, acl: &'a [Acl<'a>]) -> Create<'a> {
    Create {
        acl: List::new(acl),
        ..creation(path, CreateMode::Persistent)
    }
}

fn holding(held: &[(Scheme, &str)]) -> Identities {
    let mut identities = Identities::new("::ffff:10.0.0.1".parse().unwrap());
    held.iter()
        .for_each(|(scheme, id)| assert!(identities.add(*scheme, id.as_bytes())));
    identities
}

#[test]
fn a_write_needs_a_matching_entry_with_its_bit() {
    let user = (Scheme::Digest, "user:hash");
    let cases: &[(Acl<'_>, &[_], Result<(), ErrorCode>)] = &[
        (
            Acl::new(perms::WRITE, "digest", "user:hash"),
            &[user],
            Ok(()),
        ),
        (
            Acl::new(perms::READ, "digest", "user:hash"),
            &[user],
            Err(NoAuth),
        ),
        (
            Acl::new(perms::WRITE, "digest", "user:other"),
            &[user],
            Err(NoAuth),
        ),
        (
            Acl::new(perms::WRITE, "sasl", "user:hash"),
            &[user],
            Err(NoAuth),
        ),
        (
            Acl::new(perms::WRITE, "sasl", "bob"),
            &[(Scheme::Sasl, "super")],
            Ok(()),
        ),
        (Acl::new(perms::WRITE, "ip", "10.0.0.0/8"), &[], Ok(())),
        (Acl::new(perms::WRITE, "ip", "10.0.0.2"), &[], Err(NoAuth)),
        (
            Acl::new(0, "world", "anyone"),
            &[user, (Scheme::Super, "")],
            Ok(()),
        ),
    ];
    for (entry, held, expected) in cases {
        for skip_acl in [false, true] {
            let mut leader = Leader::new(Options {
                sasl_scheme: true,
                skip_acl,
                ..Options::default()
            });
            leader.identities = holding(held);
            leader.propose(Request::Create(guarded("/a", &[*entry])));
            let expected = if skip_acl { Ok(()) } else { *expected };
            assert_eq!(leader.run(set("/a", "")), expected, "{entry:?}");
        }
    }
}

#[test]
fn unknown_schemes_and_malformed_ids_are_refused() {
    let mut leader = Leader::new(Options {
        skip_acl: true,
        ..Options::default()
    });
    let ids = [
        ("world", "me"),
        ("auth", ""),
        ("super", ""),
        ("sasl", "a"),
        ("x509", "CN=a"),
        ("digest", "a"),
        ("ip", "a"),
    ];
    for (scheme, id) in ids {
        let acl = [Acl::OPEN[0], Acl::new(perms::ALL, scheme, id)];
        assert_eq!(
            leader.run(Request::Create(guarded("/a", &acl))),
            Err(InvalidAcl),
            "{scheme}"
        );
    }
    assert_eq!(
        leader.run(Request::Create(guarded("/a", &[]))),
        Err(InvalidAcl)
    );
}

#[test]
fn repeats_are_dropped_before_auth_is_expanded() {
    let mut leader = Leader::new(Options::default());
    leader.identities = holding(&[
        (Scheme::Digest, "a:1"),
        (Scheme::Super, ""),
        (Scheme::Digest, "b:2"),
    ]);
    let distinct: Vec<_> = (0..12)
        .map(|bits| Acl::new(bits, "digest", "a:1"))
        .collect();
    let requested = [&distinct[..], &distinct, &[Acl::new(1, "auth", "")]].concat();
    leader
        .run(Request::Create(guarded("/a", &requested)))
        .unwrap();
    let stored = [&distinct[..], &[distinct[1], Acl::new(1, "digest", "b:2")]].concat();
    assert_eq!(
        leader.tree.node(b"/a").unwrap().acl().encoded(),
        encoded(&stored)
    );
}

#[test]
fn expansion_is_bounded_for_a_whole_request() {
    let mut leader = Leader::new(Options {
        max_acl_bytes: 50_000,
        ..Options::default()
    });
    assert!(leader.identities.add(Scheme::Digest, &[b'a'; 40_000]));
    assert!(!leader.identities.add(Scheme::Digest, &[b'b'; 40_000]));
    let acl = [Acl::new(perms::ALL, "auth", "")];
    let steps = [guarded("/a", &acl), guarded("/b", &acl)].map(Step::Create);
    let memory = leader.tree.counters().memory_bytes;
    leader.propose(Request::Multi {
        steps: Multi::new(&steps),
    });
    assert_eq!(leader.flush(), Err((InvalidAcl, Some(1))));
    assert_eq!(leader.tree.counters().memory_bytes, memory);
}
