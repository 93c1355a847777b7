//! The protocol's timers and bounds.

use std::time::Duration;

use crate::{Membership, ServerId};

/// How one server runs the protocol.
#[derive(Clone, Debug)]
pub struct Settings {
    /// This server.
    pub id: ServerId,
    /// The membership in the configuration file.
    pub membership: Membership,
    /// Whether entries may change the membership. If not, the file's always holds.
    pub reconfig_enabled: bool,
    /// Whether a majority of blank servers that reaches no data may start a new ensemble.
    pub autocreate: bool,
    /// How long a peer may say nothing before it is taken to be down.
    pub silence: Duration,
    /// The most time between heartbeats. Leases rest on them, so a long `silence` leaves this be.
    pub max_heartbeat: Duration,
    /// How long a candidate with a quorum waits for voters that may yet answer.
    pub election_wait: Duration,
    /// How long a flush or a commit may be overdue: ZooKeeper's `syncLimit`.
    pub sync_limit: Duration,
    /// How long catching up may go without progress: ZooKeeper's `initLimit`.
    pub init_limit: Duration,
    /// A batch is closed once it is this large.
    pub batch_bytes: usize,
    /// Requests below this size wait for company while the leader is flushing an uncommitted batch.
    pub small_batch_bytes: usize,
    /// The leader proposes no more while this many batches are uncommitted.
    pub batches_in_flight: usize,
    /// Applying more entries than this waits a turn, so that peers and disk get their work first.
    pub prompt_entries: u32,
    /// The most a learner is sent beyond what it has acknowledged.
    pub window_bytes: usize,
    /// How much of the applied history stays in memory for learners that may need it.
    pub cache_bytes: usize,
    /// The same for history that a serving learner has yet to be sent.
    pub lag_cache_bytes: usize,
    /// Submitted requests beyond this size push back on clients.
    pub outbox_bytes: usize,
    /// A snapshot is taken once the log has grown by this much, and by twice the state's size.
    pub snapshot_log_bytes: u64,
    /// The highest zxid counter; reaching it starts a new epoch.
    pub max_counter: u32,
}

impl Settings {
    /// The defaults, with the limits of ZooKeeper's sample configuration.
    pub fn new(id: ServerId, membership: Membership) -> Settings {
        Settings {
            id,
            membership,
            reconfig_enabled: false,
            autocreate: true,
            silence: Duration::from_millis(600),
            max_heartbeat: Duration::from_millis(100),
            election_wait: Duration::from_millis(200),
            sync_limit: Duration::from_secs(10),
            init_limit: Duration::from_secs(20),
            batch_bytes: 1 << 20,
            small_batch_bytes: 64 << 10,
            batches_in_flight: 4,
            prompt_entries: 64,
            window_bytes: 16 << 20,
            cache_bytes: 1 << 20,
            lag_cache_bytes: 64 << 20,
            outbox_bytes: 8 << 20,
            snapshot_log_bytes: 128 << 20,
            max_counter: u32::MAX,
        }
    }

    /// The time between heartbeats.
    pub fn heartbeat(&self) -> Duration {
        (self.silence / 6).min(self.max_heartbeat)
    }

    /// How many heartbeats a peer may miss.
    pub(crate) fn silent_ticks(&self) -> u32 {
        (self.silence.as_nanos() / self.heartbeat().as_nanos()) as u32
    }
}
