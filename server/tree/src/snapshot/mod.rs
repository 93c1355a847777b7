//! Whole states: writing one as chunks, rebuilding it from them, and building one from paths.
//!
//! Sessions come first, then nodes with each parent before its children, so a restore does all its
//! work chunk by chunk. ACLs are numbered in the order of their first use.

mod builder;
mod restore;
mod write;

use rkyv::{Archive, Serialize};

use crate::{Session, StoredStat};
pub use builder::Builder;
pub use restore::Restore;
pub use write::Snapshot;

/// What the first chunk says of the whole.
#[derive(Archive, Serialize)]
struct Summary {
    digest: u64,
    nodes: u64,
    /// For each page of slots, the bytes of its short names and data.
    page_sizes: Vec<u16>,
}

#[derive(Archive, Serialize)]
struct StoredNode {
    slot: u32,
    parent: u32,
    name_length: u32,
    data_length: i32,
    acl: u32,
    stat: StoredStat,
}

/// The payload holds each node's name and data.
#[derive(Default, Archive, Serialize)]
struct Chunk {
    summary: Option<Summary>,
    sessions: Vec<Session>,
    /// The ACLs that this chunk is the first to use.
    acls: Vec<Vec<u8>>,
    nodes: Vec<StoredNode>,
}
