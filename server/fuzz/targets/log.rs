//! Log segments. Recovery refuses them, reports damage, or gives an unbroken history that a second
//! recovery gives too.
//!
//! An input is the snapshot's zxid in a byte, then sectors, each behind a length byte and without
//! its last zeros. A sector with a segment's magic starts a file.
#![no_main]

use std::iter;
use std::path::PathBuf;

use zabra_fuzz::{checksum, field, files, repair, write_seeds};
use zabra_types::{Archive, Epoch, EpochRecord, LogOp, Malformed, Record, Replay, Ticket, Zxid};
use zabra_wal::{Disk, Error, FakeDisk};

const MAGIC: &[u8] = b"ZABRALOG";
const SECTOR: usize = 512;
const ENVELOPE_HEADER_BYTES: usize = 52;
const MAX_SECTORS: usize = 128;

/// Where the snapshot and each batch end.
#[derive(Debug, Default, PartialEq)]
struct History(Vec<Zxid>);

impl Replay for History {
    fn begin_snapshot(&mut self, zxid: Zxid) {
        self.0 = vec![zxid];
    }

    fn snapshot_chunk(&mut self, _: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }

    fn finish_snapshot(&mut self) -> Result<(), Malformed> {
        Ok(())
    }

    fn apply(&mut self, record: Record) -> Result<(), Malformed> {
        assert_eq!(record.previous, self.0.last().copied().unwrap_or_default());
        self.0.push(record.last);
        Ok(())
    }
}

/// A disk on which a server has made a promise, perhaps taken a snapshot, and run `operations`.
fn disk_after(snapshot: u8, operations: impl Iterator<Item = LogOp>) -> FakeDisk {
    let disk = FakeDisk::new(1);
    disk.set_alignment(SECTOR as u64);
    let store = files::open(&disk);
    let (mut writer, _) = store.recover(&mut History::default()).unwrap();
    let promise = LogOp::SaveEpochs(EpochRecord {
        accepted: Epoch(1),
        current: Epoch(1),
        blank: false,
    });
    for (ticket, operation) in (1..).zip(iter::once(promise).chain(operations)) {
        writer.submit(Ticket(ticket), operation);
        writer.drain().unwrap();
    }
    if snapshot > 0 {
        store
            .write_snapshot(Zxid(snapshot.into()), &mut iter::empty())
            .unwrap();
    }
    disk
}

fn segments(disk: &FakeDisk) -> impl Iterator<Item = PathBuf> {
    let paths = disk.files().into_iter().map(|(path, _)| path);
    paths.filter(|path| path.to_string_lossy().contains("/log-"))
}

fn seeds() -> Vec<Vec<u8>> {
    let append = |previous, last, committed| LogOp::Append {
        record: Record {
            previous: Zxid(previous),
            last: Zxid(last),
            payload: b"batch"[..].into(),
        },
        committed: Zxid(committed),
    };
    let seed = |(snapshot, count, truncates): (u8, u64, bool)| {
        let appends = (0..count).map(|at| append(at, at + 1, at.saturating_sub(1)));
        let branch = [
            LogOp::TruncateAfter(Zxid(count - 1)),
            append(count - 1, 99, count - 1),
            LogOp::MarkCommitted(Zxid(99)),
        ];
        let disk = disk_after(
            snapshot,
            appends.chain(branch.into_iter().filter(|_| truncates)),
        );
        let bytes: Vec<_> = segments(&disk)
            .flat_map(|path| files::read(&disk, &path))
            .collect();
        let packed = bytes.chunks(SECTOR).flat_map(|sector| {
            let length = sector
                .iter()
                .rposition(|byte| *byte != 0)
                .map_or(0, |at| at + 1);
            [&[length as u8], &sector[..length]].concat()
        });
        iter::once(snapshot).chain(packed).collect()
    };
    [
        (0, 2, false),
        (0, 3, true),
        (2, 5, false),
        (0, 10, false),
        (9, 17, true),
    ]
    .map(seed)
    .into()
}

fn unpack(mut input: &[u8]) -> Vec<Vec<u8>> {
    let mut files = vec![Vec::new()];
    let sectors = iter::from_fn(|| {
        let length = *input.split_off_first()?;
        input.split_off(..input.len().min(length.into()))
    });
    for sector in sectors.take(MAX_SECTORS) {
        if sector.starts_with(MAGIC) {
            files.push(Vec::new());
        }
        let file = files.last_mut().unwrap();
        file.resize(file.len().next_multiple_of(SECTOR), 0);
        file.extend(sector);
        // A sector of full length ends a file where it stops, as if the file had been cut.
        if sector.len() < u8::MAX.into() {
            file.resize(file.len() + SECTOR - sector.len(), 0);
        }
    }
    files.split_off(1)
}

fn repair_checksums(file: &mut [u8]) -> Option<()> {
    files::repair_header(file)?;
    let (stamp, mut chain) = (file.get(24..32)?.to_vec(), 0);
    for offset in (SECTOR..file.len()).step_by(SECTOR) {
        let envelope = &mut file[offset..];
        if envelope.starts_with(&stamp) {
            let end = ENVELOPE_HEADER_BYTES + field(envelope, 32)? as usize;
            let body = envelope.get(ENVELOPE_HEADER_BYTES..end).unwrap_or_default();
            repair(envelope, 40, checksum(body))?;
            repair(envelope, 44, chain)?;
            chain = checksum(&envelope[..48]);
            repair(envelope, 48, chain)?;
        }
    }
    Some(())
}

fn recover(disk: &FakeDisk) -> Option<History> {
    let (store, mut history) = (files::open(disk), History::default());
    let recovered = match store.recover(&mut history) {
        Err(Error::UnknownVersion { .. }) => return None,
        other => other.unwrap().1,
    };
    if let Some(damage) = recovered.damage {
        assert!(
            recovered.epochs.blank && damage.contains("/zabra"),
            "{damage}"
        );
        return None;
    }
    for record in recovered.tail {
        history.apply(record).unwrap();
    }
    for after in &history.0 {
        let _read_or_refused = store.read_log(*after, Zxid(u64::MAX), 20);
    }
    Some(history)
}

libfuzzer_sys::fuzz_target!(init: write_seeds(seeds), |input: &[u8]| {
    let Some((&snapshot, sectors)) = input.split_first() else { return };
    let disk = disk_after(snapshot, iter::empty());
    segments(&disk).for_each(|path| disk.remove(&path).unwrap());
    for mut file in unpack(sectors) {
        repair_checksums(&mut file);
        let generation = field(&file, 16).unwrap();
        files::write(&disk, format!("/log/zabra/log-{generation:016x}").as_ref(), &file);
    }
    assert_eq!(recover(&disk), recover(&disk));
});
