//! Who waits for each request that this server has submitted.

use std::collections::VecDeque;

use zabra_tree::SessionId;
use zabra_zab::Context;

use crate::connection::Connection;
use crate::{ConnectionId, Service};

/// Why a request was submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ticket {
    /// A client's write.
    Write(ConnectionId),
    /// A client's closing of its session.
    Close(ConnectionId),
    /// A further step in closing a large session.
    CloseStep,
    /// A handshake that opens a session.
    Open(ConnectionId),
    /// A handshake that resumes one.
    Resume(ConnectionId, SessionId),
    /// A local session becomes global.
    Upgrade,
    /// A session's client has gone silent.
    Expire(SessionId),
    /// A container or TTL node is spent.
    Reap,
}

/// Tickets in the order of submission, which is the order in which their entries are applied.
#[derive(Debug, Default)]
pub(crate) struct Tickets {
    /// Each with the number of times it repeats.
    runs: VecDeque<(Ticket, u32)>,
}

impl Tickets {
    #[inline]
    pub(crate) fn push(&mut self, ticket: Ticket) {
        match self.runs.back_mut() {
            Some((last, count)) if *last == ticket => *count += 1,
            _ => self.runs.push_back((ticket, 1)),
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Ticket {
        let (ticket, count) = self
            .runs
            .front_mut()
            .expect("a local entry was submitted here");
        let ticket = *ticket;
        *count -= 1;
        if *count == 0 {
            self.runs.pop_front();
        }
        ticket
    }
}

impl Service {
    /// While there is no leader, takes back what closed connections left in flight. Their clients
    /// have moved on, and would not expect it to happen whenever this server finds a leader again.
    pub(crate) fn withdraw_orphans(&mut self, context: &mut Context<'_>) {
        if self.presence.serving || !std::mem::take(&mut self.ledger.has_orphans) {
            return;
        }
        let mut verdicts = self.tickets.runs.iter().flat_map(|&(ticket, count)| {
            let is_orphan = match ticket {
                Ticket::Write(id) | Ticket::Open(id) | Ticket::Resume(id, _) => {
                    self.connections.get(id).is_none_or(Connection::is_closed)
                }
                Ticket::Close(_)
                | Ticket::CloseStep
                | Ticket::Upgrade
                | Ticket::Expire(_)
                | Ticket::Reap => false,
            };
            std::iter::repeat_n(is_orphan, count as usize)
        });
        context.withdraw(|| verdicts.next().expect("each request has a ticket"));
        assert_eq!(verdicts.next(), None, "each ticket has a request");
    }
}
