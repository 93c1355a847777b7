//! The real service on simulated servers, with simulated sockets in front of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use zabra_jute::{ConnectRequest, Encode, Request, write_frame};
use zabra_service::{ConnectionId, Inbound, Service, Settings};
use zabra_sim::{Scene, Turn, Workload};
use zabra_tree::{SessionId, Tree};
use zabra_zab::{ServerId, StateMachine, Zxid};

use crate::history::History;
use crate::wire::{Credentials, Wire};
use crate::worker::Worker;

/// A client's handle on one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Link(ServerId, u32);

/// What a server showed at its last turn.
#[derive(Default)]
struct Seen {
    applied: Zxid,
    sessions: u64,
}

pub(crate) struct World {
    pub(crate) settings: Settings,
    /// What every server holds before the first entry, if not a new tree.
    pub(crate) first_state: Option<fn() -> Tree>,
    pub(crate) history: History,
    pub(crate) workers: Vec<Worker>,
    /// The most unsent output that one connection may account for.
    pub(crate) unsent_bound: usize,
    time: Duration,
    running: Vec<ServerId>,
    ending: bool,
    wires: BTreeMap<Link, Wire>,
    /// Wires that no client will look at again.
    forgotten: BTreeSet<Link>,
    next_link: u32,
    seen: BTreeMap<ServerId, Seen>,
    busy: BTreeSet<ServerId>,
}

impl World {
    pub(crate) fn new(settings: Settings) -> World {
        World {
            settings,
            first_state: None,
            history: History::default(),
            workers: Vec::new(),
            unsent_bound: usize::MAX,
            time: Duration::ZERO,
            running: Vec::new(),
            ending: false,
            wires: BTreeMap::new(),
            forgotten: BTreeSet::new(),
            next_link: 0,
            seen: BTreeMap::new(),
            busy: BTreeSet::new(),
        }
    }

    pub(crate) fn now(&self) -> Duration {
        self.time
    }

    pub(crate) fn servers(&self) -> &[ServerId] {
        &self.running
    }

    /// Connects to a server and sends the handshake.
    pub(crate) fn dial(&mut self, server: ServerId, hello: ConnectRequest<'_>) -> Link {
        self.next_link += 1;
        let shard = (self.next_link % u32::from(self.settings.shards)) as u16;
        let is_free = |index: &u32| {
            let mut open = self
                .wires
                .iter()
                .filter(|(link, wire)| link.0 == server && !wire.closed);
            !open.any(|(_, wire)| (wire.id.shard, wire.id.index) == (shard, *index))
        };
        let index = (0..).find(is_free).expect("some index is free");
        let mut wire = Wire::new(ConnectionId {
            shard,
            index,
            generation: self.next_link,
        });
        write_frame(&mut wire.to_server, |out| hello.encode(out));
        let link = Link(server, self.next_link);
        self.wires.insert(link, wire);
        link
    }

    pub(crate) fn wire(&mut self, link: Link) -> &mut Wire {
        self.wires.get_mut(&link).expect("the link is in use")
    }

    pub(crate) fn peek(&self, link: Link) -> &Wire {
        &self.wires[&link]
    }

    pub(crate) fn send(&mut self, link: Link, xid: i32, request: &Request<'_>) {
        request.write_frame(xid, &mut self.wire(link).to_server);
    }

    /// Leaves a connection to its fate. What was sent on it may still arrive.
    pub(crate) fn forget(&mut self, link: Link) {
        self.forgotten.insert(link);
    }

    fn wires_of(&mut self, server: ServerId) -> impl Iterator<Item = &mut Wire> {
        let wires = self
            .wires
            .range_mut(Link(server, 0)..=Link(server, u32::MAX));
        wires.map(|(_, wire)| wire).filter(|wire| !wire.closed)
    }

    /// Checks a server whose state has changed.
    fn inspect(&mut self, turn: &Turn<'_, Service>) {
        let (tree, applied) = (turn.node.machine().tree(), turn.node.status().applied);
        let seen = Seen {
            applied,
            sessions: tree.counters().sessions,
        };
        if self
            .seen
            .insert(turn.server, seen)
            .is_none_or(|seen| seen.applied != applied)
        {
            self.history
                .check_sessions(tree, applied.0 as i64, turn.time);
            if self.ending {
                self.history.check_nothing_lost(tree, applied.0 as i64);
            }
        }
    }
}

