//! The nodes that uncommitted entries create, by parent and name.

use std::collections::BTreeSet;

use hashbrown::HashTable;
use zabra_zab::Zxid;

use super::ring::Ring;
use crate::SessionId;
use crate::store::{Slot, scatter};

/// Where a node is: its parent and name, and the state's hash of the two.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub(super) parent: Slot,
    pub(super) name: &'a [u8],
    pub(super) hash: u32,
}

struct Birth {
    zxid: Zxid,
    slot: Slot,
    parent: Slot,
    hash: u32,
    name_length: u32,
    /// Counted from the first name ever kept.
    name_start: usize,
    /// The earlier birth with this key, whose node has been deleted.
    replaced: Option<u32>,
    owner: Option<SessionId>,
}

#[derive(Default)]
pub(super) struct Births {
    births: Ring<Birth>,
    /// The hash and number of the latest birth of each key.
    latest: HashTable<(u32, u32)>,
    names: Vec<u8>,
    names_dropped: usize,
    pub(super) ephemerals: BTreeSet<(SessionId, Slot)>,
}

impl Births {
    #[inline]
    fn latest(&self, key: Key<'_>) -> Option<(u32, &Birth)> {
        if self.latest.is_empty() {
            return None;
        }
        self.latest
            .iter_hash(scatter(key.hash))
            .find_map(|&(_, number)| {
                let birth = self.births.get(number)?;
                let start = birth.name_start - self.names_dropped;
                let name = &self.names[start..][..birth.name_length as usize];
                (birth.parent == key.parent && name == key.name).then_some((number, birth))
            })
    }

    /// The slot of the latest node created at `key`, which may have been deleted since.
    #[inline]
    pub(super) fn find(&self, key: Key<'_>) -> Option<Slot> {
        self.latest(key).map(|(_, birth)| birth.slot)
    }

    #[inline]
    pub(super) fn add(&mut self, zxid: Zxid, key: Key<'_>, slot: Slot, owner: Option<SessionId>) {
        let replaced = self.latest(key).map(|(number, _)| number);
        if let Some(number) = replaced {
            self.unlist(key.hash, number);
        }
        self.list(key.hash, self.births.next_number());
        self.births.items.push_back(Birth {
            zxid,
            slot,
            parent: key.parent,
            hash: key.hash,
            name_length: key.name.len() as u32,
            name_start: self.names_dropped + self.names.len(),
            replaced,
            owner,
        });
        self.names.extend_from_slice(key.name);
        self.ephemerals.extend(owner.map(|owner| (owner, slot)));
    }

    #[inline]
    fn list(&mut self, hash: u32, number: u32) {
        self.latest
            .insert_unique(scatter(hash), (hash, number), |&(hash, _)| scatter(hash));
    }

    #[inline]
    fn unlist(&mut self, hash: u32, number: u32) {
        if let Ok(entry) = self
            .latest
            .find_entry(scatter(hash), |&listed| listed == (hash, number))
        {
            entry.remove();
        }
    }

    #[inline]
    fn forget(&mut self, number: u32, birth: &Birth) {
        self.unlist(birth.hash, number);
        if let Some(owner) = birth.owner {
            self.ephemerals.remove(&(owner, birth.slot));
        }
    }

    /// Forgets the births up to `applied`.
    pub(super) fn retire(&mut self, applied: Zxid) {
        let mut name_bytes = 0;
        while let Some((number, birth)) = self.births.pop_oldest(|birth| birth.zxid <= applied) {
            self.forget(number, &birth);
            name_bytes += birth.name_length as usize;
        }
        self.names.drain(..name_bytes);
        self.names_dropped += name_bytes;
    }

    /// Undoes the newest birth if `zxid` made it, and returns its slot.
    pub(super) fn undo(&mut self, zxid: Zxid) -> Option<Slot> {
        let (number, birth) = self.births.pop_newest(|birth| birth.zxid == zxid)?;
        self.forget(number, &birth);
        self.names.truncate(birth.name_start - self.names_dropped);
        if let Some(replaced) = birth.replaced {
            self.list(birth.hash, replaced);
        }
        Some(birth.slot)
    }
}
