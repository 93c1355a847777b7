//! The client shard stage: sockets and framing. What the frames mean is the service's business.

mod acceptor;
mod client;
mod framer;
mod gate;
mod secure;
mod words;
mod workers;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use zabra_engine::Stage;
use zabra_reactor::{Event, Outlet, Owner, Reactor, Receiver, Socket};
use zabra_service::{Inbound, Outbound};
use zabra_zab::Now;

pub(crate) use acceptor::{Acceptor, Port};
use acceptor::{Arrival, Refusals};
use client::Client;
use gate::Permit;
pub(crate) use gate::{Gate, TlsCounts};
pub(crate) use secure::Guards;
use secure::{Judged, Shaken};
pub(crate) use words::{WordDesk, WordQueue};

/// News that only frees window is held back for this long, in the hope of company.
const LAZY_INTERVAL: Duration = Duration::from_millis(50);
/// Unless it frees this much, which is less than the service's narrowest window.
const URGENT_SENT_BYTES: usize = 64 << 10;

/// What other threads ask of a shard.
pub(crate) enum Command {
    /// The service's orders.
    Orders(Outbound),
    /// Take over a new connection.
    Adopt(Arrival),
    /// Send the answer to a four-letter word, and close.
    Answer(Socket, String),
    /// Go on with a TLS handshake.
    Shaken(Socket, Box<Shaken>),
    /// Pass on the outcome of a SASL step.
    Judged(Socket, Box<Judged>),
    /// Take no more connections.
    Stop,
}

/// What a shard is made of.
pub(crate) struct ShardParts {
    pub(crate) number: u16,
    pub(crate) acceptor: Option<Acceptor>,
    pub(crate) commands: Receiver<Command>,
    pub(crate) service: Outlet<Inbound>,
    pub(crate) words: WordQueue,
    pub(crate) guards: Arc<Guards>,
    /// `jute.maxbuffer`.
    pub(crate) max_frame_bytes: usize,
    /// The most that all unfinished frames may hold.
    pub(crate) max_partial_bytes: usize,
}

/// One loop's share of the client connections.
pub(crate) struct Shard {
    parts: ShardParts,
    owner: Owner,
    listeners: Vec<(Port, Socket)>,
    refusals: Refusals,
    stopping: bool,
    now: Duration,
    /// By socket index.
    clients: Vec<Option<Client>>,
    next_generation: u32,
    /// When clients that have yet to shake hands, or to take their last bytes, are cut off.
    deadlines: BTreeSet<(Duration, Socket)>,
    partial_bytes: usize,
    /// News for the service.
    inbound: Inbound,
    is_inbound_urgent: bool,
    unreported_sent_bytes: usize,
    /// Sockets that are not read because the service's queue is full.
    throttled: Vec<Socket>,
    /// Sockets that may have output waiting, whose progress is reported at intervals.
    sending: Vec<Socket>,
    next_report: Duration,
}

impl Shard {
    pub(crate) fn new(parts: ShardParts) -> Shard {
        Shard {
            parts,
            owner: Owner::default(),
            listeners: Vec::new(),
            refusals: Refusals::default(),
            stopping: false,
            now: Duration::ZERO,
            clients: Vec::new(),
            next_generation: 0,
            deadlines: BTreeSet::new(),
            partial_bytes: 0,
            inbound: Inbound::default(),
            is_inbound_urgent: false,
            unreported_sent_bytes: 0,
            throttled: Vec::new(),
            sending: Vec::new(),
            next_report: Duration::ZERO,
        }
    }

    fn obey(&mut self, reactor: &mut Reactor, command: Command) {
        match command {
            Command::Orders(orders) => {
                for (id, order) in orders {
                    self.carry_out(reactor, id, order);
                }
            }
            Command::Adopt(arrival) => self.adopt(reactor, arrival),
            Command::Answer(socket, text) => self.send_last(reactor, socket, text.into_bytes()),
            Command::Shaken(socket, shaken) => self.take_shaken(reactor, socket, *shaken),
            Command::Judged(socket, judged) => self.take_judged(socket, *judged),
            Command::Stop => {
                self.stopping = true;
                for (_, listener) in self.listeners.drain(..) {
                    reactor.close(listener);
                }
                self.close_strangers(reactor);
            }
        }
    }

    /// Passes the news on, if it is worth a wake-up and the service has room for it.
    fn report(&mut self, reactor: &mut Reactor) {
        if self.now >= self.next_report {
            self.next_report = self.now + LAZY_INTERVAL;
            self.note_slow_progress(reactor);
            self.is_inbound_urgent |= !self.inbound.inputs.is_empty();
        }
        self.parts.service.flush();
        if self.parts.service.is_blocked() {
            return;
        }
        if self.is_inbound_urgent || self.unreported_sent_bytes >= URGENT_SENT_BYTES {
            let next = Inbound {
                inputs: Vec::with_capacity(self.inbound.inputs.len()),
                frames: Vec::with_capacity(self.inbound.frames.len()),
            };
            self.parts
                .service
                .send(std::mem::replace(&mut self.inbound, next));
            self.is_inbound_urgent = false;
            self.unreported_sent_bytes = 0;
        }
        self.end_throttling(reactor);
    }
}

impl Stage for Shard {
    fn start(&mut self, reactor: &mut Reactor, owner: Owner) -> io::Result<()> {
        self.owner = owner;
        for (port, listener) in self
            .parts
            .acceptor
            .iter_mut()
            .flat_map(|acceptor| acceptor.listeners.drain(..))
        {
            self.listeners
                .push((port, reactor.listen(owner, listener)?));
        }
        Ok(())
    }

    fn handle(&mut self, reactor: &mut Reactor, now: Now, event: Event<'_>) {
        self.now = now.monotonic;
        match event {
            Event::Accepted(socket, stream) => {
                let listener = self
                    .listeners
                    .iter()
                    .find(|(_, listener)| *listener == socket);
                let (port, _) = *listener.expect("no event follows a listener's closing");
                let acceptor = self
                    .parts
                    .acceptor
                    .as_mut()
                    .expect("only an acceptor listens");
                if let Some(arrival) = acceptor.deal(stream, port, self.now) {
                    self.adopt(reactor, arrival);
                }
            }
            Event::Received(socket, bytes) => self.receive(reactor, socket, bytes),
            Event::Drained(socket) => self.note_progress(reactor, socket),
            Event::Ended(socket) => self.note_end(reactor, socket),
            Event::Failed(socket, _) => self.close(reactor, socket),
            Event::Connected(_) | Event::Written(_) => unreachable!("a shard only accepts"),
        }
    }

    fn poll(&mut self, reactor: &mut Reactor, now: Now) -> io::Result<Option<Duration>> {
        self.now = now.monotonic;
        for _ in 0..self.parts.commands.depth() {
            if let Some(command) = self.parts.commands.try_receive() {
                self.obey(reactor, command);
            }
        }
        while let Some(&(deadline, socket)) = self.deadlines.first()
            && deadline <= self.now
        {
            self.close(reactor, socket);
        }
        self.report(reactor);
        let owes_report = !self.inbound.inputs.is_empty() || !self.sending.is_empty();
        let deadline = self.deadlines.first().map(|(deadline, _)| *deadline);
        Ok(deadline
            .into_iter()
            .chain(owes_report.then_some(self.next_report))
            .min())
    }
}
