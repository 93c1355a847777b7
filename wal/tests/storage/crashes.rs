//! Random work, with a crash at each of its disk operations in turn.

use std::io;

use fastrand::Rng;
use zabra_types::{Archive, EpochRecord, LogOp, Zxid};
use zabra_wal::FakeDisk;

use crate::rig::{Rig, chunks, epochs, tiny_options, zxid};

/// What recovery must find after some prefix of the operations.
#[derive(Clone, Debug)]
struct Expected {
    history: Vec<Zxid>,
    committed: usize,
    epochs: EpochRecord,
}

struct Work {
    rig: Rig,
    rng: Rng,
    /// The state after each ticket, from zero.
    states: Vec<Expected>,
    now: Expected,
    /// Never the same twice, even after a crash.
    epoch: u32,
    /// The longest history that a snapshot may hold.
    snapshotted: Vec<Zxid>,
}

impl Work {
    fn new(rig: Rig, seed: u64, epoch: u32) -> Work {
        let now = Expected {
            history: rig.history.clone(),
            committed: rig.applied,
            epochs: rig.recovered.epochs,
        };
        Work {
            rig,
            rng: Rng::with_seed(seed),
            states: vec![now.clone()],
            now,
            epoch,
            snapshotted: Vec::new(),
        }
    }

    fn committed(&self) -> Zxid {
        let committed = &self.now.history[..self.now.committed];
        committed.last().copied().unwrap_or_default()
    }

    fn next_zxid(&self) -> Zxid {
        self.rig.last().max(zxid(self.epoch, 0)).plus(1)
    }

    /// Notes the effect of the operations just submitted, which lies with the last of them.
    fn note(&mut self) {
        let before = self.states[self.states.len() - 1].clone();
        self.states.resize(self.rig.ticket.0 as usize, before);
        self.now.history = self.rig.history.clone();
        self.states.push(self.now.clone());
    }

    fn submit_one(&mut self) {
        let uncommitted = self.now.committed..=self.now.history.len();
        let choice = self.rng.usize(uncommitted);
        match self.rng.u8(..20) {
            0..13 => {
                self.now.committed = choice;
                self.rig.append(self.next_zxid(), self.committed());
            }
            13 => {
                self.now.committed = choice;
                self.rig.submit(LogOp::MarkCommitted(self.committed()));
            }
            14..17 => {
                self.epoch += 1;
                self.rig.history.truncate(choice);
                self.rig.submit(LogOp::TruncateAfter(self.rig.last()));
            }
            17..19 => {
                self.epoch += 1;
                self.now.epochs = epochs(self.epoch);
                self.rig.submit(LogOp::SaveEpochs(self.now.epochs));
            }
            _ => {
                self.epoch += 1;
                let history = [&self.now.history[..choice], &[self.next_zxid()]].concat();
                self.now.committed = history.len();
                self.rig.install(history);
            }
        }
        self.note();
    }

    /// As the log stage does, starts every step that it can before any of them ends.
    fn drain_in_any_order(&mut self) -> io::Result<()> {
        let (writer, mut started) = (&mut self.rig.writer, Vec::new());
        loop {
            started.extend(std::iter::from_fn(|| writer.next_step()));
            if started.is_empty() {
                return Ok(());
            }
            writer.run(started.swap_remove(self.rng.usize(..started.len())))?;
        }
    }

    fn run(&mut self) -> io::Result<()> {
        for _ in 0..12 {
            for _ in 0..self.rng.usize(1..4) {
                self.submit_one();
            }
            // Snapshots hold what is committed, which the local log may not have flushed yet.
            if self.rng.u8(..3) == 0 && self.now.committed > 0 {
                self.snapshotted = self.now.history[..self.now.committed].to_vec();
                let mut chunks = chunks(&self.snapshotted);
                self.rig
                    .store
                    .write_snapshot(self.committed(), &mut chunks)?;
            }
            self.drain_in_any_order()?;
            let start = self.rig.store.purge(None)?;
            assert_reads_back(&self.rig, start);
        }
        Ok(())
    }

    fn check(&self, found: &Rig) {
        assert_eq!(found.recovered.damage, None);
        let completed = self.rig.writer.completed().0 as usize;
        let matches = |expected: &Expected| {
            let history = match expected.history.starts_with(&self.snapshotted) {
                true => &expected.history,
                false => &self.snapshotted,
            };
            found.recovered.epochs == expected.epochs
                && (found.history == expected.history || found.history == *history)
                && (expected.committed..=self.now.committed).contains(&found.applied)
        };
        let allowed = &self.states[completed..];
        assert!(
            allowed.iter().any(matches),
            "found {:?} with {} applied, but allowed are {allowed:?}",
            found.history,
            found.applied
        );
        assert_reads_back(found, found.recovered.log_start);
    }
}

fn assert_reads_back(rig: &Rig, start: Zxid) {
    let expected = rig.history.iter().filter(|zxid| **zxid > start);
    assert!(rig.read_back(start).iter().eq(expected));
}

fn end_process(disk: &FakeDisk, rng: &mut Rng) {
    match rng.u8(..3) {
        0 => disk.kill(),
        _ => disk.power_loss(),
    }
}

/// Recovers through further crashes, and checks that what it reports is durable.
fn recover(disk: &FakeDisk, rng: &mut Rng) -> Rig {
    end_process(disk, rng);
    disk.crash_after(rng.u64(..30));
    drop(Rig::open(disk.clone(), tiny_options()));
    end_process(disk, rng);
    let rig = Rig::start(disk);
    let durable = Rig::start(&disk.flushed_copy());
    assert_eq!(durable.history, rig.history);
    assert_eq!(durable.recovered.epochs, rig.recovered.epochs);
    rig
}

#[test]
fn a_crash_at_any_operation_keeps_what_completed() {
    for seed in 0..12 {
        for operations in 0.. {
            let mut rng = Rng::with_seed(seed << 32 | operations);
            let disk = FakeDisk::new(rng.u64(..));
            let mut work = Work::new(recover(&disk, &mut rng), seed, 1);
            disk.crash_after(operations);
            if work.run().is_ok() {
                assert!(operations > 50, "the work is too short to prove anything");
                break;
            }
            assert!(disk.has_crashed());
            let found = recover(&disk, &mut rng);
            work.check(&found);

            let mut work = Work::new(found, rng.u64(..), 1000);
            disk.crash_after(rng.u64(..60));
            assert!(work.run().is_ok() || disk.has_crashed());
            work.check(&recover(&disk, &mut rng));
        }
    }
}

#[test]
fn a_failed_flush_or_a_full_disk_is_an_error_that_a_restart_survives() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let disk = FakeDisk::new(seed);
        let mut work = Work::new(Rig::start(&disk), seed, 1);
        work.run().unwrap();
        match seed % 2 {
            0 => disk.fail_next_flush(),
            _ => disk.set_capacity(0),
        }
        assert!((0..20).any(|_| work.run().is_err()));
        disk.set_capacity(u64::MAX);
        work.check(&recover(&disk, &mut rng));
    }
}
