//! Starting requests: which go to the leader, which are answered now, and which must wait.
//!
//! A write is submitted at once. A read behind it is queued, and runs right after that write is
//! applied, so it never sees a later one. Since such a read cannot be put off, room for its reply
//! is set aside before any later write is started.

use zabra_jute::{
    Create, CreateMode, DecodeError, Reader, Request, RequestHeader, Step, split_frame,
};
use zabra_tree::{Generation, request};
use zabra_zab::Context;

use crate::admission::Admission;
use crate::connection::{Awaits, Connection, State};
use crate::tickets::Ticket;
use crate::{ConnectionId, Inbound, Input, Service};

/// While the engine is short of room, connections take turns of this many bytes.
const TURN_BYTES: usize = 32 << 10;
/// What any request is charged for its reply's header and stat, and for its place in the queue.
const BASE_CHARGE: usize = 128;

/// Why a request cannot start yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// Something that will make the connection runnable again, such as a reply being sent.
    Progress,
    /// The engine has no room, or others have waited for it longer.
    Room,
}

/// How a request is handled.
enum Handling {
    Write,
    Sync,
    /// Answered by this server, in its turn.
    Local,
    /// The same, but it changes the connection, so nothing may be started before it is answered.
    Alone,
}

/// Whether the request becomes an entry.
#[inline]
pub(crate) fn is_write(request: &Request<'_>) -> bool {
    matches!(
        request,
        Request::Create(_)
            | Request::Delete { .. }
            | Request::SetData { .. }
            | Request::SetAcl { .. }
            | Request::Multi { .. }
            | Request::Reconfig { .. }
            | Request::CloseSession
    )
}

fn handling(connection: &Connection, request: &Result<Request<'_>, DecodeError>) -> Handling {
    match request {
        Ok(Request::CloseSession) if connection.generation == Generation::LOCAL => Handling::Alone,
        Ok(Request::Auth { .. } | Request::Sasl { .. }) | Err(DecodeError::UnknownOpCode(_)) => {
            Handling::Alone
        }
        _ if connection.read_only => Handling::Local,
        Ok(request) if is_write(request) => Handling::Write,
        Ok(Request::Sync { .. }) => Handling::Sync,
        _ => Handling::Local,
    }
}

fn creates_ephemeral(request: &Request<'_>) -> bool {
    let ephemeral = |create: &Create<'_>| {
        CreateMode::from_code(create.flags).is_some_and(CreateMode::is_ephemeral)
    };
    match request {
        Request::Create(create) => ephemeral(create),
        Request::Multi { steps } => steps
            .iter()
            .any(|step| matches!(step, Step::Create(create) if ephemeral(&create))),
        _ => false,
    }
}

impl Service {
    /// Acts on one shard's news.
    pub(crate) fn take_inbound(&mut self, inbound: Inbound, context: &mut Context<'_>) {
        let mut frames = &inbound.frames[..];
        for (id, input) in inbound.inputs {
            match input {
                Input::Opened {
                    peer,
                    on_secure_port,
                } => {
                    let slot = self.connections.slot_of(id);
                    let mut connection = Box::new(Connection::new(id, slot, peer, &self.ledger));
                    connection.on_secure_port = on_secure_port;
                    self.review_admission(&mut connection);
                    self.connections.put(connection);
                }
                Input::Certified(proof) => self.with_connection(id, |service, connection| {
                    service.take_certificate(connection, &proof);
                }),
                Input::Sasl(verdict) => self.with_connection(id, |service, connection| {
                    service.finish_sasl_step(connection, *verdict);
                }),
                Input::Frames { length } => {
                    let (own, rest) = frames.split_at(length);
                    frames = rest;
                    self.with_connection(id, |service, connection| {
                        service.take_frames(connection, own, context);
                    });
                }
                Input::Sent { length } => self.with_connection(id, |service, connection| {
                    connection.note_sent(&mut service.ledger, length);
                    service.wake(connection);
                }),
                Input::Closed => self.remove_connection(id),
            }
        }
    }

