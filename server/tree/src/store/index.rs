//! A hash index of 32-bit keys, whose owner holds the values.

use std::hash::Hasher as _;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use hashbrown::HashTable;

/// Each shard grows alone, so a resize moves a small part of the index.
const SHARDS: usize = 256;
/// A shard shrinks when it has room for this many times its keys, counting at least so many keys.
const SPARSE: usize = 8;
const KEPT_KEYS: usize = 16;
/// The low bits of a hash, which do not decide its place.
const DIGIT_BITS: u32 = 4;
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;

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
        (hasher.finish().wrapping_mul(SCRAMBLE) >> 32) as u32
    }

    /// Hashes a node's name. Names that differ only in a last digit get neighbouring places, so
    /// that ten sequential nodes share one cache miss.
    #[inline]
    pub(crate) fn hash_name(&self, parent: u32, name: &[u8]) -> u32 {
        let (stem, digit) = match name {
            [stem @ .., digit @ b'0'..=b'9'] => (stem, digit - b'0'),
            _ => (name, 10),
        };
        self.hash(parent, stem) >> DIGIT_BITS << DIGIT_BITS | u32::from(digit)
    }
}

/// Widens a hash for a [`HashTable`], which takes the place from the low bits and a tag from the
/// high ones.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(SCRAMBLE) & !u64::from(u32::MAX) | u64::from(hash >> DIGIT_BITS)
}

/// As [`spread`], but parts the names that a digit tells apart. In a table whose keys keep changing,
/// such runs would leave tombstones, and cause frequent rehashing.
#[inline]
pub(crate) fn scatter(hash: u32) -> u64 {
    let product = u64::from(hash).wrapping_mul(SCRAMBLE);
    product ^ product >> 32
}

/// Finds keys by hash, and grows in steps too small to stall a loop. Each key is kept with its
/// hash, so that growing reads nothing else.
pub struct Index(Box<[HashTable<(u32, u32)>; SHARDS]>);

/// The first shard gets twice the share of the last. Equal shards would all double at one size, in
/// a burst, and then all be half empty.
#[inline]
fn shard(hash: u32) -> usize {
    let (point, range) = (u64::from(hash >> 16), 1 << 16);
    (point * (point + 2 * range) * SHARDS as u64 / (3 * range * range)) as usize
}

/// The share of all hashes that the shards before this one get.
fn share_before(shard: usize) -> f64 {
    (1.0 + 3.0 * shard as f64 / SHARDS as f64).sqrt() - 1.0
}

impl Index {
    /// An index with room for about this many keys.
    pub fn with_capacity(keys: usize) -> Index {
        Index(Box::new(std::array::from_fn(|shard| {
            let share = share_before(shard + 1) - share_before(shard);
            HashTable::with_capacity((keys as f64 * share) as usize)
        })))
    }

    /// The first key with this hash that `matches`.
    #[inline]
    pub fn find(&self, hash: u32, matches: impl Fn(u32) -> bool) -> Option<u32> {
        let is_it = |&(other, key): &(u32, u32)| other == hash && matches(key);
        let found = self.0[shard(hash)].find(spread(hash), is_it);
        found.map(|&(_, key)| key)
    }

    /// Adds a key that is not there.
    #[inline]
    pub fn insert(&mut self, hash: u32, key: u32) {
        self.0[shard(hash)].insert_unique(spread(hash), (hash, key), |&(hash, _)| spread(hash));
    }

    /// Removes a key that is there.
    #[inline]
    pub fn remove(&mut self, hash: u32, key: u32) {
        let table = &mut self.0[shard(hash)];
        let entry = table.find_entry(spread(hash), |&(_, other)| other == key);
        entry.expect("the key is indexed").remove();
        // Few keys in a large table would each cost a cache miss.
        if table.capacity() > SPARSE * table.len().max(KEPT_KEYS) {
            table.shrink_to(2 * table.len(), |&(hash, _)| spread(hash));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_that_has_emptied_shrinks_and_keeps_the_rest() {
        let hash = |key: u32| Hasher::new(1).hash(key, b"");
        let mut index = Index::with_capacity(0);
        (0..200_000).for_each(|key| index.insert(hash(key), key));
        (1000..200_000).for_each(|key| index.remove(hash(key), key));
        let capacity: usize = index.0.iter().map(HashTable::capacity).sum();
        assert!(capacity <= SHARDS * SPARSE * KEPT_KEYS, "{capacity}");
        for key in 0..1000 {
            assert_eq!(index.find(hash(key), |found| found == key), Some(key));
        }
    }
}
