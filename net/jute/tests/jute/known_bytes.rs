//! Encodings spelled out byte by byte, so that the reader and the writer cannot share a mistake.

use zabra_jute::*;

use crate::encoded;

#[test]
fn a_create_frame() {
    let mut wire = Vec::new();
    Request::Create(Create::new(b"/a", b"x", CreateMode::Ephemeral)).write_frame(7, &mut wire);
    let expected = b"\0\0\0\x32\0\0\0\x07\0\0\0\x01\0\0\0\x02/a\0\0\0\x01x\
        \0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone\0\0\0\x01";
    assert_eq!(wire, expected);
}

#[test]
fn a_watch_event_frame() {
    let mut wire = Vec::new();
    WatchEvent::write_frame(EventType::Deleted, b"/a", 9, &mut wire);
    assert_eq!(
        wire,
        b"\0\0\0\x1e\xff\xff\xff\xff\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x02\0\0\0\x03\0\0\0\x02/a"
    );
}

#[test]
fn a_failed_multi() {
    let outcomes = [Outcome::Error(ErrorCode::NoNode.code())];
    let expected =
        b"\xff\xff\xff\xff\0\xff\xff\xff\x9b\xff\xff\xff\x9b\xff\xff\xff\xff\x01\xff\xff\xff\xff";
    assert_eq!(encoded(Multi::new(&outcomes)), expected);
}

#[test]
fn null_differs_from_empty() {
    assert_eq!(Reader::new(&[0xff; 4]).read::<Buffer>(), Ok(None));
    assert_eq!(Reader::new(&[0; 4]).read::<Buffer>(), Ok(Some(&[][..])));
    assert_eq!(Reader::new(&[0xff; 4]).read::<List<Acl>>(), Ok(List::NULL));
    assert_eq!(Reader::new(&[0; 4]).read::<List<Acl>>(), Ok(List::new(&[])));
    assert_ne!(List::<Acl>::NULL, List::new(&[]));
}

#[test]
fn lengths_are_checked_against_the_frame() {
    let (huge, negative) = (encoded(i32::MAX), encoded(-2));
    assert_eq!(
        Reader::new(&huge).read::<Buffer>(),
        Err(DecodeError::BadLength(i32::MAX))
    );
    assert_eq!(
        Reader::new(&huge).read::<List<Acl>>(),
        Err(DecodeError::BadLength(i32::MAX))
    );
    assert_eq!(
        Reader::new(&negative).read::<Buffer>(),
        Err(DecodeError::BadLength(-2))
    );
    assert_eq!(
        Reader::new(&negative).read::<List<Acl>>(),
        Ok(List::new(&[]))
    );
}

#[test]
fn the_read_only_byte_is_optional() {
    for (read_only, length) in [(None, 44), (Some(false), 45), (Some(true), 45)] {
        let request = ConnectRequest {
            password: Some(&[1; 16]),
            read_only,
            ..ConnectRequest::default()
        };
        let wire = encoded(request);
        assert_eq!(wire.len(), length);
        assert_eq!(Reader::new(&wire).read(), Ok(request));
    }
}

#[test]
fn a_frame_is_whole_partial_or_refused() {
    assert_eq!(
        split_frame(b"\0\0\0\x02abc", 2),
        Ok(Some((&b"ab"[..], &b"c"[..])))
    );
    assert_eq!(split_frame(b"\0\0\0\x02a", 2), Ok(None));
    assert_eq!(split_frame(b"\0\0\0", 2), Ok(None));
    assert_eq!(
        split_frame(b"\0\0\0\x03", 2),
        Err(DecodeError::BadFrameLength(3))
    );
    assert_eq!(
        split_frame(&[0xff; 4], usize::MAX),
        Err(DecodeError::BadFrameLength(-1))
    );
}

#[test]
fn internal_opcodes_are_unknown() {
    for opcode in [20, -10, 13, 0] {
        assert_eq!(
            Request::decode(opcode, &mut Reader::new(&[0; 64])),
            Err(DecodeError::UnknownOpCode(opcode))
        );
    }
}
