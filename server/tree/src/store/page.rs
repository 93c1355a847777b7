//! The storage of 128 nodes: the unit that snapshots share.

use std::sync::Arc;

use zabra_jute::Buffer;

use super::Slot;
use super::heap::Heap;
use crate::Lifetime;

pub(crate) const PAGE_SLOTS: usize = u128::BITS as usize;
/// The slots of a page that serves as a patch.
pub(super) const PATCH_SLOTS: usize = 16;
/// Waste that a heap may always keep, so that one node whose size swings causes no moves.
const SLACK_BYTES: usize = 2048;

/// What every node has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fields {
    pub(crate) czxid: i64,
    pub(crate) ctime: i64,
    pub(crate) parent: Slot,
    /// Siblings form a ring, in the order of their creation.
    pub(crate) next: Slot,
    pub(crate) previous: Slot,
    pub(crate) acl: u32,
}

impl Fields {
    /// The stamp of a node whose data has never been set.
    #[inline]
    pub(crate) fn first_stamp(&self) -> Stamp {
        Stamp {
            mzxid: self.czxid,
            mtime: self.ctime,
            version: 0,
        }
    }
}

/// When the data was last set, and how often.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub(crate) struct Stamp {
    pub(crate) mzxid: i64,
    pub(crate) mtime: i64,
    pub(crate) version: i32,
}

/// What a node does without until its data is set. In large trees most nodes are written once.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Revision {
    pub(crate) stamp: Stamp,
    /// Kept so that updating the digest need not read the old data.
    pub(crate) data_checksum: u32,
}

/// What a persistent leaf does without. All zero for such a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extra {
    pub(crate) lifetime: Lifetime,
    /// How far the pzxid is past the czxid.
    pub(crate) pzxid_offset: i64,
    pub(crate) creations: i32,
    pub(crate) aversion: i32,
    pub(crate) children: u32,
    /// Meaningful only while there are children.
    pub(crate) first_child: Slot,
    /// Meaningful only while there are children. Zero for the root.
    pub(crate) path_length: u32,
}

const NO_EXTRA: Extra = Extra {
    lifetime: Lifetime::Persistent,
    pzxid_offset: 0,
    creations: 0,
    aversion: 0,
    children: 0,
    first_child: Slot::ROOT,
    path_length: 0,
};

/// Where data is kept.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Heap,
    Spilled,
    Null,
}

/// The heap holds the name at `offset`, and the data right after it.
#[derive(Clone, Copy, Default)]
struct Node {
    fields: Fields,
    offset: u32,
    /// Zero if the name has spilled, or is the root's.
    name_length: u8,
    data_length: u8,
    data_place: Place,
    /// One more than its place among the extras, or zero. It passes to the slot's next node.
    extra: u8,
}

// A page of each is then exactly a size class of the allocator.
const _: () = assert!(size_of::<Node>() == 40 && size_of::<Revision>() == 24);

impl Node {
    #[inline]
    fn data_offset(&self) -> u32 {
        self.offset + u32::from(self.name_length)
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        usize::from(self.name_length) + usize::from(self.data_length)
    }
}

/// A name and data too long for the heap. Copying a page only counts references to them.
#[derive(Clone, Default)]
struct Spill {
    name: Arc<[u8]>,
    data: Arc<[u8]>,
}

/// Each array is empty until some node needs it.
#[derive(Clone, Default)]
pub(super) struct Page {
    nodes: Box<[Node]>,
    revisions: Box<[Revision]>,
    extras: Vec<Extra>,
    spills: Box<[Option<Spill>]>,
    heap: Heap,
    /// The part of the heap that nodes still use.
    pub(super) live_bytes: u16,
    /// The size of the first heap, if a snapshot foretold it.
    pub(super) expected_bytes: u16,
    pub(super) occupied: u128,
    /// A bit for each node that has a revision.
    revised: u128,
    is_patch: bool,
}

#[inline]
fn lazy<T: Clone + Default>(array: &mut Box<[T]>, slots: usize, at: usize) -> &mut T {
    if array.is_empty() {
        *array = vec![T::default(); slots].into();
    }
    &mut array[at]
}

/// Where `bytes` belong, and the part of them that goes to the heap.
#[inline]
fn placement(bytes: Buffer<'_>) -> (Place, &[u8]) {
    match bytes {
        None => (Place::Null, &[]),
        Some(bytes) if bytes.len() > u8::MAX.into() => (Place::Spilled, &[]),
        Some(bytes) => (Place::Heap, bytes),
    }
}

impl Page {
    pub(super) fn for_patch() -> Page {
        Page {
            is_patch: true,
            ..Page::default()
        }
    }

    #[inline]
    fn slots(&self) -> usize {
        if self.is_patch {
            PATCH_SLOTS
        } else {
            PAGE_SLOTS
        }
    }

    /// A slot's share of the live bytes.
    pub(super) fn heap_bytes(&self, at: usize) -> u16 {
        match self.holds(at) {
            true => self.nodes[at].heap_bytes() as u16,
            false => 0,
        }
    }

    #[inline]
    pub(super) fn holds(&self, at: usize) -> bool {
        self.occupied >> at & 1 == 1
    }

