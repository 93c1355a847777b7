//! When the next segment is made, how large, and when its space is filled.
//!
//! A flush to space that is only reserved must store the file system's records too, which doubles
//! the time of a small one. Zeros spare it that, but cost a write of the whole file. So a spare is
//! filled only while writes are small, and in step with them, so that no flush waits behind much.

use std::io;

use zabra_types::LogOp;

use super::segment::{FIRST_SEGMENT_BYTES, OpenSegment};
use super::step::Done;
use super::{InFlight, Job, LogWriter, Step};

/// Each segment is this many times larger than the last, up to the configured size.
const GROWTH: u64 = 4;
/// From this size of a write, filling costs more than it saves.
const LARGE_WRITE_BYTES: u64 = 32 << 10;
/// After this many smaller writes in a row, a burst of large ones is over.
const QUIET_WRITES: u64 = 256;
const PIECE_BYTES: u64 = 128 << 10;
/// So many bytes are filled for each byte of log, which ends a spare before it is needed.
const FILL_RATIO: u64 = 2 * GROWTH;

/// What the latest writes were like.
#[derive(Debug, Default)]
pub(super) struct Pace {
    /// How many there have been since the last large one.
    small_writes: u64,
    bytes_since_piece: u64,
}

impl Pace {
    pub(super) fn note_write(&mut self, bytes: u64) {
        self.bytes_since_piece += bytes;
        self.small_writes = match bytes {
            LARGE_WRITE_BYTES.. => 0,
            _ => self.small_writes + 1,
        };
    }

    fn is_quiet(&self) -> bool {
        self.small_writes >= QUIET_WRITES
    }
}

/// How much of the spare is filled at a time.
fn piece_bytes(active: &OpenSegment) -> u64 {
    PIECE_BYTES.min(active.size)
}

impl LogWriter {
    /// Whether small writes go to space that a burst of large ones left unfilled.
    pub(super) fn is_slowed(&self, active: &OpenSegment) -> bool {
        self.store.options.force_sync && self.pace.is_quiet() && active.offset() >= active.written
    }

    fn is_piece_due(&self, active: &OpenSegment) -> bool {
        let are_writes_small =
            self.pace.is_quiet() || active.offset() / active.writes.max(1) < LARGE_WRITE_BYTES;
        // A spare that is being filled cannot be switched to.
        let has_time = active.offset() < active.size - active.size / 8;
        self.store.options.force_sync
            && self.pace.bytes_since_piece >= piece_bytes(active) / FILL_RATIO
            && are_writes_small
            && has_time
    }

    pub(super) fn prepare_spare(&mut self) -> Option<Step> {
        let active = self.log.active.as_ref()?;
        let front = self.queue.front().map(|(_, operation)| operation);
        // A seal ends by taking the spare.
        let is_sealing = matches!(self.in_flight, Some(InFlight::Envelope(marks)) if marks.seal);
        if self.preparing || is_sealing || matches!(front, Some(LogOp::FinishInstall)) {
            return None;
        }
        if self.log.spare.is_some() {
            let (is_due, bytes) = (self.is_piece_due(active), piece_bytes(active));
            let mut spare = self.log.spare.take_if(|it| is_due && !it.is_filled())?;
            self.pace.bytes_since_piece = 0;
            return self.prepare(move || spare.fill(bytes).map(|()| spare));
        }
        let size = match front {
            _ if active.offset() >= active.size / GROWTH && !active.is_empty() => {
                active.size.saturating_mul(GROWTH)
            }
            _ if self.is_slowed(active) => active.size,
            Some(LogOp::TruncateAfter(_)) if self.in_flight.is_none() => FIRST_SEGMENT_BYTES,
            _ => return None,
        };
        let (store, generation) = (self.store.clone(), active.header.generation + 1);
        self.prepare(move || store.create_segment(generation, None, size))
    }

    fn prepare(
        &mut self,
        work: impl FnOnce() -> io::Result<OpenSegment> + Send + 'static,
    ) -> Option<Step> {
        self.preparing = true;
        Some(Step::Prepare(Job::new(|| work().map(Done::Prepared))))
    }
}
