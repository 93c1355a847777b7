//! Writing a tree as ZooKeeper's snapshot.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hashbrown::HashMap;
use simd_adler32::Adler32;
use zabra_jute::Encode;
use zabra_tree::Tree;
use zabra_zab::Zxid;

use crate::Error;
use crate::records::{END_MARK, SNAPSHOT_MAGIC, write_stat};
use crate::source::SUBDIRECTORY;

const FORMAT_VERSION: i32 = 2;
const DATABASE_ID: i64 = -1;
const WRITE_BYTES: usize = 1 << 20;
/// The file holds every node's data, whatever its ACL says.
const FILE_MODE: u32 = 0o600;

/// Writes `tree`, as of `zxid`, into a `dataDir` that holds no ZooKeeper data, and returns the
/// file's path. Every voter needs a copy. Only its owner can read it, and a crash leaves none.
///
/// `zxid` must be no lower than any that a client has seen. TTL nodes need `extendedTypesEnabled`
/// in ZooKeeper. Sessions are written so that their nodes last until they expire, but only
/// imported ones can be resumed.
pub fn export(tree: &Tree, zxid: Zxid, data_directory: &Path) -> Result<PathBuf, Error> {
    let directory = data_directory.join(SUBDIRECTORY);
    let listing = fs::create_dir_all(&directory).and_then(|()| fs::read_dir(&directory));
    if listing.map_err(Error::io(&directory))?.next().is_some() {
        return Err(Error::NotEmpty(directory));
    }
    let partial = data_directory.join("export.partial");
    let write = || {
        let mut file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(FILE_MODE)
            .open(&partial)?;
        write_snapshot(tree, &mut file)?;
        file.sync_all()
    };
    write().map_err(Error::io(&partial))?;
    let path = directory.join(format!("snapshot.{:x}", zxid.0));
    fs::rename(&partial, &path).map_err(Error::io(&path))?;
    for changed in [&directory, data_directory] {
        fs::File::open(changed)
            .and_then(|file| file.sync_all())
            .map_err(Error::io(changed))?;
    }
    Ok(path)
}

/// Ends after the first seal, which is the one form that loads under any of ZooKeeper's settings.
fn write_snapshot(tree: &Tree, file: &mut impl Write) -> io::Result<()> {
    let mut out = Vec::new();
    (
        SNAPSHOT_MAGIC,
        FORMAT_VERSION,
        DATABASE_ID,
        tree.counters().sessions as i32,
    )
        .encode(&mut out);
    tree.sessions()
        .for_each(|session| (session.id.0, session.timeout_ms).encode(&mut out));
    let keys = write_acls(tree, &mut out);
    let mut checksum = Adler32::new();
    let mut flush = |out: &mut Vec<u8>| {
        checksum.write(out);
        file.write_all(out).map(|()| out.clear())
    };
    tree.walk(|path, node| {
        let path = if path == b"/" { b"" } else { path };
        (path, node.data(), keys[node.acl().encoded()]).encode(&mut out);
        write_stat(&node.stored_stat(), &mut out);
        if out.len() < WRITE_BYTES {
            Ok(())
        } else {
            flush(&mut out)
        }
    })?;
    END_MARK.encode(&mut out);
    flush(&mut out)?;
    (i64::from(checksum.finish()), END_MARK).encode(&mut out);
    file.write_all(&out)
}

/// Writes the table of ACLs, and returns each one's key.
fn write_acls(tree: &Tree, out: &mut Vec<u8>) -> HashMap<Vec<u8>, i64> {
    let (mut keys, mut table) = (HashMap::<Vec<u8>, i64>::new(), Vec::new());
    let Ok(()) = tree.walk(|_, node| {
        let (acl, key) = (node.acl().encoded(), keys.len() as i64 + 1);
        if *keys.entry_ref(acl).or_insert(key) == key {
            key.encode(&mut table);
            table.extend_from_slice(acl);
        }
        Ok::<_, !>(())
    });
    (keys.len() as i32).encode(out);
    out.append(&mut table);
    keys
}
