//! The cost of decoding the commonest requests and encoding their replies.

use std::hint::black_box;

use criterion::Criterion;
use zabra_jute::{
    Create, CreateMode, DEFAULT_MAX_FRAME_BYTES, DecodeError, Multi, Reader, Reply, Request,
    RequestHeader, Stat, Step, split_frame,
};

const PATH: &[u8] = b"/service/workers/worker-0000000042";
const DATA: &[u8] = &[7; 100];

fn decode(wire: &[u8]) -> Result<Request<'_>, DecodeError> {
    let (payload, _) = split_frame(wire, DEFAULT_MAX_FRAME_BYTES)?.ok_or(DecodeError::Truncated)?;
    let mut reader = Reader::new(payload);
    let header: RequestHeader = reader.read()?;
    Request::decode(header.opcode, &mut reader)
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let create = Create::new(PATH, DATA, CreateMode::Persistent);
    let steps = [Step::Create(create); 10];
    for (name, request) in [
        (
            "jute/decode_set_data",
            Request::SetData {
                path: Some(PATH),
                data: Some(DATA),
                version: -1,
            },
        ),
        ("jute/decode_create", Request::Create(create)),
        (
            "jute/decode_multi_of_10",
            Request::Multi {
                steps: Multi::new(&steps),
            },
        ),
    ] {
        let mut wire = Vec::new();
        request.write_frame(1, &mut wire);
        assert_eq!(decode(&wire), Ok(request));
        criterion.bench_function(name, |bencher| bencher.iter(|| decode(black_box(&wire))));
    }
    for (name, reply) in [
        ("jute/encode_stat_reply", Reply::Stat(Stat::default())),
        (
            "jute/encode_data_reply",
            Reply::Data(Some(DATA), Stat::default()),
        ),
    ] {
        let mut wire = Vec::new();
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                wire.clear();
                black_box(&reply).write_frame(1, 2, black_box(&mut wire));
            });
        });
    }
    criterion.final_summary();
}
