//! Who belongs to the ensemble, and which sets of them make a quorum.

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
