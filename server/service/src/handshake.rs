//! A connection's first frame: opening a session, or resuming one.

use std::time::Duration;

use subtle::ConstantTimeEq;
use zabra_jute::{ConnectRequest, ConnectResponse, Encode, Reader, RequestHeader, write_frame};
use zabra_tree::{Generation, Password, SessionId, request};
use zabra_zab::{Context, ServerId};

use crate::Service;
use crate::connection::{Connection, State};
use crate::intake::Wait;
use crate::lease::Standing;
use crate::ledger::Ledger;
use crate::tickets::Ticket;

/// How a handshake appears in a connection's statistics.
const HANDSHAKE: RequestHeader = RequestHeader {
    xid: 0,
    opcode: -10,
};

impl Service {
    /// Acts on a handshake, or says why it must be tried again later.
    pub(crate) fn greet(
        &mut self,
        connection: &mut Connection,
        payload: &[u8],
        may_submit: bool,
        context: &mut Context<'_>,
    ) -> Result<(), Wait> {
        let Ok(hello) = Reader::new(payload).read::<ConnectRequest<'_>>() else {
            connection.drop_for(&mut self.ledger, "its handshake cannot be read");
            return Ok(());
        };
        let asked = Duration::from_millis(u64::try_from(hello.timeout_ms).unwrap_or(0));
        connection.timeout = asked
            .max(self.settings.min_session_timeout)
            .min(self.settings.max_session_timeout);
        connection.knows_read_only = hello.read_only.is_some();
        let admitted = self.admit(connection, &hello, context)?;
        // A resume does not wait, or the session's expiry could overtake it. Connections bound them.
        if admitted && !may_submit && !self.presence.read_only && hello.session_id == 0 {
            return Err(Wait::Room);
        }
        self.ledger.statistics.connection_requests += 1;
        connection.read_only = self.presence.read_only;
        match hello.session_id {
            _ if !admitted => self.refuse(connection),
            0 => self.open_session(connection, context),
            id => self.resume_session(connection, SessionId(id), hello.password, context),
        }
        Ok(())
    }

    fn refuse(&mut self, connection: &mut Connection) {
        self.ledger.statistics.connections_rejected += 1;
        connection.abort(&mut self.ledger);
    }

    /// Whether this server can take the client. A short election, or a short lag, is waited out.
    fn admit(
        &mut self,
        connection: &mut Connection,
        hello: &ConnectRequest<'_>,
        context: &mut Context<'_>,
    ) -> Result<bool, Wait> {
        let behind = hello.last_zxid_seen > self.ledger.zxid;
        let standing = self
            .presence
            .lease(context.now.monotonic)
            .standing(connection.timeout);
        if self.presence.read_only {
            return Ok(hello.read_only == Some(true) && !behind && !self.presence.draining);
        }
        if self.presence.draining || standing == Standing::Close {
            return Ok(false);
        }
        if !self.presence.serving || standing == Standing::Silent {
            if !std::mem::replace(&mut connection.listed.parked, true) {
                self.presence.parked.push(connection.id);
            }
            return Err(Wait::Progress);
        }
        match connection.state {
            _ if !behind => Ok(true),
            State::CatchingUp(wanted) if wanted > self.confirmed => Err(Wait::Progress),
            State::CatchingUp(_) => {
                let (peer, seen, applied) =
                    (connection.peer, hello.last_zxid_seen, self.ledger.zxid);
                tracing::warn!(
                    "refusing {peer}: it has seen zxid {seen:#x}, and the history ends at {applied:#x}"
                );
                Ok(false)
            }
            _ => {
                connection.state =
                    State::CatchingUp(self.await_confirmation(connection.id, context));
                Err(Wait::Progress)
            }
        }
    }

    fn open_session(&mut self, connection: &mut Connection, context: &mut Context<'_>) {
        let id = self.new_session_id(context.status.origin.server);
        let mut password = Password::default();
        (self.entropy)(&mut password);
        if self.settings.local_sessions || connection.read_only {
            self.host_locally(connection, id, password);
        } else {
            context.submit(|out| request::open_session(out, id, password, connection.timeout_ms()));
            self.tickets.push(Ticket::Open(connection.id));
            connection.state = State::Joining;
        }
    }

    /// The top byte names this server, as in ZooKeeper. The rest is random, so that ids do not
    /// depend on a clock.
    fn new_session_id(&mut self, server: ServerId) -> SessionId {
        loop {
            let mut bytes = [server.0 as u8; 8];
            (self.entropy)(&mut bytes[1..]);
            let id = SessionId(i64::from_be_bytes(bytes));
            if id.0 != 0 && self.tree.session(id).is_none() && self.sessions.get(id).is_none() {
                return id;
            }
        }
    }

    fn resume_session(
        &mut self,
        connection: &mut Connection,
        id: SessionId,
        password: Option<&[u8]>,
        context: &mut Context<'_>,
    ) {
        self.ledger.statistics.resume_requests += 1;
        let Some(password) = password.and_then(|bytes| Password::try_from(bytes).ok()) else {
            return connection.report_expired(&mut self.ledger);
        };
        let local = self
            .sessions
            .get(id)
            .and_then(|hosted| hosted.local_password);
        match local.filter(|_| self.settings.local_sessions || connection.read_only) {
            Some(right) if right.ct_eq(&password).into() => {
                self.host_locally(connection, id, password)
            }
            Some(_) => connection.report_expired(&mut self.ledger),
            // Only a leader knows whether a global session is still alive.
            None if connection.read_only => self.refuse(connection),
            None => {
                context.submit(|out| {
                    request::resume_session(out, id, password, connection.timeout_ms())
                });
                self.tickets.push(Ticket::Resume(connection.id, id));
                connection.state = State::Joining;
            }
        }
    }

    fn host_locally(&mut self, connection: &mut Connection, id: SessionId, password: Password) {
        let (timeout, now) = (connection.timeout, self.ledger.now.monotonic);
        let earlier = self.sessions.host(
            id,
            Generation::LOCAL,
            Some(password),
            timeout,
            Some(connection.id),
            now,
        );
        self.disconnect(earlier);
        connection.welcome(&mut self.ledger, id, Generation::LOCAL, &password);
    }

    /// Makes a local session global, ahead of the write that needs it to be.
    #[cold]
    pub(crate) fn upgrade(
        &mut self,
        connection: &mut Connection,
        id: SessionId,
        context: &mut Context<'_>,
    ) {
        let password = self.sessions.upgrade(id);
        connection.generation = Generation::FIRST;
        context.submit(|out| request::open_session(out, id, password, connection.timeout_ms()));
        self.tickets.push(Ticket::Upgrade);
    }
}

