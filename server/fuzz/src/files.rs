//! A server's files on a fake disk.

use std::path::Path;
use std::sync::Arc;

use zabra_wal::{Disk, FakeDisk, Mode, Options, Store};

use crate::{checksum, field, repair};

/// Segments so small that a few writes fill one.
pub fn options() -> Options {
    Options {
        segment_bytes: 4096,
        ..Options::new("/data", "/log")
    }
}

/// Opens the disk as a new process would.
pub fn open(disk: &FakeDisk) -> Store {
    disk.kill();
    Store::open(Arc::new(disk.clone()), options()).unwrap()
}

/// A file's bytes.
pub fn read(disk: &FakeDisk, path: &Path) -> Vec<u8> {
    let file = disk.open(path, Mode::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    bytes
}

/// Creates or replaces a file.
pub fn write(disk: &FakeDisk, path: &Path, bytes: &[u8]) {
    let file = disk.open(path, Mode::Create).unwrap();
    file.write_at(bytes, 0).unwrap();
}

/// Repairs the checksum of the header that every file starts with, and returns its size.
pub fn repair_header(file: &mut [u8]) -> Option<usize> {
    let covered = 16 + 8 * field(file, 12)? as usize;
    repair(file, covered, checksum(file.get(..covered)?))?;
    Some(covered + 4)
}
