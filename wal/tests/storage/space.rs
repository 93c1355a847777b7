//! Small writes after a burst of large ones, which has left segments unfilled.

use std::io;

use zabra_types::Zxid;
use zabra_wal::{FakeDisk, Options, Step};

use crate::rig::{Rig, zxid};

const FIRST_SEGMENT_WRITES: usize = 4;

fn start(disk: &FakeDisk) -> Rig {
    disk.kill();
    let options = Options {
        segment_bytes: 1 << 20,
        ..Options::new("/d", "/d")
    };
    Rig::open(disk.clone(), options).unwrap()
}

/// Flushes `count` batches together, and tells whether that went to space that was only reserved.
fn flush(rig: &mut Rig, count: usize) -> io::Result<bool> {
    for _ in 0..count {
        rig.append(rig.last().max(zxid(1, 0)).plus(1), Zxid::ZERO);
    }
    let mut was_unfilled = false;
    while let Some(step) = rig.writer.next_step() {
        if let Step::Write(write) = &step {
            was_unfilled = write.offset >= write.file.written_bytes()?;
        }
        rig.writer.run(step)?;
    }
    Ok(was_unfilled)
}

/// Stops `extra_writes` after the first write to the second segment.
fn after_burst(disk: &FakeDisk, extra_writes: usize) -> Rig {
    let mut rig = start(disk);
    (0..FIRST_SEGMENT_WRITES + 1 + extra_writes)
        .for_each(|_| assert!(flush(&mut rig, 100).unwrap()));
    rig
}

#[test]
fn small_writes_soon_leave_space_that_is_only_reserved() {
    // Only the longer burst has made a spare.
    for extra_writes in [0, 4] {
        let disk = FakeDisk::new(0);
        let mut rig = after_burst(&disk, extra_writes);
        let slow = (0..3000).filter(|_| flush(&mut rig, 1).unwrap()).count();
        assert!((250..450).contains(&slow), "{slow}");
        assert_eq!(rig.read_back(Zxid::ZERO), rig.history);
        assert_eq!(start(&disk).history, rig.history);
    }
}

#[test]
fn small_writes_find_each_new_segment_filled() {
    let mut rig = start(&FakeDisk::new(0));
    while flush(&mut rig, 1).unwrap() {}
    assert!((0..4000).all(|_| !flush(&mut rig, 1).unwrap()));
}

#[test]
fn losing_power_while_leaving_it_loses_no_flushed_write() {
    for (extra_writes, operations) in [0, 4]
        .into_iter()
        .flat_map(|it| (0..200).step_by(7).map(move |n| (it, n)))
    {
        let disk = FakeDisk::new(operations);
        let mut rig = after_burst(&disk, extra_writes);
        (0..252).for_each(|_| assert!(flush(&mut rig, 1).unwrap()));
        disk.crash_after(operations);
        while flush(&mut rig, 1).is_ok() {}
        disk.power_loss();
        let found = start(&disk).history;
        assert!(rig.history.starts_with(&found) && found.len() + 1 >= rig.history.len());
    }
}
