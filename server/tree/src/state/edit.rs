//! The few ways in which nodes change. Each keeps the links, indexes, totals and digest in step.

use zabra_jute::Buffer;

use super::{NOTABLE_CREATIONS, NewNode, State, digest};
use crate::Lifetime;
use crate::model::next_version;
use crate::store::{Extra, Fields, NodeRef, Nodes, Slot, Stamp};

impl State {
    /// The node that an entry names.
    #[inline]
    pub(crate) fn named(&self, slot: Slot) -> NodeRef<'_> {
        self.arena
            .get(slot)
            .expect("an entry names a node that this server does not have")
    }

    /// Stores a node as its parent's last child. The parent's Stat is left alone.
    #[inline]
    pub(crate) fn insert(&mut self, new: &NewNode<'_>) {
        let NewNode {
            slot, parent, stat, ..
        } = *new;
        let (previous, next) = match slot {
            Slot::ROOT => (slot, slot),
            _ => self.link(slot, parent),
        };
        let fields = Fields {
            czxid: stat.czxid,
            ctime: stat.ctime,
            parent,
            next,
            previous,
            acl: new.acl,
        };
        self.arena.insert(slot, fields, new.name, new.data);
        let stamp = Stamp {
            mzxid: stat.mzxid,
            mtime: stat.mtime,
            version: stat.version,
        };
        if stamp != fields.first_stamp() {
            self.arena
                .revise(slot, digest::new_revision(stamp, new.data));
        }
        self.note_data_length(new.data);
        let extra = Extra {
            lifetime: stat.lifetime,
            pzxid_offset: stat.pzxid.wrapping_sub(stat.czxid),
            creations: stat.creations,
            aversion: stat.aversion,
            ..Extra::default()
        };
        if extra != Extra::default() {
            *self.arena.extra_mut(slot) = extra;
            self.track(slot, stat.lifetime);
            self.note_counter(slot, stat.creations);
        }
        if slot != Slot::ROOT {
            self.index.insert(self.hash(parent, new.name), slot.0);
        }
        self.account(slot, u64::wrapping_add);
    }

    /// Removes a childless node. The parent's Stat is left alone.
    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) {
        let node = self.named(slot);
        let (fields, extra) = (*node.fields(), *node.extra());
        let hash = self.hash(fields.parent, node.name());
        assert!(
            extra.children == 0,
            "an entry deletes a node that has children"
        );
        self.account(slot, u64::wrapping_sub);
        match extra.lifetime {
            Lifetime::Persistent => false,
            Lifetime::Ephemeral(owner) => self.ephemerals.remove(&(owner, slot)),
            Lifetime::Container | Lifetime::Ttl(_) => self.reapable.remove(&slot),
        };
        if extra.creations >= NOTABLE_CREATIONS {
            self.busy_parents.remove(&slot);
        }
        self.index.remove(hash, slot.0);
        self.trail.get_mut().forget(slot);
        self.acls.release(fields.acl);
        self.arena.fields_mut(fields.previous).next = fields.next;
        self.arena.fields_mut(fields.next).previous = fields.previous;
        let parent = self.arena.extra_mut(fields.parent);
        parent.children -= 1;
        if parent.first_child == slot {
            parent.first_child = fields.next;
        }
        self.arena.remove(slot);
    }

    /// Points the parent and the siblings at `slot`, and returns its neighbours.
    #[inline]
    fn link(&mut self, slot: Slot, parent: Slot) -> (Slot, Slot) {
        let path_length = self.path_length(self.named(parent)) as u32;
        let extra = self.arena.extra_mut(parent);
        extra.children += 1;
        if extra.children == 1 {
            (extra.first_child, extra.path_length) = (slot, path_length);
            return (slot, slot);
        }
        let first = extra.first_child;
        let last = std::mem::replace(&mut self.arena.fields_mut(first).previous, slot);
        self.arena.fields_mut(last).next = slot;
        (last, first)
    }

    fn track(&mut self, slot: Slot, lifetime: Lifetime) {
        match lifetime {
            Lifetime::Persistent => false,
            Lifetime::Ephemeral(owner) => self.ephemerals.insert((owner, slot)),
            Lifetime::Container | Lifetime::Ttl(_) => self.reapable.insert(slot),
        };
    }

    #[inline]
    fn note_data_length(&mut self, data: Buffer<'_>) {
        self.longest_data = self.longest_data.max(data.map_or(0, <[u8]>::len));
    }

    fn note_counter(&mut self, slot: Slot, creations: i32) {
        if creations >= NOTABLE_CREATIONS {
            self.busy_parents.insert(slot);
        } else {
            self.highest_quiet_counter = self.highest_quiet_counter.max(creations);
        }
    }

    /// Adds a node to the totals and the digest, or subtracts it.
    #[inline]
    fn account(&mut self, slot: Slot, combine: impl Fn(u64, u64) -> u64) {
        let node = self.arena.node(slot);
        let path_length = self.path_length(node);
        self.node_digest.0 = combine(self.node_digest.0, digest::node(node, self.acl(node)));
        let totals = &mut self.totals;
        totals.nodes = combine(totals.nodes, 1);
        totals.name_bytes = combine(totals.name_bytes, node.name().len() as u64);
        totals.path_bytes = combine(totals.path_bytes, path_length as u64);
        totals.data_bytes = combine(totals.data_bytes, node.data_length() as u64);
    }

    /// Records in a parent's Stat that `zxid` created or deleted a child.
    #[inline]
    pub(crate) fn children_changed(&mut self, slot: Slot, zxid: i64, created: bool) {
        let node = self.arena.node(slot);
        let czxid = node.fields().czxid;
        self.node_digest -= digest::parenthood(node);
        let extra = self.arena.extra_mut(slot);
        extra.pzxid_offset = zxid.wrapping_sub(czxid);
        extra.creations = extra.creations.saturating_add(created.into());
        let creations = extra.creations;
        self.node_digest += digest::parenthood(self.arena.node(slot));
        if creations <= NOTABLE_CREATIONS {
            self.note_counter(slot, creations);
        }
    }

    /// Replaces the data, and the stamp with what `restamp` makes of it. Returns the growth.
    #[inline]
    pub(crate) fn set_data(
        &mut self,
        slot: Slot,
        data: Buffer<'_>,
        restamp: impl FnOnce(Stamp) -> Stamp,
    ) -> i64 {
        let old = self.named(slot);
        let growth = data.map_or(0, <[u8]>::len) as i64 - old.data_length() as i64;
        let old = digest::revision_of(old);
        let new = digest::new_revision(restamp(old.stamp), data);
        self.arena.set_data(slot, data, new);
        self.node_digest += digest::data(slot, new).wrapping_sub(digest::data(slot, old));
        self.note_data_length(data);
        self.totals.data_bytes = self.totals.data_bytes.wrapping_add_signed(growth);
        growth
    }

    pub(crate) fn set_acl(&mut self, slot: Slot, encoded: &[u8]) {
        let term = |state: &State| digest::access(state.named(slot), state.acl(state.named(slot)));
        let old_term = term(self);
        let key = self.acls.acquire(encoded);
        let old_key = std::mem::replace(&mut self.arena.fields_mut(slot).acl, key);
        self.acls.release(old_key);
        let extra = self.arena.extra_mut(slot);
        extra.aversion = next_version(extra.aversion);
        self.node_digest += term(self).wrapping_sub(old_term);
    }
}
