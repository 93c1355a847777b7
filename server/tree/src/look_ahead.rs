//! Reading what the next entries will touch, so that their cache misses overlap. Applied one by
//! one, each entry would wait for memory alone.

use std::hint::black_box;

use crate::entries::{ArchivedStep, Cursor};
use crate::state::State;
use crate::store::Slot;

/// About as many misses as a processor keeps in flight.
pub(crate) const STEPS: usize = 32;

/// Brings the nodes and index groups of the steps at `cursor` into the cache.
pub(crate) fn warm(state: &State, mut cursor: Cursor<'_>) -> Option<()> {
    let (mut hashes, mut creations, mut sum) = ([0; STEPS], 0, 0);
    let mut touch = |slot: u32| {
        sum ^= state
            .arena
            .get(Slot(slot))
            .map_or(0, |node| node.fields().version)
    };
    for step in cursor.steps.by_ref().take(STEPS) {
        match step {
            ArchivedStep::SetData { slot, data_length } => {
                cursor.payload.data(*data_length).ok()?;
                touch(slot.to_native());
            }
            ArchivedStep::Delete { slot } => touch(slot.to_native()),
            ArchivedStep::SetAcl { acl_length, .. } => drop(cursor.payload.bytes(*acl_length)),
            ArchivedStep::Create => {
                let creation = cursor.creations.next()?;
                let name = cursor.payload.bytes(creation.name_length).ok()?;
                cursor.payload.data(creation.data_length).ok()?;
                cursor.payload.bytes(creation.acl_length).ok()?;
                hashes[creations] = state.hash(Slot(creation.parent.to_native()), name);
                creations += 1;
            }
            _ => {}
        }
    }
    let listed = hashes[..creations]
        .iter()
        .filter(|&&hash| state.is_hash_in_use(hash));
    black_box((sum, listed.count()));
    Some(())
}
