//! Which connections watch which paths.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use slab::Slab;
use zabra_tree::Index;

/// What a watch is charged beyond its path: about the memory of its two index entries.
const OVERHEAD_BYTES: usize = 128;
/// The most watches of closed connections that one turn removes.
const SWEPT_PER_TURN: usize = 2048;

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

/// A path with watches of one kind.
struct Watched {
    kind: WatchKind,
    hash: u32,
    path: Arc<[u8]>,
    /// May still list a slot for a connection that has closed.
    slots: BTreeSet<u32>,
}

impl Watched {
    fn charge(&self) -> usize {
        self.path.len() + OVERHEAD_BYTES
    }
}

#[derive(Default)]
struct Watcher {
    /// What it watches.
    keys: BTreeSet<u32>,
    counts: [usize; 4],
    bytes: usize,
}

/// Every watch on this server, by path and by connection slot.
pub(crate) struct Watches {
    hasher: FixedState,
    watched: Slab<Watched>,
    index: Index,
    path_counts: [usize; 4],
    watchers: Vec<Watcher>,
    /// The watchers of closed connections, until their slots are unlisted. Their bytes still count.
    departed: Vec<(u32, Watcher)>,
    count: usize,
    bytes: usize,
    connection_limit_bytes: usize,
    total_limit_bytes: usize,
}

