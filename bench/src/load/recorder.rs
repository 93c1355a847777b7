//! One thread's measurements. Times are nanoseconds since the generator started.

use std::collections::BTreeMap;
use std::ops::Range;

use hdrhistogram::Histogram;

use super::reply::Wrong;
use crate::workload::plan::Plan;

pub(crate) const SECOND: u64 = 1_000_000_000;

/// An empty histogram of nanoseconds, exact to `digits` significant digits up to an hour.
pub(crate) fn histogram(digits: u8) -> Histogram<u64> {
    Histogram::new_with_bounds(1, 3600 * SECOND, digits).expect("the bounds are valid")
}

/// What one slot of the plan did.
pub(crate) struct Timed {
    /// Includes the replies that came after the window closed, since they are the slowest.
    pub(crate) latency: Histogram<u64>,
    /// Completions inside the window.
    pub(crate) completed: u64,
    measured: bool,
}

/// One second of the measured tasks.
#[derive(Default)]
pub(crate) struct Second {
    /// Latencies and their counts: much smaller than a histogram, for long runs.
    pub(crate) latencies: Vec<(u64, u64)>,
    pub(crate) errors: u64,
}

pub(crate) struct Recorder {
    /// The measured time. Empty and far away until the run starts.
    pub(crate) window: Range<u64>,
    pub(crate) slots: Vec<Timed>,
    pub(crate) timeline: Vec<Second>,
    pub(crate) errors: BTreeMap<i32, u64>,
    pub(crate) allowed_errors: BTreeMap<i32, u64>,
    pub(crate) wrong_replies: BTreeMap<Wrong, u64>,
    pub(crate) watch_events: u64,
    pub(crate) disconnects: u64,
    /// How late the generator sent scheduled operations that nothing else held back.
    pub(crate) lateness: Histogram<u64>,
    /// Scheduled operations that found no free lane before the end.
    pub(crate) unsent: u64,
    /// The CPU time of the busiest thread, and of all, during the window.
    pub(crate) busiest_cpu: u64,
    pub(crate) total_cpu: u64,
    /// Measured tasks completed since the progress bar last asked.
    pub(super) progress: u64,
    this_second: Histogram<u64>,
    this_second_ends: u64,
}

impl Recorder {
    pub(super) fn new(plan: &Plan) -> Self {
        let timed = |measured| Timed {
            latency: histogram(3),
            completed: 0,
            measured,
        };
        Self {
            window: u64::MAX..u64::MAX,
            slots: plan.slots.iter().map(|slot| timed(slot.measured)).collect(),
            timeline: Vec::new(),
            errors: BTreeMap::new(),
            allowed_errors: BTreeMap::new(),
            wrong_replies: BTreeMap::new(),
            watch_events: 0,
            disconnects: 0,
            lateness: histogram(2),
            unsent: 0,
            busiest_cpu: 0,
            total_cpu: 0,
            progress: 0,
            this_second: histogram(2),
            this_second_ends: 0,
        }
    }

    #[inline]
    pub(super) fn complete(&mut self, slot: usize, started: u64, now: u64) {
        let timed = &mut self.slots[slot];
        self.progress += u64::from(timed.measured);
        if now < self.window.start {
            return;
        }
        let latency = now.saturating_sub(started);
        timed.latency.saturating_record(latency);
        if now < self.window.end {
            timed.completed += 1;
            if timed.measured {
                if now >= self.this_second_ends {
                    self.close_second();
                    self.this_second_ends = self.window.start + (self.second_of(now) + 1) * SECOND;
                }
                self.this_second.saturating_record(latency);
            }
        }
    }

    /// Counts an error. Those of the warm-up count too: they show that something is wrong.
    pub(super) fn fail(&mut self, code: i32, now: u64) {
        *self.errors.entry(code).or_default() += 1;
        if self.window.contains(&now) {
            self.second(now).errors += 1;
        }
    }

    pub(super) fn allow(&mut self, code: i32, now: u64) {
        if self.window.contains(&now) {
            *self.allowed_errors.entry(code).or_default() += 1;
        }
    }

    fn second_of(&self, time: u64) -> u64 {
        (time - self.window.start) / SECOND
    }

    fn second(&mut self, time: u64) -> &mut Second {
        let index = self.second_of(time) as usize;
        if self.timeline.len() <= index {
            self.timeline.resize_with(index + 1, Second::default);
        }
        &mut self.timeline[index]
    }

    pub(super) fn close_second(&mut self) {
        if !self.this_second.is_empty() {
            let recorded = self.this_second.iter_recorded();
            let latencies = recorded
                .map(|it| (it.value_iterated_to(), it.count_at_value()))
                .collect();
            self.second(self.this_second_ends - 1).latencies = latencies;
            self.this_second.reset();
        }
    }

    /// Adds another thread's measurements.
    pub(super) fn merge(mut self, other: Self) -> Self {
        fn add<K: Ord>(ours: &mut BTreeMap<K, u64>, theirs: BTreeMap<K, u64>) {
            theirs
                .into_iter()
                .for_each(|(key, count)| *ours.entry(key).or_default() += count);
        }
        for (ours, theirs) in self.slots.iter_mut().zip(other.slots) {
            ours.latency += theirs.latency;
            ours.completed += theirs.completed;
        }
        self.timeline.resize_with(
            self.timeline.len().max(other.timeline.len()),
            Second::default,
        );
        for (ours, theirs) in self.timeline.iter_mut().zip(other.timeline) {
            ours.latencies.extend(theirs.latencies);
            ours.errors += theirs.errors;
        }
        add(&mut self.errors, other.errors);
        add(&mut self.allowed_errors, other.allowed_errors);
        add(&mut self.wrong_replies, other.wrong_replies);
        self.watch_events += other.watch_events;
        self.disconnects += other.disconnects;
        self.lateness += other.lateness;
        self.unsent += other.unsent;
        self.window.end = self.window.end.max(other.window.end);
        self.busiest_cpu = self.busiest_cpu.max(other.busiest_cpu);
        self.total_cpu += other.total_cpu;
        self
    }
}
