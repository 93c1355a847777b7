//! One socket, from its first bytes to its closing.

use std::net::SocketAddr;
use std::time::Duration;

use zabra_auth::ServerExchange;
use zabra_reactor::{Reactor, Socket};
use zabra_service::{ConnectionId, Input, Output, Proof};

use super::framer::Framer;
use super::secure::Transport;
use super::words::{self, Word};
use super::{Arrival, Permit, Port, Shard};

/// How long a client may take over its handshake, or over reading what precedes a close.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a socket stays after its last byte, so that late input does not reset the peer.
const LINGER: Duration = Duration::from_secs(2);
/// While the service's queue is full, sockets are read until this much more has gathered.
const MAX_GATHERED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Neither a whole frame nor a four-letter word has come.
    Stranger,
    /// Its frames go to the service.
    Talking,
    /// Its four-letter word is being answered.
    Asking,
    /// It closes once its output has been sent.
    Closing,
}

pub(super) struct Client {
    socket: Socket,
    pub(super) id: ConnectionId,
    pub(super) peer: SocketAddr,
    port: Port,
    pub(super) transport: Transport,
    /// What its certificate proves, until the service has been told.
    pub(super) certificate: Option<Box<Proof>>,
    /// Its SASL exchange, except while a worker has that.
    pub(super) exchange: Option<Box<dyn ServerExchange>>,
    phase: Phase,
    /// Whether the service has been told of it.
    announced: bool,
    framer: Framer,
    /// When the last whole frame came.
    framed_at: Duration,
    deadline: Option<Duration>,
    /// Bytes given to the reactor and not yet reported as sent.
    unreported: usize,
    paused_by_service: bool,
    throttled: bool,
    listed_as_sending: bool,
    pub(super) permit: Permit,
}

pub(super) fn find(clients: &mut [Option<Client>], socket: Socket) -> Option<&mut Client> {
    clients
        .get_mut(socket.index())?
        .as_mut()
        .filter(|client| client.socket == socket)
}

impl Shard {
    pub(super) fn adopt(&mut self, reactor: &mut Reactor, arrival: Arrival) {
        if self.stopping {
            return;
        }
        let Arrival {
            stream,
            peer,
            permit,
            port,
        } = arrival;
        let socket = match reactor.adopt(self.owner, stream) {
            Ok(socket) => socket,
            Err(error) => {
                return tracing::debug!("cannot take the connection from {peer}: {error}");
            }
        };
        let index = socket.index();
        self.next_generation = self.next_generation.wrapping_add(1);
        let id = ConnectionId {
            shard: self.parts.number,
            index: index as u32,
            generation: self.next_generation,
        };
        if self.clients.len() <= index {
            self.clients.resize_with(index + 1, || None);
        }
        let transport = Transport::new(port == Port::Secure, &self.parts.guards);
        if matches!(transport, Transport::Plain) {
            permit.note_plain();
        }
        self.clients[index] = Some(Client {
            socket,
            id,
            peer,
            port,
            transport,
            certificate: None,
            exchange: None,
            phase: Phase::Stranger,
            announced: false,
            framer: Framer::default(),
            framed_at: self.now,
            deadline: None,
            unreported: 0,
            paused_by_service: false,
            throttled: false,
            listed_as_sending: false,
            permit,
        });
        self.set_deadline(socket, Some(self.now + PATIENCE));
    }

