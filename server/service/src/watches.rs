//! Which connections watch which paths.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::{HashSet, HashTable};

/// What a watch is charged beyond its path: about the memory of its two index entries.
const OVERHEAD_BYTES: usize = 128;

/// How a watch was set, which decides what it is told and how long it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WatchKind {
    /// By `getData` or `exists`; fires once.
    Data,
    /// By `getChildren`; fires once.
    Child,
    /// By `addWatch`, on one path.
    Persistent,
    /// By `addWatch`, on a path and everything below it.
    Recursive,
}

impl WatchKind {
    pub(crate) const ALL: [WatchKind; 4] =
        [Self::Data, Self::Child, Self::Persistent, Self::Recursive];
}

/// A watch was refused because watches hold too much memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooManyWatches;

struct Watched {
    hash: u64,
    path: Arc<[u8]>,
    slots: BTreeSet<u32>,
}

struct Watcher {
    paths: [HashSet<Arc<[u8]>, FixedState>; 4],
    bytes: usize,
}

/// Every watch on this server, by path and by connection slot.
pub(crate) struct Watches {
    hasher: FixedState,
    tables: [HashTable<Watched>; 4],
    /// How often each table was full, so that an insertion moved its entries.
    rebuilds: [u64; 4],
    watchers: Vec<Option<Box<Watcher>>>,
    count: usize,
    bytes: usize,
    connection_limit_bytes: usize,
    total_limit_bytes: usize,
}

impl Watches {
    pub(crate) fn new(seed: u64, connection_limit_bytes: usize, total_limit_bytes: usize) -> Self {
        Watches {
            hasher: FixedState::with_seed(seed),
            tables: Default::default(),
            rebuilds: [0; 4],
            watchers: Vec::new(),
            count: 0,
            bytes: 0,
            connection_limit_bytes,
            total_limit_bytes,
        }
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Each prefix of `path` that ends a segment, with a hash that extends the one before, so that
    /// all ancestors are hashed in one pass.
    fn prefixes<'a>(&self, path: &'a [u8]) -> impl Iterator<Item = (&'a [u8], u64)> + use<'a> {
        let hasher = self.hasher.clone();
        let (root, below) = path.split_at(path.len().min(1));
        let mut hash = hasher.hash_one(root);
        let mut end = 0;
        let segments = (!below.is_empty()).then(|| below.split(|&byte| byte == b'/'));
        std::iter::once((root, hash)).chain(segments.into_iter().flatten().map(move |segment| {
            end += 1 + segment.len();
            hash = hasher.hash_one((hash, segment));
            (&path[..end], hash)
        }))
    }

    fn hash(&self, kind: WatchKind, path: &[u8]) -> u64 {
        match kind {
            WatchKind::Recursive => self.prefixes(path).fold(0, |_, (_, hash)| hash),
            _ => self.hasher.hash_one(path),
        }
    }

    pub(crate) fn contains(&self, slot: u32, kind: WatchKind, path: &[u8]) -> bool {
        let watcher = self.watchers.get(slot as usize).and_then(Option::as_ref);
        watcher.is_some_and(|watcher| watcher.paths[kind as usize].contains(path))
    }

    pub(crate) fn add(
        &mut self,
        slot: u32,
        kind: WatchKind,
        path: &[u8],
    ) -> Result<(), TooManyWatches> {
        if self.contains(slot, kind, path) {
            return Ok(());
        }
        let hash = self.hash(kind, path);
        if self.watchers.len() <= slot as usize {
            self.watchers.resize_with(slot as usize + 1, || None);
        }
        let watcher = self.watchers[slot as usize].get_or_insert_with(|| {
            let paths = std::array::from_fn(|_| HashSet::with_hasher(self.hasher.clone()));
            Box::new(Watcher { paths, bytes: 0 })
        });
        let charge = path.len() + OVERHEAD_BYTES;
        if watcher.bytes + charge > self.connection_limit_bytes
            || self.bytes + charge > self.total_limit_bytes
        {
            return Err(TooManyWatches);
        }
        let table = &mut self.tables[kind as usize];
        self.rebuilds[kind as usize] += u64::from(table.len() == table.capacity());
        let watched = table
            .entry(
                hash,
                |watched| *watched.path == *path,
                |watched| watched.hash,
            )
            .or_insert_with(|| Watched {
                hash,
                path: path.into(),
                slots: BTreeSet::new(),
            })
            .into_mut();
        watched.slots.insert(slot);
        watcher.paths[kind as usize].insert(Arc::clone(&watched.path));
        watcher.bytes += charge;
        self.bytes += charge;
        self.count += 1;
        Ok(())
    }

    /// Removes one watch, and tells whether it existed.
    pub(crate) fn remove(&mut self, slot: u32, kind: WatchKind, path: &[u8]) -> bool {
        let existed = self.contains(slot, kind, path);
        if existed {
            self.unlist(slot, kind, path);
            self.discharge(slot, kind, path);
        }
        existed
    }

    /// Removes every watch of a connection.
    pub(crate) fn remove_all(&mut self, slot: u32) {
        let Some(watcher) = self.watchers.get_mut(slot as usize).and_then(Option::take) else {
            return;
        };
        self.bytes -= watcher.bytes;
        for (kind, paths) in WatchKind::ALL.into_iter().zip(watcher.paths) {
            self.count -= paths.len();
            for path in paths {
                self.unlist(slot, kind, &path);
            }
        }
    }

    fn unlist(&mut self, slot: u32, kind: WatchKind, path: &[u8]) {
        let hash = self.hash(kind, path);
        let table = &mut self.tables[kind as usize];
        if let Ok(mut entry) = table.find_entry(hash, |watched| *watched.path == *path) {
            entry.get_mut().slots.remove(&slot);
            if entry.get().slots.is_empty() {
                entry.remove();
            }
        }
    }

    fn discharge(&mut self, slot: u32, kind: WatchKind, path: &[u8]) {
        let watcher = self.watchers[slot as usize]
            .as_mut()
            .expect("a listed slot has watches");
        watcher.paths[kind as usize].remove(path);
        watcher.bytes -= path.len() + OVERHEAD_BYTES;
        self.bytes -= path.len() + OVERHEAD_BYTES;
        self.count -= 1;
    }

    /// Fills `slots` with the connections that have a watch of one of `kinds` covering `path`,
    /// each once and in order. One-shot watches are used up.
    pub(crate) fn fire(&mut self, kinds: &[WatchKind], path: &[u8], slots: &mut Vec<u32>) {
        slots.clear();
        for &kind in kinds {
            if self.tables[kind as usize].is_empty() {
                continue;
            }
            match kind {
                WatchKind::Data | WatchKind::Child => self.use_up(kind, path, slots),
                WatchKind::Persistent => self.collect(kind, path, self.hash(kind, path), slots),
                WatchKind::Recursive => {
                    for (prefix, hash) in self.prefixes(path) {
                        self.collect(kind, prefix, hash, slots);
                    }
                }
            }
        }
        slots.sort_unstable();
        slots.dedup();
    }

    fn collect(&self, kind: WatchKind, path: &[u8], hash: u64, slots: &mut Vec<u32>) {
        let found = self.tables[kind as usize].find(hash, |watched| *watched.path == *path);
        slots.extend(found.into_iter().flat_map(|watched| &watched.slots));
    }

    fn use_up(&mut self, kind: WatchKind, path: &[u8], slots: &mut Vec<u32>) {
        let hash = self.hash(kind, path);
        let table = &mut self.tables[kind as usize];
        if let Ok(entry) = table.find_entry(hash, |watched| *watched.path == *path) {
            for slot in entry.remove().0.slots {
                self.discharge(slot, kind, path);
                slots.push(slot);
            }
        }
    }

    /// How many buckets the table of a kind has, and how often it has been rebuilt.
    pub(crate) fn layout(&self, kind: WatchKind) -> (usize, u64) {
        (
            self.tables[kind as usize].num_buckets(),
            self.rebuilds[kind as usize],
        )
    }

    /// The watches in one bucket of that table.
    pub(crate) fn in_bucket(
        &self,
        kind: WatchKind,
        bucket: usize,
    ) -> impl Iterator<Item = (u32, &Arc<[u8]>)> {
        let watched = self.tables[kind as usize].get_bucket(bucket).into_iter();
        watched.flat_map(|it| it.slots.iter().map(|&slot| (slot, &it.path)))
    }

    pub(crate) fn path_count(&self, kind: WatchKind) -> usize {
        self.tables[kind as usize].len()
    }

    pub(crate) fn count_of(&self, slot: u32, kind: WatchKind) -> usize {
        let watcher = self.watchers.get(slot as usize).and_then(Option::as_ref);
        watcher.map_or(0, |watcher| watcher.paths[kind as usize].len())
    }
}

#[cfg(test)]
mod tests {
    use super::WatchKind::{Child, Data, Persistent, Recursive};
    use super::*;

