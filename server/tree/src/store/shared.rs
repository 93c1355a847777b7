//! Copy on write, with no atomic operation while nothing is shared.

use std::mem;
use std::sync::Arc;

/// A value that snapshots may hold too.
pub(super) enum Shareable<T> {
    Owned(T),
    Shared(Arc<T>),
}

impl<T: Clone + Default> Shareable<T> {
    #[inline]
    pub(super) fn get(&self) -> &T {
        match self {
            Shareable::Owned(value) => value,
            Shareable::Shared(value) => value,
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self) -> &mut T {
        if matches!(self, Shareable::Shared(_)) {
            self.reclaim();
        }
        match self {
            Shareable::Owned(value) => value,
            Shareable::Shared(_) => unreachable!("just reclaimed"),
        }
    }

    /// Copies the value only if a snapshot still holds it.
    #[cold]
    fn reclaim(&mut self) {
        if let Shareable::Shared(value) = mem::take(self) {
            *self = Shareable::Owned(Arc::unwrap_or_clone(value));
        }
    }

    /// A view that later changes do not reach.
    pub(super) fn share(&mut self) -> Arc<T> {
        let shared = match mem::take(self) {
            Shareable::Owned(value) => Arc::new(value),
            Shareable::Shared(value) => value,
        };
        *self = Shareable::Shared(Arc::clone(&shared));
        shared
    }
}

impl<T: Default> Default for Shareable<T> {
    fn default() -> Self {
        Shareable::Owned(T::default())
    }
}
