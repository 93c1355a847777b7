//! Memory that direct I/O accepts.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytes::Bytes;

use super::BLOCK;

/// Bytes that start on a page boundary, and stay where they are when the value is moved.
#[derive(Default)]
pub struct AlignedBuffer {
    storage: Vec<u8>,
    start: usize,
}

impl AlignedBuffer {
    pub(crate) fn zeroed(length: usize) -> AlignedBuffer {
        let mut buffer = AlignedBuffer::default();
        buffer.reset(length);
        buffer.pad_to(length);
        buffer
    }

    /// Empties the buffer, and makes room for `capacity` bytes.
    pub(crate) fn reset(&mut self, capacity: usize) {
        self.storage.clear();
        self.storage.reserve(capacity + BLOCK as usize);
        self.start = self.storage.as_ptr().addr().wrapping_neg() % BLOCK as usize;
        self.storage.resize(self.start, 0);
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        assert!(bytes.len() <= self.storage.capacity() - self.storage.len());
        self.storage.extend_from_slice(bytes);
    }

    /// Appends zeros until the buffer is `length` long.
    pub(crate) fn pad_to(&mut self, length: usize) {
        assert!(self.start + length <= self.storage.capacity());
        self.storage.resize(self.start + length, 0);
    }

    /// The first `length` bytes, without a copy.
    pub(crate) fn freeze(self, length: usize) -> Bytes {
        Bytes::from(self.storage).slice(self.start..self.start + length)
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.storage[self.start..]
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}

impl fmt::Debug for AlignedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBuffer({} bytes)", self.len())
    }
}
