//! When to take a snapshot, and what follows one.

use std::io;
use std::time::Duration;

use crate::job::Work;
use crate::local::Local;
use crate::{Failure, Job, Standing, StateMachine, Zxid};

#[derive(Default)]
pub(crate) struct Snapshots {
    /// When the snapshot that is being stored, or purged after, was begun.
    running_since: Option<Duration>,
    requested: bool,
    /// Up to a quarter is added to the interval, so that servers do not all snapshot at once.
    extra_percent: Option<u64>,
}

impl Snapshots {
    pub(crate) fn request(&mut self) {
        self.requested = true;
    }

    pub(crate) fn poll<M: StateMachine>(&mut self, local: &mut Local<M>) {
        let interval = local
            .settings
            .snapshot_log_bytes
            .max(2 * local.replica.machine.size_bytes());
        let extra_percent = *self
            .extra_percent
            .get_or_insert_with(|| local.random.u64(..=25));
        let due =
            local.bytes_since_snapshot >= interval.saturating_add(interval / 100 * extra_percent);
        let usable = local.standing() == Standing::Sound && local.applied() > Zxid::ZERO;
        if (due || self.requested) && usable && self.running_since.is_none() {
            *self = Snapshots {
                running_since: Some(local.now.monotonic),
                requested: false,
                extra_percent: None,
            };
            local.bytes_since_snapshot = 0;
            let work = Work::WriteSnapshot {
                zxid: local.applied(),
                chunks: local.replica.snapshot(),
            };
            local.outputs.jobs.push(Job(work));
        }
    }

    pub(crate) fn on_written<M: StateMachine>(
        &mut self,
        local: &mut Local<M>,
        zxid: Zxid,
        outcome: io::Result<()>,
        spare_after: Option<Zxid>,
    ) -> Result<(), Failure> {
        outcome.map_err(|error| {
            Failure::Storage(format!("cannot store the snapshot at {zxid}: {error}"))
        })?;
        let since = self.running_since.expect("a snapshot was running");
        local
            .counters
            .snapshot_micros
            .record_micros(local.now.monotonic.saturating_sub(since));
        local.counters.last_snapshot = Some((zxid, local.now.wall_ms));
        tracing::debug!("stored the snapshot at {zxid}");
        local.outputs.jobs.push(Job(Work::Purge { spare_after }));
        Ok(())
    }

    pub(crate) fn on_purged<M: StateMachine>(
        &mut self,
        local: &mut Local<M>,
        outcome: io::Result<Zxid>,
    ) -> Result<(), Failure> {
        let start = outcome
            .map_err(|error| Failure::Storage(format!("cannot purge old files: {error}")))?;
        local.history.start_on_disk = local.history.start_on_disk.max(start);
        self.running_since = None;
        Ok(())
    }
}
