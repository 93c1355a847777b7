//! A frame: the lengths of its head and bulk, a checksum over all of it, then head and bulk.

use bytes::{Buf, Bytes, BytesMut};

use crate::{Channel, Error, Greeting, checksum};

const LENGTHS_BYTES: usize = 8;
const HEADER_BYTES: usize = LENGTHS_BYTES + 4;
/// Room is set aside for a frame only this far ahead of the bytes that have arrived.
const RESERVE_BYTES: usize = 2 << 20;
/// Room for the read that ends a frame and runs on, which would otherwise move the whole frame.
const READ_BYTES: usize = 16 << 10;

/// Appends a frame's header and the head that `write_head` writes. Returns the bulk, which the
/// caller sends next, so that a batch is never copied.
pub fn write_frame(out: &mut Vec<u8>, write_head: impl FnOnce(&mut Vec<u8>) -> Bytes) -> Bytes {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    let bulk = write_head(out);
    let (header, head) = out[start..].split_at_mut(HEADER_BYTES);
    let (lengths, sum) = header.split_at_mut(LENGTHS_BYTES);
    for (field, length) in lengths.chunks_mut(4).zip([head.len(), bulk.len()]) {
        field.copy_from_slice(
            &u32::try_from(length)
                .expect("a frame is under 4 GiB")
                .to_le_bytes(),
        );
    }
    sum.copy_from_slice(&checksum(&[lengths, head, &bulk]).to_le_bytes());
    bulk
}

/// A frame whose checksum matched.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// The archived message.
    pub head: Bytes,
    /// The bytes it carries.
    pub bulk: Bytes,
}

/// Cuts a peer's stream into its greeting and frames.
#[derive(Debug)]
pub struct FrameReader {
    buffer: BytesMut,
    max_frame_bytes: usize,
}

impl FrameReader {
    /// A reader that refuses frames above this size.
    pub fn new(max_frame_bytes: usize) -> FrameReader {
        FrameReader {
            buffer: BytesMut::new(),
            max_frame_bytes,
        }
    }

    /// Takes bytes as they arrive.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The greeting, once it is whole.
    pub fn greeting(&mut self, channel: Channel) -> Result<Option<Greeting>, Error> {
        let greeting = Greeting::decode(&self.buffer, channel)?;
        Ok(greeting.inspect(|_| self.buffer.advance(Greeting::BYTES)))
    }

    /// The next frame, once it is whole.
    pub fn frame(&mut self) -> Result<Option<Frame>, Error> {
        let Some(mut header) = self.buffer.get(..HEADER_BYTES) else {
            return Ok(None);
        };
        let (head_bytes, bulk_bytes) = (header.get_u32_le() as usize, header.get_u32_le() as usize);
        let (sum, size) = (header.get_u32_le(), HEADER_BYTES + head_bytes + bulk_bytes);
        if size > self.max_frame_bytes {
            return Err(Error::Oversized(size as u64));
        }
        if let Some(missing) = size
            .checked_sub(self.buffer.len())
            .filter(|missing| *missing > 0)
        {
            if self.buffer.capacity() < size.min(self.buffer.len() + RESERVE_BYTES / 2) + READ_BYTES
            {
                self.buffer.reserve(missing.min(RESERVE_BYTES) + READ_BYTES);
            }
            return Ok(None);
        }
        let mut frame = self.buffer.split_to(size).freeze();
        if sum != checksum(&[&frame[..LENGTHS_BYTES], &frame[HEADER_BYTES..]]) {
            return Err(Error::Checksum);
        }
        frame.advance(HEADER_BYTES);
        Ok(Some(Frame {
            head: frame.split_to(head_bytes),
            bulk: frame,
        }))
    }
}
