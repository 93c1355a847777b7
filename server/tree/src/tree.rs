//! The tree as a whole.

use zabra_zab::Zxid;

use crate::Options;
use crate::apply::Report;
use crate::entries::OpenBatch;
use crate::prepare::{Pending, Refusals, Scratch};
use crate::state::State;
use crate::store::{Slot, Stamp};

/// ZooKeeper's replicated state, and on a leader the entries that are not yet part of it.
pub struct Tree {
    pub(crate) options: Options,
    pub(crate) state: State,
    pub(crate) pending: Pending,
    pub(crate) batch: OpenBatch,
    pub(crate) scratch: Scratch,
    pub(crate) report: Report,
    pub(crate) refusals: Refusals,
}

/// The figures that operators read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// All nodes, the root included.
    pub nodes: u64,
    /// Ephemeral nodes.
    pub ephemerals: u64,
    /// Containers and TTL nodes.
    pub reapable: u64,
    /// Global sessions.
    pub sessions: u64,
    /// The length of all paths and data.
    pub approximate_data_bytes: u64,
    /// The memory that counts towards [`Options::memory_limit_bytes`].
    pub memory_bytes: u64,
    /// The highest sequence counter; sequential creates fail at `i32::MAX`. Below 65,536 it may be
    /// that of a node since deleted.
    pub highest_sequence_counter: i32,
    /// Writes that this server, as leader, let pass a soft quota.
    pub soft_quota_breaches: u64,
    /// Writes that it refused for a hard quota.
    pub hard_quota_refusals: u64,
    /// Writes that it refused for the memory limit.
    pub memory_refusals: u64,
}

impl Tree {
    /// A tree with only the built-in nodes.
    pub fn new(options: Options) -> Tree {
        Tree::with_state(options, State::new(options.hash_seed))
    }

    pub(crate) fn with_state(options: Options, state: State) -> Tree {
        Tree {
            options,
            state,
            pending: Pending::default(),
            batch: OpenBatch::new(),
            scratch: Scratch::default(),
            report: Report::default(),
            refusals: Refusals::default(),
        }
    }

    /// Its settings.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Shows this server's membership in `/zookeeper/config`; `text` is empty if it is standalone.
    /// This is local and outside the digest, so it must be repeated after a restore.
    pub fn set_config(&mut self, text: &[u8], version: Zxid, wall_ms: i64) {
        self.state
            .set_data(Slot::CONFIG, Some(text), |_| match text {
                [] => Stamp::default(),
                _ => Stamp {
                    mzxid: version.0 as i64,
                    mtime: wall_ms,
                    version: -1,
                },
            });
    }

    /// A hash of the applied state, equal on all servers at the same zxid.
    pub fn digest(&self) -> u64 {
        self.state.digest()
    }

    /// Roughly how large a snapshot would be.
    pub fn size_bytes(&self) -> u64 {
        self.state.memory_bytes()
    }

    /// No node's data is longer than this.
    #[inline]
    pub fn data_length_bound(&self) -> usize {
        self.state.longest_data
    }

    /// The current figures.
    pub fn counters(&self) -> Counters {
        let state = &self.state;
        Counters {
            nodes: state.totals.nodes,
            ephemerals: state.ephemerals.len() as u64,
            reapable: state.reapable.len() as u64,
            sessions: state.sessions.count(),
            approximate_data_bytes: state.totals.path_bytes + state.totals.data_bytes,
            memory_bytes: state.memory_bytes(),
            highest_sequence_counter: state.highest_sequence_counter(),
            soft_quota_breaches: self.refusals.soft_quota,
            hard_quota_refusals: self.refusals.hard_quota,
            memory_refusals: self.refusals.memory,
        }
    }
}