    fn remove_connection(&mut self, id: ConnectionId) {
        let mut connection = self
            .connections
            .take(id)
            .expect("a shard closes what it opened");
        self.watches.remove_all(connection.slot);
        self.sessions.detach(&connection, self.ledger.now.monotonic);
        connection.write_off(&mut self.ledger);
    }

    /// Lends out a connection, unless it is gone, so that `work` can use the whole service too.
    #[inline]
    pub(crate) fn with_connection(
        &mut self,
        id: ConnectionId,
        work: impl FnOnce(&mut Service, &mut Connection),
    ) {
        if let Some(mut connection) = self.connections.take(id) {
            work(self, &mut connection);
            self.connections.put(connection);
        }
        if self.ledger.is_overfull() {
            self.shed_heaviest();
        }
    }

    /// Has the connection's backlog, if any, tried again.
    #[inline]
    pub(crate) fn wake(&mut self, connection: &mut Connection) {
        let listed = &mut connection.listed;
        if !connection.backlog.is_empty() && !listed.runnable && !listed.starved {
            listed.runnable = true;
            self.runnable.push_back(connection.id);
        }
    }

    /// Retries the connections that can move again, and gives turns to those that wait for room.
    pub(crate) fn run_backlogs(&mut self, context: &mut Context<'_>) {
        while context.has_room()
            && let Some(id) = self.starved.pop_front()
        {
            self.with_connection(id, |service, connection| {
                connection.listed.starved = false;
                service.run_backlog(connection, TURN_BYTES, context);
            });
        }
        for _ in 0..self.runnable.len() {
            let id = self.runnable.pop_front().expect("the length was just read");
            self.with_connection(id, |service, connection| {
                connection.listed.runnable = false;
                service.run_backlog(connection, service.allowance(), context);
            });
        }
    }

    /// How many bytes a connection may submit out of turn.
    fn allowance(&self) -> usize {
        if self.starved.is_empty() {
            usize::MAX
        } else {
            0
        }
    }

    fn take_frames(
        &mut self,
        connection: &mut Connection,
        frames: &[u8],
        context: &mut Context<'_>,
    ) {
        if connection.is_closed() {
            return;
        }
        connection.active = self.ledger.now.monotonic;
        self.ledger.statistics.bytes_received += frames.len() as u64;
        let mut started = 0;
        if connection.backlog.is_empty() {
            connection.arrived_us = self.ledger.now_us;
            started = self.start_frames(connection, frames, self.allowance(), context);
        }
        if started < frames.len() && !connection.is_closed() {
            connection.backlog.push(&frames[started..]);
            self.ledger.held_bytes += frames.len() - started;
            connection.regulate(&mut self.ledger);
        }
    }

    fn run_backlog(
        &mut self,
        connection: &mut Connection,
        allowance: usize,
        context: &mut Context<'_>,
    ) {
        let mut backlog = std::mem::take(&mut connection.backlog);
        self.ledger.held_bytes -= backlog.bytes().len();
        let started = self.start_frames(connection, backlog.bytes(), allowance, context);
        if !connection.is_closed() {
            backlog.consume(started);
            self.ledger.held_bytes += backlog.bytes().len();
            connection.backlog = backlog;
            connection.regulate(&mut self.ledger);
        }
    }

    /// Starts requests until one must wait, and returns how many bytes they took.
    fn start_frames(
        &mut self,
        connection: &mut Connection,
        frames: &[u8],
        allowance: usize,
        context: &mut Context<'_>,
    ) -> usize {
        let (mut rest, mut count) = (frames, 0);
        while let Ok(Some((payload, after))) = split_frame(rest, usize::MAX) {
            let may_submit = frames.len() - rest.len() < allowance && context.has_room();
            let started = match connection.state {
                State::Established => self.start_request(connection, payload, may_submit, context),
                State::Greeting | State::CatchingUp(_) => {
                    self.greet(connection, payload, may_submit, context)
                }
                State::Joining | State::Leaving | State::Closed => Err(Wait::Progress),
            };
            if started == Err(Wait::Room)
                && !std::mem::replace(&mut connection.listed.starved, true)
            {
                self.starved.push_back(connection.id);
            }
            if started.is_err() {
                break;
            }
            if connection.pending.is_empty() {
                connection.foresee_frames(&self.tree, after);
            }
            rest = after;
            count += 1;
        }
        connection.traffic.packets_received += count;
        self.ledger.statistics.traffic.packets_received += count;
        frames.len() - rest.len()
    }

