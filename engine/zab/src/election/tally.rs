//! The rules of an election, as a function of what each server last said.
//!
//! Safety does not rest on these rules but on discovery, where a candidate gives up if a voter is
//! ahead of it. They only have to find, quickly, a candidate that will get through.

use std::collections::BTreeSet;

use super::notification::{Ballot, Notification, Participation, Profile, Stance};
use super::peers::Peers;
use crate::{Member, Role, ServerId, Settings, Standing, Vouch, Zxid};

/// One attempt of a peer to lead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Candidacy {
    pub(super) id: ServerId,
    boot: u64,
    attempt: u64,
}

pub(super) struct Tally<'a> {
    id: ServerId,
    settings: &'a Settings,
    stance: &'a Stance,
    peers: &'a Peers,
}

impl<'a> Tally<'a> {
    pub(super) fn new(settings: &'a Settings, stance: &'a Stance, peers: &'a Peers) -> Self {
        Tally {
            id: settings.id,
            settings,
            stance,
            peers,
        }
    }

    fn is_foreign(&self, other: &Profile) -> bool {
        self.stance
            .profile
            .ensemble
            .zip(other.ensemble)
            .is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// The voters that are heard from, but are bound to another ensemble.
    pub(super) fn foreigners(&self) -> impl Iterator<Item = ServerId> {
        self.peers
            .latest()
            .filter(|(_, it)| self.is_foreign(&it.profile))
            .map(|(id, _)| id)
    }

    fn compatriots(&self) -> impl Iterator<Item = (ServerId, &'a Notification)> {
        self.peers
            .latest()
            .filter(|(_, it)| !self.is_foreign(&it.profile))
    }

    /// The latest membership in this server's log that any peer knows to be committed. Without
    /// this, new voters could wait for the votes of old ones that know they have left.
    pub(super) fn committed_membership(&self) -> Zxid {
        let is_known = |version: &Zxid| {
            self.compatriots()
                .any(|(_, it)| it.profile.membership == *version)
        };
        let pending = self.stance.quorums.pending.iter().map(|it| it.version);
        pending.filter(is_known).max().unwrap_or_default()
    }

    /// The voters that this server knows, then those of later memberships that its peers report.
    /// It may vote for any of them and follow any, but only its own log decides what a quorum is.
    pub(super) fn known_voters(&self) -> impl Iterator<Item = &'a Member> {
        let quorums = &self.stance.quorums;
        let reported = self.compatriots().flat_map(|(_, it)| &it.memberships);
        let later =
            reported.filter(|it| self.settings.reconfig_enabled && it.version > quorums.version());
        quorums.voters().chain(later.flat_map(|it| it.voters()))
    }

    fn is_known_voter(&self, id: ServerId) -> bool {
        self.known_voters().any(|voter| voter.id == id)
    }

    /// The other voters of this ensemble that are heard from.
    fn heard(&self) -> impl Iterator<Item = (ServerId, &'a Notification)> {
        self.compatriots()
            .filter(|(id, _)| self.is_known_voter(*id))
    }

    /// The attempt that one of them is at.
    pub(super) fn candidacy(&self, id: ServerId) -> Option<Candidacy> {
        let (_, latest) = self.heard().find(|(other, _)| *other == id)?;
        Some(Candidacy {
            id,
            boot: latest.boot,
            attempt: latest.profile.attempt,
        })
    }

    /// Those of them that are voting, and hear this server.
    fn electorate(&self) -> impl Iterator<Item = (ServerId, &'a Notification)> {
        self.heard()
            .filter(|(_, it)| it.ballot.voting && it.ballot.hears.contains(&self.id))
    }

    fn other_voters(&self) -> impl Iterator<Item = ServerId> {
        self.stance
            .quorums
            .voters()
            .map(|voter| voter.id)
            .filter(|id| *id != self.id)
    }

    fn data_exists(&self) -> bool {
        self.stance.profile.has_data() || self.heard().any(|(_, it)| it.profile.has_data())
    }

    /// The voters that a blank server must still hear before it may vote.
    pub(super) fn awaited(&self) -> Vec<ServerId> {
        let founding = self.settings.autocreate && !self.data_exists();
        if self.stance.profile.standing == Standing::Sound || self.stance.overridden || founding {
            return Vec::new();
        }
        let has_reported = |id| {
            self.heard()
                .any(|(other, it)| other == id && it.profile.is_ready())
        };
        let voters: BTreeSet<_> = self.known_voters().map(|voter| voter.id).collect();
        let others = voters.into_iter().filter(|id| *id != self.id);
        others.filter(|id| !has_reported(*id)).collect()
    }

