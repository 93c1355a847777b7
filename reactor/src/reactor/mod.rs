//! The operations a loop can ask for.

mod turn;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

use socket2::{Domain, Type};

use crate::connection::{Connection, Phase};
use crate::driver::Driver;
use crate::epoll::Epoll;
use crate::send_queue::SendQueue;
use crate::table::Table;
use crate::uring::Uring;
use crate::{Backend, Buffer, FileWrite, Options, Owner, Socket, Waker, now};

/// The kernel lowers this to `net.core.somaxconn`.
const LISTEN_BACKLOG: i32 = 65_535;

/// Binds a listener with a deep backlog. The IPv6 wildcard takes IPv4 connections too.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())?;
    socket.listen(LISTEN_BACKLOG)?;
    Ok(socket.into())
}

/// A completion loop. It belongs to the thread that created it. Dropping it closes its sockets
/// and waits until the kernel has let go of every buffer.
pub struct Reactor {
    driver: Box<dyn Driver>,
    backend: Backend,
    fallback_reason: Option<io::Error>,
    busy_poll: bool,
    had_events: bool,
    waker: Waker,
    connections: Table<Connection>,
    changed: Vec<Socket>,
    /// Sockets whose reading stopped, in the order in which they get buffers again.
    stopped: VecDeque<Socket>,
    /// Sockets asked to report draining when they already had.
    drained: Vec<Socket>,
    deadlines: BTreeSet<(Duration, Socket)>,
    /// Empty queues, so that sending allocates nothing and an idle socket holds nothing.
    spare_queues: Vec<SendQueue>,
    next_accept_warning: Duration,
    turn: u64,
}

impl Reactor {
    /// Creates a reactor for this thread. `waker` must serve no other. Pin the thread afterwards,
    /// or the reactor's helper threads inherit the pin.
    pub fn new(options: Options, waker: &Waker) -> io::Result<Reactor> {
        let ring = (options.backend != Some(Backend::Epoll))
            .then(|| Uring::new(waker, options.poller_cpu));
        let (driver, backend, fallback_reason): (Box<dyn Driver>, _, _) = match ring {
            Some(Ok(ring)) => (Box::new(ring), Backend::Uring, None),
            Some(Err(error)) if options.backend.is_some() => {
                let message = format!("io_uring is not available: {error}");
                return Err(io::Error::new(error.kind(), message));
            }
            refused => (
                Box::new(Epoll::new(waker)?),
                Backend::Epoll,
                refused.and_then(Result::err),
            ),
        };
        Ok(Reactor {
            driver,
            backend,
            fallback_reason,
            busy_poll: options.busy_poll,
            had_events: false,
            waker: waker.clone(),
            connections: Table::default(),
            changed: Vec::new(),
            stopped: VecDeque::new(),
            drained: Vec::new(),
            deadlines: BTreeSet::new(),
            spare_queues: Vec::new(),
            next_accept_warning: Duration::ZERO,
            turn: 0,
        })
    }

    /// The back end in use.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Why io_uring was tried and not used.
    pub fn fallback_reason(&self) -> Option<&io::Error> {
        self.fallback_reason.as_ref()
    }

    /// The calls made to wait, wake, accept, send, receive and write. Opening and closing sockets
    /// is not counted, nor are the yields of a busy-polling reactor.
    pub fn system_calls(&self) -> u64 {
        self.driver.system_calls() + self.waker.signals()
    }

    /// Starts accepting. While descriptors are exhausted, connections wait in the backlog.
    pub fn listen(&mut self, owner: Owner, listener: TcpListener) -> io::Result<Socket> {
        self.add(owner, listener.into(), Phase::Listening)
    }

