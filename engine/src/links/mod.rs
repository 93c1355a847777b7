//! The connections on one peer port, turned into the protocol's link events.

mod dials;
mod handshakes;
mod names;
mod stream;

use std::fmt::Display;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use zabra_net::{Channel, Cipher, FrameReader, Greeting, Guard};
use zabra_reactor::{Event, Owner, Reactor, Socket, Waker};
use zabra_zab::{LinkCommand, LinkEvent, LinkId, ServerId, Settings, Wire};

use self::dials::Dials;
use self::handshakes::{Ending, Handshakes};
use self::stream::Stream;

/// More connections than any ensemble makes. Beyond it, the oldest that has not greeted goes.
const MAX_STREAMS: usize = 512;
/// Garbage on a port is reported once in this time.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Links<M> {
    /// What has happened since the owner last drained this.
    pub(crate) events: Vec<LinkEvent<M>>,
    greeting: Greeting,
    /// For connecting and greeting, and for the last bytes of a closed link.
    time_limit: Duration,
    max_frame_bytes: usize,
    /// Far above the protocol's windows: only a peer that has stopped reading gets here.
    max_queued_bytes: usize,
    listeners: Vec<TcpListener>,
    owner: Owner,
    dials: Dials,
    /// With a guard, every connection is made or taken in here.
    handshakes: Option<Handshakes>,
    streams: Vec<Stream>,
    accepted: u64,
    paused: bool,
    next_complaint: Duration,
}

impl<M: Wire> Links<M> {
    pub(crate) fn new(
        channel: Channel,
        settings: &Settings,
        listeners: Vec<TcpListener>,
        guard: Option<Arc<dyn Guard>>,
        max_frame_bytes: usize,
        waker: &Waker,
    ) -> Links<M> {
        Links {
            events: Vec::new(),
            greeting: Greeting {
                channel,
                server: settings.id.0,
            },
            time_limit: settings.silence,
            max_frame_bytes,
            max_queued_bytes: 2 * (settings.window_bytes + settings.outbox_bytes + max_frame_bytes),
            listeners,
            owner: Owner::default(),
            dials: Dials::new(waker),
            handshakes: guard.map(|guard| Handshakes::new(guard, settings.silence, waker)),
            streams: Vec::new(),
            accepted: 0,
            paused: false,
            next_complaint: Duration::ZERO,
        }
    }

    pub(crate) fn start(&mut self, reactor: &mut Reactor, owner: Owner) -> io::Result<()> {
        self.owner = owner;
        self.listeners
            .drain(..)
            .try_for_each(|listener| reactor.listen(owner, listener).map(drop))
    }

    pub(crate) fn handle(&mut self, reactor: &mut Reactor, now: Duration, event: Event<'_>) {
        match event {
            Event::Received(socket, bytes) => self.receive(reactor, now, socket, bytes),
            Event::Accepted(_, stream) => match &mut self.handshakes {
                Some(handshakes) => handshakes.accept(now, stream),
                None => self.accept(reactor, now, stream, None),
            },
            Event::Connected(socket) => {
                if let Some(dial) = self.dials.on_connected(reactor, socket) {
                    let remote = format!("server {}", dial.peer);
                    self.greet(
                        reactor,
                        (dial.link, socket),
                        remote,
                        Some(dial.peer),
                        dial.deadline,
                        None,
                    );
                }
            }
            Event::Ended(socket) | Event::Failed(socket, _) => {
                self.dials.on_failed(socket);
                self.explain_hang_up(now, socket);
                self.close_where(reactor, |stream| stream.socket == socket);
            }
            Event::Drained(_) | Event::Written(_) => unreachable!("links ask for neither"),
        }
    }

    fn accept(
        &mut self,
        reactor: &mut Reactor,
        now: Duration,
        stream: TcpStream,
        cipher: Option<Box<dyn Cipher>>,
    ) {
        if self.streams.len() >= MAX_STREAMS {
            let stranger = self
                .streams
                .iter()
                .find(|stream| stream.greeting_deadline.is_some());
            let Some(link) = stranger.map(|stream| stream.link) else {
                return;
            };
            self.close_where(reactor, |stream| stream.link == link);
        }
        // Either call fails only if the peer has already gone.
        if let Ok(address) = stream.peer_addr()
            && let Ok(socket) = reactor.adopt(self.owner, stream)
        {
            self.accepted += 1;
            let link = LinkId::Accepted(self.accepted);
            self.greet(
                reactor,
                (link, socket),
                address.to_string(),
                None,
                now + self.time_limit,
                cipher,
            );
            // The greeting may have come with the end of a handshake.
            self.receive(reactor, now, socket, &[]);
        }
    }

    /// Takes in a connection that has passed the guard, or reports that it has not.
    fn take_ending(&mut self, reactor: &mut Reactor, now: Duration, ending: Ending) {
        let Ending {
            remote,
            dialled,
            verdict,
        } = ending;
        match (verdict, dialled) {
            (Some(Ok((stream, cipher))), None) => return self.accept(reactor, now, stream, cipher),
            (Some(Ok((stream, cipher))), Some((link, peer))) => {
                if let Ok(socket) = reactor.adopt(self.owner, stream) {
                    self.greet(
                        reactor,
                        (link, socket),
                        remote,
                        Some(peer),
                        now + self.time_limit,
                        cipher,
                    );
                    return self.receive(reactor, now, socket, &[]);
                }
            }
            // A probe of the port, or a peer that has changed its mind.
            (Some(Err(error)), None) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            (Some(Err(error)), _) => {
                self.complain(now, format_args!("no secure link with {remote}: {error}"))
            }
            (None, _) => {}
        }
        self.events
            .extend(dialled.map(|(link, _)| LinkEvent::Closed(link)));
    }

