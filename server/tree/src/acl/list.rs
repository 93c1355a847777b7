//! One ACL: how a request's list becomes it, and whom it admits.

use std::collections::BTreeSet;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;
use zabra_jute::{Acl as Entry, Encode, ErrorCode, List, Reader};

use super::scheme::Network;
use super::{Claims, Scheme};
use crate::{Identities, Options};

/// `world:anyone` with every permission, in Jute.
pub(crate) const OPEN: &[u8] = b"\0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone";
/// `world:anyone` with READ, in Jute.
pub(crate) const READ_ONLY: &[u8] = b"\0\0\0\x01\0\0\0\x01\0\0\0\x05world\0\0\0\x06anyone";

/// A stored ACL. Nodes with equal lists share one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acl {
    encoded: Arc<[u8]>,
    /// The permissions that need no identity.
    public: i32,
    pub(crate) digest: u64,
}

/// The entries of an encoded list, if it is one and no more.
pub(crate) fn entries_of(encoded: &[u8]) -> Option<List<'_, Entry<'_>>> {
    let mut reader = Reader::new(encoded);
    reader.read().ok().filter(|_| reader.rest().is_empty())
}

fn is_world(entry: &Entry<'_>) -> bool {
    entry.id.scheme == Some(b"world") && entry.id.id == Some(b"anyone")
}

impl Acl {
    pub(super) fn new(encoded: &[u8]) -> Acl {
        let entries = entries_of(encoded).expect("an ACL is checked before it is stored");
        // Only old ZooKeeper data has empty lists, and there they admit everybody.
        let unlisted = if entries.is_empty() { !0 } else { 0 };
        Acl {
            encoded: encoded.into(),
            public: entries
                .iter()
                .filter(is_world)
                .fold(unlisted, |all, entry| all | entry.perms),
            digest: xxh3_64(encoded),
        }
    }

    /// The list in Jute, count included.
    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// The entries.
    pub fn entries(&self) -> List<'_, Entry<'_>> {
        entries_of(&self.encoded).expect("an ACL is checked before it is stored")
    }

    /// Whether it grants any of the `permissions` to a connection.
    #[inline]
    pub fn grants(&self, permissions: i32, identities: &Identities, options: &Options) -> bool {
        self.permits(permissions, identities.claims(), options)
    }

    /// Whether `claims` hold any of the `permissions`.
    #[inline]
    pub(crate) fn permits(&self, permissions: i32, claims: Claims<'_>, options: &Options) -> bool {
        self.public & permissions != 0
            || options.skip_acl
            || self.admits(permissions, claims, options)
    }

    fn admits(&self, permissions: i32, claims: Claims<'_>, options: &Options) -> bool {
        let names_claim = |entry: Entry<'_>| {
            let (scheme, id) = (
                entry.id.scheme.unwrap_or_default(),
                entry.id.id.unwrap_or_default(),
            );
            if scheme == b"ip" {
                let network = Network::parse(id).zip(claims.address());
                return network.is_some_and(|(network, peer)| network.contains(peer));
            }
            Scheme::registered(scheme, options).is_some_and(|scheme| {
                claims
                    .iter()
                    .any(|(held, identity)| held == scheme && scheme.matches(identity, id))
            })
        };
        claims.iter().any(|(scheme, _)| scheme == Scheme::Super)
            || self
                .entries()
                .iter()
                .filter(|entry| entry.perms & permissions != 0)
                .any(names_claim)
    }
}

/// Replaces `out` with the list to store: checked, without repeats, and with `auth` expanded.
/// It stays empty for the open ACL, which most nodes have. Spends `budget` bytes at most.
pub(crate) fn fix_up(
    requested: List<'_, Entry<'_>>,
    claims: Claims<'_>,
    options: &Options,
    budget: &mut usize,
    out: &mut Vec<u8>,
) -> Result<(), ErrorCode> {
    out.clear();
    if requested.len() == 1 && requested.iter().next() == Entry::OPEN.first().copied() {
        return Ok(());
    }
    let mut count = 0_i32;
    count.encode(out);
    let mut keep = |entry: Entry<'_>| {
        count += 1;
        entry.encode(out);
        (out.len() <= *budget).ok_or(ErrorCode::InvalidAcl)
    };
    let mut seen = Seen::default();
    for entry in requested.iter().filter(|entry| seen.is_new(*entry)) {
        if entry.id.scheme != Some(b"auth") {
            check(&entry, options)?;
            keep(entry)?;
            continue;
        }
        let mut proved = claims
            .iter()
            .filter(|(scheme, _)| scheme.is_registered(options))
            .peekable();
        proved.peek().ok_or(ErrorCode::InvalidAcl)?;
        for (scheme, id) in proved {
            let id = zabra_jute::Id {
                scheme: Some(scheme.name().as_bytes()),
                id: Some(id),
            };
            keep(Entry { id, ..entry })?;
        }
    }
    if count == 0 {
        return Err(ErrorCode::InvalidAcl);
    }
    out[..size_of_val(&count)].copy_from_slice(&count.to_be_bytes());
    *budget -= out.len();
    Ok(())
}

fn check(entry: &Entry<'_>, options: &Options) -> Result<(), ErrorCode> {
    // ZooKeeper reports a null id under a scheme that it knows as an unreadable request.
    let id = entry.id.id.ok_or(ErrorCode::MarshallingError);
    let is_valid = match entry.id.scheme.unwrap_or_default() {
        b"world" => id? == b"anyone",
        b"ip" => Network::parse(id?).is_some(),
        name => Scheme::registered(name, options)
            .ok_or(ErrorCode::InvalidAcl)?
            .accepts(id?),
    };
    is_valid.ok_or(ErrorCode::InvalidAcl)
}

/// A set of entries that allocates only for a long list, and is not quadratic in one.
#[derive(Default)]
struct Seen<'a> {
    first: [Option<Entry<'a>>; 8],
    others: BTreeSet<(i32, [zabra_jute::Buffer<'a>; 2])>,
}

impl<'a> Seen<'a> {
    fn is_new(&mut self, entry: Entry<'a>) -> bool {
        match self
            .first
            .iter_mut()
            .find(|seen| seen.is_none_or(|seen| seen == entry))
        {
            Some(place) => place.replace(entry).is_none(),
            None => self
                .others
                .insert((entry.perms, [entry.id.scheme, entry.id.id])),
        }
    }
}
