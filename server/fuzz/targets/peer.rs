//! A peer's stream: the greeting, frames, the messages in them, and the batches, requests and
//! ledgers that those carry. Each is refused, or read as something that encodes to the same.
#![no_main]

use std::fmt::Debug;
use std::iter::{self, Empty};

use bytes::Bytes;
use zabra_fuzz::{Leader, checksum, field, repair, sample_leader, sample_requests, write_seeds};
use zabra_net::{Channel, Error, Frame, FrameReader, Greeting, write_frame};
use zabra_tree::{Entries, SessionId, request};
use zabra_types::{Record, Replay};
use zabra_zab::{
    Committed, Context, Epoch, Malformed, Member, Membership, Message, Notification, Now,
    Preparing, Recovery, ServerId, Settings, StateMachine, Wire, Zxid,
};

const GOLDEN: &str = include_str!("../../../engine/zab/src/golden.txt");
/// The last of the two entries that the golden batch and ledger count.
const GOLDEN_LAST: Zxid = Zxid::new(Epoch(4), 2);
const FRAME_HEADER_BYTES: usize = 12;

/// Validates the tree's batches and applies none: a well-formed entry that does not fit the state
/// is a broken invariant, which stops a server by design.
struct Validator;

impl StateMachine for Validator {
    type Entries = Entries;
    type Snapshot = Empty<Vec<u8>>;
    type Restore = ();

    fn validate(body: Bytes, count: u32) -> Result<Entries, Malformed> {
        Entries::validate(body, count)
    }

    fn prepare(&mut self, _: &[u8], _: &mut Preparing<'_>) {}
    fn prepared_bytes(&self) -> usize {
        0
    }
    fn seal(&mut self) -> Vec<u8> {
        Vec::new()
    }
    fn discard_prepared(&mut self) {}
    fn apply(&mut self, _: &Entries, _: &Committed<'_>) {}
    fn digest(&self) -> u64 {
        0
    }
    fn size_bytes(&self) -> u64 {
        0
    }
    fn snapshot(&mut self) -> Self::Snapshot {
        iter::empty()
    }
    fn begin_restore(&self) {}
    fn restore_chunk((): &mut (), _: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }
    fn finish_restore(&mut self, (): (), _: Zxid) -> Result<(), Malformed> {
        Ok(())
    }
    fn poll(&mut self, _: &mut Context<'_>) {}
}

fn stream(write_head: impl FnOnce(&mut Vec<u8>) -> Bytes) -> Vec<u8> {
    let mut stream = Greeting {
        channel: Channel::Quorum,
        server: 1,
    }
    .encode();
    let bulk = write_frame(&mut stream, write_head);
    [&stream[..], &bulk].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let lines = GOLDEN.lines().filter_map(|line| line.split_once(' '));
    let golden: Vec<_> = lines.map(|(_, it)| hex::decode(it).unwrap()).collect();
    let [batch, ledger, heads @ ..] = &golden[..] else {
        panic!("the golden file is empty")
    };
    let trailer = &batch[field(batch, batch.len() - 4).unwrap() as usize..batch.len() - 4];
    let forward = |requests: Vec<u8>| Message::Forward {
        boot: 1,
        first_sequence: 1,
        count: 1,
        requests: requests.into(),
    };
    let mut messages = vec![Message::SnapshotChunk(ledger.clone().into())];
    let mut batches = vec![Leader::default().commit()];
    for (before, pair) in sample_requests().windows(2).enumerate() {
        let mut leader = sample_leader(before);
        pair.iter().for_each(|request| leader.propose(*request));
        batches.push(leader.commit());
    }
    for body in batches {
        let payload = [&body, trailer, &(body.len() as u32).to_le_bytes()].concat();
        messages.push(Message::Proposal {
            previous: Zxid::ZERO,
            last: GOLDEN_LAST,
            committed: Zxid::ZERO,
            payload: payload.into(),
        });
    }
    let (mut resume, mut write) = (Vec::new(), Vec::new());
    request::resume_session(&mut resume, SessionId(0), [9; 16], 4000);
    let delete = b"\0\0\0\x02/a\xff\xff\xff\xff";
    let (generation, identities) = (zabra_tree::Generation::FIRST, Leader::default().identities);
    request::write(&mut write, SessionId(0), generation, &identities, 2, delete);
    messages.extend([resume, write].map(forward));
    let plain = heads.iter().map(|head| {
        stream(|out| {
            out.extend(head);
            Bytes::new()
        })
    });
    let carrying = messages.into_iter().map(|it| stream(|out| it.encode(out)));
    plain.chain(carrying).collect()
}

fn repair_checksums(stream: &mut [u8]) -> Option<()> {
    let covered = Greeting::BYTES - 4;
    repair(stream, covered, checksum(stream.get(..covered)?))?;
    let mut rest = &mut stream[Greeting::BYTES..];
    loop {
        let size = FRAME_HEADER_BYTES + field(rest, 0)? as usize + field(rest, 4)? as usize;
        let frame = rest.split_off_mut(..size)?;
        repair(
            frame,
            8,
            checksum(&[&frame[..8], &frame[FRAME_HEADER_BYTES..]].concat()),
        )?;
    }
}

/// The frames before the first error, when the bytes arrive in pieces of this size.
fn frames(stream: &[u8], piece_bytes: usize) -> (Vec<Frame>, Result<(), Error>) {
    let (mut reader, mut frames, mut greeted) = (FrameReader::new(1 << 16), Vec::new(), false);
    let end = stream.chunks(piece_bytes).try_for_each(|piece| {
        reader.push(piece);
        greeted = greeted || reader.greeting(Channel::Quorum)?.is_some();
        while greeted && let Some(frame) = reader.frame()? {
            frames.push(frame);
        }
        Ok(())
    });
    (frames, end)
}

fn decode<M: Wire + Clone + Debug + PartialEq>(frame: &Frame) -> Option<M> {
    let (message, mut head) = (M::decode(&frame.head, frame.bulk.clone()).ok()?, Vec::new());
    let bulk = message.clone().encode(&mut head);
    assert_eq!(M::decode(&head, bulk).as_ref(), Ok(&message));
    Some(message)
}

fn take(message: Message, replica: &mut Recovery<Validator>) -> Result<(), Malformed> {
    match message {
        Message::Proposal {
            previous,
            last,
            payload,
            ..
        } => replica.apply(Record {
            previous,
            last,
            payload,
        })?,
        Message::SnapshotChunk(ledger) => {
            replica.begin_snapshot(GOLDEN_LAST);
            replica.snapshot_chunk(&ledger)?;
            replica.finish_snapshot()?;
        }
        Message::Forward { requests, .. } => {
            let mut leader = sample_leader(8);
            leader.submit(|out| out.extend(requests));
            leader.finish();
        }
        _ => {}
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(init: write_seeds(seeds), |input: &[u8]| {
    let mut stream = input.to_vec();
    repair_checksums(&mut stream);
    let whole = frames(&stream, usize::MAX);
    assert_eq!(frames(&stream, 23), whole);

    let members = vec![Member::participant(ServerId(1))];
    let mut settings = Settings::new(ServerId(1), Membership { version: Zxid::ZERO, members });
    settings.reconfig_enabled = true;
    let mut replica = Recovery::new(settings, Validator, 1, Now::default());
    for frame in &whole.0 {
        decode::<Notification>(frame);
        let _taken_or_refused = decode(frame).map(|message| take(message, &mut replica));
    }
});
