//! TLS and SASL on a client's socket.
//!
//! Public-key work and Kerberos take milliseconds, so a session that is shaking hands, and each
//! SASL step, travels to a worker thread and back. Established sessions stay on the loop.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::Arc;

use zabra_auth::{ServerExchange, Step};
use zabra_config::{ClientSasl, SecurityConfig};
use zabra_reactor::{Reactor, Sender, Socket};
use zabra_service::{Input, Proof, SaslVerdict};
use zabra_tls::Session;

use super::client::find;
use super::workers::Workers;
use super::{Command, Shard};

/// A client may send this much while a worker has its handshake.
const MAX_EARLY_BYTES: usize = 256 << 10;

/// What the shards share for securing connections.
pub(crate) struct Guards {
    config: SecurityConfig,
    handshakers: Workers,
    /// Apart from those, so that a storm of handshakes holds up no client that is past its own.
    authenticators: Workers,
}

impl Guards {
    /// Starts the workers that the configuration needs, one of each kind for each shard.
    pub(crate) fn start(
        config: &SecurityConfig,
        shards: &[Sender<Command>],
    ) -> io::Result<Arc<Guards>> {
        let workers = |name, is_needed: bool| {
            Workers::spawn(name, shards.len() * usize::from(is_needed), shards)
        };
        Ok(Arc::new(Guards {
            config: config.clone(),
            handshakers: workers("tls", config.client_tls.is_some())?,
            authenticators: workers("sasl", config.client_sasl.is_some())?,
        }))
    }
}

/// How a connection's bytes are carried.
pub(super) enum Transport {
    Plain,
    /// Its first byte will tell.
    Unified,
    Handshaking(Box<Handshake>),
    Secure(Session),
}

#[derive(Default)]
pub(super) struct Handshake {
    /// `None` before the first bytes, and while a worker has it.
    session: Option<Session>,
    is_away: bool,
    waiting: Vec<u8>,
    /// Whether the client has closed its side, after what is waiting.
    pub(super) has_ended: bool,
}

/// What a worker made of some bytes of a handshake.
pub(crate) struct Shaken {
    session: io::Result<Session>,
    output: Vec<u8>,
    /// What came right behind the handshake's end.
    text: Vec<u8>,
    certificate: Option<Box<Proof>>,
}

/// What a worker made of a SASL token.
pub(crate) struct Judged(Box<dyn ServerExchange>, SaslVerdict);

impl Transport {
    pub(super) fn new(is_secure_port: bool, guards: &Guards) -> Transport {
        match &guards.config.client_tls {
            Some(_) if is_secure_port => Transport::Handshaking(Box::default()),
            Some(tls) if tls.accepts_plain => Transport::Unified,
            _ => Transport::Plain,
        }
    }

    /// The bytes that carry `text`, and the end of the stream if it `is_last`.
    #[inline]
    pub(super) fn seal(&mut self, text: Vec<u8>, is_last: bool) -> Vec<u8> {
        let Transport::Secure(session) = self else {
            return text;
        };
        session.send(&[IoSlice::new(&text)]);
        if is_last {
            session.finish();
        }
        session.take_output()
    }
}

