//! Old formats, torn files and damage, in files made byte by byte.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use zabra_jute::{Acl, Encode, List};
use zabra_migrate::{Error, Settings, Source, export, import};
use zabra_tree::{Options, SessionId, Tree};
use zabra_zab::{Epoch, Zxid};

use crate::files::{import_with, imported, listing};

const SESSION: i64 = 0x0100_0000_0000_0001;

fn record(zxid: i64, kind: i32, body: impl Encode) -> Vec<u8> {
    let (mut payload, mut record) = (Vec::new(), Vec::new());
    ((SESSION, 0, zxid, 1000_i64), kind, body).encode(&mut payload);
    (
        i64::from(simd_adler32::adler32(&&payload[..])),
        &payload[..],
    )
        .encode(&mut record);
    record.push(b'B');
    record
}

/// In the oldest form, which ends before the parent's counter.
fn create(zxid: i64, path: &str, is_ephemeral: bool) -> Vec<u8> {
    record(zxid, 1, (path, "data", List::new(Acl::OPEN), is_ephemeral))
}

/// A directory with the snapshot of a new tree.
struct Directory(TempDir);

impl Directory {
    fn new() -> Directory {
        let directory = TempDir::new().unwrap();
        export(&Tree::new(Options::default()), Zxid::ZERO, directory.path()).unwrap();
        Directory(directory)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join("version-2").join(name)
    }

    fn log(&self, name: &str, records: &[Vec<u8>]) {
        let header = b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0";
        fs::write(self.file(name), [&header[..], &records.concat()].concat()).unwrap();
    }

    /// Adds a snapshot of `tree`, whatever its name claims.
    fn snapshot(&self, name: &str, tree: &Tree) {
        let scratch = TempDir::new().unwrap();
        let file = export(tree, Zxid::ZERO, scratch.path()).unwrap();
        fs::copy(file, self.file(name)).unwrap();
    }

    fn refusal(&self) -> String {
        let error = import_with(self.0.path(), Settings::default())
            .err()
            .expect("a refusal");
        error
            .to_string()
            .replace(self.file("").to_str().unwrap(), "")
    }
}

#[test]
fn logs_of_3_4_replay_without_a_snapshot_if_trusted() {
    let directory = Directory::new();
    fs::remove_file(directory.file("snapshot.0")).unwrap();
    directory.log(
        "log.1",
        &[
            record(1, -10, 4000),
            create(2, "/gone", true),
            record(3, -11, None::<bool>),
        ],
    );
    directory.log(
        "log.200000001",
        &[
            record(0x2_0000_0001, -10, 5000),
            create(0x2_0000_0002, "/e", true),
        ],
    );
    fs::write(directory.file("acceptedEpoch"), "4\r\n").unwrap();
    assert!(directory.refusal().contains("snapshot.trust.empty"));

    let settings = Settings {
        trust_empty_snapshot: true,
        ..Settings::default()
    };
    let imported = import_with(directory.0.path(), settings).unwrap();
    let nodes = listing(&imported.tree);
    assert_eq!(
        (
            nodes.len(),
            nodes["/e"].1.ephemeral_owner,
            nodes["/"].1.cversion
        ),
        (5, SESSION, 2)
    );
    assert_eq!(
        (imported.current_epoch, imported.accepted_epoch),
        (Epoch(2), Epoch(4))
    );
    let session = imported.tree.session(SessionId(SESSION)).unwrap();
    assert_eq!(
        u128::from_be_bytes(session.password),
        0x054cc74a37327db215e702e20c73f005
    );
    assert_eq!(
        (session.timeout_ms, imported.digest_verified),
        (5000, false)
    );
}

#[test]
fn a_torn_last_record_is_dropped_and_an_empty_last_log_ignored() {
    let directory = Directory::new();
    let torn = create(2, "/b", false);
    fs::write(directory.file("log.3"), "").unwrap();
    for length in 0..torn.len() {
        for padding in [0, 10_000] {
            directory.log(
                "log.1",
                &[
                    create(1, "/a", false),
                    torn[..length].to_vec(),
                    vec![0; padding],
                ],
            );
            let imported = imported(directory.0.path());
            assert_eq!(
                (imported.last_zxid, imported.tree.counters().nodes),
                (Zxid(1), 5)
            );
            assert_eq!(imported.warnings.len(), usize::from(length > 4), "{length}");
        }
    }
}

#[test]
fn damage_before_the_last_record_is_never_taken_for_the_end() {
    let directory = Directory::new();
    let whole = create(1, "/a", false);
    let flipped =
        (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 0x81], &whole[at + 1..]].concat());
    for damaged in flipped.chain([vec![0; whole.len()]]) {
        directory.log("log.1", &[damaged, create(2, "/b", false)]);
        let refusal = directory.refusal();
        assert!(
            refusal.starts_with("log.1 is damaged") && refusal.ends_with("at byte 16"),
            "{refusal}"
        );
    }
    directory.log("log.1", &[record(1, 77, 0)]);
    assert_eq!(
        directory.refusal(),
        "log.1 is damaged: the transaction type 77 is unknown, at byte 16"
    );
}

#[test]
fn gaps_are_refused_wherever_they_lie() {
    let directory = Directory::new();
    for (zxids, gap) in [
        ([2, 3], "0x0 and 0x2"),
        ([1, 3], "0x1 and 0x3"),
        ([1, 0x1_0000_0002], "0x1 and 0x100000002"),
    ] {
        directory.log("log.1", &zxids.map(|zxid| record(zxid, -1, -101)));
        assert_eq!(
            directory.refusal(),
            format!("log.1: the transactions between {gap} are missing")
        );
    }
}

