//! The slots that a leader may give to new nodes.

use crate::store::{Arena, PAGE_SLOTS, Slot};

/// Only a leader keeps this. Entries name the slot, so learners need not agree on the choice.
pub(super) struct Vacancies {
    /// For each page, a bit for each slot that was vacant at the start and has not been taken.
    pages: Vec<u128>,
    /// No page before this one has a bit left.
    page: usize,
    /// The first slot past those pages that has not been taken.
    fresh: u32,
    returned: Vec<Slot>,
}

impl Vacancies {
    /// The vacancies of `arena`, less the slots that uncommitted entries have `claimed`.
    pub(super) fn new(arena: &Arena, claimed: impl Iterator<Item = Slot>) -> Vacancies {
        let mut pages: Vec<u128> = arena.occupancy().map(|occupied| !occupied).collect();
        for (page, at) in claimed.map(Slot::locate) {
            pages[page] &= !(1 << at);
        }
        let fresh = u32::try_from(pages.len() * PAGE_SLOTS).unwrap_or(u32::MAX);
        Vacancies {
            pages,
            page: 0,
            fresh,
            returned: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn take(&mut self) -> Option<Slot> {
        if let Some(slot) = self.returned.pop() {
            return Some(slot);
        }
        while let Some(vacant) = self.pages.get_mut(self.page) {
            if *vacant != 0 {
                let at = vacant.trailing_zeros();
                *vacant &= *vacant - 1;
                return Some(Slot((self.page * PAGE_SLOTS) as u32 + at));
            }
            self.page += 1;
        }
        let slot = Slot(self.fresh);
        self.fresh = self.fresh.checked_add(1)?;
        Some(slot)
    }

    #[inline]
    pub(super) fn give_back(&mut self, slot: Slot) {
        self.returned.push(slot);
    }
}
