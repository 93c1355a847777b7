//! What a reactor reports, and to whom.

use std::io;
use std::net::TcpStream;

use crate::Written;
use crate::table::Key;

/// Tells apart the users of one reactor. Each event carries the owner that asked for the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner(pub u16);

/// A connection or listener. Once it is closed, every call with this handle does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Socket(pub(crate) Key);

impl Socket {
    /// A small number, unique among the reactor's open sockets, for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0.index()
    }
}

/// Something that has happened. No event follows a socket's closing.
#[derive(Debug)]
pub enum Event<'a> {
    /// A listener took a connection. Give it to `Reactor::adopt`, on this thread or another.
    Accepted(Socket, TcpStream),
    /// A connection was made, and is receiving.
    Connected(Socket),
    /// Bytes arrived, cut at any point.
    Received(Socket, &'a [u8]),
    /// The peer will send no more. The socket can still send, and its owner must close it.
    Ended(Socket),
    /// The send queue is empty, as `Reactor::notify_drained` asked to be told.
    Drained(Socket),
    /// Connecting, sending or receiving failed. The reactor has closed the socket.
    Failed(Socket, io::Error),
    /// A file write is durable, or has failed.
    Written(Written),
}
