//! A socket that carries frames, with no session on it.

use std::fmt;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use zabra_jute::split_frame;
use zabra_tls::{Context, HostCheck, Session, Stream};

use crate::{Error, Result};

/// Servers do not limit their replies. This only stops a stray length from being believed.
const MAX_REPLY_BYTES: usize = 1 << 30;
const READ_BYTES: usize = 16 * 1024;

/// A connection to a client port, for sending any bytes and receiving frames.
///
/// It reads while it writes, so a long pipeline cannot deadlock against the server's backpressure.
pub struct Connection {
    stream: TcpStream,
    tls: Option<Session>,
    input: Vec<u8>,
    consumed: usize,
    closed: bool,
    /// It ended with an error, so the input may be incomplete.
    broken: bool,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stream.fmt(f)
    }
}

impl Connection {
    /// Connects to the first address of `server` that accepts within `timeout`.
    pub fn open(server: impl ToSocketAddrs, timeout: Duration) -> Result<Self> {
        Self::over(dial(server, timeout)?, None)
    }

    /// The same, inside TLS if there is a context. The server's certificate must name its host.
    pub fn open_with(server: &str, tls: Option<&Context>, timeout: Duration) -> Result<Self> {
        let Some(context) = tls else {
            return Self::open(server, timeout);
        };
        let host = server.rsplit_once(':').map_or(server, |(host, _)| host);
        let host = host.trim_matches(['[', ']']);
        let stream = dial(server, timeout)?;
        stream.set_read_timeout(Some(timeout))?;
        let (session, stream) = Stream::open(context.connect(host)?, stream)?.into_parts();
        session.check_host(HostCheck {
            address: stream.peer_addr()?.ip(),
            name: Some(host),
            reverse_lookup: false,
        })?;
        Self::over(stream, Some(session))
    }

    fn over(stream: TcpStream, tls: Option<Session>) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            tls,
            input: Vec::new(),
            consumed: 0,
            closed: false,
            broken: false,
        })
    }

    /// The server's address.
    pub fn peer(&self) -> Result<SocketAddr> {
        Ok(self.stream.peer_addr()?)
    }

    /// Sends `bytes` as they are.
    pub fn send(&mut self, bytes: &[u8], timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + timeout;
        let sealed = self.tls.as_mut().map(|session| {
            session.send(&[IoSlice::new(bytes)]);
            session.take_output()
        });
        let mut bytes = sealed.as_deref().unwrap_or(bytes);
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

    /// Sends a four-letter word, such as `srvr`, and returns the server's whole answer.
    pub fn ask(mut self, word: &str, timeout: Duration) -> Result<String> {
        self.send(word.as_bytes(), timeout)?;
        while !self.closed {
            if !self.read_some() {
                self.wait(PollFlags::IN, Instant::now() + timeout)?;
            }
        }
        if self.broken {
            return Err(Error::ConnectionLost);
        }
        Ok(String::from_utf8_lossy(&self.input).into_owned())
    }

    /// Returns whether bytes or the end of the stream arrived.
    fn read_some(&mut self) -> bool {
        let mut chunk = [0; READ_BYTES];
        match self.stream.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Ok(0) => self.closed = true,
            Err(_) => self.broken = true,
            Ok(count) => {
                let mut keep = |text: &[u8]| self.input.extend_from_slice(text);
                match &mut self.tls {
                    Some(session) => self.broken = session.receive(&chunk[..count], keep).is_err(),
                    None => keep(&chunk[..count]),
                }
            }
        }
        self.closed |= self.broken;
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

/// [Asks](Connection::ask) a four-letter word on a new connection.
pub fn four_letter_word(
    server: impl ToSocketAddrs,
    word: &str,
    timeout: Duration,
) -> Result<String> {
    Connection::open(server, timeout)?.ask(word, timeout)
}
