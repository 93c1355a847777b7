//! The verdict on each kind of broken file.

use std::path::Path;

use zabra_types::{Archive, LogOp, Zxid};
use zabra_wal::{Disk, Envelope, FakeDisk, Mode};

use crate::rig::{Rig, epochs, inspector, segment_path, snapshot_path, zxid};

const EPOCHS: &str = "/data/zabra/epochs";

/// Every write in the log, with its segment's generation.
fn envelopes(disk: &FakeDisk) -> Vec<(u64, Envelope)> {
    let (inspector, mut all) = (inspector(disk), Vec::new());
    for generation in inspector.segments().unwrap() {
        let mut reader = inspector.read_segment(generation).unwrap();
        while let Some(envelope) = reader.next_envelope().unwrap() {
            all.push((generation, envelope));
        }
    }
    all
}

fn contents(disk: &FakeDisk) -> Vec<Vec<u8>> {
    let read = |(path, size): (std::path::PathBuf, u64)| {
        let mut bytes = vec![0; size as usize];
        let file = disk.open(&path, Mode::Read).unwrap();
        file.read_at(&mut bytes, 0).unwrap();
        bytes
    };
    disk.files().into_iter().map(read).collect()
}

#[track_caller]
fn assert_damage(disk: &FakeDisk, file: &Path) -> Rig {
    let before = contents(disk);
    let rig = Rig::start(disk);
    let damage = rig.recovered.damage.as_deref().expect("damage is reported");
    assert!(damage.contains(file.to_str().unwrap()), "{damage}");
    assert!(rig.recovered.epochs.blank && rig.recovered.tail.is_empty());
    assert!(contents(disk) == before, "damage changes no file");
    rig
}

#[test]
fn rot_in_any_write_but_the_last_is_damage() {
    let (disk, _) = Rig::filled(30);
    let mut writes = envelopes(&disk);
    writes.pop();
    for (generation, Envelope { extent, .. }) in writes {
        for offset in [extent.start, extent.start + 20, extent.end - 1] {
            let copy = disk.flushed_copy();
            copy.rot(&segment_path(generation), offset);
            let damage = assert_damage(&copy, &segment_path(generation));
            let place = format!("offset {}", extent.start);
            assert!(damage.recovered.damage.unwrap().contains(&place));
        }
    }
}

#[test]
fn a_broken_last_write_is_cut_and_erased() {
    let (disk, rig) = Rig::filled(30);
    let (generation, Envelope { extent, .. }) = envelopes(&disk).pop().unwrap();
    disk.rot(&segment_path(generation), extent.end - 1);
    let found = Rig::start(&disk);
    assert_eq!(found.recovered.damage, None);
    assert_eq!(found.history, rig.history[..29]);

    let mut bytes = vec![1; (extent.end - extent.start) as usize];
    let file = disk.open(&segment_path(generation), Mode::Read).unwrap();
    file.read_at(&mut bytes, extent.start).unwrap();
    assert!(bytes.iter().all(|byte| *byte == 0));
}

#[test]
fn a_missing_segment_or_a_broken_header_is_damage() {
    let (disk, _) = Rig::filled(30);
    let newest = envelopes(&disk).pop().unwrap().0;
    for generation in 2..newest {
        let copy = disk.flushed_copy();
        copy.remove(&segment_path(generation)).unwrap();
        assert_damage(&copy, &segment_path(generation));
        let copy = disk.flushed_copy();
        copy.rot(&segment_path(generation), 9);
        assert_damage(&copy, &segment_path(generation));
    }
    for generation in inspector(&disk).segments().unwrap().into_iter().rev() {
        disk.remove(&segment_path(generation)).unwrap();
        if generation <= newest {
            assert_damage(&disk, Path::new("/log/zabra"));
        }
    }
}

