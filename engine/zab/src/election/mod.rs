//! Fast Leader Election. Votes are ordered by `currentEpoch`, last zxid, then server id.
//!
//! Servers only vote for candidates that they hear themselves, so a vote for a dead server cannot
//! circulate, and there are no election rounds to agree on.

mod notification;
mod peers;
mod tally;

use std::time::Duration;

pub(crate) use self::notification::{Ballot, Participation, Profile};
pub use self::notification::{Elected, Notification, Stance};
use self::peers::Peers;
use self::tally::{Candidacy, Tally};
use crate::{LinkCommand, LinkEvent, Now, ServerId, Settings, Standing, Vouch};

/// How many ticks pass between repeats of a warning.
const WARNING_TICKS: u64 = 50;

/// What an election wants done. The shell drains both lists in order.
#[derive(Debug, Default)]
pub struct ElectionOutputs {
    /// For the links on the election port.
    pub links: Vec<LinkCommand<Notification>>,
    /// For [`Input::Elected`](crate::Input::Elected).
    pub elected: Vec<Elected>,
}

/// One server's part in elections. It also answers lookers while the server has a leader.
pub struct Election {
    settings: Settings,
    boot: u64,
    stance: Option<Stance>,
    peers: Peers,
    sent: Option<Notification>,
    /// The attempt that has had its verdict.
    decided: Option<u64>,
    /// This blank server's latest vote, and what it vouched for with it. Servers that have acted
    /// on the result no longer report as lookers, so this cannot be worked out again.
    vouched_vote: Option<(Candidacy, Vouch)>,
    /// When this server's lead stops waiting for voters that have not answered.
    wait_until: Option<Duration>,
    next_tick: Duration,
    ticks: u64,
    outputs: ElectionOutputs,
}

impl Election {
    /// An election that waits for its node's first stance. `seed` must differ at every start.
    pub fn new(settings: &Settings, seed: u64) -> Election {
        Election {
            settings: settings.clone(),
            boot: seed,
            stance: None,
            peers: Peers::default(),
            sent: None,
            decided: None,
            vouched_vote: None,
            wait_until: None,
            next_tick: Duration::ZERO,
            ticks: 0,
            outputs: ElectionOutputs::default(),
        }
    }

    /// Takes the node's latest state.
    pub fn handle_stance(&mut self, _now: Now, stance: Stance) {
        if self
            .stance
            .as_ref()
            .is_none_or(|old| old.profile.attempt != stance.profile.attempt)
        {
            self.vouched_vote = None;
            if let Some((leader, _)) = stance.lost {
                self.peers.suspect(leader);
            }
        }
        self.stance = Some(stance);
    }

    /// Takes an event from a link on the election port.
    pub fn handle_link(&mut self, _now: Now, event: LinkEvent<Notification>) {
        match event {
            LinkEvent::Opened(link, id) if id == self.settings.id => {
                self.outputs.links.push(LinkCommand::Close(link));
            }
            LinkEvent::Opened(link, id) => self.peers.on_opened(link, id, &mut self.outputs.links),
            LinkEvent::Received(link, notification) => self.peers.on_received(link, notification),
            LinkEvent::Arriving(_) => {}
            LinkEvent::Closed(link) => self.peers.on_closed(link),
        }
    }

    /// Ends a turn: runs timers, dials, votes, and gives a verdict if there is one.
    pub fn poll(&mut self, now: Now) {
        let now = now.monotonic;
        let ticked = now >= self.next_tick;
        if ticked {
            self.tick(now);
        }
        self.learn_of_commits();
        let Some(stance) = &self.stance else { return };
        let tally = self.tally(stance);
        // A damaged log may end at a membership whose voters are gone. The file leads to others.
        let is_sound = stance.profile.standing == Standing::Sound;
        let listed = self.settings.membership.voters().filter(|_| !is_sound);
        let unlinked = (tally.known_voters().chain(listed))
            .filter(|voter| voter.id != self.settings.id && self.peers.needs_dial(voter.id));
        for voter in unlinked
            .map(|voter| self.settings.membership.dialable(voter))
            .collect::<Vec<_>>()
        {
            self.peers.dial(voter, &mut self.outputs.links);
        }

        let (profile, ballot) = (stance.profile, self.tally(stance).ballot());
        let changed = self.sent.as_ref().is_none_or(|sent| {
            sent.profile != profile
                || sent.ballot != ballot
                || !stance.quorums.logged().eq(&sent.memberships)
        });
        if changed {
            self.sent = Some(Notification {
                boot: self.boot,
                sequence: self.sent.as_ref().map_or(0, |sent| sent.sequence + 1),
                profile,
                ballot: ballot.clone(),
                memberships: stance.quorums.logged().cloned().collect(),
            });
        }
        self.decide(now, &ballot);
        if let Some(notification) = &self.sent {
            let keep_alive = ticked && self.ticks.is_multiple_of(2);
            self.peers
                .send(notification, changed || keep_alive, &mut self.outputs.links);
        }
    }

