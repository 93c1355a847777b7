//! A session on a blocking socket.

use std::io::{self, Read, Write};

use crate::Session;

/// A session joined to a blocking socket, for threads that may wait.
pub struct Stream<S> {
    session: Session,
    socket: S,
}

impl<S: Read + Write> Stream<S> {
    /// Completes the handshake.
    pub fn open(mut session: Session, mut socket: S) -> io::Result<Stream<S>> {
        while session.is_handshaking() {
            session.connection.complete_io(&mut socket)?;
        }
        let mut stream = Stream { session, socket };
        stream.flush()?;
        Ok(stream)
    }

    /// The session, which knows who is at the other end.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The socket, for changing its options.
    pub fn socket_mut(&mut self) -> &mut S {
        &mut self.socket
    }

    /// Parts the two. Text that has arrived and was not read comes out of the session's next
    /// [`receive`](Session::receive), even of no bytes.
    pub fn into_parts(self) -> (Session, S) {
        (self.session, self.socket)
    }

    /// Tells the other side that we will send no more.
    pub fn finish(&mut self) -> io::Result<()> {
        self.session.finish();
        self.flush()
    }
}

impl<S: Read + Write> Read for Stream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let connection = &mut self.session.connection;
        while connection.wants_read() && connection.complete_io(&mut self.socket)? != (0, 0) {}
        connection.reader().read(buffer)
    }
}

impl<S: Read + Write> Write for Stream<S> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let length = self.session.connection.writer().write(text)?;
        self.flush()?;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.session.take_output())
    }
}
