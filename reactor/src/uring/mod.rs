//! The io_uring back end.
#![allow(unsafe_code)]

mod buffers;
mod operation;
mod ring;

use std::net::TcpStream;
use std::os::fd::FromRawFd;
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem};

use io_uring::types::CancelBuilder;
use io_uring::{cqueue, opcode, squeue};

use self::buffers::BufferRing;
pub(crate) use self::buffers::{BUFFER_COUNT, RingChunk};
use self::operation::{Message, Operation, SocketWork};
use self::ring::Ring;
use crate::driver::{Chunk, Completion, Descriptor, Driver, Intake, Outcome};
use crate::send_queue::SendQueue;
use crate::table::{Key, Table};
use crate::{FileWrite, Owner, Socket, Waker};

/// Marks an entry whose completion is of no interest. No table grows to this index.
const UNTRACKED: Key = Key(u64::MAX);
const MAX_SPARE_MESSAGES: usize = 64;

/// The latest operations of one socket, which may have finished.
#[derive(Clone, Copy)]
struct Latest {
    read: Key,
    write: Key,
}

pub(crate) struct Uring {
    ring: Ring,
    buffers: Rc<BufferRing>,
    /// An operation stays here, untouched, until its last completion has been taken.
    operations: Table<Operation>,
    latest: Vec<Latest>,
    #[expect(clippy::vec_box, reason = "the kernel needs each at a fixed address")]
    spare_messages: Vec<Box<Message>>,
    /// The second half of a completion that both carried data and ended its operation.
    deferred: Option<Completion>,
    is_dropping: bool,
}

impl Uring {
    pub(crate) fn new(waker: &Waker, poller_cpu: Option<usize>) -> io::Result<Uring> {
        let ring = Ring::new(poller_cpu)?;
        // SAFETY: `drop` waits for every operation, or else leaks the buffers.
        let buffers = unsafe { BufferRing::register(&ring.submitter()) }?;
        let mut uring = Uring {
            ring,
            buffers,
            operations: Table::default(),
            latest: Vec::new(),
            spare_messages: Vec::new(),
            deferred: None,
            is_dropping: false,
        };
        uring.start(Operation::Wake(waker.clone()));
        Ok(uring)
    }

    fn start(&mut self, operation: Operation) -> Key {
        // A disk may complete a write on the CPU that issued it, and a poller would keep the
        // kernel's threads off its own. So a worker issues it.
        let mut flags = squeue::Flags::empty();
        flags.set(
            squeue::Flags::ASYNC,
            self.ring.is_polled() && matches!(operation, Operation::File(..)),
        );
        let key = self.operations.insert(operation);
        let entry = self
            .operations
            .get_mut(key)
            .expect("just inserted")
            .entry()
            .flags(flags);
        // SAFETY: the operation owns on the heap what its entry points to, and stays in the table.
        unsafe { self.ring.push(entry.user_data(key.0)) };
        key
    }

    fn start_on(&mut self, socket: Socket, descriptor: &Descriptor, work: SocketWork) -> Key {
        self.start(Operation::Socket(socket, descriptor.clone(), work))
    }

    fn cancel(&mut self, key: Key) {
        if self.operations.get(key).is_some() {
            self.cancel_matching(CancelBuilder::user_data(key.0));
        }
    }

    fn cancel_matching(&mut self, criteria: CancelBuilder) {
        let entry = opcode::AsyncCancel2::new(criteria)
            .build()
            .user_data(UNTRACKED.0);
        // SAFETY: a cancellation points to nothing.
        unsafe { self.ring.push(entry) };
    }

    fn interpret(&mut self, entry: &cqueue::Entry) -> Option<Completion> {
        let key = Key(entry.user_data());
        let result = usize::try_from(entry.result())
            .map_err(|_| io::Error::from_raw_os_error(-entry.result()));
        let is_last = !cqueue::more(entry.flags());
        match self.operations.get_mut(key)? {
            &mut Operation::Socket(socket, _, SocketWork::Read(intake)) => {
                let outcome = self.read_outcome(intake, result, entry.flags());
                if is_last {
                    self.operations.remove(key);
                    if matches!(outcome, Outcome::Accepted(_) | Outcome::Received(_)) {
                        self.deferred = Some(Completion::Socket(socket, Outcome::ReadStopped));
                    }
                }
                Some(Completion::Socket(socket, outcome))
            }
            _ if is_last => {
                let operation = self.operations.remove(key)?;
                self.finish(operation, result)
            }
            _ => None,
        }
    }