#[test]
fn a_bad_snapshot_is_skipped_only_if_the_logs_make_up_for_it() {
    let directory = Directory::new();
    directory.log("log.1", &[create(1, "/a", false)]);
    let whole = fs::read(directory.file("snapshot.0")).unwrap();
    for at in 0..whole.len() {
        for bad in [
            whole[..at].to_vec(),
            [&whole[..at], &[whole[at] ^ 0x81], &whole[at + 1..]].concat(),
        ] {
            fs::write(directory.file("snapshot.1"), bad).unwrap();
            let imported = imported(directory.0.path());
            assert_eq!(imported.snapshot, Some(directory.file("snapshot.0")));
            assert!(imported.tree.node(b"/a").is_some() && imported.warnings.len() == 1);
        }
    }
    fs::remove_file(directory.file("log.1")).unwrap();
    assert_eq!(
        directory.refusal(),
        "snapshot.1 needs the transactions up to 0x1, but the logs end at 0x0"
    );
    fs::remove_file(directory.file("snapshot.0")).unwrap();
    assert!(directory.refusal().starts_with("snapshot.1 is damaged"));
}

#[test]
fn a_later_epoch_does_not_make_up_for_a_leaders_snapshot() {
    let directory = Directory::new();
    directory.log("log.100000001", &[create(0x1_0000_0001, "/a", false)]);
    fs::write(directory.file("currentEpoch"), "1").unwrap();
    // The server was stopped while it wrote these, so it has promised nothing by them.
    for name in ["snapshot.200000000", "snapshot.100000009.tmp"] {
        fs::write(directory.file(name), "ZKSN").unwrap();
    }
    assert_eq!(imported(directory.0.path()).warnings.len(), 2);

    fs::write(directory.file("currentEpoch"), "2").unwrap();
    let damaged = "snapshot.200000000 is damaged";
    assert!(directory.refusal().starts_with(damaged));
    directory.log("log.200000001", &[create(0x2_0000_0001, "/b", false)]);
    assert!(directory.refusal().starts_with(damaged));

    let (old, new) = ("snapshot.200000000", "snapshot.100000009");
    fs::rename(directory.file(old), directory.file(new)).unwrap();
    assert_eq!(
        directory.refusal(),
        "snapshot.100000009 needs the transactions up to 0x100000009, but the logs end at 0x100000001"
    );
}

#[test]
fn changes_to_an_ephemeral_spare_its_successor_in_a_fuzzy_snapshot() {
    let directory = Directory::new();
    let open = List::new(Acl::OPEN);
    directory.log(
        "log.1",
        &[
            record(1, -10, 4000),
            record(2, 1, ("/e", "old", open, (true, 1))),
            record(3, 5, ("/e", "changed", 1)),
            record(4, 7, ("/e", open, 1)),
            record(5, -11, None::<bool>),
            record(6, 15, ("/e", "new", open, (false, 2))),
        ],
    );
    let exact = imported(directory.0.path()).tree;
    assert_eq!(listing(&exact)["/e"].0.as_deref(), Some(&b"new"[..]));
    directory.snapshot("snapshot.2", &exact);
    assert_eq!(listing(&imported(directory.0.path()).tree), listing(&exact));
}

#[test]
fn a_wrong_digest_is_refused_unless_ignored() {
    let directory = Directory::new();
    directory.log(
        "log.1",
        &[record(1, -10, (4000, 2, 12345_i64)), record(2, -1, -101)],
    );
    assert!(
        directory
            .refusal()
            .ends_with("but ZooKeeper recorded 12345")
    );
    let settings = Settings {
        ignore_digest: true,
        ..Settings::default()
    };
    let imported = import_with(directory.0.path(), settings).unwrap();
    assert_eq!(
        (imported.digest_verified, imported.warnings.len()),
        (false, 1)
    );
}

#[test]
fn an_ephemeral_without_its_session_is_dropped_with_a_warning() {
    let directory = Directory::new();
    let records = [
        create(1, "/ab", false),
        create(2, "/ab/cd", false),
        create(3, "/ab/cd/e", true),
        // A replayed delete can cut off a subtree, which is then no loss.
        create(4, "/gone", false),
        create(5, "/gone/e", true),
        record(6, 2, "/gone"),
    ];
    directory.log("log.1", &records);
    let imported = imported(directory.0.path());
    assert!(imported.tree.node(b"/ab/cd/e").is_none());
    assert_eq!(
        imported.warnings,
        ["dropped \"/ab/cd/e\", whose session is gone"]
    );
}

#[test]
fn wrong_directories_are_refused() {
    let (directory, other) = (Directory::new(), TempDir::new().unwrap());
    directory.log("log.1", &[create(1, "/a", false)]);
    let source = Source::new(directory.0.path(), Some(other.path()));
    assert!(matches!(
        import(&source, &Settings::default(), &mut |_| ()),
        Err(Error::Misplaced(_))
    ));
    fs::remove_file(directory.file("log.1")).unwrap();
    assert!(imported(directory.0.path()).warnings[0].ends_with("check dataLogDir"));
    assert!(Source::new(directory.0.path(), None).has_files().unwrap());
    assert!(!Source::new(other.path(), None).has_files().unwrap());
    let again = export(&Tree::new(Options::default()), Zxid(5), directory.0.path());
    std::assert_matches!(again, Err(Error::NotEmpty(_)));
}
