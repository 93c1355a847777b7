//! The open loop: operations fall due at a fixed rate, whatever the server does.

use std::collections::VecDeque;

use super::recorder::SECOND;

/// A lane that waits for an operation.
#[derive(Clone, Copy)]
pub(super) struct IdleLane {
    pub(super) session: usize,
    pub(super) lane: usize,
    pub(super) since: u64,
}

/// One thread's share of a group's arrivals. A backlog takes no memory: the count just lags.
pub(super) struct Schedule {
    start: u64,
    rate: u64,
    /// The number of the next arrival, counted over all threads.
    next: u64,
    /// How many threads take turns.
    stride: u64,
    pub(super) idle: VecDeque<IdleLane>,
}

impl Schedule {
    pub(super) fn new(start: u64, rate: u32, first: u64, stride: u64) -> Self {
        Self {
            start,
            rate: rate.into(),
            next: first,
            stride,
            idle: VecDeque::new(),
        }
    }

    /// When the next operation is, or was, due.
    pub(super) fn due(&self) -> u64 {
        self.start + self.next / self.rate * SECOND + self.next % self.rate * SECOND / self.rate
    }

    pub(super) fn advance(&mut self) {
        self.next += self.stride;
    }

    /// How many operations are due by `time` and not yet sent.
    pub(super) fn backlog(&self, time: u64) -> u64 {
        let late = u128::from(time.saturating_sub(self.due()));
        (late * u128::from(self.rate) / u128::from(SECOND * self.stride)) as u64
    }
}
