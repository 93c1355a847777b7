//! A client's socket, and the shard's part in it.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use zabra_jute::{ConnectResponse, Reader, split_frame};
use zabra_service::{ConnectionId, Inbound, Input, Output};

/// What a client needs to resume its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub(crate) id: i64,
    pub(crate) password: [u8; 16],
    pub(crate) timeout: Duration,
}

impl Credentials {
    /// Those in a handshake's reply, unless it says that the session has expired.
    pub(crate) fn read(frame: &[u8]) -> Option<Credentials> {
        let response: ConnectResponse<'_> = Reader::new(frame).read().unwrap();
        (response.timeout_ms > 0).then(|| Credentials {
            id: response.session_id,
            password: response.password.unwrap().try_into().unwrap(),
            timeout: Duration::from_millis(response.timeout_ms as u64),
        })
    }
}

pub(crate) struct Wire {
    pub(crate) id: ConnectionId,
    pub(crate) to_server: Vec<u8>,
    /// Frames that the service has sent and the client's kernel has not taken.
    unsent: Vec<u8>,
    pub(crate) received: VecDeque<Vec<u8>>,
    /// The session that the service has granted on this connection.
    pub(crate) session: Option<Credentials>,
    /// The client's bytes are held up in the network until then.
    pub(crate) delayed_until: Duration,
    pub(crate) reading: bool,
    pub(crate) paused: bool,
    announced: bool,
    closing: bool,
    pub(crate) hung_up: bool,
    pub(crate) closed: bool,
}

impl Wire {
    pub(crate) fn new(id: ConnectionId) -> Wire {
        Wire {
            id,
            to_server: Vec::new(),
            unsent: Vec::new(),
            received: VecDeque::new(),
            session: None,
            delayed_until: Duration::ZERO,
            reading: true,
            paused: false,
            announced: false,
            closing: false,
            hung_up: false,
            closed: false,
        }
    }

    pub(crate) fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    fn can_deliver(&self, now: Duration) -> bool {
        !self.paused && !self.to_server.is_empty() && now >= self.delayed_until
    }

    fn can_drain(&self) -> bool {
        self.reading && !self.unsent.is_empty()
    }

    fn is_over(&self) -> bool {
        self.hung_up || (self.closing && self.unsent.is_empty())
    }

    pub(crate) fn has_news(&self, now: Duration) -> bool {
        !self.closed && (self.can_deliver(now) || self.can_drain() || self.is_over())
    }

    /// Moves bytes both ways, and adds the news to `inbound`.
    pub(crate) fn report(&mut self, inbound: &mut Inbound, now: Duration) {
        if !std::mem::replace(&mut self.announced, true) {
            let peer = SocketAddr::from(([127, 0, 0, 1], 1));
            inbound.inputs.push((
                self.id,
                Input::Opened {
                    peer,
                    on_secure_port: false,
                },
            ));
        }
        if self.can_deliver(now) {
            inbound.push_frames(self.id, &std::mem::take(&mut self.to_server));
        }
        if self.can_drain() {
            let bytes = std::mem::take(&mut self.unsent);
            self.received.extend(frames(&bytes).map(<[u8]>::to_vec));
            inbound.inputs.push((
                self.id,
                Input::Sent {
                    length: bytes.len(),
                },
            ));
        }
        if self.is_over() {
            self.closed = true;
            inbound.inputs.push((self.id, Input::Closed));
        }
    }

    /// Carries out an order, and tells whether it answered the session.
    pub(crate) fn obey(&mut self, order: Output) -> bool {
        match order {
            Output::Send(bytes) => {
                let first = frames(&bytes).next().expect("nothing empty is sent");
                let is_handshake = self.session.is_none();
                self.session = self.session.or_else(|| Credentials::read(first));
                self.unsent.extend_from_slice(&bytes);
                let is_event =
                    |frame: &[u8]| frame.starts_with(&zabra_jute::xid::WATCH_EVENT.to_be_bytes());
                return is_handshake || !frames(&bytes).all(is_event);
            }
            Output::Sasl(_) => unreachable!("no mechanism is configured"),
            Output::Pause => self.paused = true,
            Output::Resume => self.paused = false,
            Output::Close => self.closing = true,
            Output::Abort => {
                self.unsent.clear();
                self.closing = true;
            }
        }
        false
    }
}

fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (frame, rest) = split_frame(bytes, usize::MAX).unwrap()?;
        bytes = rest;
        Some(frame)
    })
}