    fn greet(
        &mut self,
        reactor: &mut Reactor,
        (link, socket): (LinkId, Socket),
        remote: String,
        expected: Option<ServerId>,
        deadline: Duration,
        cipher: Option<Box<dyn Cipher>>,
    ) {
        let mut stream = Stream {
            link,
            socket,
            remote,
            expected,
            greeting_deadline: Some(deadline),
            reader: FrameReader::new(self.max_frame_bytes),
            staged: self.greeting.encode(),
            cipher,
        };
        stream.flush(reactor);
        self.streams.push(stream);
    }

    fn receive(&mut self, reactor: &mut Reactor, now: Duration, socket: Socket, bytes: &[u8]) {
        let Some(stream) = self
            .streams
            .iter_mut()
            .find(|stream| stream.socket == socket)
        else {
            return;
        };
        if let Err(error) = stream.receive(bytes, self.greeting.channel, &mut self.events) {
            let remote = std::mem::take(&mut stream.remote);
            self.complain(now, format_args!("closing the link with {remote}: {error}"));
            self.close_where(reactor, |stream| stream.socket == socket);
        }
    }

    /// ZooKeeper drops our greeting without a word, which would look like a server that is down.
    fn explain_hang_up(&mut self, now: Duration, socket: Socket) {
        let ungreeted = (self.streams.iter())
            .find(|stream| stream.socket == socket && stream.greeting_deadline.is_some());
        if let Some(peer) = ungreeted.and_then(|stream| stream.expected) {
            let cause = zabra_net::Error::Stranger;
            self.complain(
                now,
                format_args!("server {peer} hung up without a greeting. If that goes on, {cause}"),
            );
        }
    }

    fn complain(&mut self, now: Duration, complaint: impl Display) {
        if now >= self.next_complaint {
            self.next_complaint = now + COMPLAINT_INTERVAL;
            tracing::warn!("{complaint}");
        }
    }

    fn close_where(&mut self, reactor: &mut Reactor, is_doomed: impl Fn(&Stream) -> bool) {
        for stream in self.streams.extract_if(.., |stream| is_doomed(stream)) {
            reactor.close(stream.socket);
            if stream.expected.is_some() || stream.greeting_deadline.is_none() {
                self.events.push(LinkEvent::Closed(stream.link));
            }
        }
    }

    /// Carries out the protocol's commands.
    pub(crate) fn obey(
        &mut self,
        reactor: &mut Reactor,
        now: Duration,
        commands: impl Iterator<Item = LinkCommand<M>>,
    ) {
        for command in commands {
            match command {
                LinkCommand::Connect {
                    link,
                    peer,
                    addresses,
                } => match &mut self.handshakes {
                    Some(handshakes) => {
                        if !handshakes.dial(now, (link, peer), addresses) {
                            self.events.push(LinkEvent::Closed(link));
                        }
                    }
                    None => self.dials.start(
                        reactor,
                        self.owner,
                        (link, peer),
                        addresses,
                        now + self.time_limit,
                    ),
                },
                LinkCommand::Send(link, message) => self.send(reactor, link, message),
                LinkCommand::Close(link) => {
                    self.dials.cancel(reactor, link);
                    self.handshakes
                        .iter_mut()
                        .for_each(|handshakes| handshakes.cancel(link));
                    for mut stream in self.streams.extract_if(.., |stream| stream.link == link) {
                        stream.flush(reactor);
                        reactor.close_after_flush(stream.socket, self.time_limit);
                    }
                }
            }
        }
        self.streams
            .iter_mut()
            .for_each(|stream| stream.flush(reactor));
        self.events
            .extend(self.dials.take_failed(reactor, now).map(LinkEvent::Closed));
    }

    fn send(&mut self, reactor: &mut Reactor, link: LinkId, message: M) {
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.link == link) {
            stream.send(reactor, message);
            if reactor.queued_bytes(stream.socket) > self.max_queued_bytes {
                self.close_where(reactor, |stream| stream.link == link);
            }
        }
    }

    /// Takes resolved names, and ends the attempts that have failed or are overdue.
    pub(crate) fn poll(&mut self, reactor: &mut Reactor, now: Duration) {
        self.dials.take_answers(reactor, self.owner);
        let endings = self
            .handshakes
            .as_mut()
            .map(|handshakes| handshakes.take_endings(now));
        for ending in endings.into_iter().flatten() {
            self.take_ending(reactor, now, ending);
        }
        self.events
            .extend(self.dials.take_failed(reactor, now).map(LinkEvent::Closed));
        self.close_where(reactor, |stream| {
            stream
                .greeting_deadline
                .is_some_and(|deadline| now >= deadline)
        });
    }

    /// Stops or resumes reading, to push back on peers.
    pub(crate) fn set_paused(&mut self, reactor: &mut Reactor, paused: bool) {
        if std::mem::replace(&mut self.paused, paused) || paused {
            let change = if paused {
                Reactor::pause
            } else {
                Reactor::resume
            };
            self.streams
                .iter()
                .for_each(|stream| change(reactor, stream.socket));
        }
    }

    pub(crate) fn deadline(&self) -> Option<Duration> {
        let greetings = self
            .streams
            .iter()
            .filter_map(|stream| stream.greeting_deadline);
        let handshakes = self.handshakes.as_ref().and_then(Handshakes::deadline);
        greetings
            .chain(self.dials.deadline())
            .chain(handshakes)
            .min()
    }
}
