//! The log's one writer, which turns operations into I/O but does none itself.

mod install;
pub(crate) mod segment;
mod spare;
mod step;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use zabra_types::{EpochRecord, LogOp, Record, Ticket, Zxid};

use crate::catalog::Segment;
use crate::disk::{AlignedBuffer, At, File, Mode};
use crate::format::envelope::{self, HEADER_BYTES, Marks};
use crate::format::epochs;
use crate::format::snapshot::SnapshotWriter;
use crate::store::Shared;
use segment::OpenSegment;
use spare::Pace;
use step::Done;
pub use step::{Job, Outcome, Step, Write};

/// A write takes no further batch once it is this large.
const WRITE_BYTES_MAX: usize = 4 << 20;

const UNDAMAGED: &str = "a damaged log takes no write until a snapshot is installed";

/// Where a recovered log goes on.
#[derive(Debug, Default)]
pub(crate) struct LogEnd {
    /// `None` while the log is damaged.
    pub(crate) active: Option<OpenSegment>,
    pub(crate) spare: Option<OpenSegment>,
    pub(crate) last: Zxid,
    pub(crate) committed: Zxid,
}

/// What the outstanding `Write` or `Blocking` step is.
#[derive(Clone, Copy, Debug)]
enum InFlight {
    Envelope(Marks),
    EpochCopy { is_last: bool },
    Job,
}

/// Turns [`LogOp`]s into [`Step`]s for its owner to run.
///
/// After each call to `submit` or a `finish` method, call [`next_step`](Self::next_step) until it
/// returns `None`. All appends that wait when a flush ends go into one write. After an error the
/// writer yields no further step, and the process must stop.
#[derive(Debug)]
pub struct LogWriter {
    store: Arc<Shared>,
    log: LogEnd,
    /// `None` while the file is damaged or missing.
    epoch_file: Option<Arc<dyn File>>,
    /// The first copy of the record at the head of the queue is durable.
    first_epoch_copy_saved: bool,
    install: Option<SnapshotWriter>,
    queue: VecDeque<(Ticket, LogOp)>,
    in_flight: Option<InFlight>,
    preparing: bool,
    pace: Pace,
    failed: bool,
    /// The last ticket that has left the queue.
    taken: Ticket,
    completed: Ticket,
    records: Vec<Record>,
    buffer: AlignedBuffer,
}

impl LogWriter {
    pub(crate) fn new(
        store: Arc<Shared>,
        log: LogEnd,
        epoch_file: Option<Arc<dyn File>>,
    ) -> LogWriter {
        LogWriter {
            store,
            log,
            epoch_file,
            first_epoch_copy_saved: false,
            install: None,
            queue: VecDeque::new(),
            in_flight: None,
            preparing: false,
            pace: Pace::default(),
            failed: false,
            taken: Ticket::default(),
            completed: Ticket::default(),
            records: Vec::new(),
            buffer: AlignedBuffer::default(),
        }
    }

    /// Queues an operation. The caller bounds how many are incomplete.
    pub fn submit(&mut self, ticket: Ticket, operation: LogOp) {
        self.queue.push_back((ticket, operation));
    }

    /// The ticket up to which every operation has completed.
    pub fn completed(&self) -> Ticket {
        self.completed
    }