    #[inline]
    pub(super) fn fields(&self, at: usize) -> &Fields {
        &self.nodes[at].fields
    }

    #[inline]
    pub(super) fn fields_mut(&mut self, at: usize) -> &mut Fields {
        &mut self.nodes[at].fields
    }

    #[inline]
    pub(super) fn revision(&self, at: usize) -> Option<&Revision> {
        (self.revised >> at & 1 == 1).then(|| &self.revisions[at])
    }

    #[inline]
    pub(super) fn revise(&mut self, at: usize, revision: Revision) {
        self.revised |= 1 << at;
        let slots = self.slots();
        *lazy(&mut self.revisions, slots, at) = revision;
    }

    #[inline]
    pub(super) fn extra(&self, at: usize) -> &Extra {
        let place = usize::from(self.nodes[at].extra).wrapping_sub(1);
        self.extras.get(place).unwrap_or(&NO_EXTRA)
    }

    #[inline]
    pub(super) fn extra_mut(&mut self, at: usize) -> &mut Extra {
        let node = &mut self.nodes[at];
        if node.extra == 0 {
            self.extras.push(NO_EXTRA);
            node.extra = self.extras.len() as u8;
        }
        &mut self.extras[usize::from(node.extra) - 1]
    }

    #[inline]
    pub(super) fn name(&self, at: usize) -> &[u8] {
        let node = &self.nodes[at];
        match node.name_length {
            0 => self.spill(at).map_or(&[], |spill| &spill.name),
            length => self.heap.get(node.offset, length.into()),
        }
    }

