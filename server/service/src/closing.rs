//! Sessions that have ended with more ephemeral nodes than one entry may delete.

use std::collections::BTreeMap;

use zabra_tree::{SessionId, request};
use zabra_zab::{Context, Zxid};

use crate::tickets::Ticket;
use crate::{ConnectionId, Service};

#[derive(Debug, Default)]
pub(crate) struct Closing {
    /// Each with the handshakes that have tried to resume it, and wait to hear that it has expired.
    sessions: BTreeMap<SessionId, Vec<ConnectionId>>,
    /// One step at a time leaves room for clients' writes in between.
    is_step_in_flight: bool,
}

impl Closing {
    pub(crate) fn add(&mut self, id: SessionId) {
        self.sessions.entry(id).or_default();
    }

    /// Keeps a handshake waiting, and tells whether the session is closing.
    pub(crate) fn hold(&mut self, id: SessionId, handshake: ConnectionId) -> bool {
        let held = self.sessions.get_mut(&id);
        held.map(|held| held.push(handshake)).is_some()
    }

    /// The handshakes that waited for it, if it was there.
    pub(crate) fn remove(&mut self, id: SessionId) -> Option<Vec<ConnectionId>> {
        self.sessions.remove(&id)
    }

    pub(crate) fn note_step_applied(&mut self) {
        self.is_step_in_flight = false;
    }
}

impl Service {
    /// As [`zabra_tree::Tree::end_closing_sessions`], for a service that has no clients.
    pub fn end_closing_sessions(&mut self, zxid: Zxid) -> bool {
        self.closing = Closing::default();
        self.tree.end_closing_sessions(zxid)
    }

    /// On the leader, submits the next step of a close.
    pub(crate) fn continue_closing(&mut self, context: &mut Context<'_>) {
        if let Some(&id) = self.closing.sessions.keys().next()
            && !self.closing.is_step_in_flight
            && !self.presence.stopping
            && context.leading().is_some()
        {
            let session = self.tree.session(id).expect("a closing session exists");
            context.submit(|out| request::close_session(out, id, session.generation));
            self.tickets.push(Ticket::CloseStep);
            self.closing.is_step_in_flight = true;
        }
    }
}
