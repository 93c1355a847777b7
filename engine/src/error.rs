//! Why an engine did not start, or stopped.

use std::io;

use zabra_zab::Failure;

/// Why an engine did not start, or stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The stored state could not be recovered.
    #[error(transparent)]
    Recovery(#[from] zabra_wal::Error),
    /// The protocol cannot go on.
    #[error(transparent)]
    Protocol(#[from] Failure),
    /// A write, a flush or the kernel interface failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Recovers a protocol failure that a stage passed on as an I/O error.
    pub(crate) fn from_stage(error: io::Error) -> Error {
        error
            .downcast::<Failure>()
            .map_or_else(Error::Io, Error::Protocol)
    }
}
