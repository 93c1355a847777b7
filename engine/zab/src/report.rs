//! What a server tells its operators.

use std::time::Duration;

use zabra_types::EpochRecord;

use crate::{Distribution, Phase, ServerId, Status, SyncMode, Zxid};

/// A server's state and counters at one moment.
#[derive(Clone, Debug)]
pub struct Report {
    /// Its role and position.
    pub status: Status,
    /// Its promises, as last sent to storage.
    pub epochs: EpochRecord,
    /// The ensemble it is bound to.
    pub ensemble: Option<u64>,
    /// The end of its log.
    pub last_logged: Zxid,
    /// The flushed end of its log.
    pub durable: Zxid,
    /// The bytes it has given to storage that are not flushed yet.
    pub unflushed_bytes: usize,
    /// How many batches wait for a commit.
    pub uncommitted_batches: usize,
    /// How long it has served under its current leader.
    pub serving_for: Option<Duration>,
    /// Its learners, if it leads.
    pub learners: Vec<LearnerReport>,
    /// Its totals since it started.
    pub counters: Counters,
}

/// A learner, as its leader sees it.
#[derive(Clone, Debug)]
pub struct LearnerReport {
    /// The learner.
    pub id: ServerId,
    /// Whether it counts towards quorums.
    pub voter: bool,
    /// How far it has come.
    pub phase: Phase,
    /// The flushed end of its log.
    pub acknowledged: Zxid,
    /// The batches it was sent and has not acknowledged.
    pub batches_in_flight: usize,
    /// Their size.
    pub bytes_in_flight: usize,
    /// Its requests for confirmation that have no answer yet.
    pub pending_confirmations: usize,
}

/// The count, sum and extremes of a series of values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// How many values there were.
    pub count: u64,
    /// Their sum.
    pub sum: u64,
    /// The least, or zero if there were none.
    pub min: u64,
    /// The greatest.
    pub max: u64,
    /// The latest.
    pub last: u64,
}

impl Summary {
    /// Adds a value.
    #[inline]
    pub fn record(&mut self, value: u64) {
        self.min = if self.count == 0 {
            value
        } else {
            self.min.min(value)
        };
        self.max = self.max.max(value);
        self.last = value;
        self.sum += value;
        self.count += 1;
    }
}

/// Totals since the server started.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// How often it has looked for a leader.
    pub elections: u64,
    /// Microseconds from starting to look until choosing a leader.
    pub election_micros: Distribution,
    /// Microseconds from choosing a leader until serving.
    pub sync_micros: Distribution,
    /// Microseconds of each period without service.
    pub unavailable_micros: Distribution,
    /// The entries in each batch that it proposed.
    pub proposed_entries: Summary,
    /// The bytes in each batch that it proposed.
    pub proposed_bytes: Summary,
    /// Microseconds from proposing a batch until a quorum had it.
    pub commit_micros: Distribution,
    /// Microseconds from a batch's proposal until it arrived here, by the two wall clocks.
    pub arrival_micros: Distribution,
    /// The same until it was applied here.
    pub propagation_micros: Distribution,
    /// The entries it received from leaders.
    pub received_entries: u64,
    /// The entries it has applied, not counting recovery.
    pub applied_entries: u64,
    /// Microseconds taken by each snapshot that it stored.
    pub snapshot_micros: Distribution,
    /// The zxid of the latest of those, and the wall clock in milliseconds when it was done.
    pub last_snapshot: Option<(Zxid, i64)>,
    /// How often a learner's digest differed from its own.
    pub digest_mismatches: u64,
    pub(crate) syncs_served: [u64; 4],
    pub(crate) syncs_taken: [u64; 4],
}

impl Counters {
    /// How many catch-ups of this kind it began as a leader.
    pub fn syncs_served(&self, mode: SyncMode) -> u64 {
        self.syncs_served[mode as usize]
    }

    /// How many catch-ups of this kind it began as a learner.
    pub fn syncs_taken(&self, mode: SyncMode) -> u64 {
        self.syncs_taken[mode as usize]
    }
}
