//! A client's frames. What decodes encodes to the same request, any write can be decided and
//! applied, and the state that results survives a snapshot.
#![no_main]

use std::hint::black_box;

use zabra_fuzz::{Leader, sample_requests, write_seeds};
use zabra_jute::{
    ConnectRequest, DEFAULT_MAX_FRAME_BYTES, Encode, OpCode, Reader, Reply, Request, RequestHeader,
    perms, split_frame,
};

// A request's xid says who sends it, and what the leader does next.
const SESSION: i32 = 1;
const COMMIT: i32 = 2;
const REAP: i32 = 4;

fn seeds() -> Vec<Vec<u8>> {
    let stream = |requests: &[Request<'_>], xid| {
        let mut stream = Vec::new();
        for request in requests {
            request.write_frame(xid, &mut stream);
        }
        stream
    };
    let mut requests = sample_requests();
    requests.push(Request::CloseSession);
    let pairs = requests.iter().map(|&it| stream(&[requests[0], it], 0));
    let whole = [0, COMMIT, COMMIT | REAP].map(|xid| stream(&requests, xid));
    pairs.chain(whole).collect()
}

fn read(leader: &Leader, request: Request<'_>) {
    if let Request::GetData { path, .. } | Request::GetChildren2 { path, .. } = request
        && let Some(node) = path.and_then(|path| leader.tree.node(path))
    {
        assert_eq!(node.children().count(), node.stat().num_children as usize);
        black_box(
            leader
                .tree
                .permits(node.acl(), perms::READ, &leader.identities),
        );
    }
}

fn take_frame(leader: &mut Leader, payload: &[u8]) -> Option<()> {
    black_box(Reader::new(payload).read::<ConnectRequest<'_>>().ok());
    let RequestHeader { xid, opcode } = Reader::new(payload).read().ok()?;
    let body = &payload[8..];
    black_box(OpCode::from_code(opcode).map(|it| Reply::decode(it, &mut Reader::new(body))));
    if let Ok(request) = Request::decode(opcode, &mut Reader::new(body)) {
        let mut again = Vec::new();
        request.encode(&mut again);
        assert_eq!(
            Request::decode(opcode, &mut Reader::new(&again)),
            Ok(request)
        );
        read(leader, request);
    }
    leader.write((xid & SESSION).into(), opcode, body);
    if xid & COMMIT != 0 {
        leader.commit();
    }
    if xid & REAP != 0 {
        leader.reap();
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(init: write_seeds(seeds), |input: &[u8]| {
    let (mut leader, mut stream) = (Leader::default(), input);
    while let Ok(Some((payload, rest))) = split_frame(stream, DEFAULT_MAX_FRAME_BYTES) {
        take_frame(&mut leader, payload);
        stream = rest;
    }
    // Without a length in front, a request can grow and shrink freely.
    take_frame(&mut leader, stream.get(4..).unwrap_or_default());
    leader.finish();
});
