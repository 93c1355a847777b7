//! What is on disk, as the writer, readers and purges share it.

use std::collections::BTreeMap;

use zabra_types::Zxid;

use crate::format::envelope::Cursor;
use crate::format::segment::FIRST;

/// A place to start reading is remembered this often.
const BOOKMARK_BYTES: u64 = 256 << 10;

/// A segment that holds part of the log.
#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) generation: u64,
    /// Where the log ended when this segment took over, after any truncation.
    pub(crate) start: Zxid,
    pub(crate) size: u64,
    /// Where its flushed envelopes end, until it is sealed.
    pub(crate) flushed: Option<u64>,
    /// Places to start reading, with the end of the log at each, in rising order.
    bookmarks: Vec<(Zxid, Cursor)>,
}

impl Segment {
    pub(crate) fn new(generation: u64, start: Zxid, size: u64) -> Segment {
        Segment {
            generation,
            start,
            size,
            flushed: None,
            bookmarks: Vec::new(),
        }
    }

    pub(crate) fn bookmark(&mut self, end: Zxid, cursor: Cursor) {
        let last = self.bookmarks.last().map_or(FIRST, |(_, cursor)| *cursor);
        if cursor.offset >= last.offset + BOOKMARK_BYTES {
            self.bookmarks.push((end, cursor));
        }
    }

    /// The latest known place that is not past the batch after `zxid`.
    pub(crate) fn seek(&self, zxid: Zxid) -> Cursor {
        let after = self.bookmarks.partition_point(|(end, _)| *end <= zxid);
        self.bookmarks[..after].last().map_or(FIRST, |mark| mark.1)
    }
}

/// A snapshot file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Snapshot {
    pub(crate) size: u64,
    /// This process has written it, or read it whole.
    pub(crate) verified: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    /// The log, oldest first. Empty while it is damaged.
    pub(crate) segments: Vec<Segment>,
    /// The generations of the files that wait to be reused.
    pub(crate) free: Vec<u64>,
    pub(crate) snapshots: BTreeMap<Zxid, Snapshot>,
    /// How many snapshots have been installed.
    pub(crate) installs: u64,
}

impl Catalog {
    /// The highest zxid that outlives the segments from `index` on. Any batch past it in an
    /// earlier segment has been truncated.
    pub(crate) fn lowest_start_from(&self, index: usize) -> Option<Zxid> {
        self.segments[index..].iter().map(|s| s.start).min()
    }

    /// The index of the segment that holds the batch after `zxid`.
    pub(crate) fn locate(&self, zxid: Zxid) -> Option<usize> {
        self.segments.iter().rposition(|s| s.start <= zxid)
    }

    pub(crate) fn segment(&mut self, generation: u64) -> Option<&mut Segment> {
        let mut newest_first = self.segments.iter_mut().rev();
        newest_first.find(|segment| segment.generation == generation)
    }
}
