//! When the next segment is made, how large, and how its space is got ready.

use std::io;

use zabra_types::LogOp;

use super::segment::{FIRST_SEGMENT_BYTES, Fill, OpenSegment};
use super::step::Done;
use super::{Job, LogWriter, Step};

/// From this mean size of a write, filling a new file with zeros costs more than it saves.
const LARGE_WRITE_BYTES: u64 = 32 << 10;
/// After this many smaller writes in a row, the log leaves space that is only reserved.
const QUIET_WRITES: u64 = 256;
/// Each segment is this many times larger than the last, up to the configured size.
const GROWTH: u64 = 4;

impl LogWriter {
    pub(super) fn note_write(&mut self, bytes: u64) {
        self.small_writes = match bytes {
            LARGE_WRITE_BYTES.. => 0,
            _ => self.small_writes + 1,
        };
    }

    /// Whether writes have become small, so that the time of a flush is what counts.
    fn is_quiet(&self) -> bool {
        self.small_writes >= QUIET_WRITES
    }

    /// Whether small writes go to space that a burst of large ones left unfilled.
    pub(super) fn is_slowed(&self, active: &OpenSegment) -> bool {
        self.is_quiet() && active.offset() >= active.written
    }

    pub(super) fn prepare_spare(&mut self) -> Option<Step> {
        let active = self.log.active.as_ref()?;
        let front = self.queue.front().map(|(_, operation)| operation);
        if self.preparing || matches!(front, Some(LogOp::FinishInstall)) {
            return None;
        }
        let is_quiet = self.is_quiet();
        if self.log.spare.is_some() {
            let mut spare = self.log.spare.take_if(|it| is_quiet && !it.is_filled())?;
            return self.prepare(move || spare.fill().map(|()| spare));
        }
        let size = match front {
            _ if active.offset() >= active.size / GROWTH && !active.is_empty() => {
                active.size.saturating_mul(GROWTH)
            }
            _ if self.is_slowed(active) => active.size,
            Some(LogOp::TruncateAfter(_)) if self.in_flight.is_none() => FIRST_SEGMENT_BYTES,
            _ => return None,
        };
        let fill = match active.offset() / active.writes.max(1) {
            LARGE_WRITE_BYTES.. if !is_quiet => Fill::Reserve,
            _ => Fill::Zeros,
        };
        let (store, generation) = (self.store.clone(), active.header.generation + 1);
        self.prepare(move || store.create_segment(generation, None, size, fill))
    }

    fn prepare(
        &mut self,
        work: impl FnOnce() -> io::Result<OpenSegment> + Send + 'static,
    ) -> Option<Step> {
        self.preparing = true;
        Some(Step::Prepare(Job::new(|| work().map(Done::Prepared))))
    }
}
