//! The few ways in which nodes change. Each keeps the links, indexes, totals and digest in step.

use zabra_jute::Buffer;

use super::{NOTABLE_CREATIONS, NewNode, State, digest};
use crate::Lifetime;
use crate::model::next_version;
use crate::store::{Extra, Fields, NodeRef, Nodes, Slot, Stamp};

const UNKNOWN_NODE: &str = "an entry names a node that this server does not have";

impl State {
    /// The node that an entry names.
    #[inline]
    pub(crate) fn named(&self, slot: Slot) -> NodeRef<'_> {
        self.arena.get(slot).expect(UNKNOWN_NODE)
    }

    /// Stores a node as its parent's last child. The parent's Stat is left alone.
    #[inline]
    pub(crate) fn insert(&mut self, new: &NewNode<'_>) {
        let NewNode {
            slot, parent, stat, ..
        } = *new;
        let ((previous, next), path_length) = match slot {
            Slot::ROOT => ((slot, slot), 0),
            _ => {
                self.index.insert(self.hash(parent, new.name), slot.0);
                let (neighbours, parent_path_length) = self.link(slot, parent);
                (neighbours, parent_path_length + 1 + new.name.len())
            }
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
        let revision = digest::new_revision(stamp, new.data);
        if stamp != fields.first_stamp() {
            self.arena.revise(slot, revision);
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
        let acl = self.acls.get(new.acl);
        self.node_digest += digest::node(slot, (&fields, revision, &extra), new.name, acl);
        self.totals
            .count(path_length, new.name, new.data, u64::wrapping_add);
    }

    /// Removes a childless node. The parent's Stat is left alone.
    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) {
        let node = self.arena.get(slot).expect(UNKNOWN_NODE);
        let (fields, extra) = (*node.fields(), *node.extra());
        let hash = self.hash(fields.parent, node.name());
        assert!(
            extra.children == 0,
            "an entry deletes a node that has children"
        );
        let records = (&fields, digest::revision_of(node), &extra);
        self.node_digest -= digest::node(slot, records, node.name(), self.acls.get(fields.acl));
        let path_length = self.path_length(node);
        self.totals
            .count(path_length, node.name(), node.data(), u64::wrapping_sub);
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

    /// Points the parent and the siblings at `slot`. Returns its neighbours, and the length of the
    /// parent's path.
    #[inline]
    fn link(&mut self, slot: Slot, parent: Slot) -> ((Slot, Slot), usize) {
        let node = self.named(parent);
        if node.extra().children == 0 {
            let path_length = self.path_length(node);
            let extra = self.arena.extra_mut(parent);
            (extra.children, extra.first_child) = (1, slot);
            extra.path_length = path_length as u32;
            return ((slot, slot), path_length);
        }
        let extra = self.arena.extra_mut(parent);
        extra.children += 1;
        let (first, path_length) = (extra.first_child, extra.path_length as usize);
        let last = std::mem::replace(&mut self.arena.fields_mut(first).previous, slot);
        self.arena.fields_mut(last).next = slot;
        ((last, first), path_length)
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

    /// Records in a parent's Stat that `zxid` created or deleted a child.
    #[inline]
    pub(crate) fn children_changed(&mut self, slot: Slot, zxid: i64, created: bool) {
        let czxid = self.arena.node(slot).fields().czxid;
        let extra = self.arena.extra_mut(slot);
        self.node_digest -= digest::parenthood(slot, extra);
        extra.pzxid_offset = zxid.wrapping_sub(czxid);
        extra.creations = extra.creations.saturating_add(created.into());
        self.node_digest += digest::parenthood(slot, extra);
        let creations = extra.creations;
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
        let term = |state: &State| {
            let node = state.named(slot);
            digest::access(slot, node.extra(), state.acl(node))
        };
        let old_term = term(self);
        let key = self.acls.acquire(encoded);
        let old_key = std::mem::replace(&mut self.arena.fields_mut(slot).acl, key);
        self.acls.release(old_key);
        let extra = self.arena.extra_mut(slot);
        extra.aversion = next_version(extra.aversion);
        self.node_digest += term(self).wrapping_sub(old_term);
    }
}
