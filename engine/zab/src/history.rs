//! The end of the log as memory holds it, and how much of it the disk has.

use std::collections::VecDeque;
use std::time::Duration;

use zabra_types::{Record, Ticket};

use crate::batch::Batch;
use crate::ledger::extend_epoch_ends;
use crate::{StateMachine, Zxid};

/// What a cached batch costs beyond its payload, so that tiny ones cannot pile up.
const RECORD_OVERHEAD_BYTES: usize = 256;

pub(crate) fn weight(record: &Record) -> usize {
    record.payload.len() + RECORD_OVERHEAD_BYTES
}

pub(crate) struct History<M: StateMachine> {
    /// Applied batches, kept for learners that lag. `uncommitted` continues them.
    recent: VecDeque<Record>,
    recent_bytes: usize,
    uncommitted: VecDeque<Batch<M>>,
    last: Zxid,
    /// The disk can supply every flushed batch after this one.
    pub(crate) start_on_disk: Zxid,
}

impl<M: StateMachine> History<M> {
    pub(crate) fn new(last: Zxid, start_on_disk: Zxid) -> History<M> {
        History {
            recent: VecDeque::new(),
            recent_bytes: 0,
            uncommitted: VecDeque::new(),
            last,
            start_on_disk,
        }
    }

    pub(crate) fn last(&self) -> Zxid {
        self.last
    }

    /// Every batch after this one can be sent, from memory or disk.
    pub(crate) fn start(&self) -> Zxid {
        self.start_on_disk.min(self.start_in_memory())
    }

    pub(crate) fn start_in_memory(&self) -> Zxid {
        let first = self
            .recent
            .front()
            .or(self.uncommitted.front().map(|batch| &batch.record));
        first.map_or(self.last, |record| record.previous)
    }

    pub(crate) fn uncommitted(&self) -> &VecDeque<Batch<M>> {
        &self.uncommitted
    }

    /// Where each epoch ends among the uncommitted batches, oldest first.
    pub(crate) fn tail_ends(&self) -> Vec<Zxid> {
        let mut ends = Vec::new();
        for batch in &self.uncommitted {
            extend_epoch_ends(&mut ends, batch.record.last);
        }
        ends
    }

    pub(crate) fn push(&mut self, batch: Batch<M>) {
        assert_eq!(batch.record.previous, self.last, "the log has no gaps");
        self.last = batch.record.last;
        self.uncommitted.push_back(batch);
    }

    /// Takes the oldest uncommitted batch, if `committed` covers it.
    pub(crate) fn take_committed(&mut self, committed: Zxid) -> Option<Batch<M>> {
        let batch = self
            .uncommitted
            .pop_front_if(|batch| batch.record.last <= committed)?;
        self.recent_bytes += weight(&batch.record);
        self.recent.push_back(batch.record.clone());
        Some(batch)
    }

    /// Forgets old batches up to `through`, until the rest fit the limit.
    pub(crate) fn trim(&mut self, limit_bytes: usize, through: Zxid) {
        while self.recent_bytes > limit_bytes
            && let Some(record) = self.recent.pop_front_if(|record| record.last <= through)
        {
            self.recent_bytes -= weight(&record);
        }
    }

    /// Whether the log can be cut after `zxid` without touching an applied entry.
    pub(crate) fn can_end_at(&self, zxid: Zxid) -> bool {
        zxid == self.last
            || self
                .uncommitted
                .iter()
                .any(|batch| batch.record.previous == zxid)
    }

    pub(crate) fn truncate_after(&mut self, zxid: Zxid) {
        assert!(
            self.can_end_at(zxid),
            "only uncommitted batches are cut, and only whole"
        );
        self.uncommitted.retain(|batch| batch.record.last <= zxid);
        self.last = zxid;
    }

    /// The first uncommitted batch that ends after `zxid`.
    pub(crate) fn uncommitted_after(&self, zxid: Zxid) -> Option<&Batch<M>> {
        let batches = &self.uncommitted;
        batches.get(batches.partition_point(|batch| batch.record.last <= zxid))
    }

    /// The batch that follows `zxid`, if memory holds it.
    pub(crate) fn after(&self, zxid: Zxid) -> Option<&Record> {
        let recent = self
            .recent
            .get(self.recent.partition_point(|record| record.last <= zxid));
        let record = recent.or_else(|| Some(&self.uncommitted_after(zxid)?.record))?;
        (record.previous == zxid).then_some(record)
    }
}

/// An operation that storage has not completed.
struct Unfinished {
    ticket: Ticket,
    since: Duration,
    bytes: usize,
    /// The end of the log once it has.
    log_end: Option<Zxid>,
}

/// Follows storage operations from submission to completion. It outlives every role, so a late
/// completion still means just what it did when it was submitted.
pub(crate) struct Flushes {
    unfinished: VecDeque<Unfinished>,
    unfinished_bytes: usize,
    submitted: Ticket,
    completed: Ticket,
    durable: Zxid,
}

impl Flushes {
    pub(crate) fn new(durable: Zxid) -> Flushes {
        Flushes {
            unfinished: VecDeque::new(),
            unfinished_bytes: 0,
            submitted: Ticket(0),
            completed: Ticket(0),
            durable,
        }
    }

    pub(crate) fn submit(&mut self, now: Duration, bytes: usize, log_end: Option<Zxid>) -> Ticket {
        self.submitted.0 += 1;
        self.unfinished_bytes += bytes;
        self.unfinished.push_back(Unfinished {
            ticket: self.submitted,
            since: now,
            bytes,
            log_end,
        });
        self.submitted
    }

    pub(crate) fn complete(&mut self, ticket: Ticket) {
        assert!(
            ticket <= self.submitted,
            "storage completed {ticket:?}, which it was never given"
        );
        self.completed = self.completed.max(ticket);
        while let Some(done) = self.unfinished.pop_front_if(|op| op.ticket <= ticket) {
            self.unfinished_bytes -= done.bytes;
            self.durable = done.log_end.unwrap_or(self.durable);
        }
    }

    /// Stops vouching for the log past `zxid`, which is about to be replaced.
    pub(crate) fn retreat_to(&mut self, zxid: Zxid) {
        assert!(
            self.unfinished.iter().all(|op| op.log_end.is_none()),
            "no append is under way"
        );
        self.durable = self.durable.min(zxid);
    }

    /// The log is flushed up to here.
    pub(crate) fn durable(&self) -> Zxid {
        self.durable
    }

    pub(crate) fn is_done(&self, ticket: Ticket) -> bool {
        ticket <= self.completed
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub(crate) fn unfinished_bytes(&self) -> usize {
        self.unfinished_bytes
    }

    /// How long the oldest unfinished operation has waited.
    pub(crate) fn delay(&self, now: Duration) -> Duration {
        self.unfinished
            .front()
            .map_or(Duration::ZERO, |op| now.saturating_sub(op.since))
    }
}
