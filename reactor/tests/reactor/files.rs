use std::fs::{self, File};
use std::sync::Arc;

use zabra_reactor::{FileWrite, Options};

use crate::rig::{OWNER, Rig, pattern};

on_each_backend!(
    a_write_lands_and_returns_its_buffer,
    a_failed_write_is_reported,
    dropping_waits_for_a_write
);

fn write(rig: &mut Rig, file: File) -> std::io::Result<()> {
    rig.reactor
        .write_file(OWNER, FileWrite::new(Arc::new(file), 4096, pattern(8192)));
    rig.until(|rig| !rig.written.is_empty());
    let (result, buffer) = rig.written.remove(0).into_parts::<Vec<u8>>();
    assert!(buffer == pattern(8192));
    result
}

fn a_write_lands_and_returns_its_buffer(options: Options) {
    let file = tempfile::NamedTempFile::new().unwrap();
    write(&mut Rig::new(options), file.reopen().unwrap()).unwrap();
    assert!(fs::read(file.path()).unwrap() == [vec![0; 4096], pattern(8192)].concat());
}

fn a_failed_write_is_reported(options: Options) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read_only = File::open(file.path()).unwrap();
    let error = write(&mut Rig::new(options), read_only).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::EBADF));
}

fn dropping_waits_for_a_write(options: Options) {
    let (mut rig, file) = (Rig::new(options), Arc::new(tempfile::tempfile().unwrap()));
    rig.reactor
        .write_file(OWNER, FileWrite::new(file.clone(), 0, pattern(1 << 20)));
    drop(rig);
    assert_eq!(Arc::strong_count(&file), 1);
}
