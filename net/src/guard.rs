//! The seam at which an application secures the connections between servers.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::Instant;

/// Encrypts an established connection. It runs on a loop, so it must not block.
pub trait Cipher: Send {
    /// Takes bytes from the socket, and passes on all the text that is now known.
    fn open(&mut self, bytes: &[u8], deliver: &mut dyn FnMut(&[u8])) -> io::Result<()>;

    /// The bytes that carry these pieces of text.
    fn seal(&mut self, pieces: &[IoSlice<'_>]) -> Vec<u8>;
}

/// The end of a handshake: a refusal, or the cipher for all that follows, if there is one.
pub type Verdict = io::Result<Option<Box<dyn Cipher>>>;

/// Authenticates a connection before even the greeting passes. Each call has a thread to itself.
pub trait Guard: Send + Sync {
    /// For a connection that we made to `host`.
    fn connect(&self, socket: &mut TimedSocket, host: &str) -> Verdict;

    /// For a connection that another server made.
    fn accept(&self, socket: &mut TimedSocket) -> Verdict;
}

/// A blocking socket on which everything must be done by one deadline.
#[derive(Debug)]
pub struct TimedSocket {
    stream: TcpStream,
    deadline: Instant,
}

impl TimedSocket {
    /// Takes over a connection.
    pub fn new(stream: TcpStream, deadline: Instant) -> io::Result<TimedSocket> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        Ok(TimedSocket { stream, deadline })
    }

    /// Moves the deadline.
    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }

    /// The address at the other end.
    pub fn peer(&self) -> io::Result<IpAddr> {
        Ok(self.stream.peer_addr()?.ip().to_canonical())
    }

    /// Waits for the next byte, and leaves it to be read.
    pub fn peek(&self) -> io::Result<u8> {
        let mut byte = [0];
        match self.in_time(|stream| stream.peek(&mut byte))? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(byte[0]),
        }
    }

    /// Gives the connection back.
    pub fn into_stream(self) -> TcpStream {
        self.stream
    }

    fn in_time(
        &self,
        mut operation: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        while let Some(left) = self.deadline.checked_duration_since(Instant::now()) {
            self.stream.set_read_timeout(Some(left))?;
            self.stream.set_write_timeout(Some(left))?;
            match operation(&self.stream) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

impl Read for TimedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|mut stream| stream.read(buffer))
    }
}

impl Write for TimedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
