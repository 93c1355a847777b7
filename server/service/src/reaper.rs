//! The leader's search for container and TTL nodes whose time has come.

use std::time::Duration;

use zabra_tree::{ReapScan, request};
use zabra_zab::Context;

use crate::Service;
use crate::tickets::Ticket;

/// The most nodes examined in one turn.
const NODES_PER_TURN: usize = 1024;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Reaper {
    /// The search under way.
    scan: Option<ReapScan>,
    last_scan: Option<Duration>,
    /// Deletions submitted and not yet applied. No search starts before they are.
    in_flight: usize,
    minute_start: Duration,
    reaped_this_minute: usize,
}

impl Reaper {
    pub(crate) fn note_applied(&mut self) {
        self.in_flight -= 1;
    }
}

impl Service {
    /// Starts a search when one is due, and takes it a step further.
    pub(crate) fn reap(&mut self, context: &mut Context<'_>) {
        let (reaper, now) = (&mut self.reaper, context.now);
        if context.leading().is_none() {
            (reaper.scan, reaper.last_scan) = (None, None);
            return;
        }
        let last_scan = *reaper.last_scan.get_or_insert(now.monotonic);
        if reaper.scan.is_none()
            && reaper.in_flight == 0
            && now.monotonic >= last_scan + self.settings.reap_interval
        {
            (reaper.scan, reaper.last_scan) = (Some(ReapScan::default()), Some(now.monotonic));
        }
        let Some(scan) = &mut reaper.scan else { return };
        if now.monotonic >= reaper.minute_start + MINUTE {
            (reaper.minute_start, reaper.reaped_this_minute) = (now.monotonic, 0);
        }
        let budget =
            NODES_PER_TURN.min(self.settings.reaps_per_minute as usize - reaper.reaped_this_minute);
        if budget == 0 || !context.has_room() || self.presence.stopping {
            return;
        }
        let finished = self
            .tree
            .reap_candidates(scan, now.wall_ms, budget, |candidate| {
                context.submit(|out| request::reap(out, candidate));
                self.tickets.push(Ticket::Reap);
                reaper.in_flight += 1;
                reaper.reaped_this_minute += 1;
            });
        if finished {
            reaper.scan = None;
        }
    }
}
