//! The distinct ACLs in use.

use super::{Acl, OPEN};
use crate::store::{FrozenSlab, Hasher, Index, Slab};

/// The open ACL is always there, and its users are not counted.
pub(crate) const OPEN_KEY: u32 = 0;

/// What an ACL takes besides its encoding.
const OVERHEAD_BYTES: u64 = 72;

#[derive(Clone, Copy, Default)]
struct Usage {
    hash: u32,
    users: u32,
}

/// Keys are local to a server: entries carry whole lists, and snapshots number them afresh.
pub(crate) struct AclTable {
    acls: Slab<Acl>,
    /// Apart from the slab, so that counting copies no page of a snapshot.
    usage: Vec<Usage>,
    index: Index,
    hasher: Hasher,
    pub(crate) bytes: u64,
}

impl AclTable {
    pub(crate) fn new(hash_seed: u64) -> AclTable {
        let mut acls = Slab::new();
        acls.insert(Acl::new(OPEN));
        AclTable {
            acls,
            usage: Vec::new(),
            index: Index::with_capacity(0),
            hasher: Hasher::new(hash_seed),
            bytes: 0,
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: u32) -> &Acl {
        self.acls.get(key)
    }

    /// Counts a user of the `encoded` list, where no bytes mean the open one.
    #[inline]
    pub(crate) fn acquire(&mut self, encoded: &[u8]) -> u32 {
        if encoded.is_empty() || encoded == OPEN {
            return OPEN_KEY;
        }
        let hash = self.hasher.hash(0, encoded);
        let known = self
            .index
            .find(hash, |key| self.get(key).encoded() == encoded);
        let key = known.unwrap_or_else(|| self.insert(encoded, hash));
        self.retain(key)
    }

    fn insert(&mut self, encoded: &[u8], hash: u32) -> u32 {
        let key = self.acls.insert(Acl::new(encoded));
        self.usage
            .resize(self.usage.len().max(key as usize + 1), Usage::default());
        self.usage[key as usize].hash = hash;
        self.index.insert(hash, key);
        self.bytes += OVERHEAD_BYTES + encoded.len() as u64;
        key
    }

    /// Counts one more user of `key`, and returns it.
    #[inline]
    pub(crate) fn retain(&mut self, key: u32) -> u32 {
        if key != OPEN_KEY {
            self.usage[key as usize].users += 1;
        }
        key
    }

    #[inline]
    pub(crate) fn release(&mut self, key: u32) {
        if key == OPEN_KEY {
            return;
        }
        let usage = &mut self.usage[key as usize];
        usage.users -= 1;
        if usage.users == 0 {
            self.index.remove(usage.hash, key);
            self.bytes -= OVERHEAD_BYTES + self.acls.remove(key).encoded().len() as u64;
        }
    }

    pub(crate) fn freeze(&mut self) -> FrozenSlab<Acl> {
        self.acls.freeze()
    }
}
