//! The greeting and frames: their exact bytes, and what is refused.

use bytes::Bytes;
use zabra_net::{Channel, Error, Frame, FrameReader, Greeting, write_frame};

const GREETING: Greeting = Greeting {
    channel: Channel::Quorum,
    server: 0x0102,
};

/// Appends CRC32C, worked out bit by bit so that it does not rest on the code under test.
fn with_checksum(prefix: &[u8], rest: &[u8]) -> Vec<u8> {
    let sum = !prefix.iter().chain(rest).fold(!0u32, |sum, byte| {
        (0..8).fold(sum ^ u32::from(*byte), |sum, _| {
            (sum >> 1) ^ ((sum & 1) * 0x82f6_3b78)
        })
    });
    [prefix, &sum.to_le_bytes(), rest].concat()
}

fn framed(head: &[u8], bulk: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let bulk = write_frame(&mut bytes, |out| {
        out.extend(head);
        Bytes::copy_from_slice(bulk)
    });
    [&bytes[..], &bulk].concat()
}

fn reader_of(bytes: &[u8]) -> FrameReader {
    let mut reader = FrameReader::new(1 << 16);
    reader.push(bytes);
    reader
}

#[test]
fn version_one_has_these_bytes() {
    assert_eq!(
        with_checksum(b"123456789", b"")[9..],
        0xe306_9283u32.to_le_bytes()
    );
    assert_eq!(
        GREETING.encode(),
        with_checksum(b"ZABRAPER\x01\0\x01\0\x02\x02\x01\0\0\0\0\0\0", b"")
    );
    assert_eq!(
        framed(b"head", b"bulky"),
        with_checksum(b"\x04\0\0\0\x05\0\0\0", b"headbulky")
    );
}

#[test]
fn a_greeting_is_taken_if_the_versions_overlap() {
    let offering = |oldest: u8, newest: u8| {
        let fields = [oldest, 0, newest, 0, 2, 2, 1, 0, 0, 0, 0, 0, 0];
        reader_of(&with_checksum(&[b"ZABRAPER", &fields[..]].concat(), b""))
            .greeting(Channel::Quorum)
    };
    assert_eq!(offering(1, 7), Ok(Some(GREETING)));
    assert_eq!(offering(2, 7), Err(Error::Version(2, 7)));
    assert_eq!(offering(0, 0), Err(Error::Version(0, 0)));
}

#[test]
fn a_zookeeper_peer_or_the_wrong_port_is_named() {
    let zookeeper_vote = (-65_536i64).to_be_bytes();
    assert_eq!(
        reader_of(&zookeeper_vote).greeting(Channel::Election),
        Err(Error::Stranger)
    );
    assert_eq!(
        reader_of(&GREETING.encode()).greeting(Channel::Election),
        Err(Error::Channel)
    );
}

#[test]
fn an_oversized_frame_is_refused_at_its_header() {
    assert_eq!(
        reader_of(&[0xff; 12]).frame(),
        Err(Error::Oversized(12 + 2 * u64::from(u32::MAX)))
    );
    assert!(
        reader_of(&framed(b"", &[0; (1 << 16) - 12]))
            .frame()
            .unwrap()
            .is_some()
    );
    assert_eq!(
        reader_of(&framed(b"x", &[0; (1 << 16) - 12])).frame(),
        Err(Error::Oversized((1 << 16) + 1))
    );
}

#[test]
fn no_flipped_bit_passes() {
    let flips = |bytes: Vec<u8>| {
        (0..bytes.len() * 8).map(move |bit| {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            reader_of(&damaged)
        })
    };
    for mut reader in flips(GREETING.encode()) {
        assert!(reader.greeting(Channel::Quorum).is_err());
    }
    for mut reader in flips(framed(b"head", b"bulk")) {
        assert!(!matches!(reader.frame(), Ok(Some(_))));
    }
}

#[test]
fn frames_survive_any_cutting_of_the_stream() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut part = |limit| {
            (0..random.usize(..limit))
                .map(|_| random.u8(..))
                .collect::<Bytes>()
        };
        let sent: Vec<_> = (0..8)
            .map(|_| Frame {
                head: part(40),
                bulk: part(600),
            })
            .collect();
        let mut stream = GREETING.encode();
        stream.extend(
            sent.iter()
                .flat_map(|frame| framed(&frame.head, &frame.bulk)),
        );

        let (mut reader, mut greeting, mut received) = (reader_of(b""), None, Vec::new());
        for piece in stream.chunks(seed as usize * 3 + 1) {
            reader.push(piece);
            greeting = greeting.or_else(|| reader.greeting(Channel::Quorum).unwrap());
            while greeting.is_some()
                && let Some(frame) = reader.frame().unwrap()
            {
                received.push(frame);
            }
        }
        assert_eq!((greeting, received), (Some(GREETING), sent), "seed {seed}");
    }
}
