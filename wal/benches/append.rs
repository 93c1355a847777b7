//! The time to append one batch to the log on the real disk, flush included.
#![allow(missing_docs, reason = "criterion's macros make undocumented items")]

use std::sync::Arc;

use bytes::Bytes;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use zabra_types::{Archive, LogOp, Malformed, Record, Replay, Ticket, Zxid};
use zabra_wal::{Options, RealDisk, Store};

/// The log is purged after this many bytes, so that segments are reused as in a server.
const PURGE_BYTES: usize = 128 << 20;

struct Discard;

impl Replay for Discard {
    fn begin_snapshot(&mut self, _: Zxid) {}

    fn snapshot_chunk(&mut self, _: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }

    fn finish_snapshot(&mut self) -> Result<(), Malformed> {
        Ok(())
    }

    fn apply(&mut self, _: Record) -> Result<(), Malformed> {
        Ok(())
    }
}

fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    for size in [128, 16 << 10, 256 << 10] {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let options = Options::new(directory.path(), directory.path());
        let store = Store::open(Arc::new(RealDisk), options).unwrap();
        let (mut writer, _) = store.recover(&mut Discard).unwrap();
        let (payload, mut count) = (Bytes::from(vec![7; size]), 0);
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| {
                let committed = Zxid(count);
                count += 1;
                let record = Record {
                    previous: committed,
                    last: Zxid(count),
                    payload: payload.clone(),
                };
                writer.submit(Ticket(count), LogOp::Append { record, committed });
                writer.drain().unwrap();
                if count.is_multiple_of((PURGE_BYTES / size.max(4096)) as u64) {
                    let mut chunks = std::iter::empty();
                    store.write_snapshot(committed, &mut chunks).unwrap();
                    store.purge(None).unwrap();
                }
            });
        });
    }
}

criterion_group!(benches, append);
criterion_main!(benches);
