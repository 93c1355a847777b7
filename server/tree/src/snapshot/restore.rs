//! Rebuilding a state from chunks that nothing vouches for.

use zabra_zab::Malformed;

use super::{ArchivedChunk, ArchivedStoredNode, ArchivedSummary};
use crate::archive::Payload;
use crate::state::{BUILT_IN, NewNode, State};
use crate::store::{PAGE_SLOTS, Slot};
use crate::{Lifetime, Tree, acl, archive, look_ahead, path};

/// A state being rebuilt beside the live one. Dropping it abandons the attempt.
pub struct Restore {
    hash_seed: u64,
    state: State,
    /// The digest and node count that the first chunk promised.
    promised: Option<(u64, u64)>,
    /// By number, the key of each ACL. Each counts as a user until the end.
    acls: Vec<u32>,
}

pub(super) fn ensure(condition: bool, complaint: &str) -> Result<(), Malformed> {
    condition.ok_or_else(|| Malformed::new(complaint))
}

impl State {
    /// Inserts a node, unless the result would be a tree that no history leads to.
    pub(super) fn insert_checked(&mut self, new: &NewNode<'_>) -> Result<(), Malformed> {
        ensure(self.arena.get(new.slot).is_none(), "a node appears twice")?;
        if let Some(&(_, parent, name)) = BUILT_IN.get(new.slot.0 as usize) {
            let is_intact = (new.parent, new.name) == (parent, name);
            let is_persistent = new.stat.lifetime == Lifetime::Persistent;
            ensure(
                is_intact && is_persistent,
                "a built-in node is misplaced or not persistent",
            )?;
        }
        if new.slot != Slot::ROOT {
            let parent = self
                .arena
                .get(new.parent)
                .map(|parent| parent.extra().lifetime);
            ensure(parent.is_some(), "a node comes before its parent")?;
            ensure(
                parent.and_then(Lifetime::owner).is_none(),
                "an ephemeral node has a child",
            )?;
            ensure(path::is_valid_name(new.name), "a node's name is invalid")?;
            ensure(
                self.child(new.parent, new.name).is_none(),
                "a node appears twice",
            )?;
        }
        let is_owned = new
            .stat
            .lifetime
            .owner()
            .is_none_or(|id| self.sessions.get(id).is_some());
        ensure(is_owned, "an ephemeral node has no session")?;
        self.insert(new);
        Ok(())
    }

    pub(super) fn check_built_in_nodes(&self) -> Result<(), Malformed> {
        let are_present = BUILT_IN
            .iter()
            .all(|&(slot, ..)| self.arena.get(slot).is_some());
        ensure(are_present, "a built-in node is missing")
    }

    pub(super) fn acquire_checked_acl(&mut self, encoded: &[u8]) -> Result<u32, Malformed> {
        ensure(acl::entries_of(encoded).is_some(), "an ACL is unreadable")?;
        Ok(self.acls.acquire(encoded))
    }
}

/// The parent and name of each node, as far as the payload goes.
fn places<'a>(
    nodes: &[ArchivedStoredNode],
    mut payload: Payload<'a>,
) -> impl Iterator<Item = (Slot, &'a [u8])> {
    nodes.iter().map_while(move |node| {
        let name = payload.bytes(node.name_length).ok()?;
        payload.data(node.data_length).ok()?;
        Some((Slot(node.parent.to_native()), name))
    })
}

impl Restore {
    /// Adds the next chunk of a [`Snapshot`](crate::Snapshot).
    pub fn add_chunk(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (chunk, mut payload) = archive::open::<ArchivedChunk>(bytes)?;
        let is_in_order = chunk.summary.is_some() == self.promised.is_none();
        ensure(is_in_order, "a snapshot's chunks are out of order")?;
        if let Some(summary) = chunk.summary.as_ref() {
            self.start(summary)?;
        }
        let state = &mut self.state;
        for session in chunk.sessions.iter() {
            state.sessions.put(archive::plain(session));
        }
        for encoded in chunk.acls.iter() {
            self.acls.push(state.acquire_checked_acl(encoded)?);
        }
        for (number, node) in chunk.nodes.iter().enumerate() {
            if number.is_multiple_of(look_ahead::STEPS) {
                look_ahead::warm_places(state, places(&chunk.nodes[number..], payload));
            }
            let slot = Slot(node.slot.to_native());
            ensure(
                slot.locate().0 < state.arena.page_count(),
                "a node lies outside the snapshot",
            )?;
            let acl = self.acls.get(node.acl.to_native() as usize);
            let acl = *acl.ok_or_else(|| Malformed::new("a node's ACL is missing"))?;
            let new = NewNode {
                slot,
                parent: Slot(node.parent.to_native()),
                name: payload.bytes(node.name_length)?,
                data: payload.data(node.data_length)?,
                stat: archive::plain(&node.stat),
                acl: state.acls.retain(acl),
            };
            state.insert_checked(&new)?;
        }
        Ok(())
    }

    /// The memory reserved here is in proportion to the list of pages, which really is there.
    fn start(&mut self, summary: &ArchivedSummary) -> Result<(), Malformed> {
        let nodes = summary.nodes.to_native();
        let slots = (summary.page_sizes.len() * PAGE_SLOTS) as u64;
        ensure(
            nodes <= slots,
            "a snapshot promises more nodes than it has room for",
        )?;
        self.state = State::rootless(self.hash_seed, nodes as usize);
        for size in summary.page_sizes.iter() {
            self.state.arena.expect_page(size.to_native());
        }
        self.promised = Some((summary.digest.to_native(), nodes));
        Ok(())
    }
}

impl Tree {
    /// Starts rebuilding a state.
    pub fn begin_restore(&self) -> Restore {
        let hash_seed = self.options.hash_seed;
        Restore {
            hash_seed,
            state: State::rootless(hash_seed, 0),
            promised: None,
            acls: Vec::new(),
        }
    }

    /// Adopts a rebuilt state if it is whole and has the digest it was written with. Otherwise the
    /// tree is left alone.
    pub fn finish_restore(&mut self, restore: Restore) -> Result<(), Malformed> {
        let Restore {
            mut state,
            promised,
            acls,
            ..
        } = restore;
        let (digest, nodes) = promised.ok_or_else(|| Malformed::new("a snapshot has no chunks"))?;
        ensure(
            state.totals.nodes == nodes,
            "a snapshot does not hold the nodes it promised",
        )?;
        ensure(
            state.digest() == digest,
            "a snapshot does not match its digest",
        )?;
        state.check_built_in_nodes()?;
        acls.into_iter().for_each(|key| state.acls.release(key));
        self.discard_prepared();
        self.state = state;
        Ok(())
    }
}
