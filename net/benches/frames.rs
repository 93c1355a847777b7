//! The cost of framing a batch, and of reading it back from the pieces a socket yields.
#![allow(missing_docs, reason = "criterion's macro defines a public function")]

use std::hint::black_box;

use bytes::Bytes;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use zabra_net::{FrameReader, write_frame};

fn frames(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("frame");
    for size in [128, 64 << 10, 1 << 20] {
        let (batch, mut out) = (Bytes::from(vec![7; size]), Vec::new());
        let write = |out: &mut Vec<u8>| {
            out.clear();
            write_frame(out, |head| {
                head.extend([1; 32]);
                batch.clone()
            })
        };
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(BenchmarkId::new("write", size), |bencher| {
            bencher.iter(|| write(black_box(&mut out)));
        });

        let bulk = write(&mut out);
        out.extend(bulk);
        let mut reader = FrameReader::new(out.len());
        group.bench_function(BenchmarkId::new("read", size), |bencher| {
            bencher.iter(|| {
                out.chunks(16 << 10).find_map(|piece| {
                    reader.push(piece);
                    reader.frame().expect("the frame is sound")
                })
            });
        });
    }
}

criterion_group!(benches, frames);
criterion_main!(benches);
