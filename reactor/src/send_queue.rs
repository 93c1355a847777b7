//! Owned bytes on their way to a socket.

use std::collections::VecDeque;
use std::ops::Deref;

use bytes::Bytes;

/// The kernel's limit on the pieces of one vectored write.
const MAX_SLICES: usize = 1024;

/// Bytes that are sent without being copied.
#[derive(Debug)]
pub enum Buffer {
    /// Bytes for this socket alone.
    Owned(Vec<u8>),
    /// Bytes that others may hold too.
    Shared(Bytes),
}

impl From<Vec<u8>> for Buffer {
    #[inline]
    fn from(bytes: Vec<u8>) -> Buffer {
        Buffer::Owned(bytes)
    }
}

impl From<Bytes> for Buffer {
    #[inline]
    fn from(bytes: Bytes) -> Buffer {
        Buffer::Shared(bytes)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Buffer::Owned(bytes) => bytes,
            Buffer::Shared(bytes) => bytes,
        }
    }
}

/// Buffers in order, the first of which may be partly sent.
#[derive(Default)]
pub(crate) struct SendQueue {
    pub(crate) buffers: VecDeque<Buffer>,
    sent: usize,
}

impl SendQueue {
    /// The unsent bytes, as far as one write can take them.
    pub(crate) fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut skip = self.sent;
        self.buffers
            .iter()
            .take(MAX_SLICES)
            .map(move |buffer| &buffer[std::mem::take(&mut skip)..])
    }

    pub(crate) fn advance(&mut self, count: usize) {
        self.sent += count;
        while let Some(first) = self.buffers.pop_front_if(|first| first.len() <= self.sent) {
            self.sent -= first.len();
        }
    }
}
