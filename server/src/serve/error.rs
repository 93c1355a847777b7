//! Why a server did not start, or stopped.

use std::io;
use std::path::PathBuf;

use zabra_tuning::ForbiddenCpu;
use zabra_zab::Failure;

/// Why a server did not start, or stopped.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Layout(#[from] ForbiddenCpu),
    #[error("cannot listen for clients on {0}: {1}")]
    ClientPort(String, io::Error),
    #[error("cannot listen for other servers on {0}: {1}")]
    PeerPort(String, io::Error),
    #[error("cannot open the audit log {0:?}: {1}; see zabra.auditFile")]
    Audit(PathBuf, io::Error),
    #[error("{0:#}")]
    Import(anyhow::Error),
    #[error("{0:#}")]
    Admin(anyhow::Error),
    #[error(transparent)]
    Engine(#[from] zabra_engine::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Error {
    /// The status that ZooKeeper exits with for the same cause.
    pub(crate) fn exit_status(&self) -> u8 {
        use zabra_engine::Error::{Protocol, Recovery};
        match self {
            Error::Layout(_) | Error::Audit(..) => 2,
            Error::Import(_) | Error::Engine(Recovery(_) | Protocol(Failure::Damaged(_))) => 3,
            Error::Admin(_) => 4,
            Error::Engine(Protocol(Failure::Storage(_))) => 10,
            Error::PeerPort(..) => 14,
            Error::ClientPort(..) | Error::Engine(_) | Error::System(_) => 1,
        }
    }
}
