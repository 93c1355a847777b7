//! One thread's sessions, joined to their sockets.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;

use mio::event::Event;
use mio::{Registry, Token};
use zabra_jute::{ErrorCode, split_frame};

use super::Shared;
use super::reply::Wrong;
use super::session::{Context, Phase, Session};
use super::socket::Socket;

/// ZooKeeper's listen queue holds 50, and a dropped connection attempt costs a second.
const MOST_HANDSHAKES: usize = 40;
const LARGEST_REPLY_BYTES: usize = 256 << 20;

struct Connection<'a> {
    session: Session<'a>,
    socket: Option<Socket>,
    /// The servers to choose from, and the count that chooses.
    servers: &'a [SocketAddr],
    choice: usize,
}

pub(super) struct Connections<'a> {
    shared: &'a Shared<'a>,
    registry: Registry,
    pub(super) context: Context<'a>,
    all: Vec<Connection<'a>>,
    /// Connections to open as soon as few enough handshakes are under way.
    waiting: VecDeque<usize>,
    handshakes: usize,
    /// Connections that have output which no event will flush.
    unflushed: Vec<usize>,
    /// Why a connection was last lost.
    pub(super) last_failure: Option<(SocketAddr, io::Error)>,
}

impl<'a> Connections<'a> {
    /// Takes this thread's turn of every group's connections.
    pub(super) fn new(
        shared: &'a Shared<'a>,
        thread: usize,
        registry: Registry,
        context: Context<'a>,
    ) -> Self {
        let (mut all, mut first_client) = (Vec::new(), 0);
        for (group_index, group) in shared.plan.groups.iter().enumerate() {
            let servers = if group.leader_only {
                shared.leader.as_slice()
            } else {
                shared.servers
            };
            for number in (0..group.connections).skip(thread).step_by(shared.threads) {
                let session =
                    Session::new(shared.plan, group_index, all.len(), first_client + number);
                all.push(Connection {
                    session,
                    socket: None,
                    servers,
                    choice: number as usize,
                });
            }
            first_client += group.connections;
        }
        let waiting = (0..all.len()).collect();
        Self {
            shared,
            registry,
            context,
            all,
            waiting,
            handshakes: 0,
            unflushed: Vec::new(),
            last_failure: None,
        }
    }

    pub(super) fn are_open(&self) -> bool {
        self.waiting.is_empty() && self.handshakes == 0
    }

    pub(super) fn await_replies(&self) -> bool {
        self.all
            .iter()
            .any(|connection| connection.session.awaits_reply())
    }

    /// Opens waiting connections and sends what is queued.
    pub(super) fn send(&mut self) {
        while self.handshakes < MOST_HANDSHAKES.div_ceil(self.shared.threads)
            && let Some(index) = self.waiting.pop_front()
        {
            let connection = &mut self.all[index];
            match Socket::connect(
                connection.server(),
                self.shared.tls,
                &self.registry,
                Token(index),
            ) {
                Ok(socket) => {
                    connection.session.begin(
                        self.context.now,
                        &mut connection.socket.insert(socket).output,
                    );
                    self.handshakes += 1;
                }
                Err(error) => self.lose(index, error),
            }
        }
        while let Some(index) = self.unflushed.pop() {
            if let Some(Err(error)) = self.all[index].socket.as_mut().map(Socket::flush) {
                self.lose(index, error);
            }
        }
    }

    /// Lets `act` queue output on a connection that has a socket.
    fn with_output(
        &mut self,
        index: usize,
        act: impl FnOnce(&mut Session<'a>, &mut Context<'a>, &mut Vec<u8>),
    ) {
        if let Connection {
            session,
            socket: Some(socket),
            ..
        } = &mut self.all[index]
        {
            let was_empty = socket.output.is_empty();
            act(session, &mut self.context, &mut socket.output);
            if was_empty && !socket.output.is_empty() {
                self.unflushed.push(index);
            }
        }
    }

    /// Starts every lane, in an order that spreads an open loop over the connections.
    pub(super) fn start(&mut self) {
        self.context.running = true;
        let mut deep_enough: Vec<usize> = (0..self.all.len()).collect();
        for lane in 0.. {
            deep_enough.retain(|&index| self.all[index].session.depth() > lane);
            if deep_enough.is_empty() {
                break;
            }
            for &index in &deep_enough {
                self.with_output(index, |session, context, out| {
                    session.unpark(lane, context, out)
                });
            }
        }
    }

