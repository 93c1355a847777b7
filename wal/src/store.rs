//! A server's directories, locked.

use std::any::Any;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use zabra_types::{Archive, Record, Zxid};

use crate::catalog::{Catalog, Snapshot};
use crate::disk::{Disk, if_present};
use crate::folders::Folders;
use crate::format::snapshot::SnapshotWriter;
use crate::{Error, Options};

/// A server's directories, locked for as long as any clone lives.
#[derive(Clone, Debug)]
pub struct Store(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) folders: Arc<Folders>,
    pub(crate) options: Options,
    /// Never held across I/O, since the log stage takes it.
    pub(crate) catalog: Mutex<Catalog>,
    /// Held while snapshots appear or files go, so that a purge and an install never interleave.
    pub(crate) housekeeping: Mutex<()>,
    _locks: Vec<Box<dyn Any + Send + Sync>>,
}

/// The space that a store's files take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The snapshots.
    pub snapshot_bytes: u64,
    /// The segments that hold the log or wait to be reused.
    pub log_bytes: u64,
}

impl Store {
    /// Locks the directories, creating them if allowed. [`recover`](Self::recover) comes next.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Store, Error> {
        for directory in [&options.data_dir, &options.log_dir] {
            if !options.create_dirs && if_present(disk.list(directory))?.is_none() {
                return Err(Error::MissingDirectory(directory.clone()));
            }
        }
        let folders = Folders::new(disk, &options);
        let mut locks = Vec::new();
        for (folder, name) in [(&folders.data, "data.lock"), (&folders.log, "log.lock")] {
            ensure_directory(&*folders.disk, folder)?;
            locks.push(lock(&*folders.disk, folder, name)?);
        }
        Ok(Store(Arc::new(Shared {
            folders: Arc::new(folders),
            options,
            catalog: Mutex::default(),
            housekeeping: Mutex::default(),
            _locks: locks,
        })))
    }

    /// Its folder in the data directory. It leaves files with other names than its own alone.
    pub fn folder(&self) -> &Path {
        &self.0.folders.data
    }

    /// The space that the files take.
    pub fn usage(&self) -> Usage {
        let catalog = self.0.catalog.lock();
        let free_bytes = catalog.free.len() as u64 * self.0.options.segment_bytes;
        Usage {
            snapshot_bytes: catalog.snapshots.values().map(|s| s.size).sum(),
            log_bytes: catalog.segments.iter().map(|s| s.size).sum::<u64>() + free_bytes,
        }
    }
}

impl Shared {
    /// Makes a snapshot durable and known. The caller holds `housekeeping`.
    pub(crate) fn publish_snapshot(&self, writer: SnapshotWriter) -> io::Result<()> {
        let zxid = writer.zxid;
        let snapshot = Snapshot {
            size: writer.finish()?,
            verified: true,
        };
        self.catalog.lock().snapshots.insert(zxid, snapshot);
        Ok(())
    }
}

impl Archive for Store {
    fn write_snapshot(
        &self,
        zxid: Zxid,
        chunks: &mut dyn Iterator<Item = Vec<u8>>,
    ) -> io::Result<()> {
        let installs = self.0.catalog.lock().installs;
        let mut writer = SnapshotWriter::create(&self.0.folders, zxid)?;
        for chunk in chunks {
            writer.push(&chunk)?;
        }
        let _housekeeping = self.0.housekeeping.lock();
        if self.0.catalog.lock().installs != installs {
            // The state that it shows has been replaced.
            return Ok(());
        }
        self.0.publish_snapshot(writer)
    }

    fn purge(&self, spare_after: Option<Zxid>) -> io::Result<Zxid> {
        Ok(self.0.purge(spare_after)?)
    }

    fn read_log(&self, after: Zxid, through: Zxid, max_bytes: usize) -> io::Result<Vec<Record>> {
        Ok(self.0.read_log(after, through, max_bytes)?)
    }
}

/// Creates a directory and its missing parents, durably. An empty one may be the work of a
/// process that died before syncing it.
fn ensure_directory(disk: &dyn Disk, directory: &Path) -> io::Result<()> {
    let names = if_present(disk.list(directory))?;
    let is_settled = names.as_ref().is_some_and(|names| !names.is_empty());
    let Some(parent) = directory.parent().filter(|_| !is_settled) else {
        return Ok(());
    };
    let parent = match parent.as_os_str().is_empty() {
        true => Path::new("."),
        false => parent,
    };
    if names.is_none() {
        ensure_directory(disk, parent)?;
        match disk.create_dir(directory) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    disk.sync_dir(parent)
}

fn lock(disk: &dyn Disk, folder: &Path, name: &str) -> Result<Box<dyn Any + Send + Sync>, Error> {
    disk.lock(&folder.join(name))
        .map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::InUse(folder.to_owned()),
            _ => error.into(),
        })
}
