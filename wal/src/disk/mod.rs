//! The few blocking calls that storage makes, so that the same code runs on a fake disk.

mod buffer;
mod fake;
mod huge;
mod real;

use std::any::Any;
use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub use buffer::AlignedBuffer;
pub use fake::FakeDisk;
pub use real::RealDisk;

/// The smallest unit that any disk writes.
pub(crate) const SECTOR: u64 = 512;
/// The largest alignment that any [`File`] asks for.
pub(crate) const BLOCK: u64 = 4096;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// For reading, through the page cache.
    Read,
    /// For aligned reads that leave the page cache alone where the file system can.
    ReadDirect,
    /// For writing through the page cache. The file is created, or emptied.
    Create,
    /// For writing to an existing file through the page cache.
    Write,
    /// For aligned writes to an existing file, which need a [`File::sync`].
    WriteDirect,
    /// For aligned writes to an existing file, each flushed by the time it returns.
    WriteDurable,
}

/// A file system. Nothing is durable until it has been synced.
pub trait Disk: Debug + Send + Sync {
    /// Creates a directory whose parent exists.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in any order.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    /// Opens a file.
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Arc<dyn File>>;
    /// Atomically gives a file another name in the same directory.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, directory: &Path) -> io::Result<()>;
    /// Holds a lock file until the result is dropped. Fails with `WouldBlock` if another does.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>>;
    /// A number that clients cannot guess.
    fn random(&self) -> io::Result<u64>;
}

/// An open file.
pub trait File: Debug + Send + Sync {
    /// Its length.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer` from `offset`, or as much of it as the file holds, and returns the count.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes` at `offset`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Reserves space, which reads as zeros, until the file is `size` long.
    fn allocate(&self, size: u64) -> io::Result<()>;
    /// Where its first space that was only reserved starts, or its length. A flush that ends past
    /// this must also store the file system's own records.
    fn written_bytes(&self) -> io::Result<u64>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
    /// Forgets cached pages that are not waiting to be written, so that reads show the device.
    fn evict(&self) -> io::Result<()>;
    /// The smallest write that cannot harm its neighbours: a power of two from 512 to 4096.
    fn alignment(&self) -> u64;
    /// The descriptor of a real file, for writing to it from a completion loop.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

/// Adds the file's name to an error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> io::Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> io::Result<T> {
        self.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

/// Turns the absence of a file or directory into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