/// The handshake of a client that has, or lacks, a session.
pub(crate) fn hello(
    session: Option<&Credentials>,
    last_zxid_seen: i64,
    timeout: Duration,
) -> ConnectRequest<'_> {
    ConnectRequest {
        last_zxid_seen,
        timeout_ms: timeout.as_millis() as i32,
        session_id: session.map_or(0, |session| session.id),
        password: session.map(|session| &session.password[..]),
        ..ConnectRequest::default()
    }
}

impl Workload for World {
    type Machine = Service;

    fn machine(&mut self, _: &zabra_zab::Settings, rng: &mut Rng) -> Service {
        let mut settings = self.settings.clone();
        settings.tree.hash_seed = rng.u64(..);
        let mut entropy = rng.fork();
        let mut service = Service::new(settings, Box::new(move |bytes| entropy.fill(bytes)));
        if let Some(first_state) = self.first_state {
            let mut restore = service.begin_restore();
            for chunk in first_state().snapshot() {
                Service::restore_chunk(&mut restore, &chunk).unwrap();
            }
            service.finish_restore(restore, Zxid::ZERO).unwrap();
        }
        service
    }

    fn act(&mut self, scene: &mut Scene<'_>) -> Duration {
        (self.time, self.running, self.ending) = (scene.time, scene.running.to_vec(), scene.ending);
        // At the end every client falls silent, and all their sessions must expire.
        if !self.ending {
            let mut workers = std::mem::take(&mut self.workers);
            workers
                .iter_mut()
                .for_each(|worker| worker.step(self, scene.rng));
            self.workers = workers;
        }
        self.wires
            .retain(|link, wire| !(wire.closed && self.forgotten.remove(link)));
        let with_news = self
            .wires
            .iter()
            .filter(|(_, wire)| wire.has_news(scene.time));
        self.busy.extend(with_news.map(|(link, _)| link.0));
        std::mem::take(&mut self.busy)
            .into_iter()
            .for_each(|server| scene.wake(server));
        Duration::from_micros(scene.rng.u64(
            ..if self.workers.is_empty() {
                1000
            } else {
                20_000
            },
        ))
    }

    fn before_poll(&mut self, turn: Turn<'_, Service>) {
        let mut inbound = Inbound::default();
        self.wires_of(turn.server)
            .for_each(|wire| wire.report(&mut inbound, turn.time));
        turn.node.machine_mut().deliver(inbound);
    }

    fn after_poll(&mut self, turn: Turn<'_, Service>) {
        self.inspect(&turn);
        let applied = turn.node.status().applied.0 as i64;
        let service = turn.node.machine_mut();
        service.flush(turn.now);
        let orders: Vec<_> = (0..self.settings.shards)
            .flat_map(|shard| service.take_orders(shard))
            .collect();
        for (id, order) in orders {
            let wire = self.wires.get_mut(&Link(turn.server, id.generation));
            if let Some(wire) = wire.filter(|wire| !wire.closed)
                && wire.obey(order)
                && let Some(session) = wire.session
                && (self.history.knows(session.id)
                    || service.tree().session(SessionId(session.id)).is_some())
            {
                self.history
                    .note_reply(session.id, session.timeout, applied, turn.time);
            }
        }
        if service.has_work() {
            self.busy.insert(turn.server);
        }
        // Invariant 10.
        let bound = self.unsent_bound;
        assert!(
            self.wires_of(turn.server)
                .all(|wire| wire.unsent_bytes() <= bound),
            "output grows without bound"
        );
    }

    fn on_stop(&mut self, server: ServerId, _: Duration) {
        self.wires_of(server).for_each(|wire| wire.closed = true);
        self.seen.remove(&server);
    }

    fn is_settled(&self) -> bool {
        self.seen.values().all(|seen| seen.sessions == 0)
    }
}
