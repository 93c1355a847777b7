//! A queue whose items keep their number while older ones leave.

use std::collections::VecDeque;

/// Numbers wrap, and the number of an item that has left finds nothing or a stranger.
pub(super) struct Ring<T> {
    pub(super) items: VecDeque<T>,
    first: u32,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Ring {
            items: VecDeque::new(),
            first: 0,
        }
    }
}

impl<T> Ring<T> {
    #[inline]
    pub(super) fn get(&self, number: u32) -> Option<&T> {
        self.items.get(number.wrapping_sub(self.first) as usize)
    }

    /// The number that the next item will have.
    #[inline]
    pub(super) fn next_number(&self) -> u32 {
        self.first.wrapping_add(self.items.len() as u32)
    }

    /// Removes the oldest item if it is `due`, and returns its number too.
    #[inline]
    pub(super) fn pop_oldest(&mut self, due: impl FnOnce(&T) -> bool) -> Option<(u32, T)> {
        let item = self.items.pop_front_if(|item| due(item))?;
        let number = self.first;
        self.first = number.wrapping_add(1);
        Some((number, item))
    }

    /// Removes the newest item if it is `due`, and returns its number too.
    pub(super) fn pop_newest(&mut self, due: impl FnOnce(&T) -> bool) -> Option<(u32, T)> {
        let item = self.items.pop_back_if(|item| due(item))?;
        Some((self.next_number(), item))
    }
}
