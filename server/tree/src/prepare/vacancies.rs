//! The slots that a leader may give to new nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::store::{Arena, PAGE_SLOTS, Slot};

/// Only a leader keeps this. Entries name the slot, so learners need not agree on the choice.
///
/// The lowest slot goes first. A tree that has shrunk thus gathers in few pages, which stay in the
/// cache, and the others empty and are freed.
pub(super) struct Vacancies {
    /// For each page, a bit for each slot that may be taken.
    pages: Vec<u128>,
    /// The pages that have such a bit.
    open_pages: BinaryHeap<Reverse<usize>>,
}

impl Vacancies {
    /// The vacancies of `arena`, less the slots that uncommitted entries have `claimed`.
    pub(super) fn new(arena: &Arena, claimed: impl Iterator<Item = Slot>) -> Vacancies {
        let mut pages: Vec<u128> = arena.occupancy().map(|occupied| !occupied).collect();
        for (page, at) in claimed.map(Slot::locate) {
            pages[page] &= !(1 << at);
        }
        let open_pages = (0..pages.len()).filter(|&page| pages[page] != 0);
        Vacancies {
            open_pages: open_pages.map(Reverse).collect(),
            pages,
        }
    }

    #[inline]
    pub(super) fn take(&mut self) -> Option<Slot> {
        let page = self.open_pages.peek().map_or(self.pages.len(), |it| it.0);
        let first = u32::try_from(page * PAGE_SLOTS).ok()?;
        if page == self.pages.len() {
            self.pages.push(u128::MAX);
            self.open_pages.push(Reverse(page));
        }
        let vacant = &mut self.pages[page];
        let slot = Slot(first + vacant.trailing_zeros());
        *vacant &= *vacant - 1;
        if *vacant == 0 {
            self.open_pages.pop();
        }
        Some(slot)
    }

    #[inline]
    pub(super) fn give_back(&mut self, slot: Slot) {
        let (page, at) = slot.locate();
        if self.pages[page] == 0 {
            self.open_pages.push(Reverse(page));
        }
        self.pages[page] |= 1 << at;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_slot_goes_first() {
        let mut vacancies = Vacancies::new(&Arena::default(), std::iter::empty());
        (0..1000).for_each(|slot| assert_eq!(vacancies.take(), Some(Slot(slot))));
        for slot in [700, 5, 999, 6, 300] {
            vacancies.give_back(Slot(slot));
        }
        for slot in [5, 6, 300, 700, 999, 1000] {
            assert_eq!(vacancies.take(), Some(Slot(slot)));
        }
    }
}
