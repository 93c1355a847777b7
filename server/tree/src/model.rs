//! The plain values of the data model. Their archived forms are part of the log and snapshots.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};
use zabra_zab::Origin;

/// A session's number, as clients see it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
pub struct SessionId(pub i64);

/// Rises each time a session is resumed, so that requests from an earlier connection fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Generation(pub u32);

impl Generation {
    /// Marks the requests of a local session, which the tree does not know.
    pub const LOCAL: Generation = Generation(0);
    /// The generation of a new session.
    pub const FIRST: Generation = Generation(1);

    pub(crate) fn next(self) -> Generation {
        self.0.checked_add(1).map_or(Generation::FIRST, Generation)
    }
}

/// The secret that resumes a session.
pub type Password = [u8; 16];

/// A global session.
#[derive(Clone, Copy, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Session {
    /// Its id.
    pub id: SessionId,
    /// Its secret.
    pub password: Password,
    /// The timeout agreed at the latest handshake. Negative once it [is closing](Self::is_closing).
    pub timeout_ms: i32,
    /// The generation of its latest connection.
    pub generation: Generation,
    /// The server that holds that connection.
    pub owner: Origin,
}

impl Session {
    /// Whether it has ended, and lasts only until its ephemeral nodes have been deleted.
    pub fn is_closing(&self) -> bool {
        self.timeout_ms < 0
    }
}

/// Leaves out the password.
impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Session")
            .field("id", &self.id)
            .field("timeout_ms", &self.timeout_ms)
            .field("generation", &self.generation)
            .field("owner", &self.owner)
            .finish_non_exhaustive()
    }
}

/// What removes a node besides a client's delete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Lifetime {
    /// Nothing.
    #[default]
    Persistent,
    /// The end of this session.
    Ephemeral(SessionId),
    /// The loss of its last child.
    Container,
    /// This many milliseconds without a change of data, if it has no children.
    Ttl(i64),
}

impl Lifetime {
    /// The longest time to live.
    pub const MAX_TTL_MS: i64 = (1 << 40) - 1;

    /// The session of an ephemeral node.
    pub fn owner(self) -> Option<SessionId> {
        match self {
            Lifetime::Ephemeral(owner) => Some(owner),
            _ => None,
        }
    }
}

/// What is stored of a node's Stat. The rest follows from its data and children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct StoredStat {
    /// The zxid that created it.
    pub czxid: i64,
    /// The zxid that last set its data.
    pub mzxid: i64,
    /// The zxid that last created or deleted a child.
    pub pzxid: i64,
    /// When it was created.
    pub ctime: i64,
    /// When its data was last set.
    pub mtime: i64,
    /// Counts changes of data.
    pub version: i32,
    /// Counts creations of children; the next sequential suffix.
    pub creations: i32,
    /// Counts changes of ACL.
    pub aversion: i32,
    /// Its kind.
    pub lifetime: Lifetime,
}

/// The version in a request that matches any other.
pub(crate) const ANY_VERSION: i32 = -1;

/// Wraps, but never to the value that would turn a conditional write into an unconditional one.
pub(crate) fn next_version(version: i32) -> i32 {
    match version.wrapping_add(1) {
        ANY_VERSION => 0,
        next => next,
    }
}

#[cfg(test)]
mod tests {
    use super::next_version;

    #[test]
    fn a_version_wraps_past_the_one_that_means_any() {
        assert_eq!([0, i32::MAX, -2].map(next_version), [1, i32::MIN, 0]);
    }
}