    /// Starts the scheduled operations that are due, and returns when the next one can start.
    pub(super) fn dispatch(&mut self, group: usize) -> Option<u64> {
        loop {
            let (now, recorder) = (self.context.now, &mut self.context.recorder);
            let schedule = self.context.schedules[group].as_mut()?;
            let (due, idle) = (schedule.due(), *schedule.idle.front()?);
            if due > now {
                return Some(due);
            }
            schedule.idle.pop_front();
            let session = &mut self.all[idle.session].session;
            if session.phase != Phase::Open {
                session.park(idle.lane);
                continue;
            }
            schedule.advance();
            if group == 0 && idle.since <= due && recorder.window.contains(&now) {
                recorder.lateness.saturating_record(now - due);
            }
            self.with_output(idle.session, |session, context, out| {
                session.start(idle.lane, due, context, out)
            });
        }
    }

    /// Reads what a connection has received, and answers with one send.
    pub(super) fn serve(&mut self, event: &Event) {
        let index = event.token().0;
        let connection = &mut self.all[index];
        let was_handshaking = connection.session.phase == Phase::Handshaking;
        let outcome = connection.exchange(event, self.shared, &mut self.context);
        let phase = connection.session.phase;
        self.handshakes -= usize::from(was_handshaking && phase != Phase::Handshaking);
        if phase == Phase::Closed {
            connection.socket = None;
            self.waiting.extend(self.context.running.then_some(index));
        } else if let Err(error) = outcome {
            self.lose(index, error);
        }
    }

    fn lose(&mut self, index: usize, error: io::Error) {
        let connection = &mut self.all[index];
        self.handshakes -= usize::from(connection.session.phase == Phase::Handshaking);
        self.last_failure = Some((connection.server(), error));
        self.context.recorder.disconnects +=
            u64::from(connection.session.phase == Phase::Open && self.context.running);
        connection
            .session
            .abandon(ErrorCode::ConnectionLoss, &mut self.context);
        connection.socket = None;
        connection.choice += 1;
    }

    /// Pings quiet servers, gives up on silent ones, and retries lost connections.
    pub(super) fn maintain(&mut self) {
        let retry = self.context.running && self.waiting.is_empty();
        for index in 0..self.all.len() {
            let mut alive = true;
            self.with_output(index, |session, context, out| {
                alive = session.keep_alive(context.now, out)
            });
            if !alive {
                self.lose(
                    index,
                    io::Error::other("the server did not answer within the session timeout"),
                );
            } else if retry && self.all[index].session.phase == Phase::Disconnected {
                self.waiting.push_back(index);
            }
        }
    }

    /// Starts nothing more.
    pub(super) fn stop(&mut self) {
        self.context.running = false;
        self.waiting.clear();
    }

    pub(super) fn close_sessions(&mut self) {
        (0..self.all.len())
            .for_each(|index| self.with_output(index, |session, _, out| session.close(out)));
    }

    /// Counts what is still unanswered as timed out.
    pub(super) fn give_up(&mut self) {
        for connection in &mut self.all {
            connection
                .session
                .abandon(ErrorCode::RequestTimeout, &mut self.context);
        }
    }
}

impl Connection<'_> {
    fn server(&self) -> SocketAddr {
        self.servers[self.choice % self.servers.len()]
    }

    fn exchange(
        &mut self,
        event: &Event,
        shared: &Shared,
        context: &mut Context,
    ) -> io::Result<()> {
        let Some(socket) = &mut self.socket else {
            return Ok(());
        };
        // No further event announces a close that came with the last bytes.
        let closing = event.is_read_closed() || event.is_error();
        let mut more = event.is_readable() || closing;
        while more {
            more = socket.receive()? || closing;
            context.now = shared.now();
            socket.consume(|input, output| {
                handle_frames(&mut self.session, input, context, output).map_err(|wrong| {
                    *context.recorder.wrong_replies.entry(wrong).or_default() += 1;
                    io::Error::other(wrong)
                })
            })?;
        }
        socket.flush()
    }
}

/// Handles every whole frame, and returns how many bytes they took.
fn handle_frames(
    session: &mut Session,
    input: &[u8],
    context: &mut Context,
    output: &mut Vec<u8>,
) -> Result<usize, Wrong> {
    let mut rest = input;
    while let Some((frame, after)) =
        split_frame(rest, LARGEST_REPLY_BYTES).map_err(|_| "a frame has a bad length")?
    {
        session.handle(frame, context, output)?;
        rest = after;
    }
    Ok(input.len() - rest.len())
}
