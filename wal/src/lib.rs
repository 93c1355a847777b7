//! Log segments, snapshot files, the epoch record and recovery.
//!
//! [`Store::open`] locks a server's directories, and [`Store::recover`] reads them and returns the
//! [`LogWriter`]. The store then serves background threads as an [`Archive`](zabra_types::Archive).
//! An [`Inspector`] reads the same files without the lock. All I/O goes through a [`Disk`].

mod catalog;
mod disk;
mod error;
mod folders;
mod format;
mod inspect;
mod options;
mod purge;
mod read;
mod recovery;
mod seed;
mod store;
mod writer;

pub use disk::{AlignedBuffer, Disk, FakeDisk, File, Mode, RealDisk};
pub use error::Error;
pub use format::envelope::Marks;
pub use format::segment::{Envelope, SegmentReader};
pub use format::snapshot::SnapshotReader;
pub use inspect::Inspector;
pub use options::Options;
pub use store::{Store, Usage};
pub use writer::{Job, LogWriter, Outcome, Step, Write};
