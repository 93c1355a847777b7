use std::fs::{self, File};
use std::sync::Arc;

use zabra_reactor::{Durability, FileWrite, Options};

use crate::rig::{OWNER, Rig, pattern};

const BOTH: [Durability; 2] = [Durability::AsOpened, Durability::WriteThenFlush];

on_each_backend!(
    a_write_lands_and_returns_its_buffer,
    a_failed_write_is_reported,
    a_failed_flush_is_reported,
    dropping_waits_for_a_write
);

fn write(rig: &mut Rig, file: File, durability: Durability) -> std::io::Result<()> {
    rig.reactor.write_file(
        OWNER,
        FileWrite::new(Arc::new(file), 4096, pattern(8192), durability),
    );
    rig.until(|rig| !rig.written.is_empty());
    let (result, buffer) = rig.written.remove(0).into_parts::<Vec<u8>>();
    assert!(buffer == pattern(8192));
    result
}

fn a_write_lands_and_returns_its_buffer(options: Options) {
    for durability in BOTH {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(&mut Rig::new(options), file.reopen().unwrap(), durability).unwrap();
        assert!(fs::read(file.path()).unwrap() == [vec![0; 4096], pattern(8192)].concat());
    }
}

fn a_failed_write_is_reported(options: Options) {
    for durability in BOTH {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read_only = File::open(file.path()).unwrap();
        let error = write(&mut Rig::new(options), read_only, durability).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EBADF));
    }
}

fn a_failed_flush_is_reported(options: Options) {
    // It takes any write, and cannot be flushed.
    let null = File::options().write(true).open("/dev/null").unwrap();
    let error = write(&mut Rig::new(options), null, Durability::WriteThenFlush).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::EINVAL));
}

fn dropping_waits_for_a_write(options: Options) {
    for durability in BOTH {
        let (mut rig, file) = (Rig::new(options), Arc::new(tempfile::tempfile().unwrap()));
        rig.reactor.write_file(
            OWNER,
            FileWrite::new(file.clone(), 0, pattern(1 << 20), durability),
        );
        drop(rig);
        assert_eq!(Arc::strong_count(&file), 1);
    }
}
