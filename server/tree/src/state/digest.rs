//! The terms of the state's digest, which is their wrapping sum.
//!
//! A node has four terms, so that a write rehashes only what it changes. Slots are covered, since
//! entries rely on them. Servers compare digests and snapshots store one, so this is a format.

use xxhash_rust::xxh3::xxh3_64;

use crate::store::{Extra, Fields, NodeRef, Revision, Slot, Stamp};
use crate::{Acl, Lifetime, Session};

#[inline]
fn mix<const N: usize>(words: [u64; N]) -> u64 {
    words.iter().fold(N as u64, |hash, word| {
        let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    })
}

#[inline]
fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// What never changes in a node.
#[inline]
fn identity(slot: Slot, fields: &Fields, lifetime: Lifetime, name: &[u8]) -> u64 {
    let (kind, detail) = match lifetime {
        Lifetime::Persistent => (0, 0),
        Lifetime::Ephemeral(owner) => (1, owner.0),
        Lifetime::Container => (2, 0),
        Lifetime::Ttl(ttl_ms) => (3, ttl_ms),
    };
    let place = pair(slot.0, fields.parent.0);
    mix([
        place,
        fields.czxid as u64,
        fields.ctime as u64,
        kind,
        detail as u64,
        xxh3_64(name),
    ])
}

/// Stands for a node's data. A CRC is faster on long data; it is not the one that guards files and
/// frames, so damage that passes those is still seen.
#[inline]
fn checksum(data: zabra_jute::Buffer<'_>) -> u32 {
    const SHORT_BYTES: usize = 240;
    match data {
        None => 0,
        Some(short) if short.len() <= SHORT_BYTES => xxh3_64(short) as u32,
        Some(long) => crc_fast::crc32_iso_hdlc(long),
    }
}

#[inline]
pub(super) fn new_revision(stamp: Stamp, data: zabra_jute::Buffer<'_>) -> Revision {
    Revision {
        stamp,
        data_checksum: checksum(data),
    }
}

/// The node's revision, or what it would be if the node had one.
#[inline]
pub(super) fn revision_of(node: NodeRef<'_>) -> Revision {
    let first = || new_revision(node.fields().first_stamp(), node.data());
    node.revision().copied().unwrap_or_else(first)
}

/// What setData changes. Each server fills the config node from its own files.
#[inline]
pub(super) fn data(slot: Slot, revision: Revision) -> u64 {
    if slot == Slot::CONFIG {
        return 0;
    }
    mix([
        pair(slot.0, revision.stamp.version as u32),
        revision.stamp.mzxid as u64,
        revision.stamp.mtime as u64,
        revision.data_checksum.into(),
    ])
}

/// What setACL changes.
#[inline]
pub(super) fn access(slot: Slot, extra: &Extra, acl: &Acl) -> u64 {
    mix([pair(slot.0, extra.aversion as u32), acl.digest, 0])
}

/// What creating or deleting a child changes.
#[inline]
pub(super) fn parenthood(slot: Slot, extra: &Extra) -> u64 {
    mix([
        pair(slot.0, extra.creations as u32),
        extra.pzxid_offset as u64,
    ])
}

/// All four terms of a node.
#[inline]
pub(super) fn node(
    slot: Slot,
    (fields, revision, extra): (&Fields, Revision, &Extra),
    name: &[u8],
    acl: &Acl,
) -> u64 {
    let terms = [
        identity(slot, fields, extra.lifetime, name),
        data(slot, revision),
        access(slot, extra, acl),
        parenthood(slot, extra),
    ];
    terms.into_iter().fold(0, u64::wrapping_add)
}

pub(crate) fn session(session: &Session) -> u64 {
    mix([
        session.id.0 as u64,
        xxh3_64(&session.password),
        pair(session.timeout_ms as u32, session.generation.0),
        session.owner.server.0,
        session.owner.boot,
    ])
}
