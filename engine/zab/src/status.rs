//! Where the local server stands.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{Epoch, Membership, Origin, ServerId, Zxid};

/// A server's state, in Fast Leader Election's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Role {
    /// Has no leader.
    Looking,
    /// A voter attached to a leader.
    Following,
    /// The leader, established or not.
    Leading,
    /// Attached to a leader, without a vote.
    Observing,
}

/// The step of Zab that a server is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Phase {
    /// Choosing a leader.
    Election,
    /// Agreeing on a new epoch.
    Discovery,
    /// Copying the leader's history.
    Synchronization,
    /// Serving.
    Broadcast,
}

/// How a learner catches up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum SyncMode {
    /// It receives the batches it lacks, if any.
    Diff,
    /// It drops entries the leader does not have, and lacks nothing.
    Trunc,
    /// It drops such entries, then receives what it lacks.
    TruncDiff,
    /// It receives the whole state.
    Snap,
}

impl fmt::Display for SyncMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            SyncMode::Diff => "DIFF",
            SyncMode::Trunc => "TRUNC",
            SyncMode::TruncDiff => "TRUNC+DIFF",
            SyncMode::Snap => "SNAP",
        })
    }
}

/// Names a request to confirm the leader. Later requests have higher numbers.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize,
)]
pub struct Confirmation(pub u64);

/// The local server's view of the ensemble.
#[derive(Clone, Debug)]
pub struct Status {
    /// This server, and the boot id its requests carry.
    pub origin: Origin,
    /// Its state.
    pub role: Role,
    /// Its step in the protocol.
    pub phase: Phase,
    /// The leader it has chosen.
    pub leader: Option<ServerId>,
    /// The epoch it serves in, or last served in.
    pub epoch: Epoch,
    /// The last entry applied before the current call.
    pub applied: Zxid,
    /// The committed membership.
    pub membership: Arc<Membership>,
    /// When this server sent the latest heartbeat that a quorum-confirmed leader acknowledged.
    /// It has applied every [decision](crate::Leading::decide) made before that heartbeat arrived.
    /// The value outlives the leader.
    pub lease_start: Option<Duration>,
    /// The latest [confirmation](crate::Context::request_confirmation) that has completed.
    pub confirmed: Confirmation,
    /// The server is blank, damaged or holds a provisional import, and has not served since. It
    /// must not answer even stale reads.
    pub blank: bool,
}

impl Status {
    /// The status of a server that has just started with nothing applied.
    pub fn starting(origin: Origin, membership: Arc<Membership>) -> Status {
        Status {
            origin,
            role: Role::Looking,
            phase: Phase::Election,
            leader: None,
            epoch: Epoch(0),
            applied: Zxid::ZERO,
            membership,
            lease_start: None,
            confirmed: Confirmation(0),
            blank: true,
        }
    }

    /// Whether the server is in step with an established leader.
    #[inline]
    pub fn is_serving(&self) -> bool {
        self.phase == Phase::Broadcast
    }
}
