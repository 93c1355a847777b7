//! A hash index of 32-bit keys, whose owner holds the values.

use std::hash::Hasher as _;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use hashbrown::HashTable;

/// Each shard grows alone, so a resize moves a small part of the index.
const SHARD_BITS: u32 = 8;

/// A seeded hash function. Its results never leave the process.
pub(crate) struct Hasher(SharedSeed);

impl Hasher {
    pub(crate) fn new(seed: u64) -> Hasher {
        Hasher(SharedSeed::from_u64(seed))
    }

    /// Hashes `bytes` together with the number that qualifies them.
    #[inline]
    pub(crate) fn hash(&self, scope: u32, bytes: &[u8]) -> u32 {
        let mut hasher = FoldHasher::with_seed(0, &self.0);
        hasher.write(bytes);
        hasher.write_u32(scope);
        (spread_wide(hasher.finish()) >> 32) as u32
    }
}

/// Widens a hash for a [`HashTable`], which reads both ends of 64 bits.
#[inline]
pub(crate) fn spread(hash: u32) -> u64 {
    spread_wide(hash.into())
}

#[inline]
fn spread_wide(hash: u64) -> u64 {
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Each key is kept with its hash, so that growing reads nothing else.
pub(crate) struct Index(Box<[HashTable<(u32, u32)>; 1 << SHARD_BITS]>);

fn shard(hash: u32) -> usize {
    (hash >> (u32::BITS - SHARD_BITS)) as usize
}

impl Index {
    pub(crate) fn with_capacity(keys: usize) -> Index {
        Index(Box::new(std::array::from_fn(|_| {
            HashTable::with_capacity(keys >> SHARD_BITS)
        })))
    }

    #[inline]
    pub(crate) fn find(&self, hash: u32, matches: impl Fn(u32) -> bool) -> Option<u32> {
        let is_it = |&(other, key): &(u32, u32)| other == hash && matches(key);
        let found = self.0[shard(hash)].find(spread(hash), is_it);
        found.map(|&(_, key)| key)
    }

    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, key: u32) {
        self.0[shard(hash)].insert_unique(spread(hash), (hash, key), |&(hash, _)| spread(hash));
    }

    #[inline]
    pub(crate) fn remove(&mut self, hash: u32, key: u32) {
        let entry = self.0[shard(hash)].find_entry(spread(hash), |&(_, other)| other == key);
        entry.expect("the key is indexed").remove();
    }
}
