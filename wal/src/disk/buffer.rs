//! Memory that direct I/O accepts.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytes::Bytes;

use super::{BLOCK, huge};

/// From this size, a buffer that is reused is worth a huge page.
const LARGE_BYTES: usize = 32 << 10;

type Memory = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

/// Bytes that start on a page boundary, and stay where they are when the value is moved.
#[derive(Default)]
pub struct AlignedBuffer {
    memory: Option<Memory>,
    start: usize,
    length: usize,
    capacity: usize,
}

impl AlignedBuffer {
    pub(crate) fn zeroed(length: usize) -> AlignedBuffer {
        let memory = vec![0; length + BLOCK as usize];
        AlignedBuffer {
            start: memory.as_ptr().addr().wrapping_neg() % BLOCK as usize,
            memory: Some(Box::new(memory)),
            length,
            capacity: length,
        }
    }

    /// Empties the buffer, and makes room for `capacity` bytes.
    pub(crate) fn reset(&mut self, capacity: usize) {
        if capacity > self.capacity {
            *self = match capacity {
                ..LARGE_BYTES => AlignedBuffer::zeroed(capacity),
                _ => AlignedBuffer::in_huge_pages(capacity),
            };
        }
        self.length = 0;
    }

    fn in_huge_pages(capacity: usize) -> AlignedBuffer {
        let (memory, range) = huge::map(capacity);
        AlignedBuffer {
            memory: Some(Box::new(memory)),
            start: range.start,
            length: 0,
            capacity: range.len(),
        }
    }

    /// Lengthens the buffer, and returns the new part.
    fn extend_to(&mut self, length: usize) -> &mut [u8] {
        assert!(length <= self.capacity);
        let old_length = std::mem::replace(&mut self.length, length);
        &mut self[old_length..]
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.extend_to(self.length + bytes.len())
            .copy_from_slice(bytes);
    }

    /// Appends zeros until the buffer is `length` long.
    pub(crate) fn pad_to(&mut self, length: usize) {
        self.extend_to(length).fill(0);
    }

    /// The first `length` bytes, without a copy.
    pub(crate) fn freeze(self, length: usize) -> Bytes {
        Bytes::from_owner(self).slice(..length)
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let memory = self.memory.as_ref();
        memory.map_or(&[], |memory| &memory[self.start..][..self.length])
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let memory = self.memory.as_mut();
        memory.map_or(&mut [], |memory| &mut memory[self.start..][..self.length])
    }
}

impl AsRef<[u8]> for AlignedBuffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for AlignedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBuffer({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_buffer_is_aligned_and_padded_and_leaves_the_heap_without_huge_pages() {
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        let mut buffer = AlignedBuffer::default();
        for size in [512, 4096, 1024, LARGE_BYTES, 3 << 20, 512] {
            buffer.reset(size);
            buffer.push(b"ab");
            buffer.pad_to(size);
            assert_eq!(buffer.as_ptr().addr() % BLOCK as usize, 0);
            assert_eq!(buffer[..], [b"ab", &vec![0; size - 2][..]].concat());
            buffer.fill(0xff);
        }
        assert_eq!(
            rustix::thread::transparent_huge_pages_are_disabled(),
            Ok(true)
        );
    }
}
