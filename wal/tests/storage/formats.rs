//! The bytes of version 1, spelled out field by field. Changing them needs a new version.

use std::path::Path;

use zabra_types::{Archive, LogOp, Record, Zxid};
use zabra_wal::{Disk, Error, FakeDisk, Mode};

use crate::rig::{Rig, epochs, segment_path, snapshot_path, tiny_options, zxid};

/// CRC32C bit by bit, as a check on the library's.
fn crc(bytes: &[u8]) -> [u8; 4] {
    let shift = |crc: u32, _| (crc >> 1) ^ (0x82f6_3b78 * (crc & 1));
    let add = |crc, byte: &u8| (0..8).fold(crc ^ u32::from(*byte), shift);
    (!bytes.iter().fold(!0, add)).to_le_bytes()
}

fn sealed(fields: &[&[u8]]) -> Vec<u8> {
    [&fields.concat()[..], &crc(&fields.concat())].concat()
}

fn read(disk: &FakeDisk, path: &Path, offset: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let file = disk.open(path, Mode::Read).unwrap();
    let count = file.read_at(&mut bytes, offset).unwrap();
    bytes[..count].to_vec()
}

const VERSION: &[u8] = &[1, 0, 0, 0];
const ZXID_1_2: &[u8] = &[2, 0, 0, 0, 1, 0, 0, 0];

#[test]
fn the_epoch_record() {
    let (disk, mut rig) = Rig::filled(0);
    let mut record = epochs(7);
    record.accepted.0 = 9;
    rig.run(LogOp::SaveEpochs(record)).unwrap();
    let [accepted, current, blank] = [9, 7, 0].map(u64::to_le_bytes);
    let expected = sealed(&[
        b"ZABRAEPO",
        VERSION,
        &[3, 0, 0, 0],
        &accepted,
        &current,
        &blank,
    ]);
    for offset in [0, 4096] {
        assert_eq!(
            read(&disk, Path::new("/data/zabra/epochs"), offset, 44),
            expected
        );
    }
}

#[test]
fn a_snapshot() {
    let (disk, rig) = Rig::filled(0);
    let mut chunks = [b"abc".to_vec()].into_iter();
    rig.store.write_snapshot(zxid(1, 2), &mut chunks).unwrap();
    let header = sealed(&[b"ZABRASNP", VERSION, &[1, 0, 0, 0], ZXID_1_2]);
    let link = crc(&[crc(ZXID_1_2), [3, 0, 0, 0], crc(b"abc")].concat());
    let end_link = crc(&[link, [255; 4], crc(b"")].concat());
    let expected = [
        &header[..],
        &[3, 0, 0, 0],
        &link,
        b"abc",
        &[255; 4],
        &end_link,
    ];
    assert_eq!(
        read(&disk, &snapshot_path(zxid(1, 2)), 0, 999),
        expected.concat()
    );
}

#[test]
fn a_segment() {
    let (disk, mut rig) = Rig::filled(0);
    let record = Record {
        previous: Zxid::ZERO,
        last: zxid(1, 2),
        payload: b"abc"[..].into(),
    };
    let committed = Zxid::ZERO;
    rig.run(LogOp::Append { record, committed }).unwrap();
    rig.run(LogOp::MarkCommitted(zxid(1, 2))).unwrap();

    let read = |offset, length| read(&disk, &segment_path(1), offset, length);
    let (stamp, zero, one) = (&read(24, 8), &[0; 8], &1u64.to_le_bytes());
    let header = sealed(&[b"ZABRALOG", VERSION, &[4, 0, 0, 0], one, stamp, one, zero]);
    assert_eq!(read(0, 52), header);

    let body = [ZXID_1_2, &[3, 0, 0, 0], b"abc"].concat();
    let (durable, sizes) = (&512u64.to_le_bytes(), &[15, 0, 0, 0, 189, 1, 0, 0]);
    let first = sealed(&[stamp, durable, zero, zero, sizes, &crc(&body), &[0; 4]]);
    assert_eq!(read(512, 512), [&first[..], &body, &[0; 445]].concat());

    let (durable, sizes) = (&1024u64.to_le_bytes(), &[0, 0, 0, 0, 204, 1, 0, 0]);
    let second = sealed(&[
        stamp,
        durable,
        ZXID_1_2,
        ZXID_1_2,
        sizes,
        &crc(b""),
        &first[48..],
    ]);
    assert_eq!(read(1024, 52), second);
}

#[test]
fn an_unknown_version_is_refused() {
    let (disk, rig) = Rig::filled(1);
    for (path, magic) in [
        ("/data/zabra/epochs".into(), b"ZABRAEPO"),
        (snapshot_path(rig.snapshot()), b"ZABRASNP"),
        (segment_path(1), b"ZABRALOG"),
    ] {
        let copy = disk.flushed_copy();
        let file = copy.open(&path, Mode::Write).unwrap();
        file.write_at(&sealed(&[magic, &[2, 0, 0, 0], &[0; 4]]), 0)
            .unwrap();
        let error = Rig::open(copy, tiny_options()).err().unwrap();
        std::assert_matches!(error, Error::UnknownVersion { .. });
        let message = format!("{} has format version 2", path.display());
        assert!(error.to_string().starts_with(&message));
    }
}