    /// Whether every operation has completed, and no step is outstanding.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.in_flight.is_none() && !self.preparing
    }

    /// The next I/O to start, if any.
    ///
    /// # Panics
    /// If an operation breaks its contract, such as a batch that does not continue the log.
    pub fn next_step(&mut self) -> Option<Step> {
        if self.failed {
            return None;
        }
        let ordered = match self.in_flight {
            None => self.next_ordered_step(),
            Some(_) => None,
        };
        ordered.or_else(|| self.prepare_spare())
    }

    /// Takes back a [`Step::Write`].
    pub fn finish_write(&mut self, write: Write, result: io::Result<()>) -> io::Result<()> {
        let in_flight = self.in_flight.take().expect("a write is in flight");
        self.failed |= result.is_err();
        match in_flight {
            InFlight::Envelope(marks) => {
                result.at(&self.store.folders.log)?;
                self.pace.note_write(write.buffer.len() as u64);
                self.buffer = write.buffer;
                self.publish_envelope(marks);
            }
            InFlight::EpochCopy { is_last } => {
                result.at(&self.store.folders.data)?;
                self.first_epoch_copy_saved = !is_last;
            }
            InFlight::Job => panic!("a job is in flight, not a write"),
        }
        self.completed = self.taken;
        Ok(())
    }

    /// Takes the outcome of a [`Step::Blocking`] or a [`Step::Prepare`].
    pub fn finish_job(&mut self, outcome: Outcome) -> io::Result<()> {
        self.failed |= outcome.0.is_err();
        match outcome.0? {
            Done::Prepared(segment) => {
                self.log.spare = Some(segment);
                self.preparing = false;
                return Ok(());
            }
            Done::EpochFileCreated(file) => self.epoch_file = Some(file),
            Done::Installing(unfinished) => self.install = unfinished,
            Done::Installed(segment) => {
                let start = segment.header.origin.expect("an install starts a log");
                (self.log.last, self.log.committed) = (start, start);
                self.log.active = Some(segment);
            }
        }
        self.in_flight = None;
        self.completed = self.taken;
        Ok(())
    }

    fn take_operation(&mut self) -> LogOp {
        let (ticket, operation) = self.queue.pop_front().expect("an operation waits");
        self.taken = ticket;
        operation
    }

    fn next_ordered_step(&mut self) -> Option<Step> {
        loop {
            match self.queue.front()?.1 {
                LogOp::TruncateAfter(zxid) if zxid == self.log.last => {}
                LogOp::MarkCommitted(zxid) if zxid <= self.log.committed => {}
                LogOp::Append { .. } | LogOp::MarkCommitted(_) => return Some(self.append()),
                LogOp::TruncateAfter(zxid) => return self.truncate_after(zxid),
                LogOp::SaveEpochs(record) => return Some(self.save_epochs(record)),
                // The new log must get a higher generation than the segment being prepared.
                LogOp::FinishInstall if self.preparing => return None,
                _ => return Some(self.continue_install()),
            }
            self.take_operation();
            self.completed = self.taken;
        }
    }

    fn append(&mut self) -> Step {
        let (mut count, mut bytes) = (0, HEADER_BYTES);
        for (_, operation) in &self.queue {
            match operation {
                LogOp::Append { record, .. } if bytes < WRITE_BYTES_MAX => {
                    bytes += envelope::batch_bytes(record);
                }
                LogOp::MarkCommitted(_) => {}
                _ => break,
            }
            count += 1;
        }
        // Without a spare the file grows instead, which is slower but never waits.
        let active = self.log.active.as_ref().expect(UNDAMAGED);
        let fits = active.offset() + bytes as u64 + active.alignment <= active.size;
        let is_better =
            |spare: &OpenSegment| !fits || (self.is_slowed(active) && spare.is_filled());
        if !active.is_empty() && self.log.spare.as_ref().is_some_and(is_better) {
            return self.write_envelope(self.log.last, true);
        }
        let previous = self.log.last;
        for _ in 0..count {
            let committed = match self.take_operation() {
                LogOp::Append { record, committed } => {
                    assert_eq!(record.previous, self.log.last, "a batch continues the log");
                    assert!(record.last > record.previous, "zxids rise");
                    self.log.last = record.last;
                    self.records.push(record);
                    committed
                }
                LogOp::MarkCommitted(committed) => committed,
                other => unreachable!("{other:?} was not counted"),
            };
            assert!(committed <= self.log.last, "a commit mark is in the log");
            self.log.committed = self.log.committed.max(committed);
        }
        self.write_envelope(previous, false)
    }

    /// Flushed sectors are never rewritten, so a truncation is a new segment that starts lower.
    fn truncate_after(&mut self, zxid: Zxid) -> Option<Step> {
        assert!(zxid < self.log.last, "a truncation is inside the log");
        assert!(zxid >= self.log.committed, "committed entries stay");
        if !self.log.active.as_ref().expect(UNDAMAGED).is_empty() {
            self.log.spare.as_ref()?;
            return Some(self.write_envelope(self.log.last, true));
        }
        self.take_operation();
        self.log.last = zxid;
        Some(self.write_envelope(zxid, false))
    }

    fn write_envelope(&mut self, previous: Zxid, seal: bool) -> Step {
        let active = self.log.active.as_mut().expect(UNDAMAGED);
        let marks = Marks {
            previous,
            committed: self.log.committed,
            seal,
        };
        let mut buffer = std::mem::take(&mut self.buffer);
        let offset = active.offset();
        active.cursor.chain = envelope::encode(
            &mut buffer,
            active.header.stamp,
            active.cursor,
            marks,
            &self.records,
            active.alignment,
        );
        active.cursor.offset = offset + buffer.len() as u64;
        active.writes += 1;
        self.records.clear();
        self.in_flight = Some(InFlight::Envelope(marks));
        Step::Write(Write {
            file: active.file.clone(),
            offset,
            buffer,
        })
    }

    /// Shows a flushed envelope to readers, and leaves a sealed segment.
    fn publish_envelope(&mut self, marks: Marks) {
        let active = self.log.active.as_ref().expect(UNDAMAGED);
        let (generation, cursor) = (active.header.generation, active.cursor);
        let mut catalog = self.store.catalog.lock();
        if catalog.segment(generation).is_none() {
            let segment = Segment::new(generation, marks.previous, active.size);
            catalog.segments.push(segment);
        }
        let segment = catalog.segments.last_mut().expect("it was just added");
        segment.size = segment.size.max(cursor.offset);
        segment.flushed = (!marks.seal).then_some(cursor.offset);
        if marks.seal {
            self.log.active = Some(self.log.spare.take().expect("a seal has a spare"));
        } else {
            segment.bookmark(self.log.last, cursor);
        }
    }

    fn save_epochs(&mut self, record: EpochRecord) -> Step {
        let Some(file) = self.epoch_file.clone() else {
            self.take_operation();
            let folders = self.store.folders.clone();
            return self.blocking(move || {
                epochs::create(&folders, record)?;
                let file = folders.disk.open(&folders.epochs(), Mode::WriteDurable)?;
                Ok(Done::EpochFileCreated(file))
            });
        };
        let is_last = self.first_epoch_copy_saved;
        if is_last {
            self.take_operation();
        }
        self.in_flight = Some(InFlight::EpochCopy { is_last });
        Step::Write(Write {
            file,
            offset: epochs::COPIES[usize::from(is_last)],
            buffer: epochs::encode(record),
        })
    }

    fn continue_install(&mut self) -> Step {
        let mut operations = vec![self.take_operation()];
        if let [LogOp::FinishInstall] = operations[..] {
            (self.log.active, self.log.spare) = (None, None);
        } else {
            while let Some((_, LogOp::InstallChunk(_))) = self.queue.front() {
                operations.push(self.take_operation());
            }
        }
        let (store, unfinished) = (self.store.clone(), self.install.take());
        self.blocking(move || store.install(unfinished, operations))
    }

    fn blocking(&mut self, work: impl FnOnce() -> io::Result<Done> + Send + 'static) -> Step {
        self.in_flight = Some(InFlight::Job);
        Step::Blocking(Job::new(work))
    }

    /// Runs a step on this thread, and finishes it.
    pub fn run(&mut self, step: Step) -> io::Result<()> {
        match step {
            Step::Write(write) => {
                let result = write.run();
                self.finish_write(write, result)
            }
            Step::Blocking(job) | Step::Prepare(job) => self.finish_job(job.run()),
        }
    }

    /// Runs every step on this thread, until all operations have completed.
    pub fn drain(&mut self) -> io::Result<()> {
        while let Some(step) = self.next_step() {
            self.run(step)?;
        }
        Ok(())
    }
}
