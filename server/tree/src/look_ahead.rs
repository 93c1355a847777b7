//! Reading what the next requests or entries will touch, so that their cache misses overlap. Taken
//! one by one, each would wait for memory alone.

use std::hint::black_box;

use zabra_jute::{Buffer, OpCode};

use crate::Tree;
use crate::entries::{ArchivedStep, Cursor};
use crate::request::Submitted;
use crate::state::State;
use crate::store::Slot;

/// About as many misses as a processor keeps in flight.
pub(crate) const STEPS: usize = 32;
/// A tree with fewer nodes mostly stays in the cache.
const LARGE_TREE_NODES: u64 = 20_000;

/// The nodes to fetch, by slot or by their hash in the index.
#[derive(Default)]
struct Wanted {
    slots: [u32; STEPS],
    slot_count: usize,
    hashes: [u32; STEPS],
    hash_count: usize,
}

impl Wanted {
    #[inline]
    fn add_slot(&mut self, slot: u32) {
        self.slots[self.slot_count] = slot;
        self.slot_count += 1;
    }

    #[inline]
    fn add_hash(&mut self, hash: u32) {
        self.hashes[self.hash_count] = hash;
        self.hash_count += 1;
    }

    /// Each pass follows one link of the chain, so no load waits for another of its pass.
    fn fetch(mut self, state: &State) {
        for index in 0..self.hash_count {
            if let Some(slot) = state.likely_slot(self.hashes[index]) {
                self.add_slot(slot.0);
            }
        }
        let slots = self.slots[..self.slot_count].iter();
        let nodes = slots.filter_map(|&slot| state.arena.get(Slot(slot)));
        let records = nodes
            .clone()
            .map(|node| node.fields().acl ^ node.stamp().version as u32);
        black_box(records.fold(0, u32::wrapping_add));
        let names = nodes.filter_map(|node| node.name().last().copied());
        black_box(names.fold(0, u8::wrapping_add));
    }
}

/// Fetches what the steps at `cursor` will touch.
pub(crate) fn warm(state: &State, mut cursor: Cursor<'_>) -> Option<()> {
    if state.totals.nodes < LARGE_TREE_NODES {
        return None;
    }
    let mut wanted = Wanted::default();
    for step in cursor.steps.by_ref().take(STEPS) {
        match step {
            ArchivedStep::SetData { slot, data_length } => {
                cursor.payload.data(*data_length).ok()?;
                wanted.add_slot(slot.to_native());
            }
            ArchivedStep::Delete { slot } => wanted.add_slot(slot.to_native()),
            ArchivedStep::SetAcl { acl_length, .. } => drop(cursor.payload.bytes(*acl_length)),
            ArchivedStep::Create => {
                let creation = cursor.creations.next()?;
                let name = cursor.payload.bytes(creation.name_length).ok()?;
                cursor.payload.data(creation.data_length).ok()?;
                cursor.payload.bytes(creation.acl_length).ok()?;
                wanted.add_hash(state.hash(Slot(creation.parent.to_native()), name));
            }
            _ => {}
        }
    }
    wanted.fetch(state);
    Some(())
}

/// The path of a setData or delete, which comes first in its body.
#[inline]
fn existing_path(request: &[u8]) -> Buffer<'_> {
    match Submitted::decode(request) {
        Ok(Submitted::Write {
            opcode, mut body, ..
        }) if opcode == OpCode::SetData.code() || opcode == OpCode::Delete.code() => {
            body.read().ok()?
        }
        _ => None,
    }
}

impl Tree {
    /// Fetches the nodes that these requests will look up when they are prepared.
    pub fn foresee<'a>(&self, requests: impl Iterator<Item = &'a [u8]>) {
        let state = &self.state;
        if state.totals.nodes < LARGE_TREE_NODES {
            return;
        }
        let mut wanted = Wanted::default();
        let paths = requests.take(STEPS).map_while(existing_path);
        for (parent, name) in paths.filter_map(|path| state.locate(path)) {
            wanted.add_hash(state.hash(parent, name));
        }
        wanted.fetch(state);
    }
}
