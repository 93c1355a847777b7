//! The stream of history to one learner. Catch-up and broadcast are the same thing: a cursor that
//! moves through the log, from disk or memory, no faster than the learner acknowledges.

use std::collections::VecDeque;

use zabra_types::Record;

use super::handler::Dismissal;
use crate::history::weight;
use crate::job::{Done, Work};
use crate::local::Local;
use crate::replica::Chunks;
use crate::{Hello, Job, LinkId, Message, Standing, StateMachine, SyncMode, Zxid};

/// How a learner catches up, and from which zxid.
pub(super) fn plan_sync<M: StateMachine>(local: &Local<M>, hello: &Hello) -> (SyncMode, Zxid) {
    // One leader wrote each epoch, so of two logs that hold it, the shorter part is common to both.
    let shared_end = |theirs: &Zxid| Some(local.epoch_end(theirs.epoch())?.min(*theirs));
    let common = match hello.ensemble == local.ensemble() {
        true => hello
            .tail_ends
            .iter()
            .rev()
            .find_map(shared_end)
            .unwrap_or_default()
            .max(hello.applied),
        false => Zxid::ZERO,
    };
    let common = common.max(hello.base.map_or(Zxid::ZERO, |base| base.zxid));
    let last = hello.credentials.last;
    let starts_elsewhere = hello.base != local.replica.ledger.base;
    let empty = hello.standing == Standing::Blank && last == Zxid::ZERO && local.applied() > last;
    let out_of_reach =
        common < local.history.start() || !local.replica.ledger.remembers(common.epoch());
    if hello.standing == Standing::Damaged || empty || starts_elsewhere || out_of_reach {
        return (SyncMode::Snap, local.applied());
    }
    match (common < last, common < local.history.last()) {
        (false, _) => (SyncMode::Diff, common),
        (true, false) => (SyncMode::Trunc, common),
        (true, true) => (SyncMode::TruncDiff, common),
    }
}

enum Source<M: StateMachine> {
    Snapshot(Chunks<M>),
    /// A job has the snapshot, and is encoding its next chunks.
    Encoding,
    Log,
    /// A job is reading the log's next batches from disk.
    Reading,
}

pub(super) struct Feed<M: StateMachine> {
    link: LinkId,
    source: Source<M>,
    /// The end of what has been sent, or the snapshot's zxid while that is being sent.
    cursor: Zxid,
    /// The commit point that the learner was last told.
    committed: Zxid,
    batches: VecDeque<(Zxid, usize)>,
    batch_bytes: usize,
    chunk_bytes: usize,
}

impl<M: StateMachine> Feed<M> {
    pub(super) fn new(link: LinkId, cursor: Zxid, snapshot: Option<Chunks<M>>) -> Feed<M> {
        Feed {
            link,
            source: snapshot.map_or(Source::Log, Source::Snapshot),
            cursor,
            committed: Zxid::ZERO,
            batches: VecDeque::new(),
            batch_bytes: 0,
            chunk_bytes: 0,
        }
    }

    pub(super) fn cursor(&self) -> Zxid {
        self.cursor
    }

    pub(super) fn has_reached(&self, zxid: Zxid) -> bool {
        self.is_past_snapshot() && self.cursor >= zxid
    }

    fn is_past_snapshot(&self) -> bool {
        matches!(self.source, Source::Log | Source::Reading)
    }

    /// Whether the learner or a job has something outstanding.
    pub(super) fn is_waiting(&self) -> bool {
        self.in_flight().1 > 0 || matches!(self.source, Source::Encoding | Source::Reading)
    }

    /// The unacknowledged batches, and all unacknowledged bytes.
    pub(super) fn in_flight(&self) -> (usize, usize) {
        (self.batches.len(), self.batch_bytes + self.chunk_bytes)
    }

    pub(super) fn on_ack(&mut self, zxid: Zxid) {
        while let Some((_, bytes)) = self.batches.pop_front_if(|(last, _)| *last <= zxid) {
            self.batch_bytes -= bytes;
        }
    }

    pub(super) fn on_chunk_ack(&mut self, bytes: u64) -> Result<(), Dismissal> {
        let left = self.chunk_bytes.checked_sub(bytes as usize);
        self.chunk_bytes = left.ok_or("it acknowledged more than it was sent")?;
        Ok(())
    }

    pub(super) fn pump(&mut self, local: &mut Local<M>) {
        let (link, max_bytes) = (self.link, local.settings.batch_bytes);
        while self.in_flight().1 < local.settings.window_bytes {
            match std::mem::replace(&mut self.source, Source::Log) {
                Source::Snapshot(source) => {
                    self.source = Source::Encoding;
                    local.outputs.jobs.push(Job(Work::EncodeChunks {
                        link,
                        source,
                        max_bytes,
                    }));
                }
                Source::Log if self.cursor == local.history.last() => break,
                Source::Log => self.send_next(local),
                busy => {
                    self.source = busy;
                    break;
                }
            }
        }
        if self.is_past_snapshot() && self.committed < local.commit_point().min(self.cursor) {
            self.committed = local.commit_point();
            local.send(link, Message::Commit(self.committed));
        }
    }

    fn send_next(&mut self, local: &mut Local<M>) {
        if let Some(record) = local.history.after(self.cursor) {
            return self.send(local, record.clone());
        }
        self.source = Source::Reading;
        local.outputs.jobs.push(Job(Work::ReadLog {
            link: self.link,
            after: self.cursor,
            through: local.flushes.durable(),
            max_bytes: local.settings.batch_bytes,
        }));
    }

    fn send(&mut self, local: &mut Local<M>, record: Record) {
        self.batches.push_back((record.last, weight(&record)));
        self.batch_bytes += weight(&record);
        (self.cursor, self.committed) = (record.last, local.commit_point());
        let Record {
            previous,
            last,
            payload,
        } = record;
        local.send(
            self.link,
            Message::Proposal {
                previous,
                last,
                committed: self.committed,
                payload,
            },
        );
    }

    pub(super) fn on_job(&mut self, local: &mut Local<M>, done: Done<M>) -> Result<(), Dismissal> {
        match done {
            Done::ChunksEncoded { chunks, source, .. } => {
                for chunk in chunks {
                    self.chunk_bytes += chunk.len();
                    local.send(self.link, Message::SnapshotChunk(chunk));
                }
                self.source = source.map_or(Source::Log, Source::Snapshot);
                if self.is_past_snapshot() {
                    local.send(self.link, Message::SnapshotEnd);
                }
                Ok(())
            }
            Done::LogRead(_, Ok(records)) => self.send_read(local, records),
            Done::LogRead(_, Err(error)) => {
                tracing::error!("the log after {} cannot be read: {error}", self.cursor);
                // A restart must not depend on those bytes either.
                local.bytes_since_snapshot = u64::MAX / 2;
                self.send_read(local, Vec::new())
            }
            Done::SnapshotWritten(..) | Done::Purged(_) => unreachable!("those belong to no link"),
        }
    }

    fn send_read(&mut self, local: &mut Local<M>, records: Vec<Record>) -> Result<(), Dismissal> {
        self.source = Source::Log;
        let start = self.cursor;
        for record in records {
            if record.previous == self.cursor {
                self.send(local, record);
            }
        }
        if self.cursor == start {
            // The learner will come back, and is then sent a snapshot.
            local.history.start_on_disk = local.history.start_on_disk.max(start.plus(1));
            return Err("the log no longer holds what it needs");
        }
        Ok(())
    }
}
