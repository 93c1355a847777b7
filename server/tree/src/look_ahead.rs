//! Fetching what the next reads, requests or entries will touch, so that their cache misses
//! overlap. Taken one by one, each would wait for memory alone.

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
const CACHE_LINE_BYTES: usize = 64;
/// Past these, the processor fetches ahead by itself.
const DATA_LINES: usize = 4;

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
    fn fetch(mut self, state: &State, with_data: bool) {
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
        let names = nodes.clone().filter_map(|node| node.name().last().copied());
        black_box(names.fold(0, u8::wrapping_add));
        for data in nodes.filter(|_| with_data).filter_map(|node| node.data()) {
            let lines = data
                .iter()
                .step_by(CACHE_LINE_BYTES)
                .take(DATA_LINES)
                .chain(data.last());
            black_box(lines.copied().fold(0, u8::wrapping_add));
        }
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
    wanted.fetch(state, false);
    Some(())
}

/// Fetches the places in the index where these nodes will go.
pub(crate) fn warm_places<'a>(state: &State, nodes: impl Iterator<Item = (Slot, &'a [u8])>) {
    let mut wanted = Wanted::default();
    for (parent, name) in nodes.take(STEPS) {
        wanted.add_hash(state.hash(parent, name));
    }
    wanted.fetch(state, false);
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
        if self.state.totals.nodes >= LARGE_TREE_NODES {
            self.look_up(requests.map_while(existing_path), false);
        }
    }

    /// Fetches the nodes that reads of the first of these paths will need. Returns how many reads
    /// may pass before it is called again.
    #[inline]
    pub fn foresee_reads<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> usize {
        if self.state.totals.nodes < LARGE_TREE_NODES {
            return STEPS;
        }
        self.look_up(paths, true)
    }

    fn look_up<'a>(&self, paths: impl Iterator<Item = &'a [u8]>, with_data: bool) -> usize {
        let (state, mut wanted, mut count) = (&self.state, Wanted::default(), 0);
        for path in paths.take(STEPS) {
            count += 1;
            if let Some((parent, name)) = state.locate(path) {
                wanted.add_hash(state.hash(parent, name));
            }
        }
        wanted.fetch(state, with_data);
        count
    }
}
