//! Values under small reusable keys.

use std::sync::Arc;

use super::shared::Shareable;

const PAGE_KEYS: usize = 128;

type Page<T> = Vec<Option<T>>;

fn locate(key: u32) -> (usize, usize) {
    (key as usize / PAGE_KEYS, key as usize % PAGE_KEYS)
}

/// A slab in copy-on-write pages. Its keys mean nothing to other servers.
pub(crate) struct Slab<T> {
    pages: Vec<Shareable<Page<T>>>,
    free: Vec<u32>,
    next_key: u32,
}

impl<T: Clone> Slab<T> {
    pub(crate) fn new() -> Self {
        Slab {
            pages: Vec::new(),
            free: Vec::new(),
            next_key: 0,
        }
    }

    pub(crate) fn insert(&mut self, value: T) -> u32 {
        let key = self.free.pop().unwrap_or(self.next_key);
        self.next_key = self.next_key.max(key + 1);
        let (page, place) = locate(key);
        if page == self.pages.len() {
            self.pages.push(Shareable::Owned(vec![None; PAGE_KEYS]));
        }
        self.pages[page].get_mut()[place] = Some(value);
        key
    }

    pub(crate) fn remove(&mut self, key: u32) -> T {
        let (page, place) = locate(key);
        self.free.push(key);
        self.pages[page].get_mut()[place]
            .take()
            .expect("the key is in use")
    }

    #[inline]
    pub(crate) fn get(&self, key: u32) -> &T {
        let (page, place) = locate(key);
        self.pages[page].get()[place]
            .as_ref()
            .expect("the key is in use")
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flat_map(|page| page.get()).flatten()
    }

    pub(crate) fn freeze(&mut self) -> FrozenSlab<T> {
        FrozenSlab(self.pages.iter_mut().map(Shareable::share).collect())
    }
}

/// A slab as it once was.
pub(crate) struct FrozenSlab<T>(Vec<Arc<Page<T>>>);

impl<T: Clone> FrozenSlab<T> {
    /// Copies the pages that are still shared.
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flat_map(Arc::make_mut).flatten()
    }

    /// Every key in use is below this.
    pub(crate) fn key_limit(&self) -> u32 {
        (self.0.len() * PAGE_KEYS) as u32
    }

    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        let (page, place) = locate(key);
        self.0[page][place].as_ref()
    }
}
