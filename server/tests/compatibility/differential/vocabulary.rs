//! The paths and ACLs that random requests are made of.

use fastrand::Rng;
use zabra_jute::{Acl, Id, perms};

pub(super) const PATHS: &[&str] = &[
    "/a",
    "/a",
    "/a",
    "/b",
    "/b",
    "/c",
    "/a/a",
    "/a/a",
    "/a/b",
    "/a/b",
    "/b/a",
    "/b/é",
    "/ab",
    "/a/b/a",
    "/a/b/c",
    "/a/a/a",
    "/",
    "/a/a0000000001",
    "/a/b0000000002",
];

pub(super) const ODD_PATHS: &[&[u8]] = &[
    b"",
    b"a",
    b"a/b",
    b"/a/",
    b"//",
    b"//a",
    b"/a//b",
    b"/a/.",
    b"/a/..",
    b"/./a",
    b"/a/...",
    b"/a/.b",
    b"/a\0",
    b"/a/\x01",
    b"/a/\x7f",
    b"/a/ ",
    b" ",
    b"/a/\xc2\x85",
    b"/a/\xee\x80\x80",
    b"/a/\xef\xbf\xb0",
    b"/a/\xef\xa4\x80",
    b"/zookeeper",
    b"/zookeeper/quota",
    b"/zookeeper/config",
    b"/zookeeper/a",
    b"/missing/child",
];

/// Only read, since ZooKeeper fails writes once this node holds anything but usage figures.
pub(super) const QUOTA_USAGE: &[u8] = b"/zookeeper/quota/a/zookeeper_stats";

const IDS: &[(&str, &str)] = &[
    ("world", "anyone"),
    ("world", "anyone"),
    ("world", "anyone"),
    ("auth", ""),
    ("digest", "ann:grDcJ7OS1jCu/cG2TyJHw/I9L8o="),
    ("digest", "bob:yqVrLFrvoaI9z9fohteaNPJvRu8="),
    ("ip", "127.0.0.1"),
    ("ip", "127.0.0.0/8"),
    ("ip", "10.0.0.0/8"),
];

const ODD_IDS: &[(&str, &str)] = &[
    ("world", "someone"),
    ("digest", "no-colon"),
    ("digest", "a:b:c"),
    ("digest", "a:"),
    ("digest", ":b"),
    ("ip", "localhost"),
    ("ip", "1.2.3"),
    ("ip", "1.2.3.256"),
    ("ip", "1.2.3.4/33"),
    ("ip", "0.0.0.0/0"),
    ("super", ""),
    ("sasl", "ann"),
    ("unknown", "ann"),
    ("", ""),
];

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub(super) fn random_acl(random: &mut Rng) -> Vec<Acl<'static>> {
    let count = random.usize(1..=3);
    let entry = |_| {
        let perms = if random.bool() {
            perms::ALL
        } else {
            random.i32(0..=33)
        };
        let ids = if random.usize(..15) == 0 {
            ODD_IDS
        } else {
            IDS
        };
        let (scheme, id) = pick(random, ids);
        Acl {
            perms,
            id: Id {
                scheme: Some(scheme.as_bytes()),
                id: Some(id.as_bytes()),
            },
        }
    };
    (0..count).map(entry).collect()
}
