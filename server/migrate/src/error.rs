//! Why data cannot be moved.

use std::io;
use std::path::{Path, PathBuf};

use zabra_jute::DecodeError;
use zabra_zab::{Malformed, Zxid};

/// Why an import or export was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file's content is wrong.
    #[error("{} is damaged: {cause}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        cause: String,
    },
    /// A log lies among the snapshots, or a snapshot among the logs.
    #[error("{} is in the wrong directory; check dataDir and dataLogDir", .0.display())]
    Misplaced(PathBuf),
    /// There is nothing to replay the logs onto.
    #[error(
        "{} holds no snapshot; for data from ZooKeeper 3.4, set snapshot.trust.empty=true",
        .0.display()
    )]
    NoSnapshot(PathBuf),
    /// Transactions are missing between two that are there.
    #[error("{}: the transactions between {after} and {next} are missing", path.display())]
    Gap {
        /// The log that holds `next`.
        path: PathBuf,
        /// The last zxid before the gap.
        after: Zxid,
        /// The first zxid after it.
        next: Zxid,
    },
    /// The logs end before a transaction that a snapshot knows of.
    #[error("{} needs the transactions up to {needed}, but the logs end at {last}", path.display())]
    ShortLog {
        /// The snapshot.
        path: PathBuf,
        /// The zxid that it knows of.
        needed: Zxid,
        /// The last zxid that could be reached.
        last: Zxid,
    },
    /// The recovered tree is not the one that ZooKeeper had.
    #[error("the tree at {zxid} has the digest {actual}, but ZooKeeper recorded {recorded}")]
    DigestMismatch {
        /// The last zxid.
        zxid: Zxid,
        /// The digest of the recovered tree.
        actual: u64,
        /// The digest in the files.
        recorded: u64,
    },
    /// The files are readable, but do not make a tree.
    #[error("ZooKeeper's data is inconsistent: {0}")]
    Inconsistent(#[from] Malformed),
    /// An export would mix with older files, which ZooKeeper might prefer.
    #[error("{} is not empty", .0.display())]
    NotEmpty(PathBuf),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Error {
        |cause| Error::Io {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn damaged(path: &Path, Damage(cause): Damage) -> Error {
        Error::Damaged {
            path: path.to_owned(),
            cause,
        }
    }
}

/// What is wrong with bytes whose file is not known here.
#[derive(Debug)]
pub(crate) struct Damage(pub(crate) String);

impl Damage {
    pub(crate) fn new(cause: impl ToString) -> Damage {
        Damage(cause.to_string())
    }

    pub(crate) fn unless(condition: bool, cause: &str) -> Result<(), Damage> {
        condition.ok_or_else(|| Damage::new(cause))
    }

    pub(crate) fn at(self, offset: usize) -> Damage {
        Damage(format!("{}, at byte {offset}", self.0))
    }
}

impl From<DecodeError> for Damage {
    fn from(error: DecodeError) -> Damage {
        match error {
            DecodeError::BadLength(length) => Damage(format!("the length {length} does not fit")),
            other => Damage::new(other),
        }
    }
}
