//! Waking a loop from any thread.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use rustix::event::{EventfdFlags, eventfd};

const AWAKE: u8 = 0;
const NOTIFIED: u8 = 1;
const ASLEEP: u8 = 2;

/// Tells one reactor's loop that there is work. It costs a system call only if the loop sleeps.
#[derive(Clone, Debug)]
pub struct Waker(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Only ever swapped, so the loop sees what was done before each notification it clears.
    state: CachePadded<AtomicU8>,
    /// Watched for edges and never read: its counter cannot fill.
    event: OwnedFd,
    signals: AtomicU64,
}

impl Waker {
    /// A waker for a reactor that may not exist yet.
    pub fn new() -> io::Result<Waker> {
        Ok(Waker(Arc::new(Shared {
            state: CachePadded::new(AtomicU8::new(AWAKE)),
            event: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            signals: AtomicU64::new(0),
        })))
    }

    /// Ends the loop's current wait, or keeps its next one from sleeping.
    #[inline]
    pub fn wake(&self) {
        if self.0.state.swap(NOTIFIED, Ordering::AcqRel) == ASLEEP {
            self.0.signals.fetch_add(1, Ordering::Relaxed);
            rustix::io::write(&self.0.event, &1u64.to_ne_bytes())
                .expect("an eventfd takes a write");
        }
    }

    /// Clears a notification and tells whether there was one.
    pub(crate) fn take(&self) -> bool {
        self.0.state.swap(AWAKE, Ordering::AcqRel) == NOTIFIED
    }

    /// Announces sleep, unless a notification is waiting. Either way `take` must follow.
    pub(crate) fn try_sleep(&self) -> bool {
        self.0.state.swap(ASLEEP, Ordering::AcqRel) != NOTIFIED
    }

    pub(crate) fn is_same(&self, other: &Waker) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn signals(&self) -> u64 {
        self.0.signals.load(Ordering::Relaxed)
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.event.as_raw_fd()
    }
}