#[test]
fn a_damaged_snapshot_gives_way_to_an_older_one_that_the_log_joins() {
    let (disk, mut rig) = Rig::filled(20);
    let older = rig.snapshot();
    rig.commit(20);
    let newer = rig.snapshot();
    assert!(rig.store.purge(None).unwrap() > Zxid::ZERO);
    let file = disk.open(&snapshot_path(newer), Mode::Read).unwrap();
    for offset in 0..file.size().unwrap() {
        let copy = disk.flushed_copy();
        copy.rot(&snapshot_path(newer), offset);
        assert!(
            inspector(&copy)
                .read_snapshot(newer)
                .and_then(|r| r.verify())
                .is_err()
        );
        assert_eq!(Rig::start(&copy).history, rig.history);
    }
    disk.rot(&snapshot_path(newer), 50);
    disk.rot(&snapshot_path(older), 50);
    assert_damage(&disk, &snapshot_path(newer));
    disk.remove(&snapshot_path(newer)).unwrap();
    disk.remove(&snapshot_path(older)).unwrap();
    assert_damage(&disk, Path::new("/log/zabra/log-"));
}

#[test]
fn a_purge_does_not_count_damaged_snapshots() {
    let (disk, mut rig) = Rig::filled(0);
    let taken = [(); 4].map(|()| {
        rig.commit(10);
        rig.snapshot()
    });
    disk.rot(&snapshot_path(taken[2]), 50);
    assert!(Rig::start(&disk).store.purge(None).unwrap() <= taken[1]);
    assert_eq!(inspector(&disk).snapshots().unwrap(), [taken[1], taken[3]]);
}

#[test]
fn one_copy_of_the_epoch_record_mends_the_other() {
    let (disk, _) = Rig::filled(1);
    for offset in [20, 4096 + 20, 20] {
        disk.rot(Path::new(EPOCHS), offset);
        assert_eq!(Rig::start(&disk).recovered.epochs, epochs(1));
    }
    disk.rot(Path::new(EPOCHS), 20);
    disk.rot(Path::new(EPOCHS), 4096 + 20);
    assert_damage(&disk, Path::new(EPOCHS));
}

#[test]
fn an_install_mends_damage() {
    let (disk, _) = Rig::filled(30);
    disk.remove(Path::new(EPOCHS)).unwrap();
    assert_damage(&disk, Path::new(EPOCHS));
    disk.rot(&segment_path(2), 520);
    let mut rig = assert_damage(&disk, &segment_path(2));
    rig.install(vec![zxid(2, 1)]);
    rig.run(LogOp::SaveEpochs(epochs(2))).unwrap();
    rig.commit(3);
    let found = Rig::start(&disk);
    assert_eq!(found.recovered.damage, None);
    assert_eq!(found.history, rig.history);
}

#[test]
fn rot_in_old_history_fails_only_its_readers() {
    let (disk, rig) = Rig::filled(30);
    rig.snapshot();
    let (generation, second) = envelopes(&disk).swap_remove(1);
    disk.rot(&segment_path(generation), second.extent.start);
    let found = Rig::start(&disk);
    assert_eq!(found.history, rig.history);
    let error = found.store.read_log(Zxid::ZERO, rig.last(), 1 << 20);
    assert!(error.unwrap_err().to_string().contains("damaged"));
}

#[test]
fn a_whole_write_whose_zxids_do_not_rise_is_damage() {
    let (disk, _) = Rig::filled(1);
    let (generation, Envelope { extent, .. }) = envelopes(&disk).pop().unwrap();
    let path = segment_path(generation);
    let mut write = vec![0; (extent.end - extent.start) as usize];
    let file = disk.open(&path, Mode::Read).unwrap();
    file.read_at(&mut write, extent.start).unwrap();

    // The batch now ends where it starts, under the right checksums.
    let (header, body) = write.split_at_mut(52);
    body[..8].fill(0);
    header[40..44].copy_from_slice(&crc_fast::crc32_iscsi(body).to_le_bytes());
    let (covered, checksum) = header.split_at_mut(48);
    checksum.copy_from_slice(&crc_fast::crc32_iscsi(covered).to_le_bytes());
    let file = disk.open(&path, Mode::Write).unwrap();
    file.write_at(&write, extent.start).unwrap();
    assert_damage(&disk, &path);
}
