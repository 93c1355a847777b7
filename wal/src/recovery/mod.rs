//! Recovery: what each state of the disk means.
//!
//! | On disk | Verdict |
//! |---|---|
//! | Nothing, or an empty log and no epoch record | A blank server |
//! | Unfinished files | Removed |
//! | One copy of the epoch record is damaged or behind | Rewritten from the other |
//! | The newest snapshot is damaged | An older one is used, if the log joins it |
//! | The last write is broken, and nothing was written after it | A tear: cut and erased |
//! | The log ends before the snapshot, or passes it by on an uncommitted branch | Dropped |
//! | Segments older than the snapshot are damaged or missing | That history is given up |
//! | A write is broken, and a later one exists | Damage |
//! | A segment that the snapshot needs is missing, or its header broken | Damage |
//! | The log starts after the newest whole snapshot | Damage |
//! | The epoch record is missing beside data, or both copies are broken | Damage |
//! | A whole header names an unknown version | An error |
//!
//! Damage changes no file. Rot in the very last write cannot be told from a tear, and is cut: an
//! ensemble has other copies, and a single server loses that write.

mod chain;
pub(crate) mod survey;

use std::io;

use zabra_types::{EpochRecord, Recovered, Replay};

use crate::catalog::{Segment, Snapshot};
use crate::disk::{Mode, if_present};
use crate::format::epochs;
use crate::format::segment::FIRST;
use crate::store::Shared;
use crate::writer::LogEnd;
use crate::writer::segment::write_zeros;
use crate::{Error, LogWriter, Store};
use survey::{IntactLog, Log, Survey};

/// A write goes to the newest segment or, if that is a spare, to the one before it.
const WRITTEN_SEGMENTS: usize = 2;

impl Store {
    /// Passes the committed state to `replay`, and makes the log ready for writing. Call it once.
    pub fn recover(&self, replay: &mut impl Replay) -> Result<(LogWriter, Recovered), Error> {
        let (shared, folders) = (&self.0, &self.0.folders);
        shared.settle()?;
        let survey = Survey::take(folders, replay)?;
        shared.catalog_files(&survey)?;
        let log = match &survey.log {
            Log::Intact(log) => shared.resume_log(log)?,
            Log::Absent => LogEnd {
                active: Some(shared.start_log(survey.snapshot)?),
                spare: None,
                last: survey.snapshot,
                committed: survey.snapshot,
            },
            Log::Damaged(_) => LogEnd::default(),
        };
        if survey.epochs.is_none() && log.active.is_some() {
            epochs::create(folders, EpochRecord::BLANK)?;
        }
        let epoch_file = (survey.epochs.is_some() || log.active.is_some())
            .then(|| folders.disk.open(&folders.epochs(), Mode::WriteDurable))
            .transpose()?;
        if let (Some(file), Some(stored)) = (&epoch_file, survey.epochs)
            && let Some(offset) = stored.stale_copy
        {
            file.write_at(&epochs::encode(stored.record), offset)?;
        }
        let writer = LogWriter::new(shared.clone(), log, epoch_file);
        Ok((writer, survey.into_recovered()))
    }
}

impl Shared {
    /// Makes what will be read equal what is durable. A process that was killed may have left
    /// unflushed bytes in the page cache, and one whose flush failed bytes that never will be.
    fn settle(&self) -> io::Result<()> {
        let folders = &self.folders;
        folders.settle()?;
        let newest = folders.segments()?.into_iter().rev().take(WRITTEN_SEGMENTS);
        let segments = newest.map(|generation| folders.segment(generation));
        for path in segments.chain([folders.epochs()]) {
            if let Some(file) = if_present(folders.disk.open(&path, Mode::Write))? {
                file.sync()?;
                file.evict()?;
            }
        }
        Ok(())
    }

    fn catalog_files(&self, survey: &Survey) -> io::Result<()> {
        let folders = &self.folders;
        for zxid in folders.snapshots()? {
            let file = folders.disk.open(&folders.snapshot(zxid), Mode::Read)?;
            let snapshot = Snapshot {
                size: file.size()?,
                verified: survey.loaded == Some(zxid),
            };
            self.catalog.lock().snapshots.insert(zxid, snapshot);
        }
        let free = folders.free_segments()?;
        self.catalog.lock().free = free;
        Ok(())
    }

    fn resume_log(&self, log: &IntactLog) -> io::Result<LogEnd> {
        let active = &log.chain[log.active];
        if let Some(torn_end) = log.torn_end {
            let path = self.folders.segment(active.header.generation);
            let offset = log.cursor.offset;
            tracing::warn!("cutting a torn write from {} at {offset}", path.display());
            let file = self.folders.disk.open(&path, Mode::WriteDurable)?;
            write_zeros(&*file, offset, torn_end)?;
        }
        let segments = log.chain[..=log.active].iter().filter_map(|link| {
            let mut segment = Segment::new(link.header.generation, link.start?, link.size);
            segment.flushed = (link.header == active.header).then_some(log.cursor.offset);
            Some(segment)
        });
        self.catalog.lock().segments = segments.collect();
        let spare = log.chain.get(log.active + 1);
        Ok(LogEnd {
            active: Some(self.open_segment(active.header, log.cursor)?),
            spare: (spare.map(|link| self.open_segment(link.header, FIRST))).transpose()?,
            last: log.last,
            committed: log.committed,
        })
    }
}
