//! Making segments ready to be written.

use std::io;
use std::sync::Arc;

use zabra_types::Zxid;

use crate::catalog::Segment;
use crate::disk::{AlignedBuffer, BLOCK, File, Mode, SECTOR};
use crate::format::envelope::Cursor;
use crate::format::segment::{FIRST, SegmentHeader};
use crate::store::Shared;

/// A log starts with a segment this small, so that a start is quick and an idle server light.
pub(super) const FIRST_SEGMENT_BYTES: u64 = 256 << 10;
/// The most zeros in one write.
const FILL_BYTES: u64 = 512 << 10;

/// A segment that takes writes.
#[derive(Debug)]
pub(crate) struct OpenSegment {
    pub(super) file: Arc<dyn File>,
    pub(super) header: SegmentHeader,
    pub(super) size: u64,
    /// As [`File::written_bytes`], not counting the envelopes of this process.
    pub(super) written: u64,
    pub(super) alignment: u64,
    pub(super) cursor: Cursor,
    /// How many envelopes this process has put in it.
    pub(super) writes: u64,
}

impl OpenSegment {
    pub(super) fn is_empty(&self) -> bool {
        self.cursor == FIRST
    }

    /// Where the next envelope goes.
    pub(super) fn offset(&self) -> u64 {
        self.cursor.offset.next_multiple_of(self.alignment)
    }

    /// Whether all its space has been written before, which makes flushes quick.
    pub(super) fn is_filled(&self) -> bool {
        self.written >= self.size
    }

    /// Writes zeros over the first `bytes` of the space that is only reserved.
    pub(super) fn fill(&mut self, bytes: u64) -> io::Result<()> {
        assert!(self.is_empty(), "only a spare is filled");
        let start = self.written.max(self.offset()).min(self.size);
        self.written = self.size.min(start + bytes);
        write_zeros(&*self.file, start, self.written)
    }
}

impl Shared {
    pub(crate) fn open_segment(
        &self,
        header: SegmentHeader,
        cursor: Cursor,
    ) -> io::Result<OpenSegment> {
        let mode = match self.options.force_sync {
            true => Mode::WriteDurable,
            false => Mode::Write,
        };
        let path = self.folders.segment(header.generation);
        let file = self.folders.disk.open(&path, mode)?;
        Ok(OpenSegment {
            header,
            size: file.size()?,
            written: file.written_bytes()?,
            alignment: file.alignment(),
            cursor,
            writes: 0,
            file,
        })
    }

    /// Makes a segment durable under its name, from a free one if there is one.
    pub(super) fn create_segment(
        &self,
        generation: u64,
        origin: Option<Zxid>,
        size: u64,
    ) -> io::Result<OpenSegment> {
        let (folders, disk) = (&self.folders, &self.folders.disk);
        let free = self.catalog.lock().free.pop();
        let path = match free {
            Some(generation) => folders.free_segment(generation),
            None => folders.unfinished(&folders.log)?,
        };
        let size = size.min(self.options.segment_bytes).max(2 * SECTOR);
        if free.is_none() {
            disk.open(&path, Mode::Create)?.allocate(size)?;
        }
        let file = disk.open(&path, Mode::WriteDirect)?;
        let header = SegmentHeader {
            generation,
            stamp: disk.random()?,
            origin,
        };
        let mut block = AlignedBuffer::default();
        block.reset(BLOCK as usize);
        block.push(&header.encode());
        block.pad_to(file.alignment() as usize);
        file.write_at(&block, 0)?;
        folders.publish(&*file, &path, &folders.segment(generation))?;
        self.open_segment(header, FIRST)
    }

    /// Starts an empty log at `start`, in place of any other.
    pub(crate) fn start_log(&self, start: Zxid) -> io::Result<OpenSegment> {
        let newest = self.folders.segments()?.pop();
        let newest = newest.max(self.folders.free_segments()?.pop());
        let generation = newest.unwrap_or(0) + 1;
        let open = self.create_segment(generation, Some(start), FIRST_SEGMENT_BYTES)?;
        let mut segment = Segment::new(generation, start, open.size);
        segment.flushed = Some(FIRST.offset);
        self.catalog.lock().segments = vec![segment];
        self.retire_segments_before(generation)?;
        Ok(open)
    }
}

/// Overwrites the whole aligned units from `start` up to the one that holds `end`.
pub(crate) fn write_zeros(file: &dyn File, start: u64, end: u64) -> io::Result<()> {
    let alignment = file.alignment();
    let [start, end] = [start, end].map(|offset| offset.next_multiple_of(alignment));
    let zeros = AlignedBuffer::zeroed((end - start).min(FILL_BYTES) as usize);
    for offset in (start..end).step_by(FILL_BYTES as usize) {
        file.write_at(&zeros[..zeros.len().min((end - offset) as usize)], offset)?;
    }
    Ok(())
}
