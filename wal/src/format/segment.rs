//! A log segment: a header in a sector of its own, then envelopes.
//!
//! An envelope starts where the one before it ends or, if the device needs that, at the next
//! block boundary. The header is durable before the file gets its name.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use zabra_types::{Record, Zxid};

use super::envelope::{Cursor, EnvelopeHeader, HEADER_BYTES, Marks};
use super::header::Header;
use crate::Error;
use crate::disk::{AlignedBuffer, BLOCK, File, Mode, SECTOR};
use crate::folders::Folders;

const HEADER: Header<4> = Header {
    magic: *b"ZABRALOG",
    version: 1,
};
const READ_AHEAD_BYTES_MAX: u64 = 2 << 20;

/// What a segment says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SegmentHeader {
    /// Its number, one more than the segment it continues.
    pub(crate) generation: u64,
    /// Random, so that neither an earlier life's bytes nor a client's can pass as an envelope.
    pub(crate) stamp: u64,
    /// Where the log starts, if this segment continues no other.
    pub(crate) origin: Option<Zxid>,
}

impl SegmentHeader {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (is_origin, start) = (self.origin.is_some(), self.origin.unwrap_or_default());
        HEADER.encode([self.generation, self.stamp, is_origin.into(), start.0])
    }
}

/// Where a segment's first envelope goes.
pub(crate) const FIRST: Cursor = Cursor {
    offset: SECTOR,
    chain: 0,
};

/// One write to the log.
#[derive(Clone, Debug)]
pub struct Envelope {
    /// The bytes of the file that its checksums cover.
    pub extent: Range<u64>,
    /// What it says besides its batches.
    pub marks: Marks,
    /// Its batches.
    pub records: Vec<Record>,
}

/// Reads a segment's envelopes, verifying each.
#[derive(Debug)]
pub struct SegmentReader {
    file: Arc<dyn File>,
    path: PathBuf,
    pub(crate) size: u64,
    pub(crate) header: SegmentHeader,
    pub(crate) cursor: Cursor,
    window: Bytes,
    window_offset: u64,
}

impl SegmentReader {
    pub(crate) fn open(folders: &Folders, generation: u64) -> Result<SegmentReader, Error> {
        let path = folders.segment(generation);
        let file = folders.disk.open(&path, Mode::ReadDirect)?;
        let window = read_blocks(&*file, 0..2 * BLOCK)?;
        let [stored_generation, stamp, is_origin, start] = HEADER.decode(&window, &path)?;
        if stored_generation != generation {
            return Err(Error::damage(&path, 0, "the header names another segment"));
        }
        Ok(SegmentReader {
            size: file.size()?,
            file,
            path,
            header: SegmentHeader {
                generation,
                stamp,
                origin: (is_origin != 0).then_some(Zxid(start)),
            },
            cursor: FIRST,
            window,
            window_offset: 0,
        })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes from `offset`: at least `length` of them, unless the file ends first.
    fn bytes_from(&mut self, offset: u64, length: usize) -> io::Result<Bytes> {
        let end = (offset + length as u64).min(self.size);
        if offset >= end {
            return Ok(Bytes::new());
        }
        if offset < self.window_offset || end > self.window_offset + self.window.len() as u64 {
            let ahead = (4 * self.window.len() as u64).min(READ_AHEAD_BYTES_MAX);
            self.window_offset = offset - offset % BLOCK;
            let blocks = self.window_offset..(end + ahead).min(self.size);
            self.window = read_blocks(&*self.file, blocks)?;
        }
        let skip = (offset - self.window_offset) as usize;
        Ok(self.window.slice(skip.min(self.window.len())..))
    }

    /// The next envelope, or `None` where the whole ones end.
    pub fn next_envelope(&mut self) -> io::Result<Option<Envelope>> {
        let cursor = self.cursor;
        for offset in [cursor.offset, cursor.offset.next_multiple_of(BLOCK)] {
            let bytes = self.bytes_from(offset, HEADER_BYTES)?;
            let header = EnvelopeHeader::decode(&bytes, self.header.stamp);
            let Some(header) = header.filter(|header| header.follows == cursor) else {
                continue;
            };
            let body_offset = offset + HEADER_BYTES as u64;
            let mut body = self.bytes_from(body_offset, header.body_bytes)?;
            body.truncate(header.body_bytes);
            if let Some(records) = header.records(body) {
                self.cursor = Cursor {
                    offset: (offset + header.size).next_multiple_of(SECTOR),
                    chain: header.checksum,
                };
                return Ok(Some(Envelope {
                    extent: offset..body_offset + header.body_bytes as u64,
                    marks: header.marks,
                    records,
                }));
            }
        }
        Ok(None)
    }

    /// Judges what follows the last whole envelope, and returns where a torn one ends.
    ///
    /// Only one write is ever in flight. So a header with a later durable mark proves that the
    /// broken envelope had been flushed, and that is damage.
    pub fn check_remainder(&mut self) -> Result<Option<u64>, Error> {
        let (mut offset, mut torn_end) = (self.cursor.offset, None);
        loop {
            let bytes = self.bytes_from(offset, SECTOR as usize)?;
            if bytes.is_empty() {
                return Ok(torn_end);
            }
            for sector in bytes.chunks(SECTOR as usize) {
                if let Some(header) = EnvelopeHeader::decode(sector, self.header.stamp) {
                    if header.follows.offset > self.cursor.offset {
                        return Err(self.damage("a flushed write is damaged"));
                    }
                    if header.follows.offset == self.cursor.offset {
                        torn_end = Some((offset + header.size).min(self.size));
                    }
                }
                offset += SECTOR;
            }
        }
    }

    /// Names damage at the cursor.
    pub(crate) fn damage(&self, problem: &str) -> Error {
        Error::damage(&self.path, self.cursor.offset, problem)
    }
}

fn read_blocks(file: &dyn File, range: Range<u64>) -> io::Result<Bytes> {
    let mut buffer =
        AlignedBuffer::zeroed((range.end.next_multiple_of(BLOCK) - range.start) as usize);
    let count = file.read_at(&mut buffer, range.start)?;
    Ok(buffer.freeze(count))
}
