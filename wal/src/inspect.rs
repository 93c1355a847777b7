//! Reading a server's files without its lock.

use std::io;
use std::sync::Arc;

use zabra_types::{EpochRecord, Recovered, Replay, Zxid};

use crate::folders::Folders;
use crate::format::epochs;
use crate::recovery::survey::Survey;
use crate::{Disk, Error, Options, SegmentReader, SnapshotReader};

/// Reads a server's files and changes nothing. While that server runs, files may come and go, and
/// writes that overtake the reading may look like damage.
#[derive(Debug)]
pub struct Inspector(Folders);

impl Inspector {
    /// Looks at the directories that `options` names.
    pub fn new(disk: Arc<dyn Disk>, options: &Options) -> Inspector {
        Inspector(Folders::new(disk, options))
    }

    /// The epoch record, if there is one.
    pub fn epochs(&self) -> Result<Option<EpochRecord>, Error> {
        Ok(epochs::read(&self.0)?.map(|stored| stored.record))
    }

    /// The zxids of the snapshots, oldest first.
    pub fn snapshots(&self) -> io::Result<Vec<Zxid>> {
        self.0.snapshots()
    }

    /// The generations of the segments, oldest first.
    pub fn segments(&self) -> io::Result<Vec<u64>> {
        self.0.segments()
    }

    /// Opens a snapshot.
    pub fn read_snapshot(&self, zxid: Zxid) -> Result<SnapshotReader, Error> {
        SnapshotReader::open(&self.0, zxid)
    }

    /// Opens a segment. It may hold batches that a later one has truncated.
    pub fn read_segment(&self, generation: u64) -> Result<SegmentReader, Error> {
        SegmentReader::open(&self.0, generation)
    }

    /// Does all that [`Store::recover`](crate::Store::recover) does, except to flush and repair.
    pub fn replay(&self, replay: &mut impl Replay) -> Result<Recovered, Error> {
        Ok(Survey::take(&self.0, replay)?.into_recovered())
    }
}
