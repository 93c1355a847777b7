//! One write to the log: a header, batches, and zeros up to a sector boundary.
//!
//! | Bytes | Field of the header |
//! |---|---|
//! | 8 | the segment's stamp, drawn anew for each generation |
//! | 8 | the durable mark: the offset up to which the segment had been flushed |
//! | 8 | the zxid at which the log ended before this write |
//! | 8 | the commit mark |
//! | 4 | the length of the batches |
//! | 2 | the length of the padding |
//! | 2 | 1 if this seals the segment, else 0 |
//! | 4 | the batches' checksum |
//! | 4 | the previous envelope's header checksum |
//! | 4 | the checksum of all the above |
//!
//! Each batch is behind its last zxid (8) and its length (4).

use bytes::{Buf, BufMut, Bytes};
use zabra_types::{Record, Zxid};

use super::checksum;
use crate::disk::AlignedBuffer;

pub(crate) const HEADER_BYTES: usize = 52;
pub(crate) const BATCH_PREFIX_BYTES: usize = 12;

/// A place between two envelopes of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    /// Where the previous envelope ends.
    pub(crate) offset: u64,
    /// The previous envelope's header checksum.
    pub(crate) chain: u32,
}

/// What a write says besides its batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marks {
    /// Where the log ended before this write. A segment that starts lower than the one before it
    /// ends has truncated the log.
    pub previous: Zxid,
    /// Every entry up to here is committed.
    pub committed: Zxid,
    /// The log goes on in the next segment, which exists.
    pub seal: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct EnvelopeHeader {
    /// Its offset is the durable mark.
    pub(crate) follows: Cursor,
    pub(crate) marks: Marks,
    pub(crate) body_bytes: usize,
    /// The header, the body and the padding.
    pub(crate) size: u64,
    body_checksum: u32,
    pub(crate) checksum: u32,
}

/// Fills `buffer` with the envelope that follows `cursor`, and returns its header checksum.
pub(crate) fn encode(
    buffer: &mut AlignedBuffer,
    stamp: u64,
    cursor: Cursor,
    marks: Marks,
    records: &[Record],
    alignment: u64,
) -> u32 {
    let body_bytes: usize = records.iter().map(batch_bytes).sum();
    let size = (HEADER_BYTES + body_bytes).next_multiple_of(alignment as usize);
    buffer.reset(size);
    buffer.pad_to(HEADER_BYTES);
    for record in records {
        buffer.push(&record.last.0.to_le_bytes());
        buffer.push(&(record.payload.len() as u32).to_le_bytes());
        buffer.push(&record.payload);
    }
    let body_checksum = checksum(&buffer[HEADER_BYTES..]);
    buffer.pad_to(size);

    let (covered, mut rest) = buffer.split_at_mut(HEADER_BYTES - 4);
    let mut fields = &mut *covered;
    for word in [stamp, cursor.offset, marks.previous.0, marks.committed.0] {
        fields.put_u64_le(word);
    }
    fields.put_u32_le(u32::try_from(body_bytes).expect("a write is under 4 GiB"));
    fields.put_u16_le((size - HEADER_BYTES - body_bytes) as u16);
    fields.put_u16_le(marks.seal.into());
    fields.put_u32_le(body_checksum);
    fields.put_u32_le(cursor.chain);
    let header_checksum = checksum(covered);
    rest.put_u32_le(header_checksum);
    header_checksum
}

/// The room that a batch takes in an envelope.
pub(crate) fn batch_bytes(record: &Record) -> usize {
    BATCH_PREFIX_BYTES + record.payload.len()
}

impl EnvelopeHeader {
    /// The header at the start of `bytes`, if it is whole and of this generation.
    pub(crate) fn decode(bytes: &[u8], stamp: u64) -> Option<EnvelopeHeader> {
        let mut fields = bytes.get(..HEADER_BYTES)?;
        if fields.get_u64_le() != stamp {
            return None;
        }
        let [offset, previous, committed] = std::array::from_fn(|_| fields.get_u64_le());
        let body_bytes = fields.get_u32_le() as usize;
        let (padding, seal) = (fields.get_u16_le(), fields.get_u16_le() != 0);
        let [body_checksum, chain, stored] = std::array::from_fn(|_| fields.get_u32_le());
        (stored == checksum(&bytes[..HEADER_BYTES - 4])).then_some(EnvelopeHeader {
            follows: Cursor { offset, chain },
            marks: Marks {
                previous: Zxid(previous),
                committed: Zxid(committed),
                seal,
            },
            body_bytes,
            size: (HEADER_BYTES + body_bytes) as u64 + u64::from(padding),
            body_checksum,
            checksum: stored,
        })
    }

    /// The batches in `body`, if it is the one this header was written with.
    pub(crate) fn records(&self, mut body: Bytes) -> Option<Vec<Record>> {
        if body.len() != self.body_bytes || checksum(&body) != self.body_checksum {
            return None;
        }
        let (mut records, mut previous) = (Vec::new(), self.marks.previous);
        while !body.is_empty() {
            let last = Zxid(body.try_get_u64_le().ok()?);
            let length = body.try_get_u32_le().ok()? as usize;
            let payload = (length <= body.len()).then(|| body.split_to(length))?;
            records.push(Record {
                previous,
                last,
                payload,
            });
            previous = last;
        }
        Some(records)
    }
}
