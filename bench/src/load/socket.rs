//! A non-blocking connection with its buffers.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use zabra_tls::{Context, Session};

const FIRST_INPUT_BYTES: usize = 1024;
/// A buffer that a read fills doubles up to this size; beyond it, only for one large frame.
const USUAL_INPUT_BYTES: usize = 256 << 10;

pub(super) struct Socket {
    stream: TcpStream,
    input: Vec<u8>,
    filled: usize,
    pub(super) output: Vec<u8>,
    sent: usize,
    tls: Option<Tls>,
}

/// A session, the text it has decrypted, and the bytes it has made to send.
struct Tls {
    session: Session,
    received: Vec<u8>,
    sealed: Vec<u8>,
}

impl Socket {
    pub(super) fn connect(
        address: SocketAddr,
        tls: Option<&Context>,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        let session = tls
            .map(|context| context.connect(&address.ip().to_string()))
            .transpose()?;
        Ok(Self {
            stream,
            input: vec![0; FIRST_INPUT_BYTES],
            filled: 0,
            output: Vec::new(),
            sent: 0,
            tls: session.map(|session| Tls {
                session,
                received: Vec::new(),
                sealed: Vec::new(),
            }),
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
        if let Some(Tls {
            session, received, ..
        }) = &mut self.tls
        {
            let bytes = &self.input[..std::mem::take(&mut self.filled)];
            session.receive(bytes, |text| received.extend_from_slice(text))?;
            let used = handle(received, &mut self.output)?;
            received.drain(..used);
            return Ok(());
        }
        let used = handle(&self.input[..self.filled], &mut self.output)?;
        if used > 0 {
            self.input.copy_within(used..self.filled, 0);
            self.filled -= used;
        }
        Ok(())
    }

    /// Sends once. What the kernel does not take waits for the socket to become writable.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        let wire = match &mut self.tls {
            Some(Tls {
                session, sealed, ..
            }) => {
                session.send(&[IoSlice::new(&self.output)]);
                self.output.clear();
                sealed.append(&mut session.take_output());
                sealed
            }
            None => &mut self.output,
        };
        if wire.is_empty() {
            return Ok(());
        }
        match self.stream.write(&wire[self.sent..]) {
            Ok(bytes) => self.sent += bytes,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        if 2 * self.sent >= wire.len() {
            wire.drain(..self.sent);
            self.sent = 0;
        }
        Ok(())
    }
}
