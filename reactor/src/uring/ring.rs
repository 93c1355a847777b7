//! The submission and completion queues.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Submitter, cqueue, squeue};

/// Together the queues lock about 100 KiB.
const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 4096;
const POLLER_IDLE_MS: u32 = 1000;

pub(super) struct Ring {
    ring: IoUring,
    /// Entries not yet in the submission queue.
    backlog: VecDeque<squeue::Entry>,
    pub(super) completed: VecDeque<cqueue::Entry>,
    pub(super) system_calls: u64,
}

impl Ring {
    /// Fails on a kernel too old for multishot receive, since it also lacks these flags.
    pub(super) fn new(poller_cpu: Option<usize>) -> io::Result<Ring> {
        let mut builder = IoUring::builder();
        builder
            .setup_single_issuer()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES);
        if let Some(cpu) = poller_cpu {
            builder
                .setup_sqpoll(POLLER_IDLE_MS)
                .setup_sqpoll_cpu(cpu as u32);
        } else {
            builder.setup_defer_taskrun().setup_taskrun_flag();
        }
        let mut ring = Ring {
            ring: builder.build(SUBMISSION_ENTRIES)?,
            backlog: VecDeque::new(),
            completed: VecDeque::new(),
            system_calls: 0,
        };
        // A filter may allow creating a ring and still deny entering it.
        ring.enter(Some(Duration::from_nanos(1)))?;
        Ok(ring)
    }

    pub(super) fn submitter(&self) -> Submitter<'_> {
        self.ring.submitter()
    }

    pub(super) fn is_polled(&self) -> bool {
        self.ring.params().is_setup_sqpoll()
    }

    /// Queues an entry.
    ///
    /// # Safety
    /// What it points to must stay valid until its last completion.
    pub(super) unsafe fn push(&mut self, entry: squeue::Entry) {
        self.backlog.push_back(entry);
    }

    /// Submits everything, waits for a completion or the timeout, and collects completions.
    pub(super) fn submit_and_wait(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        while !self.fill() {
            self.enter(Some(Duration::ZERO))?;
            self.completed.extend(self.ring.completion());
        }
        self.enter(if self.completed.is_empty() {
            timeout
        } else {
            Some(Duration::ZERO)
        })?;
        self.completed.extend(self.ring.completion());
        Ok(())
    }

    /// Moves the backlog into the submission queue, and tells whether all of it fitted.
    fn fill(&mut self) -> bool {
        let mut queue = self.ring.submission();
        while !queue.is_full()
            && let Some(entry) = self.backlog.pop_front()
        {
            // SAFETY: whoever pushed the entry vouched for it.
            unsafe { queue.push(&entry) }.expect("there is room");
        }
        self.backlog.is_empty()
    }

    fn enter(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let result = match timeout {
            Some(Duration::ZERO) => self.enter_without_waiting(),
            _ => {
                let limit = Timespec::from(
                    timeout
                        .unwrap_or(Duration::MAX)
                        .min(Duration::from_secs(3600)),
                );
                self.system_calls += 1;
                self.submitter()
                    .submit_with_args(1, &SubmitArgs::new().timespec(&limit))
            }
        };
        match result {
            Err(error)
                if !matches!(
                    error.raw_os_error(),
                    Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// Makes no system call unless the kernel has something to do.
    fn enter_without_waiting(&mut self) -> io::Result<usize> {
        let is_polled = self.is_polled();
        let queue = self.ring.submission();
        let unsubmitted = queue.len() as u32;
        let must_submit = unsubmitted > 0 && (!is_polled || queue.need_wakeup());
        if !must_submit && !queue.taskrun() && !queue.cq_overflow() {
            return Ok(0);
        }
        drop(queue);
        let mut flags = EnterFlags::GETEVENTS;
        flags.set(EnterFlags::SQ_WAKEUP, is_polled);
        self.system_calls += 1;
        // SAFETY: no argument is passed, and the flags call for none.
        unsafe {
            self.submitter()
                .enter::<libc::sigset_t>(unsubmitted, 0, flags.bits(), None)
        }
    }
}
