//! The sessions that this server speaks for, and when each falls due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use zabra_tree::{Generation, Password, SessionId, request};
use zabra_zab::Context;

use crate::connection::Connection;
use crate::tickets::Ticket;
use crate::{ConnectionId, Service, SessionDeadline};

/// The most deadlines looked at in one turn.
const DUE_PER_TURN: usize = 1024;

/// A session whose client last connected to this server.
#[derive(Debug)]
pub(crate) struct Hosted {
    pub(crate) generation: Generation,
    /// Present while the session is local; the tree holds the others'.
    pub(crate) local_password: Option<Password>,
    pub(crate) connection: Option<ConnectionId>,
    timeout: Duration,
    /// When its client was last active, as of the last time it had no connection.
    active: Duration,
    /// When to look at it next. Activity does not move this, so requests cost no timer work.
    due: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    hosted: BTreeMap<SessionId, Hosted>,
    due: BTreeSet<(Duration, SessionId)>,
    local_count: usize,
}

impl Sessions {
    pub(crate) fn get(&self, id: SessionId) -> Option<&Hosted> {
        self.hosted.get(&id)
    }

    pub(crate) fn local_count(&self) -> usize {
        self.local_count
    }

    /// Starts timing a session, and returns the connection that it had before.
    pub(crate) fn host(
        &mut self,
        id: SessionId,
        generation: Generation,
        local_password: Option<Password>,
        timeout: Duration,
        connection: Option<ConnectionId>,
        now: Duration,
    ) -> Option<ConnectionId> {
        let earlier = self.remove(id);
        let due = now + timeout;
        self.local_count += usize::from(local_password.is_some());
        self.hosted.insert(
            id,
            Hosted {
                generation,
                local_password,
                connection,
                timeout,
                active: now,
                due,
            },
        );
        self.due.insert((due, id));
        earlier
    }

    /// Stops timing a session, and returns its connection.
    pub(crate) fn remove(&mut self, id: SessionId) -> Option<ConnectionId> {
        let hosted = self.hosted.remove(&id)?;
        self.due.remove(&(hosted.due, id));
        self.local_count -= usize::from(hosted.local_password.is_some());
        hosted.connection
    }

    /// Makes a local session global, and returns its password.
    pub(crate) fn upgrade(&mut self, id: SessionId) -> Password {
        let hosted = self
            .hosted
            .get_mut(&id)
            .expect("a connected session is hosted");
        hosted.generation = Generation::FIRST;
        self.local_count -= 1;
        hosted.local_password.take().expect("the session is local")
    }

    /// Notes that a connection is gone. Its session lives on until it falls due.
    pub(crate) fn detach(&mut self, connection: &Connection, now: Duration) {
        let hosted = connection.session.and_then(|id| self.hosted.get_mut(&id));
        if let Some(hosted) = hosted.filter(|hosted| hosted.connection == Some(connection.id)) {
            hosted.connection = None;
            hosted.active = connection.last_active(now);
        }
    }

    /// Forgets the global sessions, which belong to an origin that this server no longer is.
    pub(crate) fn keep_only_local(&mut self) {
        self.hosted
            .retain(|_, hosted| hosted.local_password.is_some());
        self.due.retain(|(_, id)| self.hosted.contains_key(id));
    }

    /// Grants a full timeout to a session whose expiry was refused.
    pub(crate) fn reprieve(&mut self, id: SessionId, now: Duration) {
        if let Some(timeout) = self.get(id).map(|hosted| hosted.timeout) {
            self.schedule(id, now + timeout);
        }
    }

    fn schedule(&mut self, id: SessionId, due: Duration) {
        let hosted = self
            .hosted
            .get_mut(&id)
            .expect("a scheduled session is hosted");
        self.due
            .remove(&(std::mem::replace(&mut hosted.due, due), id));
        self.due.insert((due, id));
    }

    fn pop_due(&mut self, now: Duration) -> Option<SessionId> {
        self.due.first().filter(|(due, _)| *due <= now)?;
        self.due.pop_first().map(|(_, id)| id)
    }
}

impl Service {
    fn deadline(&self, hosted: &Hosted) -> Duration {
        let now = self.ledger.now.monotonic;
        let connection = hosted.connection.and_then(|id| self.connections.get(id));
        let active = connection.map_or(hosted.active, |connection| connection.last_active(now));
        // Without a leader only local sessions can be judged.
        let judged = hosted.local_password.is_some() || !self.presence.read_only;
        let since = if judged {
            active.max(self.presence.attentive_since)
        } else {
            now
        };
        since + hosted.timeout
    }

    /// Expires the sessions whose clients have been silent for their whole timeout.
    pub(crate) fn expire_silent_clients(&mut self, context: &mut Context<'_>) {
        let now = context.now.monotonic;
        for _ in 0..DUE_PER_TURN {
            let Some(id) = self.sessions.pop_due(now) else {
                return;
            };
            let hosted = &self.sessions.hosted[&id];
            let deadline = self.deadline(hosted);
            if deadline > now {
                self.sessions.schedule(id, deadline);
                continue;
            }
            tracing::info!(
                "session {:#x} expires after {:?} of silence",
                id.0,
                hosted.timeout
            );
            self.ledger.statistics.sessions_expired += 1;
            let (generation, connection) = (hosted.generation, hosted.connection);
            // From here on the client must hear nothing that suggests its session is alive.
            self.disconnect(connection);
            if generation == Generation::LOCAL {
                self.sessions.remove(id);
            } else {
                let epoch = context.status.epoch;
                context.submit(|out| request::expire_session(out, id, generation, epoch));
                self.tickets.push(Ticket::Expire(id));
            }
        }
    }

    /// The sessions whose expiry this server times, in order of id.
    pub fn session_deadlines(&self) -> Vec<SessionDeadline> {
        let now = self.ledger.now.monotonic;
        let report = |(id, hosted): (&SessionId, &Hosted)| SessionDeadline {
            session: id.0,
            remaining: self.deadline(hosted).saturating_sub(now),
        };
        self.sessions.hosted.iter().map(report).collect()
    }
}
