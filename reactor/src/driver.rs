//! What a reactor needs of a back end.

use std::io;
use std::net::TcpStream;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use crate::send_queue::SendQueue;
use crate::uring::RingChunk;
use crate::{FileWrite, Owner, Socket, Written};

/// An open socket. Each operation holds it, so its number is not reused under the kernel.
pub(crate) type Descriptor = Rc<socket2::Socket>;

/// What reading a socket yields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intake {
    Connections,
    Bytes,
}

/// Received bytes, lent by the back end.
pub(crate) enum Chunk {
    Ring(RingChunk),
    Heap(Vec<u8>),
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Chunk::Ring(chunk) => chunk.bytes(),
            Chunk::Heap(bytes) => bytes,
        }
    }
}

/// What happened to a socket.
pub(crate) enum Outcome {
    Accepted(TcpStream),
    Received(Chunk),
    /// Reading has stopped, on request or for want of buffers, and may be started again.
    ReadStopped,
    ReadEnded,
    ReadFailed(io::Error),
    Writable,
    /// One write was tried; the queue has not been advanced.
    Sent(SendQueue, io::Result<usize>),
}

pub(crate) enum Completion {
    Socket(Socket, Outcome),
    File(Owner, Written),
}

/// A back end. A socket has at most one read, and one send or wait for writability, under way.
pub(crate) trait Driver {
    fn add(&mut self, socket: Socket, descriptor: &Descriptor) -> io::Result<()>;
    /// Abandons the socket's operations. Completions for it may still follow.
    fn remove(&mut self, socket: Socket);
    /// Reads until one of the `Read` outcomes.
    fn start_reading(&mut self, socket: Socket, descriptor: &Descriptor, intake: Intake);
    fn stop_reading(&mut self, socket: Socket);
    fn await_writable(&mut self, socket: Socket, descriptor: &Descriptor);
    fn send(&mut self, socket: Socket, descriptor: &Descriptor, queue: SendQueue);
    fn write_file(&mut self, owner: Owner, write: FileWrite);
    /// Submits, and waits for a completion, the waker or the timeout.
    fn wait(&mut self, timeout: Option<Duration>) -> io::Result<()>;
    /// Yields a bounded number of completions after each wait.
    fn next_completion(&mut self) -> Option<Completion>;
    /// Takes back a chunk that has been read.
    fn recycle(&mut self, chunk: Chunk);
    fn system_calls(&self) -> u64;
}
