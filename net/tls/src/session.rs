//! One connection's TLS state, without its socket.

use std::io::{self, BufRead, IoSlice, Write};

use rustls::Connection;
use x509_parser::certificate::X509Certificate;

use crate::{HostCheck, subject, trust};

/// The first byte of a TLS connection.
const HANDSHAKE_RECORD: u8 = 22;

/// Whether a connection that begins with `first_byte` speaks TLS. No plain client, peer or HTTP
/// request begins so.
pub fn starts_handshake(first_byte: u8) -> bool {
    first_byte == HANDSHAKE_RECORD
}

/// Turns received bytes into plain text, and plain text into bytes to send.
///
/// After any call, whatever [`take_output`](Self::take_output) gives must be sent, in order.
pub struct Session {
    pub(crate) connection: Box<Connection>,
    has_ended: bool,
}

impl Session {
    pub(crate) fn new(mut connection: Connection) -> Session {
        // The caller takes the output at once, and bounds its own queue.
        connection.set_buffer_limit(None);
        Session {
            connection: Box::new(connection),
            has_ended: false,
        }
    }

    /// Whether the handshake is unfinished. Until then [`receive`](Self::receive) does public-key
    /// work, which takes too long for a loop that serves others.
    #[inline]
    pub fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    /// Whether the other side has said that it will send no more.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes bytes from the socket, cut anywhere, and passes on the plain text that they complete.
    /// After an error the output holds an alert, and the session is of no more use.
    pub fn receive(&mut self, mut bytes: &[u8], mut deliver: impl FnMut(&[u8])) -> io::Result<()> {
        loop {
            let state = self.connection.process_new_packets();
            let state = state.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
            let mut reader = self.connection.reader();
            while let Ok(text @ [_, ..]) = reader.fill_buf() {
                deliver(text);
                let length = text.len();
                reader.consume(length);
            }
            self.has_ended = state.peer_has_closed();
            if bytes.is_empty() || self.has_ended {
                return Ok(());
            }
            self.connection.read_tls(&mut bytes)?;
        }
    }

    /// Encrypts the pieces as one run of text, in as few records as possible.
    pub fn send(&mut self, pieces: &[IoSlice<'_>]) {
        // This takes less only once the keys are used up, and the output then ends the connection.
        let _taken = self.connection.writer().write_vectored(pieces);
    }

    /// Tells the other side that we will send no more.
    pub fn finish(&mut self) {
        self.connection.send_close_notify();
    }

    /// The bytes to send, if any.
    pub fn take_output(&mut self) -> Vec<u8> {
        let mut output = Vec::new();
        while self.connection.wants_write() {
            self.connection
                .write_tls(&mut output)
                .expect("memory takes any write");
        }
        output
    }

    /// The subject of the other side's verified certificate, in Java's RFC 2253 form.
    pub fn peer_subject(&self) -> Option<String> {
        subject::rfc2253(self.peer_certificate()?.subject())
    }

    /// Fails if the other side showed a certificate that is for another host.
    pub fn check_host(&self, host: HostCheck<'_>) -> io::Result<()> {
        assert!(!self.is_handshaking(), "the certificate is not known yet");
        self.peer_certificate()
            .map_or(Ok(()), |certificate| host.verify(&certificate))
    }

    fn peer_certificate(&self) -> Option<X509Certificate<'_>> {
        let chain = self
            .connection
            .peer_certificates()
            .filter(|_| !self.is_handshaking())?;
        Some(trust::parse(chain.first()?).expect("it was parsed when it was verified"))
    }
}
