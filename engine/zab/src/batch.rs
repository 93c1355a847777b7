//! A batch's bytes: the state machine's body, the engine's trailer, and the body's length.

use rkyv::{Archive, Deserialize, Serialize};
use zabra_types::Record;

use crate::{Malformed, Membership, Run, StateMachine, Zxid, archived};

/// Tells ensembles apart. Drawn by the leader that proposes the first entry.
pub(crate) type EnsembleId = u64;

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(crate) struct Trailer {
    pub(crate) ensemble: EnsembleId,
    pub(crate) first: Zxid,
    pub(crate) wall_ms: i64,
    pub(crate) runs: Vec<Run>,
    pub(crate) membership: Option<Membership>,
}

impl Trailer {
    /// Finishes `body` as the batch that follows `previous` and ends at `last`.
    pub(crate) fn seal(&self, mut body: Vec<u8>, previous: Zxid, last: Zxid) -> Record {
        let body_length = u32::try_from(body.len()).expect("a batch is smaller than 4 GiB");
        archived::append(self, &mut body);
        body.extend_from_slice(&body_length.to_le_bytes());
        Record {
            previous,
            last,
            payload: body.into(),
        }
    }
}

/// A batch whose bytes have been validated.
pub(crate) struct Batch<M: StateMachine> {
    pub(crate) record: Record,
    pub(crate) trailer: Trailer,
    pub(crate) entries: M::Entries,
    pub(crate) count: u32,
}

impl<M: StateMachine> Batch<M> {
    pub(crate) fn decode(record: Record) -> Result<Batch<M>, Malformed> {
        let malformed = |what| Malformed(format!("batch {} {what}", record.last));
        let (body, trailer) = (record.payload.split_last_chunk())
            .and_then(|(rest, length)| rest.split_at_checked(u32::from_le_bytes(*length) as usize))
            .ok_or_else(|| malformed("is truncated"))?;
        let trailer: Trailer = archived::read(trailer)?;

        let first = trailer.first;
        let starts_epoch = first.epoch() > record.previous.epoch() && first.counter() == 1;
        let continues_epoch = first.epoch() == record.previous.epoch()
            && record.previous.counter().checked_add(1) == Some(first.counter());
        if !starts_epoch && !continues_epoch {
            return Err(malformed("does not follow the one before it"));
        }
        let count: u64 = trailer.runs.iter().map(|run| u64::from(run.count)).sum();
        let sequences_fit = trailer
            .runs
            .iter()
            .all(|run| run.first_sequence < u64::MAX / 2);
        let spans_its_entries = record.last.epoch() == first.epoch()
            && record.last >= first
            && record.last.0 - first.0 + 1 == count;
        if !spans_its_entries || !sequences_fit {
            return Err(malformed("miscounts its entries"));
        }

        let count = count as u32;
        let entries = M::validate(record.payload.slice(..body.len()), count)?;
        Ok(Batch {
            record,
            trailer,
            entries,
            count,
        })
    }
}
