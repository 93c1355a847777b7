//! A counter. The leader turns each request to add into an entry that holds the new total.

use std::{iter, mem};

use zabra_engine::{Bytes, Committed, Context, Malformed, Preparing, StateMachine, Zxid};

#[derive(Default)]
pub(crate) struct Counter {
    pub(crate) total: u64,
    /// The total once every prepared entry has been applied.
    prepared: Option<u64>,
    batch: Vec<u8>,
}

fn number(bytes: &[u8]) -> Result<u64, Malformed> {
    bytes
        .try_into()
        .map(u64::from_le_bytes)
        .map_err(Malformed::new)
}

impl StateMachine for Counter {
    type Entries = Vec<u64>;
    type Snapshot = iter::Once<Vec<u8>>;
    type Restore = Option<u64>;

    fn prepare(&mut self, request: &[u8], _: &mut Preparing<'_>) {
        let total = self.prepared.get_or_insert(self.total);
        *total = total.wrapping_add(number(request).unwrap_or(0));
        self.batch.extend(total.to_le_bytes());
    }

    fn prepared_bytes(&self) -> usize {
        self.batch.len()
    }

    fn seal(&mut self) -> Vec<u8> {
        mem::take(&mut self.batch)
    }

    fn discard_prepared(&mut self) {
        self.prepared = None;
        self.batch.clear();
    }

    fn validate(body: Bytes, count: u32) -> Result<Vec<u64>, Malformed> {
        if body.len() != 8 * count as usize {
            return Err(Malformed::new("the batch does not hold that many totals"));
        }
        body.chunks(8).map(number).collect()
    }

    fn apply(&mut self, totals: &Vec<u64>, _: &Committed<'_>) {
        self.total = totals.last().copied().unwrap_or(self.total);
    }

    fn digest(&self) -> u64 {
        self.total
    }

    fn size_bytes(&self) -> u64 {
        8
    }

    fn snapshot(&mut self) -> Self::Snapshot {
        iter::once(self.total.to_le_bytes().to_vec())
    }

    fn begin_restore(&self) -> Option<u64> {
        None
    }

    fn restore_chunk(restore: &mut Option<u64>, chunk: &[u8]) -> Result<(), Malformed> {
        *restore = Some(number(chunk)?);
        Ok(())
    }

    fn finish_restore(&mut self, restore: Option<u64>, _: Zxid) -> Result<(), Malformed> {
        self.total = restore.ok_or_else(|| Malformed::new("the snapshot is empty"))?;
        Ok(())
    }

    fn poll(&mut self, _: &mut Context<'_>) {}
}
