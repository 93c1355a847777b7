//! A store whose state machine is the list of the zxids it has applied.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use zabra_types::{
    Archive, Epoch, EpochRecord, LogOp, Malformed, Record, Recovered, Replay, Ticket, Zxid,
};
use zabra_wal::{Disk, Error, FakeDisk, Inspector, LogWriter, Options, Store};

pub(crate) fn zxid(epoch: u32, counter: u32) -> Zxid {
    Zxid::new(Epoch(epoch), counter)
}

pub(crate) fn epochs(epoch: u32) -> EpochRecord {
    EpochRecord {
        accepted: Epoch(epoch),
        current: Epoch(epoch),
        blank: false,
    }
}

/// A batch whose bytes follow from its zxid. One in sixteen is larger than a tiny segment.
pub(crate) fn record(previous: Zxid, last: Zxid) -> Record {
    let mut rng = fastrand::Rng::with_seed(last.0);
    let limit = if rng.u8(..16) == 0 { 9000 } else { 700 };
    let mut payload = vec![0; rng.usize(..limit)];
    rng.fill(&mut payload);
    Record {
        previous,
        last,
        payload: payload.into(),
    }
}

pub(crate) fn chunks(history: &[Zxid]) -> impl Iterator<Item = Vec<u8>> {
    let encode = |zxids: &[Zxid]| zxids.iter().flat_map(|z| z.0.to_le_bytes()).collect();
    history.chunks(5).map(encode)
}

pub(crate) fn tiny_options() -> Options {
    Options {
        segment_bytes: 4096,
        retain_snapshots: 2,
        log_floor_bytes: 0,
        ..Options::new("/data", "/log")
    }
}

pub(crate) fn segment_path(generation: u64) -> PathBuf {
    format!("/log/zabra/log-{generation:016x}").into()
}

pub(crate) fn snapshot_path(zxid: Zxid) -> PathBuf {
    format!("/data/zabra/snapshot-{:016x}", zxid.0).into()
}

pub(crate) fn inspector(disk: &FakeDisk) -> Inspector {
    Inspector::new(Arc::new(disk.clone()), &tiny_options())
}

#[derive(Debug, Default)]
pub(crate) struct Applied {
    pub(crate) history: Vec<Zxid>,
    restoring: Vec<Zxid>,
}

impl Replay for Applied {
    fn begin_snapshot(&mut self, _: Zxid) {
        self.restoring.clear();
    }

    fn snapshot_chunk(&mut self, chunk: &[u8]) -> Result<(), Malformed> {
        let words = chunk.as_chunks().0.iter();
        self.restoring
            .extend(words.map(|word| Zxid(u64::from_le_bytes(*word))));
        Ok(())
    }

    fn finish_snapshot(&mut self) -> Result<(), Malformed> {
        self.history = std::mem::take(&mut self.restoring);
        Ok(())
    }

    fn apply(&mut self, batch: Record) -> Result<(), Malformed> {
        let previous = self.history.last().copied().unwrap_or_default();
        assert_eq!(batch, record(previous, batch.last));
        self.history.push(batch.last);
        Ok(())
    }
}

pub(crate) struct Rig {
    pub(crate) store: Store,
    pub(crate) writer: LogWriter,
    pub(crate) recovered: Recovered,
    /// How many batches recovery applied.
    pub(crate) applied: usize,
    /// Those, the tail, and what has been appended since.
    pub(crate) history: Vec<Zxid>,
    pub(crate) ticket: Ticket,
}

impl Rig {
    pub(crate) fn open(disk: impl Disk + 'static, options: Options) -> Result<Rig, Error> {
        let store = Store::open(Arc::new(disk), options)?;
        let mut applied = Applied::default();
        let (writer, recovered) = store.recover(&mut applied)?;
        let count = applied.history.len();
        for batch in &recovered.tail {
            applied.apply(batch.clone()).unwrap();
        }
        Ok(Rig {
            store,
            writer,
            recovered,
            applied: count,
            history: applied.history,
            ticket: Ticket(0),
        })
    }

    pub(crate) fn start(disk: &FakeDisk) -> Rig {
        disk.kill();
        Rig::open(disk.clone(), tiny_options()).unwrap()
    }

    /// A new disk that holds `count` committed batches, each flushed by itself.
    pub(crate) fn filled(count: usize) -> (FakeDisk, Rig) {
        let disk = FakeDisk::new(1);
        let mut rig = Rig::start(&disk);
        rig.run(LogOp::SaveEpochs(epochs(1))).unwrap();
        rig.commit(count);
        (disk, rig)
    }

    pub(crate) fn last(&self) -> Zxid {
        self.history.last().copied().unwrap_or_default()
    }

    pub(crate) fn submit(&mut self, operation: LogOp) {
        self.ticket.0 += 1;
        self.writer.submit(self.ticket, operation);
    }

    pub(crate) fn run(&mut self, operation: LogOp) -> io::Result<()> {
        self.submit(operation);
        self.writer.drain()?;
        assert_eq!(self.writer.completed(), self.ticket);
        Ok(())
    }

    pub(crate) fn append(&mut self, last: Zxid, committed: Zxid) {
        let record = record(self.last(), last);
        self.history.push(last);
        self.submit(LogOp::Append { record, committed });
    }

    pub(crate) fn commit(&mut self, count: usize) {
        for _ in 0..count {
            let next = self.last().max(zxid(1, 0)).plus(1);
            self.append(next, next);
            self.writer.drain().unwrap();
        }
    }

    pub(crate) fn snapshot(&self) -> Zxid {
        let mut chunks = chunks(&self.history);
        self.store.write_snapshot(self.last(), &mut chunks).unwrap();
        self.last()
    }

    pub(crate) fn install(&mut self, history: Vec<Zxid>) {
        self.history = history.clone();
        self.submit(LogOp::BeginInstall(self.last()));
        chunks(&history).for_each(|chunk| self.submit(LogOp::InstallChunk(chunk.into())));
        self.submit(LogOp::FinishInstall);
    }

    /// Reads the log from `after` to its end, a little at a time.
    pub(crate) fn read_back(&self, mut after: Zxid) -> Vec<Zxid> {
        let mut read = Vec::new();
        while after < self.last() {
            let batches = self.store.read_log(after, self.last(), 1000).unwrap();
            assert!(!batches.is_empty(), "the log holds nothing after {after:?}");
            for batch in batches {
                assert_eq!(batch, record(after, batch.last));
                after = batch.last;
                read.push(after);
            }
        }
        read
    }
}
