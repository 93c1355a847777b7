//! How a reactor reaches the kernel.

use std::fmt;

/// The kernel interface behind a reactor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// io_uring, from Linux 6.1.
    Uring,
    /// epoll, with a thread for file writes.
    Epoll,
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Backend::Uring => "io_uring",
            Backend::Epoll => "epoll",
        })
    }
}

/// The choices made when a reactor is created.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Forces a back end. Otherwise io_uring is tried, and epoll used if it is refused.
    pub backend: Option<Backend>,
    /// Never sleeps, but offers its CPU to other threads whenever it has no events.
    pub busy_poll: bool,
    /// On io_uring, has a kernel thread on this CPU poll for submissions.
    pub poller_cpu: Option<usize>,
}
