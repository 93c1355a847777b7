//! Sessions that have ended with more ephemeral nodes than one entry may delete.

use std::collections::BTreeSet;

use zabra_tree::{SessionId, request};
use zabra_zab::{Context, Zxid};

use crate::Service;
use crate::tickets::Ticket;

#[derive(Debug, Default)]
pub(crate) struct Closing {
    sessions: BTreeSet<SessionId>,
    /// One step at a time leaves room for clients' writes in between.
    is_step_in_flight: bool,
}

impl Closing {
    pub(crate) fn add(&mut self, id: SessionId) {
        self.sessions.insert(id);
    }

    /// Tells whether it was there.
    pub(crate) fn remove(&mut self, id: SessionId) -> bool {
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
        if let Some(&id) = self.closing.sessions.first()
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