    fn read_outcome(&self, intake: Intake, result: io::Result<usize>, flags: u32) -> Outcome {
        let chunk = cqueue::buffer_select(flags).map(|id| {
            // SAFETY: the completion named this buffer, and is interpreted once.
            unsafe { self.buffers.take(id, *result.as_ref().unwrap_or(&0)) }
        });
        match (result, intake, chunk) {
            (Ok(descriptor), Intake::Connections, _) => {
                // SAFETY: the kernel has just opened this descriptor for us.
                Outcome::Accepted(unsafe { TcpStream::from_raw_fd(descriptor as i32) })
            }
            (Ok(1..), Intake::Bytes, Some(chunk)) => Outcome::Received(Chunk::Ring(chunk)),
            (Ok(_), Intake::Bytes, _) => Outcome::ReadEnded,
            (Err(error), ..) => match (error.raw_os_error(), intake) {
                (Some(libc::ECANCELED | libc::EINTR), _) | (Some(libc::ENOBUFS), Intake::Bytes) => {
                    Outcome::ReadStopped
                }
                _ => Outcome::ReadFailed(error),
            },
        }
    }

    fn finish(&mut self, operation: Operation, result: io::Result<usize>) -> Option<Completion> {
        match operation {
            _ if self.is_dropping => None,
            Operation::Wake(_) => {
                self.start(operation);
                None
            }
            Operation::Socket(socket, _, SocketWork::Send(queue, message)) => {
                if self.spare_messages.len() < MAX_SPARE_MESSAGES {
                    self.spare_messages.extend(message);
                }
                Some(Completion::Socket(socket, Outcome::Sent(queue, result)))
            }
            Operation::Socket(socket, ..) => Some(Completion::Socket(socket, Outcome::Writable)),
            Operation::File(owner, mut write) => {
                match result.and_then(|count| write.advance(count)) {
                    Ok(false) => {
                        self.start(Operation::File(owner, write));
                        None
                    }
                    outcome => Some(Completion::File(owner, write.finish(outcome.map(drop)))),
                }
            }
        }
    }
}

impl Driver for Uring {
    fn add(&mut self, socket: Socket, _: &Descriptor) -> io::Result<()> {
        let length = self.latest.len().max(socket.index() + 1);
        self.latest.resize(
            length,
            Latest {
                read: UNTRACKED,
                write: UNTRACKED,
            },
        );
        Ok(())
    }

    fn remove(&mut self, socket: Socket) {
        self.stop_reading(socket);
        let write = mem::replace(&mut self.latest[socket.index()].write, UNTRACKED);
        self.cancel(write);
    }

    fn start_reading(&mut self, socket: Socket, descriptor: &Descriptor, intake: Intake) {
        self.latest[socket.index()].read =
            self.start_on(socket, descriptor, SocketWork::Read(intake));
    }

    fn stop_reading(&mut self, socket: Socket) {
        self.cancel(self.latest[socket.index()].read);
    }

    fn await_writable(&mut self, socket: Socket, descriptor: &Descriptor) {
        self.latest[socket.index()].write =
            self.start_on(socket, descriptor, SocketWork::AwaitWritable);
    }

    fn send(&mut self, socket: Socket, descriptor: &Descriptor, queue: SendQueue) {
        let message =
            (queue.buffers.len() > 1).then(|| self.spare_messages.pop().unwrap_or_default());
        self.latest[socket.index()].write =
            self.start_on(socket, descriptor, SocketWork::Send(queue, message));
    }

    fn write_file(&mut self, owner: Owner, write: FileWrite) {
        self.start(Operation::File(owner, write));
    }

    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        self.ring.submit_and_wait(timeout)
    }

    fn next_completion(&mut self) -> Option<Completion> {
        if self.deferred.is_some() {
            return self.deferred.take();
        }
        loop {
            let entry = self.ring.completed.pop_front()?;
            if let Some(completion) = self.interpret(&entry) {
                return Some(completion);
            }
        }
    }

    fn recycle(&mut self, _: Chunk) {}

    fn system_calls(&self) -> u64 {
        self.ring.system_calls
    }
}

impl Drop for Uring {
    /// Closing a ring does not wait for its operations, so they are cancelled and awaited here.
    fn drop(&mut self) {
        self.is_dropping = true;
        while !self.operations.is_empty() {
            self.cancel_matching(CancelBuilder::any());
            for timeout in [Duration::ZERO, Duration::from_millis(10)] {
                if !self.operations.is_empty() && self.wait(Some(timeout)).is_err() {
                    mem::forget((mem::take(&mut self.operations), self.buffers.clone()));
                    return;
                }
                while self.next_completion().is_some() {}
            }
        }
    }
}