impl Watches {
    pub(crate) fn new(seed: u64, connection_limit_bytes: usize, total_limit_bytes: usize) -> Self {
        Watches {
            hasher: FixedState::with_seed(seed),
            watched: Slab::new(),
            index: Index::with_capacity(0),
            path_counts: [0; 4],
            watchers: Vec::new(),
            departed: Vec::new(),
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

    fn hash(&self, kind: WatchKind, path: &[u8]) -> u32 {
        match kind {
            WatchKind::Recursive => self.prefixes(path).fold(0, |_, (_, hash)| hash) as u32,
            _ => self.hasher.hash_one((path, kind as u8)) as u32,
        }
    }

    fn find(&self, kind: WatchKind, path: &[u8], hash: u32) -> Option<u32> {
        self.index.find(hash, |key| {
            let watched = &self.watched[key as usize];
            watched.kind == kind && *watched.path == *path
        })
    }

    fn holds(&self, slot: u32, key: u32) -> bool {
        let watcher = self.watchers.get(slot as usize);
        watcher.is_some_and(|watcher| watcher.keys.contains(&key))
    }

    /// The open connections that watch `key`.
    fn holders(&self, key: u32) -> impl Iterator<Item = u32> {
        let listed = self.watched[key as usize].slots.iter().copied();
        listed.filter(move |&slot| self.departed.is_empty() || self.holds(slot, key))
    }

    fn key_of(&self, slot: u32, kind: WatchKind, path: &[u8]) -> Option<u32> {
        let key = self.find(kind, path, self.hash(kind, path));
        key.filter(|&key| self.holds(slot, key))
    }

    pub(crate) fn contains(&self, slot: u32, kind: WatchKind, path: &[u8]) -> bool {
        self.key_of(slot, kind, path).is_some()
    }

    pub(crate) fn add(
        &mut self,
        slot: u32,
        kind: WatchKind,
        path: &[u8],
    ) -> Result<(), TooManyWatches> {
        let hash = self.hash(kind, path);
        let known = self.find(kind, path, hash);
        if known.is_some_and(|key| self.holds(slot, key)) {
            return Ok(());
        }
        if self.watchers.len() <= slot as usize {
            self.watchers
                .resize_with(slot as usize + 1, Watcher::default);
        }
        let (watcher, charge) = (
            &mut self.watchers[slot as usize],
            path.len() + OVERHEAD_BYTES,
        );
        if watcher.bytes + charge > self.connection_limit_bytes
            || self.bytes + charge > self.total_limit_bytes
        {
            return Err(TooManyWatches);
        }
        let key = known.unwrap_or_else(|| {
            let key = self.watched.insert(Watched {
                kind,
                hash,
                path: path.into(),
                slots: BTreeSet::new(),
            }) as u32;
            self.index.insert(hash, key);
            self.path_counts[kind as usize] += 1;
            key
        });
        self.watched[key as usize].slots.insert(slot);
        watcher.keys.insert(key);
        watcher.counts[kind as usize] += 1;
        watcher.bytes += charge;
        self.bytes += charge;
        self.count += 1;
        Ok(())
    }

    /// Removes one watch, and tells whether it existed.
    pub(crate) fn remove(&mut self, slot: u32, kind: WatchKind, path: &[u8]) -> bool {
        let Some(key) = self.key_of(slot, kind, path) else {
            return false;
        };
        self.discharge(slot, key);
        self.unlist(slot, key);
        true
    }

    /// Ends every watch of a connection. Their memory is freed by [`sweep`](Self::sweep).
    pub(crate) fn remove_all(&mut self, slot: u32) {
        if let Some(watcher) = self.watchers.get_mut(slot as usize)
            && !watcher.keys.is_empty()
        {
            self.count -= watcher.keys.len();
            self.departed.push((slot, std::mem::take(watcher)));
        }
    }

    pub(crate) fn needs_sweeping(&self) -> bool {
        !self.departed.is_empty()
    }

    /// Unlists some of the watches of closed connections.
    pub(crate) fn sweep(&mut self) {
        for _ in 0..SWEPT_PER_TURN {
            let Some((slot, watcher)) = self.departed.last_mut() else {
                return;
            };
            match (*slot, watcher.keys.pop_first()) {
                // The slot's next connection has set a watch that has this key.
                (slot, Some(key)) if self.holds(slot, key) => {}
                (slot, Some(key)) => self.unlist(slot, key),
                (_, None) => self.bytes -= self.departed.pop().map_or(0, |(_, it)| it.bytes),
            }
        }
    }

    fn unlist(&mut self, slot: u32, key: u32) {
        if let Some(watched) = self.watched.get_mut(key as usize)
            && watched.slots.remove(&slot)
            && watched.slots.is_empty()
        {
            self.forget(key);
        }
    }

    fn forget(&mut self, key: u32) {
        let watched = self.watched.remove(key as usize);
        self.index.remove(watched.hash, key);
        self.path_counts[watched.kind as usize] -= 1;
    }

    fn discharge(&mut self, slot: u32, key: u32) {
        let (watched, watcher) = (
            &self.watched[key as usize],
            &mut self.watchers[slot as usize],
        );
        watcher.keys.remove(&key);
        watcher.counts[watched.kind as usize] -= 1;
        watcher.bytes -= watched.charge();
        self.bytes -= watched.charge();
        self.count -= 1;
    }

    /// Fills `slots` with the connections that have a watch of one of `kinds` covering `path`,
    /// each once and in order. One-shot watches are used up.
    pub(crate) fn fire(&mut self, kinds: &[WatchKind], path: &[u8], slots: &mut Vec<u32>) {
        slots.clear();
        for &kind in kinds {
            if self.path_count(kind) == 0 {
                continue;
            }
            if kind == WatchKind::Recursive {
                let prefixes = self.prefixes(path);
                for key in prefixes.filter_map(|(it, hash)| self.find(kind, it, hash as u32)) {
                    slots.extend(self.holders(key));
                }
            } else if let Some(key) = self.find(kind, path, self.hash(kind, path)) {
                let start = slots.len();
                slots.extend(self.holders(key));
                if kind != WatchKind::Persistent {
                    slots[start..]
                        .iter()
                        .for_each(|&slot| self.discharge(slot, key));
                    self.forget(key);
                }
            }
        }
        slots.sort_unstable();
        slots.dedup();
    }

    /// Every key in use is below this. A watch keeps its key for as long as it lasts.
    pub(crate) fn key_limit(&self) -> u32 {
        self.watched.capacity() as u32
    }

    /// The watches that have this key.
    pub(crate) fn at(&self, key: u32) -> impl Iterator<Item = (u32, WatchKind, &Arc<[u8]>)> {
        let watched = self.watched.get(key as usize).into_iter();
        watched.flat_map(move |it| self.holders(key).map(|slot| (slot, it.kind, &it.path)))
    }

    pub(crate) fn path_count(&self, kind: WatchKind) -> usize {
        self.path_counts[kind as usize]
    }

    pub(crate) fn count_of(&self, slot: u32, kind: WatchKind) -> usize {
        let watcher = self.watchers.get(slot as usize);
        watcher.map_or(0, |watcher| watcher.counts[kind as usize])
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
        watches.sweep();
        assert_eq!((watches.count, watches.bytes), (0, 0));
        assert!(watches.watched.is_empty());
    }

    #[test]
    fn a_slot_inherits_nothing_from_a_connection_that_is_still_being_swept() {
        let mut watches = watches();
        let path = |number| format!("/{number}");
        let last = 3 * SWEPT_PER_TURN;
        for number in 0..=last {
            let kind = WatchKind::ALL[number % 4];
            watches.add(0, kind, path(number).as_bytes()).unwrap();
        }
        watches.remove_all(0);
        watches.sweep();
        assert!(watches.needs_sweeping());
        watches.add(0, Data, path(last).as_bytes()).unwrap();
        for number in last - 4..last {
            assert!(fire(&mut watches, &path(number)).is_empty());
        }
        watches.add(0, Data, b"/in-a-reused-key").unwrap();
        while watches.needs_sweeping() {
            watches.sweep();
        }
        assert_eq!(fire(&mut watches, &path(last)), [0]);
        assert_eq!(fire(&mut watches, "/in-a-reused-key"), [0]);
        assert_eq!((watches.count, watches.bytes), (0, 0));
        assert!(watches.watched.is_empty());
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
