//! The service as the engine and the shell see it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use zabra_tree::{Entries, Restore, Snapshot, Tree};
use zabra_zab::{
    Committed, Confirmation, Context, Malformed, Membership, Preparing, StateMachine, Zxid,
};

use crate::audit::Audit;
use crate::closing::Closing;
use crate::connection::State;
use crate::connections::Connections;
use crate::ledger::Ledger;
use crate::namespaces::Namespaces;
use crate::owners::Owners;
use crate::presence::Presence;
use crate::reaper::Reaper;
use crate::sessions::Sessions;
use crate::tickets::Tickets;
use crate::watches::Watches;
use crate::{ConnectionId, Inbound, Settings, Statistics, Summary, Traffic};

/// Fills a buffer with bytes that clients cannot guess. Session passwords come from it.
pub type Entropy = Box<dyn FnMut(&mut [u8]) + Send>;

/// The znode tree and everything that this server's clients have on it.
///
/// In each turn the shell calls [`deliver`](Self::deliver), lets the engine run, then calls
/// [`flush`](Self::flush) and [`take_orders`](Self::take_orders). It does not sleep while
/// [`has_work`](Self::has_work).
pub struct Service {
    pub(crate) settings: Settings,
    pub(crate) entropy: Entropy,
    pub(crate) tree: Tree,
    pub(crate) connections: Connections,
    pub(crate) ledger: Ledger,
    pub(crate) presence: Presence,
    pub(crate) watches: Watches,
    /// Scratch space for the watchers of one change.
    pub(crate) watchers: Vec<u32>,
    pub(crate) namespaces: Namespaces,
    pub(crate) sessions: Sessions,
    pub(crate) owners: Owners,
    pub(crate) closing: Closing,
    pub(crate) reaper: Reaper,
    pub(crate) tickets: Tickets,
    pub(crate) audit: Option<Box<Audit>>,
    /// Connections whose backlog may be able to move.
    pub(crate) runnable: VecDeque<ConnectionId>,
    /// Connections that wait for room in the engine, in order of turn.
    pub(crate) starved: VecDeque<ConnectionId>,
    pub(crate) confirmed: Confirmation,
    confirming: VecDeque<(Confirmation, ConnectionId)>,
    inbox: Vec<Inbound>,
    /// The membership that the tree was last told of.
    membership: Option<Arc<Membership>>,
}

impl Service {
    /// A service with a new tree and no clients.
    pub fn new(settings: Settings, mut entropy: Entropy) -> Service {
        let mut seed = [0; 8];
        entropy(&mut seed);
        let limits = settings.limits;
        Service {
            tree: Tree::new(settings.tree),
            connections: Connections::new(settings.shards),
            ledger: Ledger::new(settings.shards, limits),
            presence: Presence::default(),
            watches: Watches::new(
                u64::from_le_bytes(seed),
                limits.connection_watches,
                limits.all_watches,
            ),
            watchers: Vec::new(),
            namespaces: Namespaces::new(u64::from_le_bytes(seed)),
            sessions: Sessions::default(),
            owners: Owners::default(),
            closing: Closing::default(),
            reaper: Reaper::default(),
            tickets: Tickets::default(),
            audit: None,
            runnable: VecDeque::new(),
            starved: VecDeque::new(),
            confirmed: Confirmation::default(),
            confirming: VecDeque::new(),
            inbox: Vec::new(),
            membership: None,
            settings,
            entropy,
        }
    }

    /// Takes a shard's news, to be acted on when the engine next polls.
    pub fn deliver(&mut self, inbound: Inbound) {
        self.inbox.push(inbound);
    }

    /// Whether another turn would get something done at once.
    pub fn has_work(&self) -> bool {
        !self.inbox.is_empty()
            || !self.runnable.is_empty()
            || !self.ledger.notified.is_empty()
            || self.watches.needs_sweeping()
    }

    /// Takes no more requests, and closes each connection once it has been answered.
    pub fn stop(&mut self) {
        self.presence.stopping = true;
    }

    /// The applied state.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The counters and gauges.
    pub fn summary(&self) -> Summary {
        Summary {
            availability: self.presence.availability(self.ledger.now.monotonic),
            statistics: self.ledger.statistics.clone(),
            outstanding_requests: self
                .connections
                .iter()
                .map(|connection| connection.pending.len())
                .sum(),
            watches: self.watches.count(),
            local_sessions: self.sessions.local_count(),
            unsent_bytes: self
                .connections
                .iter()
                .map(|connection| connection.unsent)
                .sum(),
        }
    }

    /// Zeroes the server's counters.
    pub fn reset_statistics(&mut self) {
        self.ledger.statistics = Statistics::default();
        self.namespaces.retain(|_| false);
    }

