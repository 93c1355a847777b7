//! Whatever decodes must encode back to itself, and nothing may panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zabra_jute::*;

use crate::encoded;

/// Runs of plausible fields, which get far deeper into a decoder than uniform bytes do.
fn fields() -> impl Strategy<Value = Vec<u8>> {
    let opcode = prop::sample::select(OpCode::ALL);
    let field = prop_oneof![
        8 => (-2..3_i32).prop_map(encoded),
        4 => prop::collection::vec(any::<u8>(), 0..6).prop_map(|bytes| encoded(&bytes[..])),
        2 => opcode.prop_map(|opcode| encoded((opcode.code(), false, -1))),
        2 => Just(encoded(MULTI_END)),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => any::<i32>().prop_map(encoded),
    ];
    prop::collection::vec(field, 0..40).prop_map(|fields| fields.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_round_trip_and_no_prefix_decodes(bytes in fields()) {
        for opcode in OpCode::ALL {
            let Ok(request) = Request::decode(opcode.code(), &mut Reader::new(&bytes)) else { continue };
            prop_assert_eq!(request.opcode(), *opcode);
            let wire = encoded(request);
            let mut reader = Reader::new(&wire);
            prop_assert_eq!(Request::decode(opcode.code(), &mut reader), Ok(request));
            prop_assert!(reader.rest().is_empty());
            for length in 0..wire.len() {
                prop_assert!(Request::decode(opcode.code(), &mut Reader::new(&wire[..length])).is_err());
            }
        }
    }

    #[test]
    fn replies_round_trip(bytes in fields()) {
        for &opcode in OpCode::ALL {
            let Ok(reply) = Reply::decode(opcode, &mut Reader::new(&bytes)) else { continue };
            let wire = encoded(reply);
            let mut reader = Reader::new(&wire);
            prop_assert_eq!(Reply::decode(opcode, &mut reader), Ok(reply));
            prop_assert!(reader.rest().is_empty());
        }
    }

    #[test]
    fn multis_keep_their_steps(drafts in prop::collection::vec(any::<(u8, Option<Vec<u8>>, i32)>(), 0..6)) {
        let steps: Vec<_> = drafts.iter().map(|(kind, path, version)| step(*kind, path.as_deref(), *version)).collect();
        let wire = encoded(Multi::new(&steps));
        let decoded: Multi<Step> = Reader::new(&wire).read()?;
        prop_assert_eq!(decoded.iter().collect::<Vec<_>>(), steps.clone());
    }

    #[test]
    fn frames_split_wherever_the_stream_is_cut(payloads in prop::collection::vec(any::<Vec<u8>>(), 0..5), cut: prop::sample::Index) {
        let mut wire = Vec::new();
        let mut ends = Vec::new();
        for payload in &payloads {
            write_frame(&mut wire, |out| out.extend(payload));
            ends.push(wire.len());
        }
        let cut = cut.index(wire.len() + 1);
        let (mut input, mut seen) = (&wire[..cut], Vec::new());
        while let Some((payload, rest)) = split_frame(input, DEFAULT_MAX_FRAME_BYTES)? {
            seen.push(payload.to_vec());
            input = rest;
        }
        prop_assert_eq!(&seen[..], &payloads[..ends.partition_point(|&end| end <= cut)]);
    }
}

fn step(kind: u8, path: Buffer<'_>, version: i32) -> Step<'_> {
    let create = Create {
        path,
        flags: version,
        ..Create::new(b"", b"data", CreateMode::Persistent)
    };
    match kind % 7 {
        0 => Step::Create(create),
        1 => Step::Create(Create {
            opcode: OpCode::CreateTtl,
            ttl_ms: version.into(),
            ..create
        }),
        2 => Step::Delete { path, version },
        3 => Step::SetData {
            path,
            data: None,
            version,
        },
        4 => Step::Check { path, version },
        5 => Step::GetData {
            path,
            watch: version > 0,
        },
        _ => Step::GetChildren {
            path,
            watch: version > 0,
        },
    }
}
