//! Importing a directory, and comparing trees.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry};
use std::path::Path;

use tempfile::TempDir;
use zabra_jute::Stat;
use zabra_migrate::{Error, Imported, Settings, Source, import};
use zabra_tree::Tree;

/// By path: the data, the Stat and the encoded ACL.
pub(crate) type Listing = BTreeMap<String, (Option<Vec<u8>>, Stat, Vec<u8>)>;

pub(crate) fn listing(tree: &Tree) -> Listing {
    let mut nodes = Listing::new();
    let Ok(()) = tree.walk(|path, node| {
        let listed = (
            node.data().map(<[u8]>::to_vec),
            node.stat(),
            node.acl().encoded().to_vec(),
        );
        nodes.insert(String::from_utf8(path.to_vec()).unwrap(), listed);
        Ok::<_, !>(())
    });
    nodes
}

pub(crate) fn import_with(directory: &Path, settings: Settings) -> Result<Imported, Error> {
    import(&Source::new(directory, None), &settings, &mut |_| ())
}

/// ZooKeeper 3.4 starts with no snapshot.
pub(crate) fn imported(directory: &Path) -> Imported {
    let settings = Settings {
        trust_empty_snapshot: true,
        ..Settings::default()
    };
    import_with(directory, settings).unwrap_or_else(|error| panic!("{error}"))
}

/// What does not depend on the server's files or release. Each fills the config node from its own
/// files, and 3.4 has none, which shows in the parent's Stat.
pub(crate) fn portable(mut nodes: Listing) -> Listing {
    if nodes.remove("/zookeeper/config").is_some() {
        let (_, parent, _) = nodes.get_mut("/zookeeper").unwrap();
        parent.num_children -= 1;
        parent.cversion += 1;
    }
    nodes
}

/// The files in a server's `version-2`, and their bytes.
pub(crate) fn contents(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(directory.join("version-2")).unwrap();
    let read = |entry: DirEntry| {
        let name = entry.file_name().into_string().unwrap();
        (name, fs::read(entry.path()).unwrap())
    };
    entries.map(Result::unwrap).map(read).collect()
}

/// Copies a server's `version-2` into another directory.
pub(crate) fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.join("version-2")).unwrap();
    for (name, bytes) in contents(from) {
        fs::write(to.join("version-2").join(name), bytes).unwrap();
    }
}

/// Imports from each snapshot in turn, newest first. All must agree, and change no file.
pub(crate) fn import_from_every_snapshot(directory: &Path, has_digests: bool) -> Imported {
    let before = contents(directory);
    let newest = imported(directory);
    assert!(contents(directory) == before, "the source has changed");
    let snapshots = before.keys().filter(|name| name.starts_with("snapshot"));
    assert!(snapshots.clone().count() > 2);
    let scratch = TempDir::new().unwrap();
    copy(directory, scratch.path());
    for _ in snapshots {
        let older = imported(scratch.path());
        assert_eq!(
            (older.tree.digest(), older.last_zxid, older.digest_verified),
            (newest.tree.digest(), newest.last_zxid, has_digests),
            "from {:?}",
            older.snapshot
        );
        fs::remove_file(older.snapshot.unwrap()).unwrap();
    }
    newest
}
