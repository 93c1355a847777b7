//! The log stage: runs the log writer's flushes on the ring, and its blocking steps off it.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use zabra_reactor::{Event, FileWrite, Outlet, Owner, Reactor, Receiver};
use zabra_types::{LogOp, Ticket};
use zabra_wal::{Job, LogWriter, Outcome, Step, Write};
use zabra_zab::{Input, Now, StateMachine};

use super::broadcast::Delivery;
use crate::Stage;
use crate::background::Worker;
use crate::handle::Shared;

/// A write while the kernel has it.
struct Flushing(Write, Duration);

impl AsRef<[u8]> for Flushing {
    fn as_ref(&self) -> &[u8] {
        &self.0.buffer
    }
}

/// What the stage keeps between flushes.
#[derive(Default)]
pub(crate) struct LogState {
    owner: Owner,
    /// The file last written, and the ring's handle on it.
    file: Option<(Arc<dyn zabra_wal::File>, Arc<File>)>,
    failure: Option<io::Error>,
    reported: Ticket,
}

pub(crate) struct Log<M: StateMachine> {
    pub(crate) writer: LogWriter,
    pub(crate) shared: Arc<Shared>,
    pub(crate) operations: Receiver<(Ticket, LogOp)>,
    pub(crate) outcomes: Receiver<Outcome>,
    pub(crate) broadcast: Outlet<Delivery<M>>,
    pub(crate) blocking: Worker<Job>,
    /// Makes the next segment, which is slow and must hold nothing up.
    pub(crate) preparing: Worker<Job>,
    pub(crate) state: LogState,
}

impl LogState {
    fn ring_file(&mut self, file: &Arc<dyn zabra_wal::File>) -> io::Result<Arc<File>> {
        if let Some((known, handle)) = &self.file
            && Arc::ptr_eq(known, file)
        {
            return Ok(handle.clone());
        }
        let descriptor = file
            .descriptor()
            .ok_or_else(|| io::Error::other("the log is not on a real disk"))?;
        let handle = Arc::new(File::from(descriptor.try_clone_to_owned()?));
        self.file = Some((file.clone(), handle.clone()));
        Ok(handle)
    }
}

impl<M: StateMachine> Stage for Log<M> {
    fn start(&mut self, _: &mut Reactor, owner: Owner) -> io::Result<()> {
        self.state.owner = owner;
        Ok(())
    }

    fn handle(&mut self, _: &mut Reactor, now: Now, event: Event<'_>) {
        let Event::Written(written) = event else {
            unreachable!("the log stage only writes");
        };
        let (result, Flushing(write, since)) = written.into_parts();
        let mut flushes = self.shared.flushes.lock();
        flushes.0.record_micros(now.monotonic.saturating_sub(since));
        flushes.1.record(write.buffer.len() as u64);
        drop(flushes);
        self.state.failure = self.writer.finish_write(write, result).err();
    }

    fn poll(&mut self, reactor: &mut Reactor, now: Now) -> io::Result<Option<Duration>> {
        self.state.failure.take().map_or(Ok(()), Err)?;
        for outcome in self.outcomes.drain() {
            self.writer.finish_job(outcome)?;
        }
        for (ticket, operation) in self.operations.drain() {
            self.writer.submit(ticket, operation);
        }
        while let Some(step) = self.writer.next_step() {
            match step {
                Step::Write(write) => {
                    let (file, offset) = (self.state.ring_file(&write.file)?, write.offset);
                    let write = Flushing(write, now.monotonic);
                    reactor.write_file(self.state.owner, FileWrite::new(file, offset, write));
                }
                Step::Blocking(job) => self.blocking.submit(job),
                Step::Prepare(job) => self.preparing.submit(job),
            }
        }
        self.broadcast.flush();
        if self.writer.completed() > self.state.reported {
            self.state.reported = self.writer.completed();
            self.broadcast
                .send(Delivery::Input(Input::Logged(self.state.reported)));
        }
        Ok(None)
    }
}
