//! A socket that carries frames, with no session on it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use zabra_jute::split_frame;

use crate::{Error, Result};

/// Servers do not limit their replies. This only stops a stray length from being believed.
const MAX_REPLY_BYTES: usize = 1 << 30;
const READ_BYTES: usize = 16 * 1024;

/// A connection to a client port, for sending any bytes and receiving frames.
///
/// It reads while it writes, so a long pipeline cannot deadlock against the server's backpressure.
#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
    consumed: usize,
    closed: bool,
}

impl Connection {
    /// Connects to the first address of `server` that accepts within `timeout`.
    pub fn open(server: impl ToSocketAddrs, timeout: Duration) -> Result<Self> {
        let stream = dial(server, timeout)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            input: Vec::new(),
            consumed: 0,
            closed: false,
        })
    }

    /// The server's address.
    pub fn peer(&self) -> Result<SocketAddr> {
        Ok(self.stream.peer_addr()?)
    }

    /// Sends `bytes` as they are.
    pub fn send(&mut self, mut bytes: &[u8], timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + timeout;
        while !bytes.is_empty() {
            match self.stream.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock && !self.closed => {
                    self.wait(PollFlags::IN | PollFlags::OUT, deadline)?;
                    self.read_some();
                }
                Err(_) => return Err(Error::ConnectionLost),
            }
        }
        Ok(())
    }

    /// The payload of the next frame. After a timeout the connection is still usable.
    pub fn receive(&mut self, timeout: Duration) -> Result<Vec<u8>> {
        let deadline = Instant::now() + timeout;
        loop {
            if let Some((payload, rest)) =
                split_frame(&self.input[self.consumed..], MAX_REPLY_BYTES)?
            {
                self.consumed = self.input.len() - rest.len();
                return Ok(payload.to_vec());
            }
            if self.closed {
                return Err(Error::ConnectionLost);
            }
            self.input.drain(..std::mem::take(&mut self.consumed));
            if !self.read_some() {
                self.wait(PollFlags::IN, deadline)?;
            }
        }
    }

    /// Returns whether bytes or the end of the stream arrived.
    fn read_some(&mut self) -> bool {
        let mut chunk = [0; READ_BYTES];
        match self.stream.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Ok(0) | Err(_) => self.closed = true,
            Ok(count) => self.input.extend_from_slice(&chunk[..count]),
        }
        true
    }

    fn wait(&self, interest: PollFlags, deadline: Instant) -> Result<()> {
        let left = deadline.saturating_duration_since(Instant::now());
        let left = Timespec::try_from(left).map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.stream, interest)], Some(&left)) {
            Ok(0) => Err(Error::TimedOut),
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(error) => Err(io::Error::from(error).into()),
        }
    }
}

fn dial(server: impl ToSocketAddrs, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::new(
        ErrorKind::NotFound,
        "the host has no address",
    ));
    for address in server.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    outcome
}

/// Sends a four-letter word, such as `srvr`, and returns the server's whole answer.
pub fn four_letter_word(
    server: impl ToSocketAddrs,
    word: &str,
    timeout: Duration,
) -> Result<String> {
    let mut stream = dial(server, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(word.as_bytes())?;
    let mut answer = Vec::new();
    match stream.read_to_end(&mut answer) {
        Ok(_) => Ok(String::from_utf8_lossy(&answer).into_owned()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::TimedOut),
        Err(error) => Err(error.into()),
    }
}
