//! The epoll back end, which turns readiness into completions.

mod disk;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::mem;
use std::os::fd::AsRawFd;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::buffer::spare_capacity;

use self::disk::Disk;
use crate::driver::{Chunk, Completion, Descriptor, Driver, Intake, Outcome};
use crate::send_queue::SendQueue;
use crate::{FileWrite, Owner, Socket, Waker};

const WAKER: Token = Token(usize::MAX);
const READ_BYTES: usize = 256 << 10;
const EVENTS_PER_WAIT: usize = 1024;
const ACCEPTS_PER_TURN: usize = 64;

/// A socket under edge-triggered watch.
struct Watched {
    socket: Socket,
    descriptor: Descriptor,
    intake: Option<Intake>,
    /// Whether a read may yield something.
    is_readable: bool,
    /// The end of input has no edge of its own left, so reading goes on until it is seen.
    is_hung_up: bool,
    is_scheduled: bool,
    is_connecting: bool,
    blocked_send: Option<SendQueue>,
}

pub(crate) struct Epoll {
    poll: Poll,
    events: Events,
    watched: Vec<Option<Watched>>,
    /// Sockets to read in this turn, once each so that none starves the rest, and in the next.
    reads: VecDeque<Socket>,
    next_reads: VecDeque<Socket>,
    accepts_left: usize,
    completed: VecDeque<Completion>,
    read_buffer: Vec<u8>,
    disk: Disk,
    system_calls: u64,
}

impl Epoll {
    pub(crate) fn new(waker: &Waker) -> io::Result<Epoll> {
        let poll = Poll::new()?;
        poll.registry().register(
            &mut SourceFd(&waker.descriptor()),
            WAKER,
            Interest::READABLE,
        )?;
        Ok(Epoll {
            poll,
            events: Events::with_capacity(EVENTS_PER_WAIT),
            watched: Vec::new(),
            reads: VecDeque::new(),
            next_reads: VecDeque::new(),
            accepts_left: 0,
            completed: VecDeque::new(),
            read_buffer: Vec::new(),
            disk: Disk::spawn(waker.clone())?,
            system_calls: 0,
        })
    }

    fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Watched)) {
        let Some(watched) = &mut self.watched[index] else {
            return;
        };
        edit(watched);
        if watched.is_readable && watched.intake.is_some() && !watched.is_scheduled {
            watched.is_scheduled = true;
            self.next_reads.push_back(watched.socket);
        }
    }

    fn handle_readiness(&mut self, event: &mio::event::Event) {
        let index = event.token().0;
        let is_hung_up = event.is_read_closed() || event.is_error();
        self.edit(index, |watched| {
            watched.is_hung_up |= is_hung_up;
            watched.is_readable |= is_hung_up || event.is_readable();
        });
        if let Some(watched) = &mut self.watched[index]
            && (event.is_writable() || event.is_write_closed() || event.is_error())
        {
            let socket = watched.socket;
            if mem::take(&mut watched.is_connecting) {
                self.completed
                    .push_back(Completion::Socket(socket, Outcome::Writable));
            } else if let Some(queue) = watched.blocked_send.take() {
                let descriptor = watched.descriptor.clone();
                self.send(socket, &descriptor, queue);
            }
        }
    }

    fn read(&mut self, socket: Socket) -> Option<Outcome> {
        let watched = self.watched[socket.index()]
            .as_mut()
            .filter(|watched| watched.socket == socket)?;
        watched.is_scheduled = false;
        let result = match watched.intake? {
            Intake::Connections => watched
                .descriptor
                .accept()
                .map(|(stream, _)| Outcome::Accepted(stream.into())),
            Intake::Bytes => receive(watched, &mut self.read_buffer),
        };
        self.system_calls += 1;
        let outcome = match result {
            Ok(outcome) => Some(outcome),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                watched.is_readable = false;
                None
            }
            Err(error) => Some(Outcome::ReadFailed(error)),
        };
        match outcome {
            Some(Outcome::ReadEnded | Outcome::ReadFailed(_)) => watched.intake = None,
            Some(Outcome::Accepted(_)) if self.accepts_left > 0 => {
                self.accepts_left -= 1;
                watched.is_scheduled = true;
                self.reads.push_back(socket);
            }
            _ => self.edit(socket.index(), |_| {}),
        }
        outcome
    }
}

