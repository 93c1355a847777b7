//! Changing a page that a snapshot holds, without copying all of it at the first write.
//!
//! Scattered writes reach every page within moments of a snapshot, and copying them all then would
//! stall the loop. So the first few nodes to change move to a small patch, and a page is copied only
//! when that is full. By then the writes have spread out, or the snapshot has ended.

use std::mem;
use std::sync::Arc;

use super::page::{PATCH_SLOTS, Page};

/// The nodes of a shared page that have changed. A slot that it lacks stands for a deletion.
#[derive(Clone)]
struct Patch {
    nodes: Page,
    /// For each slot in use, the place in the shared page that it overrides.
    origins: [u8; PATCH_SLOTS],
    used: usize,
}

impl Patch {
    #[inline]
    fn origins(&self) -> impl Iterator<Item = usize> {
        self.origins[..self.used].iter().map(|&at| at.into())
    }

    #[inline]
    fn place_of(&self, at: usize) -> Option<usize> {
        self.origins().position(|origin| origin == at)
    }
}

/// A page as it was when it was first shared, and what has changed since.
#[derive(Clone)]
pub(super) struct SharedPage {
    base: Arc<Page>,
    patch: Option<Arc<Patch>>,
}

impl SharedPage {
    /// The storage that has the node at `at`, and the node's place in that.
    #[inline]
    pub(super) fn find(&self, at: usize) -> (&Page, usize) {
        match &self.patch {
            Some(patch) if let Some(place) = patch.place_of(at) => (&patch.nodes, place),
            _ => (&self.base, at),
        }
    }

    /// Each place that the patch overrides.
    fn overridden(&self) -> impl Iterator<Item = usize> {
        self.patch.iter().flat_map(|patch| patch.origins())
    }

    fn occupied(&self) -> u128 {
        self.overridden().fold(self.base.occupied, |occupied, at| {
            let (page, place) = self.find(at);
            occupied & !(1 << at) | u128::from(page.holds(place)) << at
        })
    }

    /// The bytes of its short names and data.
    pub(super) fn live_bytes(&self) -> u16 {
        let replaced: u16 = self.overridden().map(|at| self.base.heap_bytes(at)).sum();
        let added = self.patch.as_ref().map_or(0, |it| it.nodes.live_bytes);
        self.base.live_bytes - replaced + added
    }

    /// Whether a snapshot has it.
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.base) > 1
    }

    /// Whether a change at `at` should go to the patch.
    fn is_patchable(&self, at: usize) -> bool {
        let fits = |patch: &Arc<Patch>| patch.used < PATCH_SLOTS || patch.place_of(at).is_some();
        self.is_held() && self.patch.as_ref().is_none_or(fits)
    }

    fn patch_at(&mut self, at: usize) -> (&mut Page, usize) {
        let patch = Arc::make_mut(self.patch.get_or_insert_with(|| {
            Arc::new(Patch {
                nodes: Page::for_patch(),
                origins: [0; PATCH_SLOTS],
                used: 0,
            })
        }));
        let place = patch.place_of(at).unwrap_or(patch.used);
        if place == patch.used {
            patch.origins[place] = at as u8;
            patch.used += 1;
            patch.nodes.copy_node(place, &self.base, at);
        }
        (&mut patch.nodes, place)
    }

    /// Copies the page only if a snapshot still holds it.
    fn into_page(self) -> Page {
        let mut page = Arc::unwrap_or_clone(self.base);
        if let Some(patch) = self.patch {
            for (place, at) in patch.origins().enumerate() {
                page.copy_node(at, &patch.nodes, place);
            }
        }
        page
    }
}

/// A page of the live arena. While nothing shares it, no access takes an atomic operation.
pub(super) enum LivePage {
    Owned(Page),
    Shared(SharedPage),
}

impl Default for LivePage {
    fn default() -> LivePage {
        LivePage::Owned(Page::default())
    }
}

impl LivePage {
    /// As [`SharedPage::find`].
    #[inline]
    pub(super) fn find(&self, at: usize) -> (&Page, usize) {
        match self {
            LivePage::Owned(page) => (page, at),
            LivePage::Shared(shared) => shared.find(at),
        }
    }

    /// As [`find`](Self::find), for a change that no snapshot will see.
    #[inline]
    pub(super) fn find_mut(&mut self, at: usize) -> (&mut Page, usize) {
        match self {
            LivePage::Owned(page) => (page, at),
            LivePage::Shared(_) => self.unshare(at),
        }
    }