    /// Takes over a connection, sets `TCP_NODELAY` and starts receiving.
    pub fn adopt(&mut self, owner: Owner, stream: TcpStream) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        self.add(owner, stream.into(), Phase::Open)
    }

    /// Starts connecting; `Connected` or `Failed` follows. Sends may be queued at once.
    pub fn connect(&mut self, owner: Owner, address: SocketAddr) -> io::Result<Socket> {
        let kind = Type::STREAM.nonblocking();
        let socket = socket2::Socket::new(Domain::for_address(address), kind, None)?;
        socket.set_tcp_nodelay(true)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => self.add(owner, socket, Phase::Connecting),
        }
    }

    /// Queues bytes. All that a turn queues for a socket leaves in one write. The caller bounds
    /// the queue by watching [`queued_bytes`](Self::queued_bytes).
    pub fn send(&mut self, socket: Socket, buffer: impl Into<Buffer>) {
        let buffer = buffer.into();
        let Some(connection) = self.connections.get_mut(socket.0) else {
            return;
        };
        if buffer.is_empty() || connection.is_closing() {
            return;
        }
        if connection.queue.buffers.capacity() == 0 {
            connection.queue = self.spare_queues.pop().unwrap_or_default();
        }
        connection.queued_bytes += buffer.len();
        connection.queue.buffers.push_back(buffer);
        self.change(socket, |_| {});
    }

    /// How many queued bytes the kernel has not yet taken.
    #[inline]
    pub fn queued_bytes(&self, socket: Socket) -> usize {
        self.connections
            .get(socket.0)
            .map_or(0, |connection| connection.queued_bytes)
    }

    /// Asks for one `Drained` event, as soon as the send queue is empty.
    pub fn notify_drained(&mut self, socket: Socket) {
        if let Some(connection) = self.connections.get_mut(socket.0)
            && !std::mem::replace(&mut connection.wants_drained, true)
            && connection.queued_bytes == 0
        {
            self.drained.push(socket);
        }
    }

    /// Stops receiving or accepting. What the kernel has already handed over, a few megabytes at
    /// most, is still delivered. A paused socket does not notice that its peer has gone.
    pub fn pause(&mut self, socket: Socket) {
        self.change(socket, |connection| {
            connection.paused = !connection.is_closing()
        });
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, socket: Socket) {
        self.change(socket, |connection| connection.paused = false);
    }

    /// Closes a socket, dropping what is queued.
    pub fn close(&mut self, socket: Socket) {
        self.set_deadline(socket, None);
        if self.connections.remove(socket.0).is_some() {
            self.driver.remove(socket);
        }
    }

    /// Closes a socket once the peer has all that is queued, or after `limit` at the latest.
    /// Input is discarded meanwhile, so the peer is not reset.
    pub fn close_after_flush(&mut self, socket: Socket, limit: Duration) {
        match self
            .connections
            .get(socket.0)
            .map(|connection| connection.phase)
        {
            Some(Phase::Open) => {
                self.change(socket, |connection| {
                    connection.phase = Phase::Flushing;
                    connection.paused = false;
                });
                self.set_deadline(socket, Some(now().saturating_add(limit)));
            }
            Some(Phase::Listening | Phase::Connecting) => self.close(socket),
            Some(Phase::Flushing | Phase::Lingering) | None => {}
        }
    }

    /// Starts a write; `Written` follows. Writes in flight together finish in any order.
    pub fn write_file(&mut self, owner: Owner, write: FileWrite) {
        self.driver.write_file(owner, write);
    }

    fn add(&mut self, owner: Owner, socket: socket2::Socket, phase: Phase) -> io::Result<Socket> {
        socket.set_nonblocking(true)?;
        let descriptor = Rc::new(socket);
        let socket = Socket(self.connections.insert(Connection::new(
            descriptor.clone(),
            owner,
            phase,
        )));
        if let Err(error) = self.driver.add(socket, &descriptor) {
            self.connections.remove(socket.0);
            return Err(error);
        }
        if phase == Phase::Connecting {
            self.driver.await_writable(socket, &descriptor);
        }
        self.change(socket, |_| {});
        Ok(socket)
    }

    /// Edits a socket's state. The kernel learns of it in the next wait.
    fn change(&mut self, socket: Socket, edit: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.connections.get_mut(socket.0) {
            edit(connection);
            if !std::mem::replace(&mut connection.changed, true) {
                self.changed.push(socket);
            }
        }
    }

    fn set_deadline(&mut self, socket: Socket, deadline: Option<Duration>) {
        let Some(connection) = self.connections.get_mut(socket.0) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut connection.deadline, deadline) {
            self.deadlines.remove(&(old, socket));
        }
        self.deadlines
            .extend(deadline.map(|deadline| (deadline, socket)));
    }
}