fn receive(watched: &mut Watched, buffer: &mut Vec<u8>) -> io::Result<Outcome> {
    buffer.clear();
    buffer.reserve(READ_BYTES);
    if rustix::io::read(&*watched.descriptor, spare_capacity(buffer))? == 0 {
        return Ok(Outcome::ReadEnded);
    }
    // A short read has emptied the socket, which saves the call that would say so.
    watched.is_readable = watched.is_hung_up || buffer.len() == buffer.capacity();
    Ok(Outcome::Received(Chunk::Heap(mem::take(buffer))))
}

impl Driver for Epoll {
    fn add(&mut self, socket: Socket, descriptor: &Descriptor) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        let mut source = SourceFd(&descriptor.as_raw_fd());
        self.poll
            .registry()
            .register(&mut source, Token(socket.index()), interest)?;
        self.watched
            .resize_with(self.watched.len().max(socket.index() + 1), || None);
        self.watched[socket.index()] = Some(Watched {
            socket,
            descriptor: descriptor.clone(),
            intake: None,
            is_readable: false,
            is_hung_up: false,
            is_scheduled: false,
            is_connecting: false,
            blocked_send: None,
        });
        Ok(())
    }

    fn remove(&mut self, socket: Socket) {
        if let Some(watched) = self.watched[socket.index()].take() {
            // Closing alone would leave it watched while a duplicate of the descriptor exists.
            let mut source = SourceFd(&watched.descriptor.as_raw_fd());
            self.poll
                .registry()
                .deregister(&mut source)
                .expect("the socket was registered");
        }
    }

    fn start_reading(&mut self, socket: Socket, _: &Descriptor, intake: Intake) {
        self.edit(socket.index(), |watched| watched.intake = Some(intake));
    }

    fn stop_reading(&mut self, socket: Socket) {
        self.edit(socket.index(), |watched| watched.intake = None);
        self.completed
            .push_back(Completion::Socket(socket, Outcome::ReadStopped));
    }

    fn await_writable(&mut self, socket: Socket, _: &Descriptor) {
        self.edit(socket.index(), |watched| watched.is_connecting = true);
    }

    fn send(&mut self, socket: Socket, descriptor: &Descriptor, queue: SendQueue) {
        self.system_calls += 1;
        let result = if queue.buffers.len() == 1 {
            descriptor.send_with_flags(
                queue.slices().next().unwrap_or_default(),
                libc::MSG_NOSIGNAL,
            )
        } else {
            let slices: Vec<_> = queue.slices().map(IoSlice::new).collect();
            descriptor.send_vectored_with_flags(&slices, libc::MSG_NOSIGNAL)
        };
        match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.edit(socket.index(), |watched| watched.blocked_send = Some(queue));
            }
            _ => self
                .completed
                .push_back(Completion::Socket(socket, Outcome::Sent(queue, result))),
        }
    }

    fn write_file(&mut self, owner: Owner, write: FileWrite) {
        self.system_calls += 1;
        self.disk.submit(owner, write);
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let is_idle =
            self.completed.is_empty() && self.next_reads.is_empty() && self.disk.results.is_empty();
        let mut events = mem::replace(&mut self.events, Events::with_capacity(0));
        self.system_calls += 1;
        let result = self.poll.poll(
            &mut events,
            if is_idle {
                timeout
            } else {
                Some(Duration::ZERO)
            },
        );
        for event in events.iter().filter(|event| event.token() != WAKER) {
            self.handle_readiness(event);
        }
        self.events = events;
        self.reads.append(&mut self.next_reads);
        self.accepts_left = ACCEPTS_PER_TURN;
        result.or_else(|error| {
            if error.kind() == ErrorKind::Interrupted {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    fn next_completion(&mut self) -> Option<Completion> {
        if let Some(completion) = self.completed.pop_front() {
            return Some(completion);
        }
        while let Some(socket) = self.reads.pop_front() {
            if let Some(outcome) = self.read(socket) {
                return Some(Completion::Socket(socket, outcome));
            }
        }
        let (owner, written) = self.disk.results.try_recv().ok()?;
        Some(Completion::File(owner, written))
    }

    fn recycle(&mut self, chunk: Chunk) {
        if let Chunk::Heap(buffer) = chunk {
            self.read_buffer = buffer;
        }
    }

    fn system_calls(&self) -> u64 {
        self.system_calls
    }
}