    /// Zeroes each connection's counters.
    pub fn reset_connection_statistics(&mut self) {
        for connection in self.connections.iter_mut() {
            connection.traffic = Traffic::default();
            connection.last_reply = None;
        }
    }

    /// Closes a connection that no longer speaks for its session.
    pub(crate) fn disconnect(&mut self, id: Option<ConnectionId>) {
        if let Some(connection) = id.and_then(|id| self.connections.get_mut(id))
            && !connection.is_closed()
        {
            connection.abort(&mut self.ledger);
        }
    }

    /// Has the leader confirmed, and the connection looked at again once it is.
    pub(crate) fn await_confirmation(
        &mut self,
        id: ConnectionId,
        context: &mut Context<'_>,
    ) -> Confirmation {
        let confirmation = context.request_confirmation();
        if self.confirming.back() != Some(&(confirmation, id)) {
            self.confirming.push_back((confirmation, id));
        }
        confirmation
    }

    /// Shows the membership in `/zookeeper/config`.
    pub(crate) fn show_membership(&mut self, membership: &Membership) {
        let text = (self.settings.membership_text)(membership);
        self.tree
            .set_config(text.as_bytes(), membership.version, self.ledger.now.wall_ms);
    }

    fn follow_confirmations(&mut self, confirmed: Confirmation) {
        self.confirmed = confirmed;
        while let Some((_, id)) = self
            .confirming
            .pop_front_if(|(wanted, _)| *wanted <= confirmed)
        {
            self.with_connection(id, Service::answer_queued);
        }
    }
}

impl StateMachine for Service {
    type Entries = Entries;
    type Snapshot = Snapshot;
    type Restore = Restore;

    #[inline]
    fn prepare(&mut self, request: &[u8], preparing: &mut Preparing<'_>) {
        self.tree
            .prepare(request, preparing, &self.settings.reconfig);
    }

    #[inline]
    fn foresee<'a>(&self, requests: impl Iterator<Item = &'a [u8]>) {
        self.tree.foresee(requests);
    }

    #[inline]
    fn prepared_bytes(&self) -> usize {
        self.tree.prepared_bytes()
    }

    fn seal(&mut self) -> Vec<u8> {
        self.tree.seal()
    }

    fn discard_prepared(&mut self) {
        self.tree.discard_prepared();
    }

    fn validate(body: Bytes, count: u32) -> Result<Entries, Malformed> {
        Entries::validate(body, count)
    }

    fn apply(&mut self, entries: &Entries, batch: &Committed<'_>) {
        self.apply_batch(entries, batch);
    }

    fn digest(&self) -> u64 {
        self.tree.digest()
    }

    fn size_bytes(&self) -> u64 {
        self.tree.size_bytes()
    }

    fn snapshot(&mut self) -> Snapshot {
        self.tree.snapshot()
    }

    fn begin_restore(&self) -> Restore {
        self.tree.begin_restore()
    }

    fn restore_chunk(restore: &mut Restore, chunk: &[u8]) -> Result<(), Malformed> {
        restore.add_chunk(chunk)
    }

    fn finish_restore(&mut self, restore: Restore, zxid: Zxid) -> Result<(), Malformed> {
        self.tree.finish_restore(restore)?;
        self.ledger.zxid = zxid.0 as i64;
        self.membership = None;
        self.tickets = Tickets::default();
        if let Some(audit) = &mut self.audit {
            audit.note_outcomes_lost();
        }
        self.reaper = Reaper::default();
        self.sessions.keep_only_local();
        self.owners = Owners::default();
        self.closing = Closing::default();
        for session in self.tree.sessions() {
            match session.is_closing() {
                true => self.closing.add(session.id),
                false => self.owners.place(session, self.ledger.now.monotonic),
            }
        }
        // A handshake that is still waiting has no outcome or event to miss.
        for connection in self.connections.iter_mut() {
            if matches!(
                connection.state,
                State::Joining | State::Established | State::Leaving
            ) {
                connection.abort(&mut self.ledger);
            }
        }
        Ok(())
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        let status = context.status;
        self.ledger.set_time(context.now);
        if !self
            .membership
            .as_ref()
            .is_some_and(|known| Arc::ptr_eq(known, &status.membership))
        {
            self.show_membership(&status.membership);
            self.membership = Some(Arc::clone(&status.membership));
        }
        self.follow_status(status);
        self.follow_confirmations(status.confirmed);
        self.run_backlogs(context);
        let mut inbox = std::mem::take(&mut self.inbox);
        for inbound in inbox.drain(..) {
            self.take_inbound(inbound, context);
        }
        self.inbox = inbox;
        self.expire_silent_clients(context);
        self.withdraw_orphans(context);
        self.owners.expire_abandoned(&self.tree, context);
        self.reap(context);
        self.continue_closing(context);
        self.watches.sweep();
    }
}
