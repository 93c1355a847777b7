//! The clock behind every timer.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since the host booted. It counts suspension, so a lease cannot outlive a sleep.
#[inline]
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Boottime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