impl Shard {
    /// Takes bytes from a socket.
    #[inline]
    pub(super) fn receive(&mut self, reactor: &mut Reactor, socket: Socket, bytes: &[u8]) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        match &mut client.transport {
            Transport::Plain => self.take_text(reactor, socket, bytes),
            Transport::Secure(_) => self.decrypt(reactor, socket, bytes),
            Transport::Unified => {
                let is_tls = bytes
                    .first()
                    .copied()
                    .is_some_and(zabra_tls::starts_handshake);
                client.transport = if is_tls {
                    Transport::Handshaking(Box::default())
                } else {
                    client.permit.note_plain();
                    Transport::Plain
                };
                self.receive(reactor, socket, bytes);
            }
            Transport::Handshaking(handshake)
                if handshake.waiting.len() + bytes.len() > MAX_EARLY_BYTES =>
            {
                self.close(reactor, socket);
            }
            Transport::Handshaking(handshake) => {
                handshake.waiting.extend_from_slice(bytes);
                self.advance_handshake(reactor, socket);
            }
        }
    }

    fn decrypt(&mut self, reactor: &mut Reactor, socket: Socket, bytes: &[u8]) {
        // The session is lent out, so that its text can go to the framer without a copy.
        let lent = find(&mut self.clients, socket)
            .map(|client| std::mem::replace(&mut client.transport, Transport::Plain));
        let Some(Transport::Secure(mut session)) = lent else {
            return;
        };
        let verdict = session.receive(bytes, |text| self.take_text(reactor, socket, text));
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        let has_ended = session.has_ended();
        client.transport = Transport::Secure(session);
        if let Err(error) = verdict {
            tracing::warn!("closing the connection from {}: {error}", client.peer);
            self.close(reactor, socket);
        } else if has_ended {
            self.note_end(reactor, socket);
        }
    }

    /// Gives what is waiting to a worker, unless one is at it.
    pub(super) fn advance_handshake(&mut self, reactor: &mut Reactor, socket: Socket) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        let Transport::Handshaking(handshake) = &mut client.transport else {
            return;
        };
        if handshake.is_away {
            return;
        }
        if handshake.waiting.is_empty() {
            if handshake.has_ended {
                self.close(reactor, socket);
            }
            return;
        }
        handshake.is_away = true;
        client.permit.set_shaking_hands(true);
        let (session, bytes, peer) = (
            handshake.session.take(),
            std::mem::take(&mut handshake.waiting),
            client.peer,
        );
        let guards = Arc::clone(&self.parts.guards);
        let work = move || {
            Command::Shaken(
                socket,
                Box::new(shake(&guards.config, session, &bytes, peer)),
            )
        };
        if !self.parts.guards.handshakers.offer(self.parts.number, work) {
            self.refusals
                .warn(self.now, peer, &"too many TLS handshakes are waiting");
            self.close(reactor, socket);
        }
    }

    pub(super) fn take_shaken(&mut self, reactor: &mut Reactor, socket: Socket, shaken: Shaken) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        let Transport::Handshaking(handshake) = &mut client.transport else {
            return;
        };
        match shaken.session {
            // The handshake stays away for good, so nothing more is read.
            Err(error) => {
                self.refusals
                    .warn(self.now, client.peer, &format_args!("TLS failed: {error}"));
                self.send_last(reactor, socket, shaken.output);
            }
            Ok(session) if session.is_handshaking() => {
                reactor.send(socket, shaken.output);
                (handshake.session, handshake.is_away) = (Some(session), false);
                self.advance_handshake(reactor, socket);
            }
            Ok(session) => {
                reactor.send(socket, shaken.output);
                let (waiting, has_ended) =
                    (std::mem::take(&mut handshake.waiting), handshake.has_ended);
                client.permit.set_shaking_hands(false);
                (client.transport, client.certificate) =
                    (Transport::Secure(session), shaken.certificate);
                self.take_text(reactor, socket, &shaken.text);
                self.decrypt(reactor, socket, &waiting);
                if has_ended {
                    self.note_end(reactor, socket);
                }
            }
        }
    }

    pub(super) fn offer_sasl(&mut self, reactor: &mut Reactor, socket: Socket, token: Vec<u8>) {
        let Some(client) = find(&mut self.clients, socket) else {
            return;
        };
        let sasl = self
            .parts
            .guards
            .config
            .client_sasl
            .clone()
            .expect("the service knows that SASL is on");
        let (exchange, peer) = (client.exchange.take(), client.peer);
        let work = move || Command::Judged(socket, Box::new(judge(&sasl, exchange, &token, peer)));
        if !self
            .parts
            .guards
            .authenticators
            .offer(self.parts.number, work)
        {
            self.refusals
                .warn(self.now, peer, &"too many SASL exchanges are waiting");
            self.close(reactor, socket);
        }
    }

    pub(super) fn take_judged(&mut self, socket: Socket, Judged(exchange, verdict): Judged) {
        if let Some(client) = find(&mut self.clients, socket) {
            client.exchange = Some(exchange);
            self.inbound
                .inputs
                .push((client.id, Input::Sasl(Box::new(verdict))));
            self.is_inbound_urgent = true;
        }
    }
}

fn shake(
    config: &SecurityConfig,
    session: Option<Session>,
    bytes: &[u8],
    peer: SocketAddr,
) -> Shaken {
    let tls = config
        .client_tls
        .as_ref()
        .expect("only a port with TLS shakes hands");
    let (mut output, mut text, mut certificate) = (Vec::new(), Vec::new(), None);
    let session = session
        .map_or_else(|| tls.context.accept(), Ok)
        .and_then(|mut session| {
            let verdict = session.receive(bytes, |piece| text.extend_from_slice(piece));
            output = session.take_output();
            verdict?;
            if !session.is_handshaking() {
                tls.check_host(&session, peer.ip(), None)?;
                certificate = session.peer_subject().map(|name| {
                    let is_super = config.x509_super_user.as_ref() == Some(&name);
                    Box::new(Proof { name, is_super })
                });
            }
            Ok(session)
        });
    Shaken {
        session,
        output,
        text,
        certificate,
    }
}

fn judge(
    sasl: &ClientSasl,
    exchange: Option<Box<dyn ServerExchange>>,
    token: &[u8],
    peer: SocketAddr,
) -> Judged {
    let mut exchange = exchange.unwrap_or_else(|| sasl.acceptor.begin());
    match exchange.step(token) {
        Ok(Step::Challenge(token)) => Judged(exchange, SaslVerdict::Challenge(token)),
        Ok(Step::Done { name, token }) => {
            let name = sasl.names.identity(&name);
            let is_super = sasl.super_users.contains(&name);
            Judged(
                exchange,
                SaslVerdict::Proved(Proof { name, is_super }, token),
            )
        }
        Err(failure) => {
            tracing::warn!("the client at {peer} failed SASL: {failure}");
            // A spent exchange fails every step, so a connection gets one guess.
            Judged(exchange, SaslVerdict::Failed)
        }
    }
}
