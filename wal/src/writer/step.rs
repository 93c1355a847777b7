//! The I/O that a [`LogWriter`](super::LogWriter) asks its owner to run.

use std::sync::Arc;
use std::{fmt, io};

use super::segment::OpenSegment;
use crate::disk::{AlignedBuffer, File};
use crate::format::snapshot::SnapshotWriter;

/// I/O to run. One `Write` or `Blocking` is out at a time, and one `Prepare` beside it.
#[derive(Debug)]
pub enum Step {
    /// Goes back through [`finish_write`](super::LogWriter::finish_write).
    Write(Write),
    /// Work that later operations wait for. Its outcome goes to
    /// [`finish_job`](super::LogWriter::finish_job).
    Blocking(Job),
    /// Like `Blocking`, but not waited for: it makes the next segment, or fills a piece of it.
    Prepare(Job),
}

/// One positional write. The file is open so that the write needs no flush after it.
#[derive(Debug)]
pub struct Write {
    /// The file.
    pub file: Arc<dyn File>,
    /// Where the buffer goes.
    pub offset: u64,
    /// All of it must be written.
    pub buffer: AlignedBuffer,
}

impl Write {
    /// Writes, blocking.
    pub fn run(&self) -> io::Result<()> {
        self.file.write_at(&self.buffer, self.offset)
    }
}

/// Blocking work for a background thread.
pub struct Job(Box<dyn FnOnce() -> io::Result<Done> + Send>);

impl Job {
    pub(super) fn new(work: impl FnOnce() -> io::Result<Done> + Send + 'static) -> Job {
        Job(Box::new(work))
    }

    /// Does the work.
    pub fn run(self) -> Outcome {
        Outcome(self.0())
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Job")
    }
}

/// The result of a [`Job`].
#[derive(Debug)]
pub struct Outcome(pub(super) io::Result<Done>);

#[derive(Debug)]
pub(super) enum Done {
    Prepared(OpenSegment),
    EpochFileCreated(Arc<dyn File>),
    /// The unfinished snapshot, if there still is one.
    Installing(Option<SnapshotWriter>),
    /// The segment that starts the new log.
    Installed(OpenSegment),
}
