//! Why stored state cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use zabra_types::Malformed;

/// Why stored state cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another process holds the directory's lock.
    #[error("{0} is in use by another server")]
    InUse(PathBuf),
    /// The directory is absent, and may not be created.
    #[error("{0} does not exist, and creating data directories is turned off")]
    MissingDirectory(PathBuf),
    /// A file is whole, but written in another format.
    #[error("{path} has format version {found}; this build reads only version {known}")]
    UnknownVersion {
        /// The file.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The version this build reads.
        known: u32,
    },
    /// Flushed data is wrong or missing. The text names the file and offset.
    #[error("{0}")]
    Damage(String),
    /// The state machine refused bytes that passed their checksum.
    #[error("{0} cannot be replayed: {1}")]
    Replay(PathBuf, Malformed),
    /// The disk failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn damage(path: &Path, offset: u64, problem: &str) -> Error {
        Error::Damage(format!("{} at offset {offset}: {problem}", path.display()))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        match error {
            Error::Io(error) => error,
            other => io::Error::new(io::ErrorKind::InvalidData, other),
        }
    }
}

/// Sets damage apart from the errors that recovery cannot go on from.
pub(crate) fn split_damage<T>(result: Result<T, Error>) -> Result<Result<T, String>, Error> {
    match result {
        Err(Error::Damage(damage)) => Ok(Err(damage)),
        other => other.map(Ok),
    }
}
