//! A non-blocking connection with its buffers.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

const FIRST_INPUT_BYTES: usize = 1024;
/// A buffer that a read fills doubles up to this size; beyond it, only for one large frame.
const USUAL_INPUT_BYTES: usize = 256 << 10;

pub(super) struct Socket {
    stream: TcpStream,
    input: Vec<u8>,
    filled: usize,
    pub(super) output: Vec<u8>,
    sent: usize,
}

impl Socket {
    pub(super) fn connect(
        address: SocketAddr,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            stream,
            input: vec![0; FIRST_INPUT_BYTES],
            filled: 0,
            output: Vec::new(),
            sent: 0,
        })
    }

    /// Reads once, and says whether more may be waiting.
    pub(super) fn receive(&mut self) -> io::Result<bool> {
        if self.filled == self.input.len() {
            self.input.resize(2 * self.filled, 0);
        }
        match self.stream.read(&mut self.input[self.filled..]) {
            Ok(0) => return Err(io::Error::other("the server closed the connection")),
            Ok(bytes) => self.filled += bytes,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(error),
        }
        let full = self.filled == self.input.len();
        if full && self.filled < USUAL_INPUT_BYTES {
            self.input.resize(2 * self.filled, 0);
        }
        Ok(full)
    }

    /// Hands the received bytes and the output to `handle`, which returns how many it used.
    pub(super) fn consume(
        &mut self,
        handle: impl FnOnce(&[u8], &mut Vec<u8>) -> io::Result<usize>,
    ) -> io::Result<()> {
        let used = handle(&self.input[..self.filled], &mut self.output)?;
        if used > 0 {
            self.input.copy_within(used..self.filled, 0);
            self.filled -= used;
        }
        Ok(())
    }

    /// Sends once. What the kernel does not take waits for the socket to become writable.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        if self.output.is_empty() {
            return Ok(());
        }
        match self.stream.write(&self.output[self.sent..]) {
            Ok(bytes) => self.sent += bytes,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        if 2 * self.sent >= self.output.len() {
            self.output.drain(..self.sent);
            self.sent = 0;
        }
        Ok(())
    }
}
