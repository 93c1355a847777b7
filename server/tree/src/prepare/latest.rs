//! By slot, the number of its latest uncommitted change.

use crate::store::Slot;

const PAGE_SLOTS: usize = 1024;

struct Page {
    numbers: [u32; PAGE_SLOTS],
    /// Once this change has retired, the page is not needed.
    newest: u32,
}

/// Numbers are never erased. A stale one is harmless: it finds no change, or one of another slot.
#[derive(Default)]
pub(super) struct Latest {
    pages: Vec<Option<Box<Page>>>,
    spare: Vec<Box<Page>>,
}

#[inline]
fn locate(slot: Slot) -> (usize, usize) {
    (slot.0 as usize / PAGE_SLOTS, slot.0 as usize % PAGE_SLOTS)
}

impl Latest {
    #[inline]
    pub(super) fn get(&self, slot: Slot) -> Option<u32> {
        let (page, at) = locate(slot);
        Some(self.pages.get(page)?.as_ref()?.numbers[at])
    }

    /// Notes the newest change of all, and returns what the slot had before.
    #[inline]
    pub(super) fn replace(&mut self, slot: Slot, number: u32) -> u32 {
        let (page, at) = locate(slot);
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, || None);
        }
        let page =
            self.pages[page].get_or_insert_with(|| self.spare.pop().unwrap_or_else(new_page));
        page.newest = number;
        std::mem::replace(&mut page.numbers[at], number)
    }

    /// Undoes a [`replace`](Self::replace).
    pub(super) fn restore(&mut self, slot: Slot, number: u32) {
        let (page, at) = locate(slot);
        let page = self.pages[page]
            .as_mut()
            .expect("the change has not retired");
        page.numbers[at] = number;
    }

    /// Takes note that the oldest change has been applied.
    #[inline]
    pub(super) fn retire(&mut self, slot: Slot, number: u32) {
        if let Some(page) = self.pages[locate(slot).0].take_if(|page| page.newest == number) {
            self.spare.push(page);
        }
    }
}

#[cold]
fn new_page() -> Box<Page> {
    Box::new(Page {
        numbers: [0; PAGE_SLOTS],
        newest: 0,
    })
}
