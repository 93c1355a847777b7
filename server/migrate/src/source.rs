//! Where ZooKeeper keeps its files, and what their names say.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::{fs, io};

use zabra_zab::{Epoch, Zxid};

use crate::Error;
use crate::error::Damage;

pub(crate) const SUBDIRECTORY: &str = "version-2";

/// One ZooKeeper server's directories.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) snapshot_directory: PathBuf,
    pub(crate) log_directory: PathBuf,
}

/// A snapshot or log, and the zxid in its name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DataFile {
    pub(crate) zxid: Zxid,
    pub(crate) path: PathBuf,
}

impl DataFile {
    /// Whether ZooKeeper had yet to give it its real name.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.path.extension().is_some_and(|it| it == "tmp")
    }
}

/// A retired directory is a file.
fn unless_missing<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>, Error> {
    match result {
        Err(error) if [NotFound, NotADirectory].contains(&error.kind()) => Ok(None),
        other => other.map(Some).map_err(Error::io(path)),
    }
}

/// The files named `prefix.ZXID`, with any further extension, oldest first.
fn list(directory: &Path, prefix: &str) -> Result<Vec<DataFile>, Error> {
    let mut files = Vec::new();
    for entry in unless_missing(fs::read_dir(directory), directory)?
        .into_iter()
        .flatten()
    {
        let entry = entry.map_err(Error::io(directory))?;
        let name = entry.file_name();
        let mut parts = name.to_str().unwrap_or_default().split('.');
        if parts.next() == Some(prefix)
            && let Some(zxid) = parts
                .next()
                .and_then(|hex| u64::from_str_radix(hex, 16).ok())
        {
            files.push(DataFile {
                zxid: Zxid(zxid),
                path: entry.path(),
            });
        }
    }
    files.sort();
    Ok(files)
}

impl Source {
    /// From the settings `dataDir` and `dataLogDir`.
    pub fn new(data_directory: &Path, log_directory: Option<&Path>) -> Source {
        Source {
            snapshot_directory: data_directory.join(SUBDIRECTORY),
            log_directory: log_directory.unwrap_or(data_directory).join(SUBDIRECTORY),
        }
    }

    /// Whether either directory holds a snapshot or a log.
    pub fn has_files(&self) -> Result<bool, Error> {
        Ok(!self.snapshots()?.is_empty() || !self.logs()?.is_empty())
    }

    pub(crate) fn snapshots(&self) -> Result<Vec<DataFile>, Error> {
        self.list(&self.snapshot_directory, &self.log_directory, "snapshot")
    }

    pub(crate) fn logs(&self) -> Result<Vec<DataFile>, Error> {
        self.list(&self.log_directory, &self.snapshot_directory, "log")
    }

    /// A file in the other directory means that the settings are wrong, and data would be missed.
    fn list(&self, directory: &Path, other: &Path, prefix: &str) -> Result<Vec<DataFile>, Error> {
        let real = |path: &Path| unless_missing(path.canonicalize(), path);
        if real(&self.snapshot_directory)? != real(&self.log_directory)?
            && let Some(stray) = list(other, prefix)?.pop()
        {
            return Err(Error::Misplaced(stray.path));
        }
        list(directory, prefix)
    }

    /// The epoch in the file `name`, if there is one.
    pub(crate) fn epoch(&self, name: &str) -> Result<Option<Epoch>, Error> {
        let path = self.snapshot_directory.join(name);
        let parse = |text: String| {
            text.trim_start_matches('\u{feff}')
                .trim()
                .parse()
                .map(Epoch)
        };
        let epoch = unless_missing(fs::read_to_string(&path), &path)?.map(parse);
        epoch
            .transpose()
            .map_err(|cause| Error::damaged(&path, Damage::new(cause)))
    }
}
