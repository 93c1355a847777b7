//! Values that ZooKeeper's files share, in both directions.

use zabra_jute::{Acl, Buffer, DecodeError, Encode, List, Reader};
use zabra_tree::{Lifetime, Password, SessionId, StoredStat};

pub(crate) const SNAPSHOT_MAGIC: i32 = i32::from_be_bytes(*b"ZKSN");
/// Ends a snapshot's nodes, and each of its seals.
pub(crate) const END_MARK: &[u8] = b"/";
/// The only digest version that a release has written.
pub(crate) const DIGEST_VERSION: i32 = 2;

const CONTAINER_OWNER: i64 = i64::MIN;
const TTL_OWNER: i64 = 0xff << 56;

/// The `ephemeralOwner` that ZooKeeper stores.
pub(crate) fn stored_owner(lifetime: Lifetime) -> i64 {
    match lifetime {
        Lifetime::Persistent => 0,
        Lifetime::Ephemeral(session) => session.0,
        Lifetime::Container => CONTAINER_OWNER,
        Lifetime::Ttl(ttl_ms) => TTL_OWNER | ttl_ms,
    }
}

/// What a stored `ephemeralOwner` means. ZooKeeper goes by its settings, which the files do not
/// record; here an owner that looks like a TTL is one unless it `is_session`.
pub(crate) fn lifetime(owner: i64, is_session: impl Fn(i64) -> bool) -> Lifetime {
    match (owner & !Lifetime::MAX_TTL_MS, owner & Lifetime::MAX_TTL_MS) {
        (0, 0) => Lifetime::Persistent,
        (CONTAINER_OWNER, 0) => Lifetime::Container,
        // Release 3.5.3 marked a TTL with the containers' bit.
        (TTL_OWNER | CONTAINER_OWNER, ttl_ms) if !is_session(owner) => Lifetime::Ttl(ttl_ms),
        _ => Lifetime::Ephemeral(SessionId(owner)),
    }
}

/// A snapshot's Stat. The owner comes apart, and the lifetime is left persistent.
pub(crate) fn read_stat(reader: &mut Reader<'_>) -> Result<(StoredStat, i64), DecodeError> {
    let mut stat = StoredStat {
        czxid: reader.read()?,
        mzxid: reader.read()?,
        ctime: reader.read()?,
        mtime: reader.read()?,
        version: reader.read()?,
        creations: reader.read()?,
        aversion: reader.read()?,
        ..StoredStat::default()
    };
    let owner = reader.read()?;
    stat.pzxid = reader.read()?;
    Ok((stat, owner))
}

pub(crate) fn write_stat(stat: &StoredStat, out: &mut Vec<u8>) {
    (stat.czxid, stat.mzxid, stat.ctime, stat.mtime).encode(out);
    (stat.version, stat.creations, stat.aversion).encode(out);
    (stored_owner(stat.lifetime), stat.pzxid).encode(out);
}

/// A string, where null counts as empty.
pub(crate) fn read_text<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], DecodeError> {
    reader.read::<Buffer<'_>>().map(Option::unwrap_or_default)
}

/// The bytes of an ACL list.
pub(crate) fn read_acl<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], DecodeError> {
    let start = reader.rest();
    reader.read::<List<'_, Acl<'_>>>()?;
    Ok(&start[..start.len() - reader.rest().len()])
}

/// ZooKeeper stores no passwords: it draws each from Java's generator, seeded with the id.
pub(crate) fn password(session: i64) -> Password {
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    let mut seed = session as u64 ^ 0xb341_5c00 ^ MULTIPLIER;
    let mut password = Password::default();
    for word in password.as_chunks_mut().0 {
        seed = seed.wrapping_mul(MULTIPLIER).wrapping_add(11);
        *word = ((seed >> 16) as u32).to_le_bytes();
    }
    password
}
