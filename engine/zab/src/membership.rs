//! Who belongs to the ensemble, and which sets of them make a quorum.

use std::net::SocketAddr;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

use crate::{ServerId, Zxid};

/// Whether a member votes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum MemberRole {
    /// Votes, and counts towards quorums.
    Participant,
    /// Replicates and serves, but never counts.
    Observer,
}

/// One server of an ensemble.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Member {
    /// Its id.
    pub id: ServerId,
    /// Whether it votes.
    pub role: MemberRole,
    /// Where it listens for learners, as `host:port`. Empty for a standalone server.
    pub quorum_addresses: Vec<String>,
    /// Where it listens for votes. Empty for a standalone server.
    pub election_addresses: Vec<String>,
    /// Where it listens for clients. The engine only carries this.
    pub client_address: Option<String>,
    /// Its group. Voters without one form a group together.
    pub group: Option<u64>,
    /// Its weight within the group.
    pub weight: u32,
}

impl Member {
    /// A voter of weight one, in no group and with no addresses.
    pub fn participant(id: ServerId) -> Member {
        Member {
            id,
            role: MemberRole::Participant,
            quorum_addresses: Vec::new(),
            election_addresses: Vec::new(),
            client_address: None,
            group: None,
            weight: 1,
        }
    }

    /// Whether it is listed as `0.0.0.0` or the like, which only it can make sense of.
    pub fn has_wildcard_address(&self) -> bool {
        let mut addresses = self
            .quorum_addresses
            .iter()
            .flat_map(|text| text.parse::<SocketAddr>());
        addresses.any(|address| address.ip().is_unspecified())
    }

    /// This member at the peer addresses of `other`.
    pub fn at_addresses_of(&self, other: &Member) -> Member {
        Member {
            quorum_addresses: other.quorum_addresses.clone(),
            election_addresses: other.election_addresses.clone(),
            ..self.clone()
        }
    }
}

/// The servers of an ensemble.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Membership {
    /// The zxid of the entry that set it, or zero for one that comes from a file.
    pub version: Zxid,
    /// The servers, each id once.
    pub members: Vec<Member>,
}

impl Membership {
    /// The member with this id.
    pub fn member(&self, id: ServerId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    /// `member` as it can be dialled. The first leader logs its own file's wildcard, for which this
    /// membership, a local file's, has the real address.
    pub fn dialable(&self, member: &Member) -> Member {
        match self.member(member.id) {
            Some(listed) if member.has_wildcard_address() => member.at_addresses_of(listed),
            _ => member.clone(),
        }
    }

    /// The members that vote.
    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|member| member.role == MemberRole::Participant)
    }

    /// Whether `id` votes.
    pub fn is_voter(&self, id: ServerId) -> bool {
        self.voters().any(|voter| voter.id == id)
    }

    /// Whether the voters for which `agrees` holds have more than half of the weight in more than
    /// half of the groups. Groups without weight are left out. Every quorum test ends here.
    pub fn is_quorum(&self, agrees: impl Fn(ServerId) -> bool) -> bool {
        let (mut groups, mut groups_won) = (0, 0);
        for (index, first) in self.voters().enumerate() {
            if self
                .voters()
                .take(index)
                .any(|earlier| earlier.group == first.group)
            {
                continue;
            }
            let (mut total, mut agreeing) = (0, 0);
            for voter in self.voters().filter(|voter| voter.group == first.group) {
                total += u64::from(voter.weight);
                agreeing += u64::from(voter.weight) * u64::from(agrees(voter.id));
            }
            groups += u32::from(total > 0);
            groups_won += u32::from(2 * agreeing > total);
        }
        2 * groups_won > groups
    }
}

/// The memberships that must all agree: the committed one, and any that the log has proposed since.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Quorums {
    committed: Arc<Membership>,
    pub(crate) pending: Vec<Arc<Membership>>,
}

impl Quorums {
    pub(crate) fn new(committed: Arc<Membership>) -> Quorums {
        Quorums {
            committed,
            pending: Vec::new(),
        }
    }

    /// The version of the committed membership.
    pub(crate) fn version(&self) -> Zxid {
        self.committed.version
    }

    /// Takes a peer's word that the pending membership of this version, if any, is committed.
    pub(crate) fn note_commit(&mut self, version: Zxid) {
        if let Some(index) = self.pending.iter().position(|it| it.version == version) {
            self.committed = self.pending[index].clone();
            self.pending.drain(..=index);
        }
    }

    /// The memberships that entries have set, as opposed to the file's.
    pub(crate) fn logged(&self) -> impl Iterator<Item = &Membership> {
        self.all()
            .map(|it| &**it)
            .filter(|it| it.version > Zxid::ZERO)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Membership>> {
        self.pending.iter().rev().chain([&self.committed])
    }

    pub(crate) fn is_quorum(&self, agrees: impl Fn(ServerId) -> bool) -> bool {
        self.all().all(|membership| membership.is_quorum(&agrees))
    }

    /// The voters of every membership, newest first. A server may appear more than once.
    pub(crate) fn voters(&self) -> impl Iterator<Item = &Member> {
        self.all().flat_map(|membership| membership.voters())
    }

    pub(crate) fn is_voter(&self, id: ServerId) -> bool {
        self.voters().any(|voter| voter.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Voters 1.. with these groups and weights.
    fn membership(voters: &[(Option<u64>, u32)]) -> Membership {
        let member = |(&(group, weight), id)| Member {
            group,
            weight,
            ..Member::participant(ServerId(id))
        };
        Membership {
            version: Zxid::ZERO,
            members: voters.iter().zip(1..).map(member).collect(),
        }
    }

    fn among(ids: &[u64]) -> impl Fn(ServerId) -> bool {
        move |id| ids.contains(&id.0)
    }

    #[test]
    fn half_is_not_a_quorum_and_observers_never_count() {
        let mut five = membership(&[(None, 1); 5]);
        five.members[4].role = MemberRole::Observer;
        assert!(five.is_quorum(among(&[1, 2, 4])));
        assert!(!five.is_quorum(among(&[1, 2, 5, 9])));
    }

    #[test]
    fn groups_are_won_by_weight_and_weightless_ones_are_left_out() {
        let groups = membership(&[
            (Some(1), 3),
            (Some(1), 1),
            (Some(2), 1),
            (Some(3), 1),
            (Some(4), 0),
        ]);
        assert!(groups.is_quorum(among(&[1, 3])));
        assert!(!groups.is_quorum(among(&[2, 3, 5])));
    }

    #[test]
    fn a_pending_membership_needs_both_quorums() {
        let mut quorums = Quorums::new(Arc::new(membership(&[(None, 1); 3])));
        quorums.pending.push(Arc::new(membership(&[(None, 1); 5])));
        assert!(quorums.is_quorum(among(&[1, 2, 5])));
        assert!(!quorums.is_quorum(among(&[1, 2])));
        assert!(!quorums.is_quorum(among(&[3, 4, 5])));
    }

    #[test]
    fn any_two_quorums_share_a_voter() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let voters: Vec<_> = (0..6)
                .map(|_| (Some(random.u64(..3)), random.u32(..4)))
                .collect();
            let membership = membership(&voters);
            let wins = |set: u64| membership.is_quorum(|id| set >> (id.0 - 1) & 1 == 1);
            assert!((0..64).all(|set| !(wins(set) && wins(!set))), "{voters:?}");
        }
    }
}