    fn set_deadline(&mut self, socket: Socket, deadline: Option<Duration>) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut client.deadline, deadline) {
            self.deadlines.remove(&(old, socket));
        }
        self.deadlines
            .extend(deadline.map(|deadline| (deadline, socket)));
    }

    /// Takes what the client sent, after any decryption.
    pub(super) fn take_text(&mut self, reactor: &mut Reactor, socket: Socket, bytes: &[u8]) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        if matches!(client.phase, Phase::Asking | Phase::Closing) {
            return;
        }
        self.partial_bytes -= client.framer.partial().len();
        let verdict = client
            .framer
            .feed(bytes, self.parts.max_frame_bytes, |frames| {
                if !std::mem::replace(&mut client.announced, true) {
                    self.inbound.inputs.push((
                        client.id,
                        Input::Opened {
                            peer: client.peer,
                            on_secure_port: client.port == Port::Secure,
                        },
                    ));
                    let certified = client.certificate.take().map(Input::Certified);
                    self.inbound
                        .inputs
                        .extend(certified.map(|input| (client.id, input)));
                }
                self.inbound.push_frames(client.id, frames);
                self.is_inbound_urgent = true;
                client.framed_at = self.now;
            });
        self.partial_bytes += client.framer.partial().len();
        if self.inbound.frames.len() > MAX_GATHERED_BYTES
            && self.parts.service.is_blocked()
            && !std::mem::replace(&mut client.throttled, true)
        {
            reactor.pause(socket);
            self.throttled.push(socket);
        }
        match verdict {
            // A word is looked for first, since a large jute.maxbuffer makes it a valid length.
            _ if !client.announced && words::starts_with_word(client.framer.partial()) => {
                self.ask(reactor, socket)
            }
            Err(error) => {
                if client.announced {
                    tracing::warn!("closing the connection from {}: {error}", client.peer);
                }
                self.close(reactor, socket);
            }
            Ok(()) if client.announced && client.phase == Phase::Stranger => {
                client.phase = Phase::Talking;
                self.set_deadline(socket, None);
            }
            Ok(()) => {}
        }
        self.shed_partial_frames(reactor);
    }

    /// Passes a four-letter word on, once its argument is there too.
    fn ask(&mut self, reactor: &mut Reactor, socket: Socket) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        let Some(word) = Word::read(
            client.framer.partial(),
            client.peer,
            client.id.shard,
            socket,
        ) else {
            return;
        };
        client.phase = Phase::Asking;
        if !self.parts.words.offer(word) {
            self.close(reactor, socket);
        }
    }

    /// Keeps unfinished frames within their limit, at the cost of whoever has dawdled longest.
    fn shed_partial_frames(&mut self, reactor: &mut Reactor) {
        while self.partial_bytes > self.parts.max_partial_bytes {
            let fair_share = self.partial_bytes / self.clients.len();
            let holders = self
                .clients
                .iter()
                .flatten()
                .filter(|client| client.framer.partial().len() >= fair_share);
            let slowest = holders
                .min_by_key(|client| client.framed_at)
                .expect("somebody holds the average");
            tracing::warn!(
                "closing the connection from {}: unfinished requests hold too much memory",
                slowest.peer
            );
            self.close(reactor, slowest.socket);
        }
    }

    pub(super) fn carry_out(&mut self, reactor: &mut Reactor, id: ConnectionId, order: Output) {
        let client = self.clients[id.index as usize].as_mut();
        let Some(client) = client.filter(|client| client.id == id) else {
            return;
        };
        let socket = client.socket;
        match order {
            Output::Send(bytes) => {
                client.unreported += bytes.len();
                reactor.send(socket, client.transport.seal(bytes, false));
                reactor.notify_drained(socket);
                if !std::mem::replace(&mut client.listed_as_sending, true) {
                    self.sending.push(socket);
                }
            }
            Output::Sasl(token) => self.offer_sasl(reactor, socket, token),
            Output::Pause => {
                client.paused_by_service = true;
                reactor.pause(socket);
            }
            Output::Resume => {
                client.paused_by_service = false;
                client.resume_if_free(reactor);
            }
            Output::Close => self.send_last(reactor, socket, Vec::new()),
            Output::Abort => self.close(reactor, socket),
        }
    }

    /// Sends a connection's last bytes, and closes it once they have gone.
    pub(super) fn send_last(&mut self, reactor: &mut Reactor, socket: Socket, bytes: Vec<u8>) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        client.phase = Phase::Closing;
        reactor.send(socket, client.transport.seal(bytes, true));
        reactor.notify_drained(socket);
        self.set_deadline(socket, Some(self.now + PATIENCE));
    }

    /// Tells the service how much the kernel has taken.
    pub(super) fn note_progress(&mut self, reactor: &mut Reactor, socket: Socket) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        let queued = reactor.queued_bytes(socket);
        let length = client.unreported.saturating_sub(queued);
        if length > 0 {
            client.unreported -= length;
            self.unreported_sent_bytes += length;
            self.inbound
                .inputs
                .push((client.id, Input::Sent { length }));
        }
        if client.phase == Phase::Closing && queued == 0 {
            reactor.close_after_flush(socket, LINGER);
            self.forget(socket);
        }
    }

    /// Reports on sockets that drain slowly, so that their clients are known to be alive.
    pub(super) fn note_slow_progress(&mut self, reactor: &mut Reactor) {
        let mut sending = std::mem::take(&mut self.sending);
        sending.retain(|&socket| {
            self.note_progress(reactor, socket);
            find(&mut self.clients, socket).is_some_and(|client| {
                client.listed_as_sending = client.unreported > 0;
                client.listed_as_sending
            })
        });
        self.sending = sending;
    }

    pub(super) fn end_throttling(&mut self, reactor: &mut Reactor) {
        for socket in self.throttled.drain(..) {
            if let Some(client) = find(&mut self.clients, socket) {
                client.throttled = false;
                client.resume_if_free(reactor);
            }
        }
    }

    /// The client will send no more. One that asked a four-letter word still wants the answer.
    pub(super) fn note_end(&mut self, reactor: &mut Reactor, socket: Socket) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        if let Transport::Handshaking(handshake) = &mut client.transport {
            handshake.has_ended = true;
            self.advance_handshake(reactor, socket);
        } else if matches!(client.phase, Phase::Stranger | Phase::Talking) {
            self.close(reactor, socket);
        }
    }

    pub(super) fn close_strangers(&mut self, reactor: &mut Reactor) {
        let strangers = self
            .clients
            .iter()
            .flatten()
            .filter(|client| client.phase == Phase::Stranger);
        for socket in strangers.map(|client| client.socket).collect::<Vec<_>>() {
            self.close(reactor, socket);
        }
    }

    pub(super) fn close(&mut self, reactor: &mut Reactor, socket: Socket) {
        reactor.close(socket);
        self.forget(socket);
    }

    fn forget(&mut self, socket: Socket) {
        self.set_deadline(socket, None);
        let slot = self.clients.get_mut(socket.index());
        let Some(client) = slot.and_then(|slot| slot.take_if(|client| client.socket == socket))
        else {
            return;
        };
        self.partial_bytes -= client.framer.partial().len();
        if client.announced {
            self.inbound.inputs.push((client.id, Input::Closed));
            self.is_inbound_urgent = true;
        }
    }
}

impl Client {
    fn resume_if_free(&self, reactor: &mut Reactor) {
        if !self.paused_by_service && !self.throttled {
            reactor.resume(self.socket);
        }
    }
}
