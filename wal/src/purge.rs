//! Retention: which snapshots and segments may go.

use std::io;

use zabra_types::Zxid;

use crate::catalog::Catalog;
use crate::disk::{Mode, if_present};
use crate::error::split_damage;
use crate::format::snapshot::SnapshotReader;
use crate::store::Shared;
use crate::{Error, Options};

/// Purges come as often as snapshots, so about as many segments as one frees are needed until the
/// next. This many more are kept for reuse.
const EXTRA_FREE_SEGMENTS: usize = 2;

impl Shared {
    pub(crate) fn purge(&self, spare_after: Option<Zxid>) -> Result<Zxid, Error> {
        let _housekeeping = self.housekeeping.lock();
        let Some(log_start) = self.catalog.lock().lowest_start_from(0) else {
            // Damaged files stay as they are, until a snapshot is installed.
            let catalog = self.catalog.lock();
            return Ok(catalog.snapshots.keys().max().copied().unwrap_or_default());
        };
        let Some(oldest_kept) = self.purge_snapshots(log_start)? else {
            return Ok(log_start);
        };
        let (first_kept, log_start) = {
            let mut catalog = self.catalog.lock();
            let count = removable_segments(&catalog, &self.options, oldest_kept, spare_after);
            catalog.segments.drain(..count);
            (catalog.segments[0].generation, catalog.lowest_start_from(0))
        };
        self.retire_segments_before(first_kept)?;
        Ok(log_start.unwrap_or_default())
    }

    /// Keeps the newest whole snapshots that the log joins, and returns the oldest of them.
    fn purge_snapshots(&self, log_start: Zxid) -> Result<Option<Zxid>, Error> {
        let snapshots = self.catalog.lock().snapshots.clone();
        let mut kept = Vec::new();
        for (&zxid, snapshot) in snapshots.iter().rev() {
            if kept.len() < self.options.retain_snapshots.max(1)
                && zxid >= log_start
                && (snapshot.verified || self.verify_snapshot(zxid)?)
            {
                kept.push(zxid);
            }
        }
        if !kept.is_empty() {
            self.remove_snapshots_except(&kept)?;
        }
        Ok(kept.last().copied())
    }

    fn verify_snapshot(&self, zxid: Zxid) -> Result<bool, Error> {
        let verdict = match SnapshotReader::open(&self.folders, zxid) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            opened => split_damage(opened.and_then(SnapshotReader::verify))?,
        };
        if let Err(damage) = &verdict {
            tracing::warn!("not counting a damaged snapshot: {damage}");
        }
        if let Some(snapshot) = self.catalog.lock().snapshots.get_mut(&zxid) {
            snapshot.verified = verdict.is_ok();
        }
        Ok(verdict.is_ok())
    }

    pub(crate) fn remove_snapshots_except(&self, kept: &[Zxid]) -> io::Result<()> {
        let folders = &self.folders;
        self.catalog
            .lock()
            .snapshots
            .retain(|z, _| kept.contains(z));
        let mut doomed = folders.snapshots()?;
        doomed.retain(|zxid| !kept.contains(zxid));
        for zxid in &doomed {
            folders.disk.remove(&folders.snapshot(*zxid))?;
        }
        match doomed.is_empty() {
            true => Ok(()),
            false => folders.disk.sync_dir(&folders.data),
        }
    }

    /// Sets the full-sized segments before `generation` aside for reuse, and removes the others.
    pub(crate) fn retire_segments_before(&self, generation: u64) -> io::Result<()> {
        let (folders, disk) = (&self.folders, &self.folders.disk);
        let mut retired = folders.segments()?;
        retired.retain(|other| *other < generation);
        if retired.is_empty() {
            return Ok(());
        }
        let reusable = self.options.segment_bytes..=2 * self.options.segment_bytes;
        let mut freed = Vec::new();
        for generation in retired {
            let path = folders.segment(generation);
            if reusable.contains(&disk.open(&path, Mode::Read)?.size()?) {
                disk.rename(&path, &folders.free_segment(generation))?;
                freed.push(generation);
            } else {
                disk.remove(&path)?;
            }
        }
        disk.sync_dir(&folders.log)?;
        let surplus = {
            let free = &mut self.catalog.lock().free;
            let surplus = free.split_off(free.len().min(EXTRA_FREE_SEGMENTS));
            free.extend(freed);
            surplus
        };
        for generation in surplus {
            if_present(disk.remove(&folders.free_segment(generation)))?;
        }
        Ok(())
    }
}

/// How many of the oldest segments nothing needs. Never the newest.
fn removable_segments(
    catalog: &Catalog,
    options: &Options,
    oldest_snapshot: Zxid,
    spare_after: Option<Zxid>,
) -> usize {
    let segments = &catalog.segments;
    let bytes_from = |index: usize| segments[index..].iter().map(|s| s.size).sum::<u64>();
    let mut count = catalog.locate(oldest_snapshot).unwrap_or(0);
    let mut kept_bytes = bytes_from(count);
    while count > 0 && kept_bytes < options.log_floor_bytes {
        count -= 1;
        kept_bytes += segments[count].size;
    }
    // Half of what a learner needs is of no use to it.
    match spare_after.and_then(|zxid| catalog.locate(zxid)) {
        Some(needed)
            if needed < count && bytes_from(needed) - kept_bytes <= options.spare_cap_bytes =>
        {
            needed
        }
        _ => count,
    }
}