    #[inline]
    fn start_request(
        &mut self,
        connection: &mut Connection,
        payload: &[u8],
        may_submit: bool,
        context: &mut Context<'_>,
    ) -> Result<(), Wait> {
        if self.presence.draining || connection.unsent + connection.charged >= self.ledger.window()
        {
            return Err(Wait::Progress);
        }
        let mut reader = Reader::new(payload);
        let Ok(header) = reader.read::<RequestHeader>() else {
            connection.drop_for(&mut self.ledger, "a request is shorter than its header");
            return Ok(());
        };
        let body = reader.rest();
        let request = Request::decode(header.opcode, &mut reader);
        if connection.admission != Admission::Granted
            && let Some(outcome) = self.guard(connection, header, &request)
        {
            return outcome;
        }
        match handling(connection, &request) {
            // Reads behind a sync must run before this write is applied, and may not run yet.
            Handling::Write if connection.pending_syncs > 0 => return Err(Wait::Progress),
            Handling::Write if !may_submit => return Err(Wait::Room),
            Handling::Write => {
                let request = request.expect("a write was decoded");
                self.submit_write(connection, header, &request, body, context);
            }
            Handling::Sync => {
                let confirmation = self.await_confirmation(connection.id, context);
                let awaits = Awaits::Confirmation(confirmation);
                connection.push_pending(header, awaits, BASE_CHARGE + body.len(), body);
                connection.pending_syncs += 1;
            }
            Handling::Local | Handling::Alone if connection.pending.is_empty() => {
                self.answer(connection, header, connection.arrived_us, request);
            }
            Handling::Alone => return Err(Wait::Progress),
            Handling::Local => {
                let expected =
                    request.map_or(0, |request| self.expected_reply(connection, &request));
                let charge = (BASE_CHARGE + body.len()).saturating_add(expected);
                connection.push_pending(header, Awaits::Turn, charge, body);
            }
        }
        Ok(())
    }

    #[inline]
    fn submit_write(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        request: &Request<'_>,
        body: &[u8],
        context: &mut Context<'_>,
    ) {
        let session = connection
            .session
            .expect("an established connection has a session");
        if connection.generation == Generation::LOCAL
            && self.settings.upgrade_local_sessions
            && creates_ephemeral(request)
        {
            self.upgrade(connection, session, context);
        }
        let generation = connection.generation;
        if matches!(request, Request::CloseSession) {
            connection.state = State::Leaving;
            context.submit(|out| request::close_session(out, session, generation));
            self.tickets.push(Ticket::Close(connection.id));
        } else {
            let identities = &connection.identities;
            context.submit(|out| {
                request::write(out, session, generation, identities, header.opcode, body)
            });
            self.tickets.push(Ticket::Write(connection.id));
        }
        if let Some(audit) = &mut self.audit {
            audit.note_submitted(connection, session, request);
        }
        self.namespaces.note_write(request);
        connection.largest_write = connection.largest_write.max(body.len());
        connection.push_pending(header, Awaits::Entry, BASE_CHARGE + body.len(), &[]);
    }

    /// Answers the queued reads and syncs that no longer wait for anything.
    #[inline]
    pub(crate) fn answer_queued(&mut self, connection: &mut Connection) {
        while let Some(next) = connection.pending.front() {
            match next.awaits {
                Awaits::Entry => break,
                Awaits::Confirmation(wanted) if wanted > self.confirmed => break,
                Awaits::Confirmation(_) => connection.pending_syncs -= 1,
                Awaits::Turn => connection.foresee_queued(&self.tree),
            }
            let pending = connection.pop_pending();
            let mut bodies = std::mem::take(&mut connection.queued_bodies);
            let length = pending.body_length as usize;
            let request = Request::decode(
                pending.header.opcode,
                &mut Reader::new(&bodies.bytes()[..length]),
            );
            self.answer(connection, pending.header, pending.arrived_us, request);
            bodies.consume(length);
            connection.queued_bodies = bodies;
        }
        self.wake(connection);
    }
}