    fn tally<'a>(&'a self, stance: &'a Stance) -> Tally<'a> {
        Tally::new(&self.settings, stance, &self.peers)
    }

    fn learn_of_commits(&mut self) {
        if let Some(stance) = &mut self.stance {
            let version = Tally::new(&self.settings, stance, &self.peers).committed_membership();
            stance.quorums.note_commit(version);
            // The source may crash and forget, so whoever has heard it passes it on.
            stance.profile.membership = stance.quorums.version();
        }
    }

    fn decide(&mut self, now: Duration, ballot: &Ballot) {
        let undecided =
            |it: &&Stance| it.profile.is_ready() && self.decided != Some(it.profile.attempt);
        let Some(stance) = self.stance.as_ref().filter(undecided) else {
            self.wait_until = None;
            return;
        };
        let tally = self.tally(stance);
        let shunned = stance
            .lost
            .filter(|(_, until)| now < *until)
            .map(|(id, _)| id);
        let (leader, vouch) = (tally.leader(shunned), tally.vouch());
        let wait_until = (tally.has_won(ballot))
            .then(|| self.wait_until.unwrap_or(now + self.settings.election_wait));
        let won = wait_until.is_some_and(|until| now >= until || tally.is_settled());
        let chosen = leader.or(won.then_some(self.settings.id));
        let chosen = tally
            .known_voters()
            .find(|voter| Some(voter.id) == chosen)
            .map(|voter| self.settings.membership.dialable(voter));
        // A lapsed vouch holds while the attempt that it voted for lasts. This server may be slow
        // to join that: it may shun the candidate still, or hear first that others follow it.
        let lapsed = (self.vouched_vote).filter(|(it, _)| tally.candidacy(it.id) == Some(*it));
        let candidacy = ballot.vote.and_then(|id| tally.candidacy(id));
        self.vouched_vote = candidacy.zip(vouch).or(lapsed);
        self.wait_until = wait_until;

        if let Some(leader) = chosen {
            let attempt = stance.profile.attempt;
            (self.decided, self.wait_until) = (Some(attempt), None);
            let lapsed = lapsed.filter(|(candidacy, _)| candidacy.id == leader.id);
            self.outputs.elected.push(Elected {
                attempt,
                leader,
                membership: stance.quorums.version(),
                vouch: vouch.or(lapsed.map(|(_, vouch)| vouch)),
            });
        }
    }

    fn tick(&mut self, now: Duration) {
        self.next_tick = now + self.settings.heartbeat();
        self.ticks += 1;
        self.peers
            .tick(self.settings.silent_ticks(), &mut self.outputs.links);
        let Some(stance) = &self.stance else { return };
        self.peers
            .forget_strangers(|id| stance.quorums.is_voter(id));
        if self.ticks % WARNING_TICKS == 10 {
            self.explain_wait(stance);
        }
    }

    fn explain_wait(&self, stance: &Stance) {
        let tally = self.tally(stance);
        for id in tally.foreigners() {
            tracing::error!("refusing server {id}: it belongs to another ensemble");
        }
        if !stance.profile.is_ready() {
            return;
        }
        let list = |ids: Vec<ServerId>| {
            ids.iter()
                .map(ServerId::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let awaited = tally.awaited();
        if awaited.is_empty() {
            let down = stance
                .quorums
                .voters()
                .map(|it| it.id)
                .filter(|id| self.peers.is_down(*id));
            tracing::warn!(
                "LOOKING for a quorum; unreachable voters: [{}]",
                list(down.collect())
            );
        } else {
            tracing::warn!(
                "this server is blank and may have lost writes, so it votes only after hearing \
                 every voter; waiting for: [{}]",
                list(awaited)
            );
        }
    }

    /// What the election wants done.
    pub fn outputs(&mut self) -> &mut ElectionOutputs {
        &mut self.outputs
    }

    /// When [`poll`](Self::poll) is due if nothing arrives.
    pub fn next_deadline(&self) -> Duration {
        self.wait_until
            .map_or(self.next_tick, |until| until.min(self.next_tick))
    }
}
