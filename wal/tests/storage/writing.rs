//! Group commit, segments and retention.

use zabra_types::{Archive, LogOp, Ticket, Zxid};
use zabra_wal::{FakeDisk, Options, Step};

use crate::rig::{Rig, chunks, inspector, tiny_options, zxid};

fn disk_bytes(disk: &FakeDisk) -> u64 {
    disk.files().iter().map(|(_, size)| size).sum()
}

#[test]
fn appends_that_wait_for_a_flush_share_the_next() {
    let mut rig = Rig::open(FakeDisk::new(0), Options::new("/d", "/d")).unwrap();
    rig.append(zxid(1, 1), Zxid::ZERO);
    for (queued, completed) in [(2..=9, 1), (10..=10, 9)] {
        let Some(Step::Write(write)) = rig.writer.next_step() else {
            panic!("an append is a write");
        };
        queued.for_each(|counter| rig.append(zxid(1, counter), Zxid::ZERO));
        assert!(rig.writer.next_step().is_none());
        assert!(rig.writer.completed() < Ticket(completed));
        let result = write.run();
        rig.writer.finish_write(write, result).unwrap();
        assert_eq!(rig.writer.completed(), Ticket(completed));
    }
}

#[test]
fn appends_never_wait_for_the_next_segment() {
    let (disk, mut rig) = Rig::filled(0);
    let mut held = Vec::new();
    for counter in 1..50 {
        rig.append(zxid(1, counter), Zxid::ZERO);
        while let Some(step) = rig.writer.next_step() {
            match step {
                Step::Write(write) => {
                    let result = write.run();
                    rig.writer.finish_write(write, result).unwrap();
                }
                other => held.push(other),
            }
        }
        assert_eq!(rig.writer.completed(), rig.ticket);
    }
    std::assert_matches!(held[..], [Step::Prepare(_)]);
    assert_eq!(Rig::start(&disk).history, rig.history);
}

#[test]
fn a_small_server_writes_little() {
    let disk = FakeDisk::new(0);
    let mut rig = Rig::open(disk.clone(), Options::new("/d", "/d")).unwrap();
    rig.commit(10);
    assert!(disk_bytes(&disk) < 300 << 10);
}

#[test]
fn purging_bounds_the_disk_and_reuses_segments() {
    let (disk, mut rig) = Rig::filled(0);
    let mut reused = 0;
    for _ in 0..30 {
        rig.commit(20);
        rig.snapshot();
        rig.store.purge(None).unwrap();
        let files = disk.files();
        reused += files
            .iter()
            .filter(|f| f.0.to_string_lossy().contains("free-"))
            .count();
        assert!(disk_bytes(&disk) < 150 << 10);
        assert_eq!(Rig::start(&disk.flushed_copy()).history, rig.history);
    }
    assert!(reused > 30);
    assert_eq!(inspector(&disk).snapshots().unwrap().len(), 2);
}

#[test]
fn a_purge_keeps_the_floor_and_spares_up_to_the_cap() {
    let start_after_purge = |log_floor_bytes, spare_cap_bytes, spare_after| {
        let options = Options {
            log_floor_bytes,
            spare_cap_bytes,
            ..tiny_options()
        };
        let mut rig = Rig::open(FakeDisk::new(0), options).unwrap();
        rig.commit(100);
        rig.snapshot();
        let start = rig.store.purge(spare_after).unwrap();
        assert_eq!(rig.read_back(start).len(), 100 - start.counter() as usize);
        assert!(rig.store.usage().log_bytes >= log_floor_bytes);
        assert_eq!(rig.store.read_log(Zxid::ZERO, rig.last(), 1).unwrap(), []);
        start.counter()
    };
    assert!(start_after_purge(0, 0, None) > 90);
    assert!(start_after_purge(40 << 10, 0, None) < 80);
    assert!((30..=40).contains(&start_after_purge(0, 1 << 20, Some(zxid(1, 40)))));
    assert!(start_after_purge(0, 4096, Some(zxid(1, 40))) > 90);
}

#[test]
fn a_long_segment_is_read_from_any_batch() {
    let disk = FakeDisk::new(0);
    let start = || Rig::open(disk.clone(), Options::new("/d", "/d")).unwrap();
    start().commit(2000);
    let rig = start();
    for pair in rig.history.windows(2).step_by(37).rev() {
        let batches = rig.store.read_log(pair[0], pair[1], 1 << 20).unwrap();
        assert!(batches.iter().map(|batch| batch.last).eq([pair[1]]));
    }
}

#[test]
fn a_log_moves_to_a_disk_with_larger_sectors_and_back() {
    let (disk, _) = Rig::filled(3);
    for (alignment, length) in [(4096, 3), (512, 6), (4096, 9), (512, 12)] {
        disk.set_alignment(alignment);
        let mut rig = Rig::start(&disk);
        assert_eq!(rig.history.len(), length);
        rig.commit(3);
        assert_eq!(rig.read_back(Zxid::ZERO), rig.history);
    }
}

#[test]
fn a_snapshot_that_an_install_overtakes_is_dropped() {
    let (disk, mut rig) = Rig::filled(5);
    let (store, old) = (rig.store.clone(), rig.history.clone());
    let mut chunks = chunks(&old).inspect(|_| {
        rig.install(vec![zxid(1, 1)]);
        rig.writer.drain().unwrap();
    });
    store.write_snapshot(old[4], &mut chunks).unwrap();
    assert_eq!(inspector(&disk).snapshots().unwrap(), [zxid(1, 1)]);
}

#[test]
fn an_aborted_install_leaves_nothing() {
    let (disk, mut rig) = Rig::filled(5);
    let files = disk.files();
    rig.submit(LogOp::BeginInstall(zxid(2, 2)));
    rig.submit(LogOp::InstallChunk(vec![1; 8].into()));
    rig.run(LogOp::AbortInstall).unwrap();
    assert_eq!(disk.files(), files);
}
