//! Whom the server serves at the moment, and the release of output under the lease.

use std::time::Duration;

use zabra_zab::{Now, Role, Status};

use crate::connection::{Connection, State};
use crate::lease::{Lease, PATIENCE, Standing};
use crate::{Availability, ConnectionId, Outbound, Service, Settings};

/// Connections are looked over no more often than this.
const SWEEP_INTERVAL: Duration = Duration::from_millis(20);
/// A gap between polls this long means that the server itself was not running.
const STALL: Duration = Duration::from_millis(500);
/// Connections with only events get their output this many to a flush, so that a change with very
/// many watchers does not hold up replies. A loop flushes several times before it reads again.
const NOTIFIED_PER_FLUSH: usize = 16;

/// What the engine's status means for clients.
#[derive(Debug, Default)]
pub(crate) struct Presence {
    /// When the last lease began or, before any, when the service started. A snapshot voids the
    /// lease, but not this.
    last_contact: Option<Duration>,
    last_poll: Duration,
    last_sweep: Duration,
    last_serving: Duration,
    lease_start: Option<Duration>,
    /// In step with a leader.
    pub(crate) serving: bool,
    pub(crate) read_only: bool,
    /// No new request is taken, and each connection closes once it has been answered.
    pub(crate) draining: bool,
    pub(crate) stopping: bool,
    /// No client is held to have been silent before this: the server was in no state to hear it.
    pub(crate) attentive_since: Duration,
    /// Slots whose output waits for the lease.
    held: Vec<u32>,
    /// Handshakes that wait for the server to serve.
    pub(crate) parked: Vec<ConnectionId>,
}

impl Presence {
    #[inline]
    pub(crate) fn lease(&self, now: Duration) -> Lease {
        Lease::new(self.lease_start, self.last_contact.unwrap_or(now), now)
    }

    pub(crate) fn availability(&self, now: Duration) -> Availability {
        if self.stopping {
            Availability::NotServing
        } else if self.read_only {
            Availability::ReadOnly
        } else if self.serving && self.lease(now).standing(Duration::MAX) == Standing::Answer {
            Availability::Serving
        } else {
            Availability::NotServing
        }
    }

    /// Takes in the status, and tells whether anything changed that a waiting client cares about.
    fn update(&mut self, status: &Status, settings: &Settings, now: Duration) -> bool {
        let before = (
            self.serving,
            self.read_only,
            self.draining,
            self.lease_start,
        );
        if self.last_contact.is_none() || status.is_serving() {
            self.last_serving = now;
        }
        self.last_contact = status.lease_start.or(self.last_contact).or(Some(now));
        self.lease_start = status.lease_start;
        self.serving = status.is_serving();
        self.read_only = !status.blank
            && settings
                .read_only_after
                .is_some_and(|after| now - self.last_serving > after);
        let aloof = !settings.leader_serves
            && status.role == Role::Leading
            && status.membership.voters().nth(1).is_some();
        self.draining = self.stopping || aloof;
        // A lease lapses for very short sessions all the time, which must not spare the others.
        let shortest = settings.min_session_timeout.max(PATIENCE);
        let leased = self.lease(now).standing(shortest) != Standing::Close;
        let attentive = self.read_only || (self.serving && leased);
        if !attentive || before.1 != self.read_only || now.saturating_sub(self.last_poll) > STALL {
            self.attentive_since = now;
        }
        self.last_poll = now;
        before
            != (
                self.serving,
                self.read_only,
                self.draining,
                self.lease_start,
            )
    }
}

