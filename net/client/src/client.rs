//! One session on one connection: pipelining, pings and watch events.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use zabra_jute::{
    Encode, EventType, OpCode, Reader, ReplyHeader, Request, RequestHeader, WatchEvent,
    write_frame, xid,
};

use crate::session::establish;
use crate::{ConnectString, Connection, Error, Event, Message, Options, Response, Result, Session};

/// A session and its current connection.
///
/// It pings only while it waits, and never reconnects by itself. Dropping it leaves the session to expire.
#[derive(Debug)]
pub struct Client {
    connection: Connection,
    session: Session,
    chroot: String,
    reply_timeout: Duration,
    output: Vec<u8>,
    last_xid: i32,
    last_sent: Instant,
    pending: VecDeque<(i32, OpCode)>,
    own_pings: usize,
    events: VecDeque<Event>,
}

impl Client {
    /// Opens a new session with the default options.
    pub fn connect(connect_string: &str) -> Result<Self> {
        Self::connect_with(connect_string, &Options::default())
    }

    /// Opens a new session on the first server that grants one.
    pub fn connect_with(connect_string: &str, options: &Options) -> Result<Self> {
        Self::resume(connect_string, &Session::default(), options)
    }

    /// Moves `session` to a new connection. Its watches and identities do not follow.
    pub fn resume(connect_string: &str, session: &Session, options: &Options) -> Result<Self> {
        Self::open(connect_string, None, session, options)
    }

    /// Opens or resumes a session, inside TLS if there is a context.
    pub fn open(
        connect_string: &str,
        tls: Option<&zabra_tls::Context>,
        session: &Session,
        options: &Options,
    ) -> Result<Self> {
        let ConnectString { servers, chroot } = connect_string.parse()?;
        let (connection, session) = establish(&servers, tls, session, options)?;
        Ok(Self {
            connection,
            session,
            chroot,
            reply_timeout: options.reply_timeout,
            output: Vec::new(),
            last_xid: 0,
            last_sent: Instant::now(),
            pending: VecDeque::new(),
            own_pings: 0,
            events: VecDeque::new(),
        })
    }

    /// The session, with all that is needed to resume it.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The connection, for sending and receiving raw frames while no request is pending.
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Changes how long to wait for a reply.
    pub fn set_reply_timeout(&mut self, timeout: Duration) {
        self.reply_timeout = timeout;
    }

    /// `path` as the server knows it, under the chroot.
    pub fn server_path(&self, path: &str) -> String {
        match path {
            "/" if !self.chroot.is_empty() => self.chroot.clone(),
            _ => format!("{}{path}", self.chroot),
        }
    }

    pub(crate) fn client_path(&self, server_path: &[u8]) -> String {
        let path = String::from_utf8_lossy(server_path);
        match path.strip_prefix(&self.chroot) {
            Some("") if !self.chroot.is_empty() => "/".to_owned(),
            Some(inner) if inner.starts_with('/') => inner.to_owned(),
            _ => path.into_owned(),
        }
    }

    /// Queues a request, to go out on the next flush or wait. The chroot is not applied to it.
    pub fn send(&mut self, request: &Request) {
        let xid = self.expect_reply(request.opcode());
        request.write_frame(xid, &mut self.output);
    }

    /// Queues a request whose body is any bytes, valid or not.
    pub fn send_encoded(&mut self, opcode: OpCode, body: &[u8]) {
        let header = RequestHeader {
            xid: self.expect_reply(opcode),
            opcode: opcode.code(),
        };
        write_frame(&mut self.output, |out| {
            header.encode(out);
            out.extend_from_slice(body);
        });
    }

    /// Picks the next request's xid.
    fn expect_reply(&mut self, opcode: OpCode) -> i32 {
        let xid = match opcode {
            OpCode::Ping => xid::PING,
            OpCode::Auth => xid::AUTH,
            OpCode::SetWatches | OpCode::SetWatches2 => xid::SET_WATCHES,
            _ => {
                self.last_xid = self.last_xid % i32::MAX + 1;
                self.last_xid
            }
        };
        self.pending.push_back((xid, opcode));
        xid
    }

