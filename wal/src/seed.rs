//! Starting a store from a state that was built elsewhere.

use std::io;

use zabra_types::{EpochRecord, Zxid};

use crate::Store;
use crate::format::epochs;
use crate::format::snapshot::SnapshotWriter;

impl Store {
    /// Replaces all that is stored with a snapshot, an empty log and `record`. It comes before
    /// [`recover`](Self::recover). A crash on the way leaves the store as it was, or blank.
    pub fn seed(
        &self,
        zxid: Zxid,
        chunks: impl Iterator<Item = Vec<u8>>,
        record: EpochRecord,
    ) -> io::Result<()> {
        let (shared, folders) = (&self.0, &self.0.folders);
        let blank = EpochRecord {
            accepted: record.accepted,
            ..EpochRecord::BLANK
        };
        epochs::create(folders, blank)?;
        let mut snapshot = SnapshotWriter::create(folders, zxid)?;
        for chunk in chunks {
            snapshot.push(&chunk)?;
        }
        shared.finish_install(snapshot)?;
        epochs::create(folders, record)
    }
}