impl Service {
    /// Follows the engine's status: lets waiting clients go on, or closes their connections.
    pub(crate) fn follow_status(&mut self, status: &Status) {
        let now = self.ledger.now.monotonic;
        let was = (self.presence.read_only, self.presence.draining);
        let changed = self.presence.update(status, &self.settings, now);
        if changed {
            self.ledger.notified.extend(self.presence.held.drain(..));
        }
        let mode_changed = was != (self.presence.read_only, self.presence.draining);
        let due = now >= self.presence.last_sweep + SWEEP_INTERVAL;
        if changed || due {
            for id in std::mem::take(&mut self.presence.parked) {
                self.with_connection(id, |service, connection| {
                    connection.listed.parked = false;
                    service.wake(connection);
                });
            }
        }
        if due || mode_changed {
            self.presence.last_sweep = now;
            let lapsed = self
                .presence
                .lease(now)
                .standing(self.settings.min_session_timeout);
            if mode_changed || self.presence.draining || lapsed == Standing::Close {
                self.sweep(mode_changed);
            }
        }
    }

    /// Closes the connections that this server can no longer serve.
    fn sweep(&mut self, mode_changed: bool) {
        let lease = self.presence.lease(self.ledger.now.monotonic);
        let mut woken = Vec::new();
        for connection in self.connections.iter_mut() {
            let standing = connection.standing(lease);
            let is_new = connection.state == State::Greeting;
            let is_answered = connection.pending.is_empty()
                && connection.state != State::Joining
                && (standing == Standing::Answer || connection.output.is_empty());
            if connection.is_closed() {
                continue;
            } else if self.presence.draining && is_answered {
                connection.close(&mut self.ledger);
            } else if !is_new
                && (standing == Standing::Close || connection.read_only != self.presence.read_only)
            {
                self.ledger.statistics.connections_dropped += 1;
                connection.abort(&mut self.ledger);
            } else if mode_changed {
                woken.push(connection.id);
            }
        }
        for id in woken {
            self.with_connection(id, Service::wake);
        }
    }

    /// Closes the connections that hold most, until a quarter of the limit is free.
    #[cold]
    pub(crate) fn shed_heaviest(&mut self) {
        let mut connections: Vec<_> = self.connections.iter_mut().collect();
        connections.sort_by_key(|connection| connection.held_bytes());
        while self.ledger.held_bytes > self.ledger.limits.all_connections / 4 * 3
            && let Some(heaviest) = connections.pop()
        {
            heaviest.drop_for(
                &mut self.ledger,
                "clients hold too much memory, and it holds most",
            );
        }
    }

    /// Turns new replies and events into orders, as far as the lease allows at `now`. Call it
    /// after the engine has run, then [`take_orders`](Self::take_orders) for each shard.
    pub fn flush(&mut self, now: Now) {
        self.ledger.set_time(now);
        let lease = self.presence.lease(now.monotonic);
        for index in 0..self.ledger.replied.len() {
            self.flush_slot(self.ledger.replied[index], lease);
        }
        self.ledger.replied.clear();
        for _ in 0..self.ledger.notified.len().min(NOTIFIED_PER_FLUSH) {
            let slot = self
                .ledger
                .notified
                .pop_front()
                .expect("the length was just read");
            if let Some(connection) = self.connections.at(slot) {
                (connection.listed.notified, connection.listed.held) = (false, false);
                self.flush_slot(slot, lease);
            }
        }
    }

    #[inline]
    fn flush_slot(&mut self, slot: u32, lease: Lease) {
        let Some(connection) = self.connections.at(slot) else {
            return;
        };
        connection.listed.replied = false;
        if connection.standing(lease) == Standing::Answer {
            if std::mem::take(&mut connection.output_has_reply) {
                connection.active = self.ledger.now.monotonic;
            }
            connection.release_output(&mut self.ledger);
        } else if !std::mem::replace(&mut connection.listed.held, true) {
            self.presence.held.push(slot);
        }
    }

    /// Removes the orders that wait for `shard`.
    pub fn take_orders(&mut self, shard: u16) -> Outbound {
        let orders = &mut self.ledger.orders[usize::from(shard)];
        match orders.len() {
            0 => Vec::new(),
            length => std::mem::replace(orders, Vec::with_capacity(length)),
        }
    }
}

impl Connection {
    #[inline]
    fn standing(&self, lease: Lease) -> Standing {
        if self.read_only {
            Standing::Answer
        } else {
            lease.standing(self.timeout)
        }
    }
}