    /// What a blank server can offer in place of its own memory.
    pub(super) fn vouch(&self) -> Option<Vouch> {
        if self.stance.profile.standing == Standing::Sound || !self.awaited().is_empty() {
            return None;
        }
        let reports = self.heard().map(|(_, it)| it.profile);
        let lookers = reports.filter(|it| it.role == Role::Looking);
        // A server that knows it has left cannot lead, and left all that is committed with those
        // that stay. Its longer log would rule out every candidate.
        let staying = self.heard().filter(|(id, it)| !it.has_left(*id));
        let credentials = staying.map(|(_, it)| it.profile.credentials);
        Some(Vouch {
            accepted: lookers.map(|it| it.accepted).max().unwrap_or_default(),
            credentials: credentials.max().unwrap_or_default(),
        })
    }

    /// Whether this server's own history may become the ensemble's.
    fn may_lead(&self) -> bool {
        match self.stance.profile.standing {
            Standing::Sound => true,
            Standing::Blank => {
                self.stance.overridden || (self.settings.autocreate && !self.data_exists())
            }
            Standing::Damaged => false,
        }
    }

    pub(super) fn ballot(&self) -> Ballot {
        let hears = self.heard().map(|(id, _)| id).collect();
        let own = &self.stance.profile;
        if !own.is_ready() || !self.is_known_voter(self.id) || !self.awaited().is_empty() {
            return Ballot {
                hears,
                ..Ballot::default()
            };
        }
        let is_not_ahead = |id| {
            id == self.id
                || self
                    .electorate()
                    .any(|(other, it)| other == id && it.profile.credentials <= own.credentials)
        };
        let floor = own
            .credentials
            .max(self.vouch().unwrap_or_default().credentials);
        let candidate = self.may_lead()
            && self.stance.quorums.is_voter(self.id)
            && own.credentials == floor
            && self.stance.quorums.is_quorum(is_not_ahead);
        let vote = (self.electorate().filter(|(_, it)| it.ballot.candidate))
            .map(|(id, it)| (id, &it.profile))
            .chain(candidate.then_some((self.id, own)))
            .filter(|(_, profile)| profile.credentials >= floor)
            .max_by_key(|(id, profile)| profile.rank(*id))
            .map(|(id, _)| id);
        Ballot {
            hears,
            voting: true,
            candidate,
            vote,
        }
    }

    /// Whether a quorum votes for this server, given its own `ballot`.
    pub(super) fn has_won(&self, ballot: &Ballot) -> bool {
        let backs = |id| {
            self.electorate()
                .any(|(other, it)| other == id && it.ballot.vote == Some(self.id))
        };
        ballot.vote == Some(self.id)
            && self
                .stance
                .quorums
                .is_quorum(|id| id == self.id || backs(id))
    }

    /// Whether no voter is left that could still bring a better vote.
    pub(super) fn is_settled(&self) -> bool {
        self.other_voters().all(|id| {
            let has_answered = |it: &Notification| {
                let waits_as_blank = it.profile.is_ready() && !it.ballot.voting;
                // A better server may only be a message away from standing itself.
                let is_worse = it.profile.rank(id) < self.stance.profile.rank(self.id);
                (it.ballot.vote == Some(self.id) && is_worse)
                    || waits_as_blank
                    || it.profile.participation == Participation::Withdrawn
                    || self.is_foreign(&it.profile)
            };
            self.peers.is_down(id)
                || self
                    .peers
                    .latest()
                    .any(|(other, it)| other == id && has_answered(it))
        })
    }

    /// A server that already leads, and that this one would not hinder by joining.
    pub(super) fn leader(&self, shunned: Option<ServerId>) -> Option<ServerId> {
        let own = self.stance.profile.credentials;
        (self
            .heard()
            .filter(|(id, it)| it.profile.role == Role::Leading && Some(*id) != shunned))
        .filter(|(_, it)| it.profile.serving || it.profile.credentials >= own)
        .max_by_key(|(id, it)| (it.profile.accepted, it.profile.serving, *id))
        .map(|(id, _)| id)
    }
}