    fn watches() -> Watches {
        Watches::new(7, 1 << 30, 1 << 30)
    }

    fn fire(watches: &mut Watches, path: &str) -> Vec<u32> {
        let mut slots = Vec::new();
        watches.fire(&WatchKind::ALL, path.as_bytes(), &mut slots);
        slots
    }

    #[test]
    fn a_connection_is_told_once_and_only_lasting_watches_remain() {
        let mut watches = watches();
        for (slot, kind) in [(1, Data), (1, Child), (1, Persistent), (0, Data), (0, Data)] {
            watches.add(slot, kind, b"/a").unwrap();
        }
        assert_eq!(fire(&mut watches, "/a"), [0, 1]);
        assert_eq!(fire(&mut watches, "/a"), [1]);
        watches.remove_all(1);
        assert_eq!((watches.count, watches.bytes), (0, 0));
        assert!(watches.tables.iter().all(HashTable::is_empty));
    }

    #[test]
    fn recursive_watches_match_whole_segments() {
        let mut watches = watches();
        for (slot, path) in (0..).zip(["/", "/a", "/a/b", "/a/", "", "a"]) {
            watches.add(slot, Recursive, path.as_bytes()).unwrap();
        }
        assert_eq!(fire(&mut watches, "/"), [0]);
        assert_eq!(fire(&mut watches, "/ab"), [0]);
        assert_eq!(fire(&mut watches, "/a/bc"), [0, 1]);
        assert_eq!(
            fire(&mut watches, &format!("/a/b{}", "/c".repeat(400_000))),
            [0, 1, 2]
        );
        assert!(watches.remove(1, Recursive, b"/a"));
        assert!(!watches.remove(1, Recursive, b"/a"));
        assert_eq!(fire(&mut watches, "/a/b"), [0, 2]);
    }

    #[test]
    fn limits_hold_for_one_connection_and_for_all() {
        let charge = OVERHEAD_BYTES + 2;
        let mut watches = Watches::new(7, 2 * charge, 3 * charge);
        assert_eq!(watches.add(0, Data, b"/a"), Ok(()));
        assert_eq!(watches.add(0, Data, b"/b"), Ok(()));
        assert_eq!(watches.add(0, Data, b"/c"), Err(TooManyWatches));
        assert_eq!(watches.add(1, Data, b"/a"), Ok(()));
        assert_eq!(watches.add(1, Data, b"/b"), Err(TooManyWatches));
        fire(&mut watches, "/a");
        assert_eq!(watches.add(0, Data, b"/c"), Ok(()));
    }
}
