//! A small state machine for testing the engine alone, and its clients.

mod clients;

use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes};
use fastrand::Rng;
use zabra_zab::{
    Committed, Context, Malformed, Member, Membership, Preparing, ServerId, StateMachine, Zxid,
};

use crate::agenda::mix;
use crate::shape::weigh;
pub use clients::JournalClients;

/// How many digests the state holds, which gives snapshots several chunks.
const DIGESTS_KEPT: usize = 40;
/// The leader adds an entry of its own after this many others.
const DECISION_INTERVAL: u64 = 23;
/// Among a request's voters, this bit stands for no server but asks for groups and weights.
const WEIGHTED: u32 = 1;

/// A request, named by its place in the stream of one origin. Stream zero is a leader's decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Request {
    stream: u64,
    sequence: u64,
    /// If not zero, it asks for the membership in which the servers with these bits vote.
    voters: u32,
}

impl Request {
    fn write(self, padding: usize, bytes: &mut Vec<u8>) {
        bytes.put_u64_le(self.stream);
        bytes.put_u64_le(self.sequence);
        bytes.put_u32_le(self.voters);
        bytes.put_u32_le(padding as u32);
        bytes.put_bytes(0xab, padding);
    }

    fn read(bytes: &mut &[u8]) -> Request {
        let (stream, sequence) = (bytes.get_u64_le(), bytes.get_u64_le());
        let (voters, padding) = (bytes.get_u32_le(), bytes.get_u32_le());
        bytes.advance(padding as usize);
        Request {
            stream,
            sequence,
            voters,
        }
    }

    fn membership(self) -> Option<Membership> {
        let ids = (1..u64::from(u32::BITS)).filter(|id| self.voters >> id & 1 == 1);
        let mut membership = Membership {
            version: Zxid::ZERO,
            members: ids.map(ServerId).map(Member::participant).collect(),
        };
        if self.voters & WEIGHTED != 0 {
            weigh(
                &mut membership,
                &mut Rng::with_seed(mix(self.stream, self.sequence)),
            );
        }
        (!membership.members.is_empty()).then_some(membership)
    }

    fn digest_after(self, before: u64, zxid: Zxid) -> u64 {
        [self.stream, self.sequence, zxid.0]
            .into_iter()
            .fold(before, mix)
    }
}

/// What a journal tells its server's clients.
#[derive(Debug)]
enum Notice {
    Applied {
        zxid: Zxid,
        request: Request,
        is_local: bool,
    },
    Restored,
}

/// A running hash of requests. Each entry carries the hash that its leader foresaw, so applying
/// one on any other state than it was prepared on panics.
#[derive(Debug, Default)]
pub struct Journal {
    digests: VecDeque<u64>,
    /// The hash after all prepared entries.
    foreseen: Option<u64>,
    open: Vec<u8>,
    since_decision: u64,
    notices: Vec<Notice>,
}

impl StateMachine for Journal {
    type Entries = Bytes;
    type Snapshot = std::vec::IntoIter<Vec<u8>>;
    type Restore = VecDeque<u64>;

    fn prepare(&mut self, request: &[u8], preparing: &mut Preparing<'_>) {
        let before = self.foreseen.unwrap_or(self.digest());
        let parsed = Request::read(&mut &*request);
        if let Some(Err(refusal)) = parsed.membership().map(|next| preparing.reconfigure(next)) {
            tracing::debug!("{refusal}");
        }
        let after = parsed.digest_after(before, preparing.zxid);
        self.foreseen = Some(after);
        self.open.put_slice(request);
        self.open.put_u64_le(after);
        self.since_decision += 1;
    }

    fn prepared_bytes(&self) -> usize {
        self.open.len()
    }

    fn seal(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.open)
    }

    fn discard_prepared(&mut self) {
        self.foreseen = None;
    }

    fn validate(body: Bytes, _: u32) -> Result<Bytes, Malformed> {
        Ok(body)
    }

    fn apply(&mut self, entries: &Bytes, batch: &Committed<'_>) {
        let (mut rest, mut zxid) = (&entries[..], batch.first_zxid);
        for run in batch.runs {
            for _ in 0..run.count {
                let request = Request::read(&mut rest);
                let digest = request.digest_after(self.digest(), zxid);
                assert_eq!(
                    digest,
                    rest.get_u64_le(),
                    "{zxid:?} was prepared on another state"
                );
                if self.digests.len() == DIGESTS_KEPT {
                    self.digests.pop_front();
                }
                self.digests.push_back(digest);
                self.notices.push(Notice::Applied {
                    zxid,
                    request,
                    is_local: batch.is_local(run),
                });
                zxid = zxid.plus(1);
            }
        }
        assert!(rest.is_empty(), "the runs cover every entry");
    }

    fn digest(&self) -> u64 {
        self.digests.back().copied().unwrap_or_default()
    }

    fn size_bytes(&self) -> u64 {
        8 * self.digests.len() as u64
    }

    fn snapshot(&mut self) -> Self::Snapshot {
        let chunk = |digests: &[u64]| digests.iter().flat_map(|it| it.to_le_bytes()).collect();
        let chunks: Vec<_> = self
            .digests
            .make_contiguous()
            .chunks(12)
            .map(chunk)
            .collect();
        chunks.into_iter()
    }

    fn begin_restore(&self) -> Self::Restore {
        VecDeque::new()
    }

    fn restore_chunk(restore: &mut Self::Restore, chunk: &[u8]) -> Result<(), Malformed> {
        restore.extend(chunk.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        Ok(())
    }

    fn finish_restore(&mut self, restore: Self::Restore, _: Zxid) -> Result<(), Malformed> {
        self.digests = restore;
        self.notices.push(Notice::Restored);
        Ok(())
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if self.since_decision >= DECISION_INTERVAL
            && let Some(leading) = context.leading()
        {
            self.since_decision = 0;
            leading.decide(|bytes| Request::default().write(0, bytes));
        }
    }
}