    /// The number of requests that await a reply.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Sends the queued requests.
    pub fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        self.last_sent = Instant::now();
        let outcome = self.connection.send(&self.output, self.reply_timeout);
        self.output.clear();
        outcome
    }

    /// Sends one request and waits for its answer. No other may be pending.
    pub fn call(&mut self, request: &Request) -> Result<Response> {
        if !self.pending.is_empty() {
            return Err(Error::Protocol(
                "an earlier request is still unanswered".into(),
            ));
        }
        self.send(request);
        self.receive()
    }

    /// The next reply. Events that come first are kept for [`Client::take_events`].
    pub fn receive(&mut self) -> Result<Response> {
        loop {
            match self.receive_message(self.reply_timeout)? {
                Message::Response(response) => return Ok(response),
                Message::Event(event) => self.events.push_back(event),
            }
        }
    }

    /// The events that arrived before the replies received so far.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.drain(..).collect()
    }

    /// The next event, or `None` after `timeout`. Keeps the session alive. No request may be pending.
    pub fn next_event(&mut self, timeout: Duration) -> Result<Option<Event>> {
        if let Some(event) = self.events.pop_front() {
            return Ok(Some(event));
        }
        match self.receive_message(timeout) {
            Ok(Message::Event(event)) => Ok(Some(event)),
            Ok(Message::Response(_)) => {
                Err(Error::Protocol("a reply came in place of an event".into()))
            }
            Err(Error::TimedOut) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The next reply or event off the wire, for callers that care how the two interleave.
    pub fn receive_message(&mut self, timeout: Duration) -> Result<Message> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.flush() {
                // Replies that came before the loss are still to be read.
                Ok(()) | Err(Error::ConnectionLost) => {}
                Err(error) => return Err(error),
            }
            let ping_due = self.last_sent + self.session.timeout / 3;
            let wait = deadline
                .min(ping_due)
                .saturating_duration_since(Instant::now());
            match self.connection.receive(wait) {
                Ok(payload) => {
                    if let Some(message) = self.interpret(&payload)? {
                        return Ok(message);
                    }
                }
                Err(Error::TimedOut) if ping_due < deadline => {
                    Request::Ping.write_frame(xid::PING, &mut self.output);
                    self.own_pings += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns `None` for the reply to a ping that the caller did not ask for.
    fn interpret(&mut self, payload: &[u8]) -> Result<Option<Message>> {
        let mut reader = Reader::new(payload);
        let header: ReplyHeader = reader.read()?;
        if header.xid == xid::WATCH_EVENT {
            let event: WatchEvent = reader.read()?;
            let kind = EventType::from_code(event.event_type)
                .filter(|_| event.state == WatchEvent::CONNECTED)
                .ok_or_else(|| Error::Protocol(format!("unknown event {event:?}")))?;
            let path = self.client_path(event.path.unwrap_or_default());
            return Ok(Some(Message::Event(Event {
                kind,
                path,
                zxid: header.zxid,
            })));
        }
        self.session.last_zxid = self.session.last_zxid.max(header.zxid);
        if header.xid == xid::PING && self.own_pings > 0 {
            self.own_pings -= 1;
            return Ok(None);
        }
        let opcode = self.answered(header.xid)?;
        Ok(Some(Message::Response(Response {
            opcode,
            header,
            body: reader.rest().to_vec(),
        })))
    }

    /// Finds the request that `xid` answers. Only ping and auth replies may overtake.
    fn answered(&mut self, xid: i32) -> Result<OpCode> {
        self.pending
            .iter()
            .position(|&(sent, _)| sent == xid)
            .filter(|&position| position == 0 || xid == xid::PING || xid == xid::AUTH)
            .and_then(|position| self.pending.remove(position))
            .map(|(_, opcode)| opcode)
            .ok_or_else(|| Error::Protocol(format!("the reply with xid {xid} is out of order")))
    }
}