impl Connection {
    fn timeout_ms(&self) -> i32 {
        i32::try_from(self.timeout.as_millis()).unwrap_or(i32::MAX)
    }

    fn respond(
        &mut self,
        ledger: &mut Ledger,
        timeout_ms: i32,
        session_id: i64,
        password: &Password,
    ) {
        let response = ConnectResponse {
            protocol_version: 0,
            timeout_ms,
            session_id,
            password: Some(password),
            read_only: self.knows_read_only.then_some(self.read_only),
        };
        self.reply(ledger, HANDSHAKE, self.arrived_us, |out| {
            write_frame(out, |out| response.encode(out))
        });
    }

    /// Completes the handshake.
    pub(crate) fn welcome(
        &mut self,
        ledger: &mut Ledger,
        id: SessionId,
        generation: Generation,
        password: &Password,
    ) {
        self.session = Some(id);
        self.generation = generation;
        self.state = State::Established;
        self.active = ledger.now.monotonic;
        self.respond(ledger, self.timeout_ms(), id.0, password);
    }

    /// Tells the client that its session is gone for good, or that its password is wrong.
    pub(crate) fn report_expired(&mut self, ledger: &mut Ledger) {
        self.respond(ledger, 0, 0, &Password::default());
        self.close(ledger);
    }
}
