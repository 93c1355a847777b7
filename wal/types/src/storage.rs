//! What the protocol asks of storage, and what storage reports back.

use std::io;

use bytes::Bytes;

use crate::{Epoch, Zxid};

/// One batch as the log holds it. Batches are never split or merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The last zxid of the batch before this one.
    pub previous: Zxid,
    /// The zxid of this batch's last entry.
    pub last: Zxid,
    /// The bytes the leader encoded.
    pub payload: Bytes,
}

/// A server's durable promises. All fields are replaced together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochRecord {
    /// No leader of a lower epoch will be followed.
    pub accepted: Epoch,
    /// The epoch of the last leader whose history this server stored.
    pub current: Epoch,
    /// The server may have lost entries it once acknowledged, so its own log proves nothing.
    pub blank: bool,
}

impl EpochRecord {
    /// The record of an empty directory.
    pub const BLANK: EpochRecord = EpochRecord {
        accepted: Epoch(0),
        current: Epoch(0),
        blank: true,
    };
}

/// The number of a [`LogOp`]. Tickets rise by one for the life of the process, so a late
/// completion can never be taken for a newer operation's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// A change to stored state. Operations take effect in order: after a crash, one is present only
/// if all before it are. Storage reports the highest ticket up to which all have completed.
#[derive(Clone, Debug)]
pub enum LogOp {
    /// Adds a batch to the end of the log. Completes when flushed.
    Append {
        /// The batch; its `previous` is the end of the log.
        record: Record,
        /// The commit point to store with it: the end of this or an earlier batch.
        committed: Zxid,
    },
    /// Flushes a commit point by itself, as an idle server does.
    MarkCommitted(Zxid),
    /// Removes every batch after this zxid, which ends a batch or is the start of the log.
    TruncateAfter(Zxid),
    /// Replaces the epoch record.
    SaveEpochs(EpochRecord),
    /// Starts storing a leader's snapshot, dropping any unfinished one.
    BeginInstall(Zxid),
    /// The next chunk of that snapshot. Completes when written, flushed or not.
    InstallChunk(Bytes),
    /// Makes that snapshot durable, then drops the old log and every other snapshot.
    FinishInstall,
    /// Drops an unfinished snapshot.
    AbortInstall,
}

/// Bytes that passed their checksum but do not mean what they should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl Malformed {
    /// Wraps any cause.
    pub fn new(cause: impl ToString) -> Malformed {
        Malformed(cause.to_string())
    }
}

/// Receives the committed state during recovery: a snapshot if there is one, then later batches.
pub trait Replay {
    /// Starts a snapshot, dropping the chunks of an earlier one that turned out to be damaged.
    fn begin_snapshot(&mut self, zxid: Zxid);
    /// Takes the snapshot's next chunk.
    fn snapshot_chunk(&mut self, chunk: &[u8]) -> Result<(), Malformed>;
    /// Adopts the snapshot, now known to be whole.
    fn finish_snapshot(&mut self) -> Result<(), Malformed>;
    /// Applies the next committed batch.
    fn apply(&mut self, record: Record) -> Result<(), Malformed>;
}

/// What recovery found besides the committed state. All of it is durable.
#[derive(Clone, Debug)]
pub struct Recovered {
    /// The stored promises.
    pub epochs: EpochRecord,
    /// The batches past the commit mark, which wait for a leader's verdict.
    pub tail: Vec<Record>,
    /// Every batch after this zxid can be read back.
    pub log_start: Zxid,
    /// The payload bytes logged since the snapshot that was loaded.
    pub bytes_since_snapshot: u64,
    /// Names the file and offset of damage to flushed data. Nothing was cut, the tail is empty,
    /// and the log takes no batch until a snapshot has been installed.
    pub damage: Option<String>,
}

/// The blocking side of storage, used from background threads while the log is being written.
pub trait Archive {
    /// Stores a snapshot, whole or not at all.
    fn write_snapshot(
        &self,
        zxid: Zxid,
        chunks: &mut dyn Iterator<Item = Vec<u8>>,
    ) -> io::Result<()>;

    /// Removes what retention no longer needs, sparing batches after `spare_after` up to a cap.
    /// Returns the new start of the log.
    fn purge(&self, spare_after: Option<Zxid>) -> io::Result<Zxid>;

    /// Reads flushed batches from the one that follows `after` up to `through`: at least one, and
    /// about `max_bytes`. Returns none if the log no longer holds them. Damage is an error.
    fn read_log(&self, after: Zxid, through: Zxid, max_bytes: usize) -> io::Result<Vec<Record>>;
}
