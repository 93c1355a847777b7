//! Nodes by slot number.

use zabra_jute::Buffer;

use super::page::{Extra, Fields, PAGE_SLOTS, Page, Revision, Stamp};
use super::patch::{LivePage, SharedPage};
use crate::StoredStat;

/// A node's place in the arena. The leader picks it, entries name nodes by it and snapshots keep
/// it, so it is the same on every server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(pub(crate) u32);

impl Slot {
    pub(crate) const ROOT: Slot = Slot(0);
    pub(crate) const ZOOKEEPER: Slot = Slot(1);
    pub(crate) const QUOTA: Slot = Slot(2);
    pub(crate) const CONFIG: Slot = Slot(3);
    pub(crate) const FIRST_ORDINARY: Slot = Slot(4);

    /// The number of its page, and its place in that.
    #[inline]
    pub(crate) fn locate(self) -> (usize, usize) {
        (self.0 as usize / PAGE_SLOTS, self.0 as usize % PAGE_SLOTS)
    }
}

/// One stored node.
#[derive(Clone, Copy)]
pub(crate) struct NodeRef<'a> {
    page: &'a Page,
    at: u8,
    pub(crate) slot: Slot,
}

impl<'a> NodeRef<'a> {
    #[inline]
    fn new((page, at): (&'a Page, usize), slot: Slot) -> NodeRef<'a> {
        let at = at as u8;
        NodeRef { page, at, slot }
    }

    #[inline]
    pub(crate) fn fields(self) -> &'a Fields {
        self.page.fields(self.at.into())
    }

    #[inline]
    pub(crate) fn revision(self) -> Option<&'a Revision> {
        self.page.revision(self.at.into())
    }

    #[inline]
    pub(crate) fn stamp(self) -> Stamp {
        self.revision()
            .map_or_else(|| self.fields().first_stamp(), |revision| revision.stamp)
    }

    #[inline]
    pub(crate) fn extra(self) -> &'a Extra {
        self.page.extra(self.at.into())
    }

    #[inline]
    pub(crate) fn name(self) -> &'a [u8] {
        self.page.name(self.at.into())
    }

    #[inline]
    pub(crate) fn data(self) -> Buffer<'a> {
        self.page.data(self.at.into())
    }

    #[inline]
    pub(crate) fn data_length(self) -> usize {
        self.data().map_or(0, <[u8]>::len)
    }

    #[inline]
    pub(crate) fn stored_stat(self) -> StoredStat {
        let (fields, stamp, extra) = (self.fields(), self.stamp(), self.extra());
        StoredStat {
            czxid: fields.czxid,
            mzxid: stamp.mzxid,
            pzxid: fields.czxid.wrapping_add(extra.pzxid_offset),
            ctime: fields.ctime,
            mtime: stamp.mtime,
            version: stamp.version,
            creations: extra.creations,
            aversion: extra.aversion,
            lifetime: extra.lifetime,
        }
    }
}

/// Reading and walking, alike for the live arena and a frozen one.
pub(crate) trait Nodes {
    /// The node in `slot`, which must be in use.
    fn node(&self, slot: Slot) -> NodeRef<'_>;

    /// The node after `slot` in a depth-first walk of `top`'s subtree. It needs no stack.
    #[inline]
    fn walk_on(&self, mut slot: Slot, top: Slot) -> Option<Slot> {
        let extra = self.node(slot).extra();
        if extra.children > 0 {
            return Some(extra.first_child);
        }
        while slot != top {
            let fields = self.node(slot).fields();
            if fields.next != self.node(fields.parent).extra().first_child {
                return Some(fields.next);
            }
            slot = fields.parent;
        }
        None
    }

    /// `top` and all below it, each parent before its children.
    fn subtree(&self, top: Slot) -> impl Iterator<Item = NodeRef<'_>> {
        std::iter::successors(Some(top), move |&slot| self.walk_on(slot, top))
            .map(|slot| self.node(slot))
    }
}

#[derive(Default)]
pub(crate) struct Arena {
    pages: Vec<LivePage>,
}

impl Nodes for Arena {
    #[inline]
    fn node(&self, slot: Slot) -> NodeRef<'_> {
        let (page, at) = slot.locate();
        NodeRef::new(self.pages[page].find(at), slot)
    }
}

impl Arena {
    /// The node in `slot`, if there is one.
    #[inline]
    pub(crate) fn get(&self, slot: Slot) -> Option<NodeRef<'_>> {
        let (page, at) = slot.locate();
        let (page, at) = self.pages.get(page)?.find(at);
        page.holds(at).then(|| NodeRef::new((page, at), slot))
    }

    #[inline]
    fn page_mut(&mut self, slot: Slot) -> (&mut Page, usize) {
        let (page, at) = slot.locate();
        self.pages[page].find_mut(at)
    }

    #[inline]
    pub(crate) fn fields_mut(&mut self, slot: Slot) -> &mut Fields {
        let (page, at) = self.page_mut(slot);
        page.fields_mut(at)
    }

    #[inline]
    pub(crate) fn extra_mut(&mut self, slot: Slot) -> &mut Extra {
        let (page, at) = self.page_mut(slot);
        page.extra_mut(at)
    }

    #[inline]
    pub(crate) fn insert(&mut self, slot: Slot, fields: Fields, name: &[u8], data: Buffer<'_>) {
        let pages = slot.locate().0 + 1;
        if pages > self.pages.len() {
            self.pages.resize_with(pages, LivePage::default);
        }
        let (page, at) = self.page_mut(slot);
        page.insert(at, fields, name, data);
    }

    #[inline]
    pub(crate) fn revise(&mut self, slot: Slot, revision: Revision) {
        let (page, at) = self.page_mut(slot);
        page.revise(at, revision);
    }

    #[inline]
    pub(crate) fn set_data(&mut self, slot: Slot, data: Buffer<'_>, revision: Revision) {
        let (page, at) = self.page_mut(slot);
        page.set_data(at, data);
        page.revise(at, revision);
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: Slot) {
        let (page, at) = self.page_mut(slot);
        page.remove(at);
    }

    /// Adds an empty page that will hold this many bytes of short names and data.
    pub(crate) fn expect_page(&mut self, bytes: u16) {
        let mut page = Page::default();
        page.expected_bytes = bytes;
        self.pages.push(LivePage::Owned(page));
    }

    pub(crate) fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// For each page, a bit for each slot in use.
    pub(crate) fn occupancy(&self) -> impl Iterator<Item = u128> {
        self.pages.iter().map(LivePage::occupied)
    }

    /// Also frees the empty pages. Doing that as they empty would thrash under a queue.
    pub(crate) fn freeze(&mut self) -> FrozenArena {
        let share = |page: &mut LivePage| {
            if page.occupied() == 0 {
                *page = LivePage::default();
                return None;
            }
            Some(page.share())
        };
        FrozenArena(self.pages.iter_mut().map(share).collect())
    }
}

/// An arena as it once was.
pub(crate) struct FrozenArena(Vec<Option<SharedPage>>);

impl Nodes for FrozenArena {
    #[inline]
    fn node(&self, slot: Slot) -> NodeRef<'_> {
        let (page, at) = slot.locate();
        let page = self.0[page].as_ref().expect("the slot is in use");
        NodeRef::new(page.find(at), slot)
    }
}

impl FrozenArena {
    /// What [`Arena::expect_page`] needs to know of each page.
    pub(crate) fn page_sizes(&self) -> Vec<u16> {
        let size = |page: &Option<SharedPage>| page.as_ref().map_or(0, SharedPage::live_bytes);
        self.0.iter().map(size).collect()
    }
}
