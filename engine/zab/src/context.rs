//! What a state machine may ask of the engine.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::confirmations::Confirmations;
use crate::outbox::{OpenBundle, Outbox};
use crate::{Confirmation, Membership, Now, Origin, ServerId, Status, Zxid};

/// A state machine's handle on the local server.
pub struct Context<'a> {
    /// The time.
    pub now: Now,
    /// The local server.
    pub status: &'a Status,
    pub(crate) outbox: &'a mut Outbox,
    pub(crate) confirmations: &'a mut Confirmations,
    pub(crate) leading: Option<&'a mut Leading>,
}

impl Context<'_> {
    /// Whether more requests may be submitted now. If not, stop reading from clients.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.outbox.has_room()
    }

    /// Submits the request that `write` appends to the buffer. It is kept through elections and
    /// becomes exactly one entry.
    #[inline]
    pub fn submit(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.outbox.push(write);
    }

    /// Asks `is_withdrawn` about each submitted request that has not been applied, oldest first,
    /// and empties those that it picks. Each still becomes one entry: the original's if a leader
    /// has logged that, and otherwise the entry of an empty request.
    pub fn withdraw(&mut self, is_withdrawn: impl FnMut() -> bool) {
        self.outbox.withdraw(is_withdrawn);
    }

    /// Asks for the leader to be confirmed by a quorum. Once [`Status::confirmed`] reaches the
    /// result, this server has applied every entry that was committed before this call.
    pub fn request_confirmation(&mut self) -> Confirmation {
        self.confirmations.want_one()
    }

    /// The leader's powers, given to [`poll`](crate::StateMachine::poll) on a leader that takes
    /// requests.
    pub fn leading(&mut self) -> Option<&mut Leading> {
        self.leading.as_deref_mut().filter(|it| it.takes_requests)
    }

    /// Renews no lease of `server` until it has applied `zxid`, an entry that took something from
    /// it. Returns false unless this is [`poll`](crate::StateMachine::poll) on a leader.
    pub fn renew_only_after(&mut self, server: ServerId, zxid: Zxid) -> bool {
        let Some(leading) = &mut self.leading else {
            return false;
        };
        leading.owed.insert(server, zxid);
        true
    }
}

/// What only an established leader knows and may do.
#[derive(Debug)]
pub struct Leading {
    heartbeat: Duration,
    /// The heartbeats this leader has lived through. A stall of its own counts as one.
    ticks: u32,
    heard: BTreeMap<Origin, u32>,
    /// False while the pipeline drains, for a handover or a new epoch.
    pub(crate) takes_requests: bool,
    pub(crate) decisions: OpenBundle,
    /// What a server must have applied before its lease is renewed, besides the decisions.
    pub(crate) owed: BTreeMap<ServerId, Zxid>,
}

impl Leading {
    pub(crate) fn new(heartbeat: Duration) -> Leading {
        Leading {
            heartbeat,
            ticks: 0,
            heard: BTreeMap::new(),
            takes_requests: true,
            decisions: OpenBundle::default(),
            owed: BTreeMap::new(),
        }
    }

    pub(crate) fn tick(&mut self) {
        self.ticks += 1;
    }

    pub(crate) fn hear(&mut self, origin: Origin) {
        self.heard.insert(origin, self.ticks);
    }

    /// A lower bound on the time since the last heartbeat from `origin` reached any leader that
    /// could acknowledge it. It starts at zero with each leadership.
    pub fn silence(&self, origin: Origin) -> Duration {
        let ticks = self.ticks - self.heard.get(&origin).copied().unwrap_or_default();
        // The first of those ticks may have followed at once.
        self.heartbeat * ticks.saturating_sub(1)
    }

    /// Submits a request that holds only under this leadership: if that ends before the entry is
    /// logged, the request is dropped. No lease is renewed until its entry has been applied.
    pub fn decide(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.decisions.push(write);
    }
}

/// Why a change of membership cannot start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReconfigRefusal {
    /// The server was started with reconfiguration off.
    #[error("reconfiguration is disabled")]
    Disabled,
    /// An earlier change has not committed.
    #[error("another reconfiguration is in progress")]
    InProgress,
    /// Too few of the new voters are in step with the leader.
    #[error("no quorum of the new membership is synchronised")]
    NoQuorum,
}

/// The place in the history of the request being prepared.
#[derive(Debug)]
pub struct Preparing<'a> {
    /// The zxid its entry will have.
    pub zxid: Zxid,
    /// The leader's wall clock; the same for the whole batch.
    pub wall_ms: i64,
    /// The server that submitted it.
    pub origin: Origin,
    /// The committed membership.
    pub membership: &'a Membership,
    pub(crate) reconfig_refusal: Option<ReconfigRefusal>,
    pub(crate) synchronised: &'a [ServerId],
    pub(crate) next_membership: Option<Membership>,
}

impl Preparing<'_> {
    /// Why no change of membership, whatever it is, could start now.
    pub fn reconfig_refusal(&self) -> Option<ReconfigRefusal> {
        self.reconfig_refusal
    }

    /// Whether [`reconfigure`](Self::reconfigure) would accept `next`.
    pub fn check_reconfig(&self, next: &Membership) -> Result<(), ReconfigRefusal> {
        match self.reconfig_refusal {
            Some(refusal) => Err(refusal),
            None if next.is_quorum(|id| self.synchronised.contains(&id)) => Ok(()),
            None => Err(ReconfigRefusal::NoQuorum),
        }
    }

    /// Makes this entry change the membership to `next`, whose version becomes the entry's zxid.
    pub fn reconfigure(&mut self, mut next: Membership) -> Result<(), ReconfigRefusal> {
        self.check_reconfig(&next)?;
        next.version = self.zxid;
        self.next_membership = Some(next);
        Ok(())
    }
}
