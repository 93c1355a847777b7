//! Small directories that older releases wrote under load, so that no test has to install them.
//!
//! Each in `recordings` was made by the last test here, with `ZOOKEEPER_CLASSPATH` naming that
//! release and `KEEP_RECORDING` the directory.

use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;
use zabra_harness::Ensemble;
use zabra_jute::Encode;

use crate::files::{Listing, copy, import_from_every_snapshot, listing, portable};
use crate::load::{self, Release};
use crate::zookeeper::{fill, plan};

/// What a client read from ZooKeeper before it was killed.
const EXPECTED: &str = "znodes.txt";

/// A line for each node: its path, and a checksum of its data, Stat and ACL.
fn text(nodes: Listing) -> String {
    let mut text = String::new();
    for (path, (data, stat, mut bytes)) in portable(nodes) {
        (data.as_deref(), stat).encode(&mut bytes);
        text += &format!("{path} {:08x}\n", crc_fast::crc32_iso_hdlc(&bytes));
    }
    text
}

fn check(directory: &Path, release: Release) {
    let imported = import_from_every_snapshot(directory, release.has_digests());
    let expected = fs::read_to_string(directory.join(EXPECTED)).unwrap();
    assert_eq!(text(listing(&imported.tree)), expected, "{release:?}");
}

#[test]
fn the_files_of_older_releases_import() {
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/migrate/recordings");
    for (name, release) in [("3.4.14", 4), ("3.5.10", 5), ("3.6.4", 6), ("3.7.2", 7)] {
        check(&recordings.join(name), Release(release));
    }
}

#[test]
#[ignore = "needs Java"]
fn a_new_recording_imports() {
    let scratch = TempDir::new().unwrap();
    let directory = env::var_os("KEEP_RECORDING").map_or(scratch.path().into(), PathBuf::from);
    let small = ["zookeeper.preAllocSize=1", "zookeeper.snapCount=120"];
    let mut ensemble = Ensemble::launch(&plan(1, &small)).unwrap();
    let release = Release::of(&ensemble[1]);
    load::set_quota(&mut ensemble[1].connect().unwrap());
    let expected = load::read_all(&mut fill(&ensemble, 5, 400));
    ensemble[1].kill();
    copy(&ensemble[1].data_directory(), &directory);
    fs::write(directory.join(EXPECTED), text(expected)).unwrap();
    check(&directory, release);
}