    #[cold]
    fn unshare(&mut self, at: usize) -> (&mut Page, usize) {
        if matches!(self, LivePage::Shared(shared) if !shared.is_patchable(at))
            && let LivePage::Shared(shared) = mem::take(self)
        {
            *self = LivePage::Owned(shared.into_page());
        }
        match self {
            LivePage::Owned(page) => (page, at),
            LivePage::Shared(shared) => shared.patch_at(at),
        }
    }

    /// A bit for each slot in use.
    pub(super) fn occupied(&self) -> u128 {
        match self {
            LivePage::Owned(page) => page.occupied,
            LivePage::Shared(shared) => shared.occupied(),
        }
    }

    /// A view that later changes do not reach.
    pub(super) fn share(&mut self) -> SharedPage {
        let anew = |page| SharedPage {
            base: Arc::new(page),
            patch: None,
        };
        let shared = match mem::take(self) {
            LivePage::Owned(page) => anew(page),
            // What the patch overrides may be large, and no snapshot needs it any more.
            LivePage::Shared(shared) if shared.patch.is_some() && !shared.is_held() => {
                anew(shared.into_page())
            }
            LivePage::Shared(shared) => shared,
        };
        *self = LivePage::Shared(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::page::{Extra, Fields, PAGE_SLOTS, Revision};

    /// All that can be read of a slot.
    type Content = Option<(i64, Vec<u8>, Option<Vec<u8>>, Option<u32>, Extra)>;

    fn content((page, at): (&Page, usize)) -> Content {
        page.holds(at).then(|| {
            (
                page.fields(at).czxid,
                page.name(at).to_vec(),
                page.data(at).map(<[u8]>::to_vec),
                page.revision(at).map(|revision| revision.data_checksum),
                *page.extra(at),
            )
        })
    }

    fn change((page, at): (&mut Page, usize), seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = || vec![random.u8(..2); random.choice([1, 2, 100, 255, 256]).unwrap()];
        let (name, data) = (bytes(), (!seed.is_multiple_of(7)).then(bytes));
        match random.u8(..5) {
            _ if !page.holds(at) => page.insert(at, Fields::default(), &name, data.as_deref()),
            0 => page.remove(at),
            1 => page.fields_mut(at).czxid += 1,
            2 => page.extra_mut(at).creations ^= 1,
            3 => page.set_data(at, data.as_deref()),
            _ => page.revise(
                at,
                Revision {
                    data_checksum: random.u32(..),
                    ..Revision::default()
                },
            ),
        }
    }

    fn assert_matches(shared: &SharedPage, plain: &Page) {
        for at in 0..PAGE_SLOTS {
            assert_eq!(content(shared.find(at)), content((plain, at)));
        }
        assert_eq!(shared.occupied(), plain.occupied);
        assert_eq!(shared.live_bytes(), plain.live_bytes);
    }

    #[test]
    fn overlapping_snapshots_each_keep_what_they_saw() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut live, mut plain) = (LivePage::default(), Page::default());
        let mut snapshots = Vec::new();
        for _ in 0..2000 {
            snapshots.push((live.share(), plain.clone()));
            snapshots.retain(|_| random.u8(..3) > 0);
            let width = random.choice([2, PATCH_SLOTS, PAGE_SLOTS]).unwrap();
            for _ in 0..random.usize(..3 * PATCH_SLOTS) {
                let (at, seed) = (PAGE_SLOTS - 1 - random.usize(..width), random.u64(..));
                change(live.find_mut(at), seed);
                change((&mut plain, at), seed);
                assert_eq!(content(live.find(at)), content((&plain, at)));
            }
            for (shared, plain) in &snapshots {
                assert_matches(shared, plain);
            }
        }
    }

    #[test]
    fn what_a_patch_overrides_goes_with_the_next_snapshot() {
        let mut live = LivePage::default();
        let (page, at) = live.find_mut(0);
        page.insert(at, Fields::default(), b"large", Some(&[1; 1000]));
        let snapshot = live.share();
        let (page, at) = live.find_mut(0);
        page.set_data(at, None);
        drop(snapshot);
        assert_eq!(live.share().base.data(0), None);
    }

    #[test]
    fn a_page_is_copied_only_once_its_patch_is_full() {
        let mut live = LivePage::default();
        (0..PAGE_SLOTS).for_each(|at| change(live.find_mut(at), 1));
        let snapshot = live.share();
        for at in (0..PATCH_SLOTS).chain(0..PATCH_SLOTS) {
            change(live.find_mut(at), 2);
        }
        assert_eq!(Arc::strong_count(&snapshot.base), 2);
        change(live.find_mut(PATCH_SLOTS), 2);
        assert_eq!(Arc::strong_count(&snapshot.base), 1);
    }
}
