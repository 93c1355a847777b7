//! Containers that can be frozen quickly and never stall to grow. They know no ZooKeeper rules.

mod arena;
mod heap;
mod index;
mod page;
mod patch;
mod shared;
mod slab;

pub(crate) use arena::{Arena, FrozenArena, NodeRef, Nodes, Slot};
pub use index::Index;
pub(crate) use index::{Hasher, scatter};
pub(crate) use page::{Extra, Fields, PAGE_SLOTS, Revision, Stamp};
pub(crate) use slab::{FrozenSlab, Slab};
