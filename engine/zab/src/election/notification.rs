//! What servers tell each other on the election port, and what the node tells its election.

use std::time::Duration;

use bytes::Bytes;
use rkyv::{Archive, Deserialize, Serialize};

use crate::membership::Quorums;
use crate::{
    Credentials, Epoch, Malformed, Member, Membership, Role, ServerId, Standing, Vouch, Wire, Zxid,
    archived,
};

/// Whether a server can take part in an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) enum Participation {
    Ready,
    /// Its log is still being written, so its credentials are not final.
    Flushing,
    /// It is neither candidate nor voter, and need not be waited for.
    Withdrawn,
}

/// A server's own account of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub(crate) attempt: u64,
    pub(crate) role: Role,
    pub(crate) serving: bool,
    pub(crate) participation: Participation,
    pub(crate) credentials: Credentials,
    pub(crate) accepted: Epoch,
    pub(crate) standing: Standing,
    pub(crate) preferred: bool,
    /// The ensemble it is bound to.
    pub(crate) ensemble: Option<u64>,
    /// The version of the membership that it knows to be committed.
    pub(crate) membership: Zxid,
}

impl Profile {
    /// Whether it is looking, with its credentials final.
    pub(crate) fn is_ready(&self) -> bool {
        self.role == Role::Looking && self.participation == Participation::Ready
    }

    /// Orders candidates. The greater is the better.
    pub(crate) fn rank(&self, id: ServerId) -> (Credentials, bool, ServerId) {
        (self.credentials, self.preferred, id)
    }

    /// Whether it shows that the ensemble may hold entries. A server that has entered an epoch
    /// does, even with an empty log, since the others may have gone on without it.
    pub(crate) fn has_data(&self) -> bool {
        self.credentials > Credentials::default() || self.standing == Standing::Damaged
    }
}

/// A node's state, for its election.
#[derive(Clone, Debug)]
pub struct Stance {
    pub(crate) profile: Profile,
    pub(crate) quorums: Quorums,
    /// The leader it has just lost, and until when it will not join that one again.
    pub(crate) lost: Option<(ServerId, Duration)>,
    pub(crate) overridden: bool,
}

/// An election's verdict, for its node.
#[derive(Clone, Debug)]
pub struct Elected {
    pub(crate) attempt: u64,
    pub(crate) leader: Member,
    pub(crate) vouch: Option<Vouch>,
    /// The version of the membership that is known to be committed, perhaps only by a peer.
    pub(crate) membership: Zxid,
}

/// A server's part in the election under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub(crate) struct Ballot {
    /// The servers that it hears from and takes for voters. A pair only counts if each lists the
    /// other, or a server that only some files name could draw votes that never make a quorum.
    pub(crate) hears: Vec<ServerId>,
    /// It may vote: it is ready, and not a blank server that must wait.
    pub(crate) voting: bool,
    /// It reaches a quorum of voters that are not ahead of it, so it could lead.
    pub(crate) candidate: bool,
    pub(crate) vote: Option<ServerId>,
}

/// A message on the election port: the sender's whole current position, so that losing or
/// repeating one does no harm.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Notification {
    /// Tells the sender's runs apart.
    pub(crate) boot: u64,
    /// Rises with each change, since two links to one peer may overtake each other.
    pub(crate) sequence: u64,
    pub(crate) profile: Profile,
    pub(crate) ballot: Ballot,
    /// The memberships in its log that are in force, for servers that have missed them.
    pub(crate) memberships: Vec<Membership>,
}

impl Notification {
    /// Whether its sender, `id`, knows of a committed membership from which on it has no vote.
    pub(crate) fn has_left(&self, id: ServerId) -> bool {
        self.profile.membership > Zxid::ZERO && !self.memberships.iter().any(|it| it.is_voter(id))
    }
}

impl Wire for Notification {
    fn encode(self, head: &mut Vec<u8>) -> Bytes {
        archived::append(&self, head);
        Bytes::new()
    }

    fn decode(head: &[u8], _bulk: Bytes) -> Result<Notification, Malformed> {
        archived::read(head)
    }
}
