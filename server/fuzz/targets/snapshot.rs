//! A snapshot file. It is refused and changes nothing, or gives a tree that works.
#![no_main]

use std::path::Path;
use std::sync::Arc;

use zabra_fuzz::{checksum, field, files, repair, sample_leader, write_seeds};
use zabra_jute::{Create, CreateMode, Request};
use zabra_tree::Tree;
use zabra_types::{Archive, Zxid};
use zabra_wal::{FakeDisk, Inspector};

const ZXID: Zxid = Zxid(1);
const PATH: &str = "/data/zabra/snapshot-0000000000000001";
const END_MARK: u32 = u32::MAX;

fn seeds() -> Vec<Vec<u8>> {
    let file = |count| {
        let (disk, chunks) = (FakeDisk::new(1), &mut sample_leader(count).tree.snapshot());
        files::open(&disk).write_snapshot(ZXID, chunks).unwrap();
        files::read(&disk, Path::new(PATH))
    };
    (0..10).map(file).collect()
}

fn repair_checksums(file: &mut [u8]) -> Option<()> {
    let (mut offset, mut link) = (files::repair_header(file)?, checksum(&ZXID.0.to_le_bytes()));
    loop {
        let length = field(file, offset)?;
        let end = offset
            + 8
            + if length == END_MARK {
                0
            } else {
                length as usize
            };
        let words = [link, length, checksum(file.get(offset + 8..end)?)];
        link = checksum(words.map(u32::to_le_bytes).as_flattened());
        repair(file, offset + 4, link)?;
        offset = end;
    }
}

fn restore(tree: &mut Tree, file: &[u8]) -> Option<()> {
    let disk = FakeDisk::new(1);
    files::open(&disk);
    files::write(&disk, Path::new(PATH), file);
    let inspector = Inspector::new(Arc::new(disk), &files::options());
    let (mut reader, mut restore) = (inspector.read_snapshot(ZXID).ok()?, tree.begin_restore());
    while let Some(chunk) = reader.next_chunk().ok()? {
        restore.add_chunk(chunk).ok()?;
    }
    tree.finish_restore(restore).ok()
}

libfuzzer_sys::fuzz_target!(init: write_seeds(seeds), |input: &[u8]| {
    let (mut leader, mut file) = (sample_leader(0), input.to_vec());
    repair_checksums(&mut file);
    let digest = leader.tree.digest();
    if restore(&mut leader.tree, &file).is_none() {
        return assert_eq!(leader.tree.digest(), digest);
    }
    leader.reap();
    for path in leader.paths().iter().rev() {
        let (path, sibling) = (Some(&path[..]), Create::new(path, b"", CreateMode::EphemeralSequential));
        leader.propose(Request::Create(sibling));
        leader.propose(Request::SetData { path, data: Some(b"new"), version: -1 });
        leader.propose(Request::Delete { path, version: -1 });
    }
    leader.propose(Request::CloseSession);
    leader.finish();
});