    #[inline]
    pub(super) fn data(&self, at: usize) -> Buffer<'_> {
        let node = &self.nodes[at];
        match node.data_place {
            Place::Heap => Some(self.heap.get(node.data_offset(), node.data_length.into())),
            Place::Spilled => Some(&self.spill(at).expect("the data has spilled").data),
            Place::Null => None,
        }
    }

    fn spill(&self, at: usize) -> Option<&Spill> {
        self.spills.get(at)?.as_ref()
    }

    fn spill_mut(&mut self, at: usize) -> &mut Spill {
        let slots = self.slots();
        lazy(&mut self.spills, slots, at).get_or_insert_default()
    }

    #[inline]
    pub(super) fn insert(&mut self, at: usize, fields: Fields, name: &[u8], data: Buffer<'_>) {
        assert!(
            !self.holds(at),
            "a node is created in a slot that is in use"
        );
        let (name_place, heap_name) = placement(Some(name));
        let (data_place, heap_data) = placement(data);
        let slots = self.slots();
        let node = lazy(&mut self.nodes, slots, at);
        *node = Node {
            fields,
            data_place,
            extra: node.extra,
            ..Node::default()
        };
        self.occupied |= 1 << at;
        self.make_room(heap_name.len() + heap_data.len());
        let node = &mut self.nodes[at];
        node.offset = self.heap.push(heap_name, heap_data);
        node.name_length = heap_name.len() as u8;
        node.data_length = heap_data.len() as u8;
        self.live_bytes += node.heap_bytes() as u16;
        if name_place == Place::Spilled {
            self.spill_mut(at).name = name.into();
        }
        if data_place == Place::Spilled {
            self.spill_data(at, data.unwrap_or_default());
        }
        self.trim();
    }

    #[inline]
    pub(super) fn set_data(&mut self, at: usize, data: Buffer<'_>) {
        let (place, heap_data) = placement(data);
        let old = &self.nodes[at];
        let (name_length, old_length) = (usize::from(old.name_length), old.data_length);
        if heap_data.len() <= old_length.into() {
            self.heap.overwrite(old.data_offset(), heap_data);
        } else {
            let name = &mut [0; u8::MAX as usize][..name_length];
            name.copy_from_slice(self.heap.get(old.offset, name_length));
            self.make_room(name_length + heap_data.len());
            self.nodes[at].offset = self.heap.push(name, heap_data);
        }
        self.live_bytes = self.live_bytes - u16::from(old_length) + heap_data.len() as u16;
        let node = &mut self.nodes[at];
        node.data_length = heap_data.len() as u8;
        let old_place = std::mem::replace(&mut node.data_place, place);
        if place == Place::Spilled {
            self.spill_data(at, data.unwrap_or_default());
        } else if old_place == Place::Spilled {
            self.spill_mut(at).data = Arc::default();
        }
        if heap_data.len() < old_length.into() {
            self.trim();
        }
    }

    fn spill_data(&mut self, at: usize, data: &[u8]) {
        let held = &mut self.spill_mut(at).data;
        match Arc::get_mut(held) {
            Some(unshared) if unshared.len() == data.len() => unshared.copy_from_slice(data),
            _ => *held = data.into(),
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, at: usize) {
        self.occupied &= !(1 << at);
        self.revised &= !(1 << at);
        self.live_bytes -= self.nodes[at].heap_bytes() as u16;
        if self.occupied == 0 {
            self.heap.clear();
        }
        if self.nodes[at].extra != 0 {
            *self.extra_mut(at) = NO_EXTRA;
        }
        if let Some(spill) = self.spills.get_mut(at) {
            *spill = None;
        }
    }

    /// Makes the slot at `at` what `source` has at `place`, be that a node or none.
    pub(super) fn copy_node(&mut self, at: usize, source: &Page, place: usize) {
        // A node that keeps its name keeps its room in the heap.
        if self.holds(at) && !(source.holds(place) && source.name(place) == self.name(at)) {
            self.remove(at);
        }
        if !source.holds(place) {
            return;
        }
        let node = &source.nodes[place];
        let spill = source
            .spill(place)
            .filter(|_| node.data_place == Place::Spilled);
        let short_data = source.data(place).filter(|_| spill.is_none());
        if self.holds(at) {
            self.nodes[at].fields = node.fields;
            self.set_data(at, short_data);
        } else {
            self.insert(at, node.fields, source.name(place), short_data);
        }
        if let Some(spill) = spill {
            self.nodes[at].data_place = Place::Spilled;
            self.spill_mut(at).data = spill.data.clone();
        }
        match source.revision(place) {
            Some(revision) => self.revise(at, *revision),
            None => self.revised &= !(1 << at),
        }
        if self.extra(at) != source.extra(place) {
            *self.extra_mut(at) = *source.extra(place);
        }
    }

    #[inline]
    fn make_room(&mut self, bytes: usize) {
        if !self.heap.has_room(bytes) {
            self.compact(bytes);
        }
    }

    /// The memory limit counts live bytes alone, so a full page gives up a heap that is mostly
    /// waste. Any other page is refilled before the arena grows.
    #[inline]
    fn trim(&mut self) {
        if self.occupied == u128::MAX
            && self.heap.capacity() > 2 * usize::from(self.live_bytes) + SLACK_BYTES
        {
            self.compact(0);
        }
    }

    /// Moves the live bytes to a heap sized for a full page of nodes like these. Neighbours tend
    /// to be alike, so most pages never need a second heap and waste none of their first.
    #[cold]
    fn compact(&mut self, more_bytes: usize) {
        let needed = usize::from(self.live_bytes) + more_bytes;
        let projected = needed * self.slots() / self.occupied.count_ones() as usize;
        let mut heap = Heap::fitting(match usize::from(self.expected_bytes) {
            _ if !self.heap.is_unallocated() => projected + projected / 4,
            expected if expected >= needed => expected,
            _ => projected,
        });
        for (at, node) in self.nodes.iter_mut().enumerate() {
            if self.occupied >> at & 1 == 1 {
                node.offset = heap.push(self.heap.get(node.offset, node.heap_bytes()), &[]);
            }
        }
        self.heap = heap;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_is_tight(page: &Page) {
        let (held, live) = (page.heap.capacity(), usize::from(page.live_bytes));
        assert!(held <= 2 * live + SLACK_BYTES, "{held} bytes for {live}");
    }

    #[test]
    fn a_full_page_keeps_no_room_for_data_that_has_gone() {
        let mut page = Page::default();
        for at in 0..PAGE_SLOTS {
            page.insert(at, Fields::default(), b"task", Some(&[1; 255]));
            page.set_data(at, None);
        }
        assert_is_tight(&page);
    }

    #[test]
    fn a_full_page_keeps_no_room_for_more_nodes_like_its_first() {
        let mut page = Page::default();
        page.insert(0, Fields::default(), b"parent", Some(&[1; 255]));
        (1..PAGE_SLOTS).for_each(|at| page.insert(at, Fields::default(), b"child", None));
        assert_is_tight(&page);
    }

    #[test]
    fn names_and_data_survive_every_move() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut page = Page::default();
        let mut model = vec![None::<(Vec<u8>, Option<Vec<u8>>)>; PAGE_SLOTS];
        for round in 0..400 {
            let lengths = random.choice([1..4, 1..300, 255..256, 250..260]).unwrap();
            let removal_tenths = random.choice([0, 0, 1, 10]).unwrap();
            let frozen = (page.clone(), model.clone());
            for _ in 0..random.usize(..1000) {
                let at = random.usize(..PAGE_SLOTS);
                let is_removal = random.u8(..10) < removal_tenths;
                let name = vec![random.u8(..); random.usize(lengths.clone())];
                let data = vec![random.u8(..); random.usize(lengths.clone()) - round % 2];
                let data = (random.u8(..50) > 0).then_some(data);
                match &mut model[at] {
                    None if is_removal => {}
                    Some(_) if is_removal => {
                        page.remove(at);
                        model[at] = None;
                    }
                    Some((_, held)) => {
                        page.set_data(at, data.as_deref());
                        *held = data;
                    }
                    None => {
                        page.insert(at, Fields::default(), &name, data.as_deref());
                        model[at] = Some((name, data));
                    }
                }
            }
            for (page, model) in [(&page, &model), (&frozen.0, &frozen.1)] {
                for (at, node) in model.iter().enumerate() {
                    let node = node
                        .as_ref()
                        .map(|(name, data)| (&name[..], data.as_deref()));
                    assert_eq!(page.holds(at).then(|| (page.name(at), page.data(at))), node);
                }
            }
        }
    }
}
