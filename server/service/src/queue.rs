//! A queue of bytes that is always contiguous.

/// An emptied queue keeps at most this much memory, so that idle connections stay small.
const KEPT_BYTES: usize = 16 << 10;

/// Bytes are added at the back and consumed from the front, each in constant amortised time.
#[derive(Debug, Default)]
pub(crate) struct ByteQueue {
    bytes: Vec<u8>,
    start: usize,
}

impl ByteQueue {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        if self.start > self.bytes.len() / 2 {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn consume(&mut self, length: usize) {
        self.start += length;
        if self.start == self.bytes.len() {
            self.start = 0;
            self.bytes.clear();
            self.bytes.shrink_to(KEPT_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_never_empties_stays_small_and_in_order() {
        let mut queue = ByteQueue::default();
        queue.push(&0u32.to_be_bytes());
        for number in 0..10_000u32 {
            queue.push(&(number + 1).to_be_bytes());
            assert_eq!(queue.bytes()[..4], number.to_be_bytes());
            queue.consume(4);
        }
        assert!(queue.bytes.capacity() < 100);
    }
}
