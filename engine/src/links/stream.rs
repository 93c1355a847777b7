//! One connection to a peer: its greeting, then its messages.

use std::error::Error;
use std::io::IoSlice;
use std::time::Duration;

use zabra_net::{Channel, Cipher, FrameReader, write_frame};
use zabra_reactor::{Reactor, Socket};
use zabra_zab::{LinkEvent, LinkId, ServerId, Wire};

/// A bulk up to this size is copied behind its head, which is cheaper than a buffer of its own.
const COPIED_BULK_BYTES: usize = 2048;

pub(super) struct Stream {
    pub(super) link: LinkId,
    pub(super) socket: Socket,
    /// Who is at the other end, for messages.
    pub(super) remote: String,
    /// The server that was dialled.
    pub(super) expected: Option<ServerId>,
    /// Until the peer's greeting has arrived, the time it must arrive by.
    pub(super) greeting_deadline: Option<Duration>,
    pub(super) reader: FrameReader,
    /// The small frames of this turn, which leave in one buffer.
    pub(super) staged: Vec<u8>,
    pub(super) cipher: Option<Box<dyn Cipher>>,
}

impl Stream {
    /// The one way in.
    pub(super) fn receive<M: Wire>(
        &mut self,
        bytes: &[u8],
        channel: Channel,
        events: &mut Vec<LinkEvent<M>>,
    ) -> Result<(), Box<dyn Error>> {
        match &mut self.cipher {
            Some(cipher) => cipher.open(bytes, &mut |text| self.reader.push(text))?,
            None => self.reader.push(bytes),
        }
        if self.greeting_deadline.is_some() {
            let Some(greeting) = self.reader.greeting(channel)? else {
                return Ok(());
            };
            let peer = ServerId(greeting.server);
            if self.expected.is_some_and(|expected| expected != peer) {
                return Err(format!("server {peer} answers at its address").into());
            }
            self.greeting_deadline = None;
            events.push(LinkEvent::Opened(self.link, peer));
        }
        while let Some(frame) = self.reader.frame()? {
            events.push(LinkEvent::Received(
                self.link,
                M::decode(&frame.head, frame.bulk)?,
            ));
        }
        let is_reported = matches!(
            events.last(),
            Some(LinkEvent::Received(link, _) | LinkEvent::Arriving(link)) if *link == self.link
        );
        if !is_reported {
            events.push(LinkEvent::Arriving(self.link));
        }
        Ok(())
    }

    pub(super) fn send(&mut self, reactor: &mut Reactor, message: impl Wire) {
        let bulk = write_frame(&mut self.staged, |head| message.encode(head));
        if bulk.len() <= COPIED_BULK_BYTES {
            self.staged.extend_from_slice(&bulk);
        } else if let Some(cipher) = &mut self.cipher {
            reactor.send(
                self.socket,
                cipher.seal(&[IoSlice::new(&self.staged), IoSlice::new(&bulk)]),
            );
            self.staged.clear();
        } else {
            self.flush(reactor);
            reactor.send(self.socket, bulk);
        }
    }

    pub(super) fn flush(&mut self, reactor: &mut Reactor) {
        match &mut self.cipher {
            _ if self.staged.is_empty() => {}
            Some(cipher) => reactor.send(self.socket, cipher.seal(&[IoSlice::new(&self.staged)])),
            None => reactor.send(self.socket, std::mem::take(&mut self.staged)),
        }
        self.staged.clear();
    }
}
