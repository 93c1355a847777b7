//! Rounds of heartbeats. They prove that a quorum still follows, and carry state digests.

use std::collections::VecDeque;

use super::Leader;
use super::handler::Comparison;
use super::pipeline::Pipeline;
use crate::confirmations::Barriers;
use crate::local::{Exit, Local};
use crate::{Confirmation, Failure, Message, ServerId, StateMachine, Zxid};

#[derive(Default)]
pub(super) struct Rounds {
    latest: u64,
    wanted: bool,
    /// The leader's own requests for confirmation.
    own: VecDeque<Request>,
}

impl Rounds {
    pub(super) fn latest(&self) -> u64 {
        self.latest
    }

    /// Asks for a round at the end of this turn, and returns its number.
    pub(super) fn want_one(&mut self) -> u64 {
        self.wanted = true;
        self.latest + 1
    }
}

/// A request to confirm the leader.
#[derive(Clone, Copy)]
pub(super) struct Request {
    id: Confirmation,
    /// The first round to start after it arrived.
    round: u64,
    /// The leader's last decision when it arrived.
    decided: Zxid,
}

impl Request {
    pub(super) fn new(id: Confirmation, rounds: &Rounds, pipeline: &Pipeline) -> Request {
        Request {
            id,
            round: rounds.latest + 1,
            decided: pipeline.decided,
        }
    }
}

impl<M: StateMachine> Leader<M> {
    pub(super) fn start_round(&mut self, local: &mut Local<M>) {
        if std::mem::take(&mut self.rounds.wanted) {
            self.rounds.latest += 1;
            for learner in &self.learners {
                local.send(learner.link, Message::Ping(self.rounds.latest));
            }
        }
    }

    /// Whether a quorum has followed since `asker` made the request. The request itself is the
    /// asker's word, so in an ensemble of three a follower needs no round.
    fn is_confirmed(&self, local: &Local<M>, asker: ServerId, request: &Request) -> bool {
        self.has_quorum(local, |learner| {
            learner.id == asker || learner.round >= request.round
        })
    }

    /// Call it after the state machine's turn: an entry that was put off may have taken something
    /// from the asker before it asked.
    pub(super) fn answer_learners(&mut self, local: &mut Local<M>) {
        let committed = local.commit_point();
        for index in 0..self.learners.len() {
            let (link, asker) = (self.learners[index].link, self.learners[index].id);
            let owed = self.leading.owed.get(&asker).copied().unwrap_or_default();
            while let Some(&request) = self.learners[index].confirmations.front()
                && self.is_confirmed(local, asker, &request)
            {
                self.learners[index].confirmations.pop_front();
                local.send(
                    link,
                    Message::Confirmed {
                        id: request.id,
                        decided: request.decided.max(owed),
                        committed,
                    },
                );
            }
            let newest = self.learners[index].confirmations.back();
            self.rounds.wanted |= newest.is_some_and(|request| request.round > self.rounds.latest);
        }
    }

    /// The leader asks itself, as a learner would.
    pub(super) fn confirm_locally(&mut self, local: &mut Local<M>) {
        if let Some(id) = local.confirmations.take_wanted(local.now.monotonic) {
            self.leading.hear(local.replica.status.origin);
            self.rounds
                .own
                .push_back(Request::new(id, &self.rounds, &self.pipeline));
            self.rounds.want_one();
            self.answer_own(local);
        }
    }

    pub(super) fn answer_own(&mut self, local: &mut Local<M>) {
        while let Some(&request) = self.rounds.own.front()
            && self.is_confirmed(local, local.id(), &request)
        {
            self.rounds.own.pop_front();
            let barriers = Barriers {
                decided: request.decided,
                committed: local.commit_point(),
            };
            local.confirmations.answer(request.id, barriers);
        }
    }

    /// Stops whichever server's state differs from that of a quorum, this one included.
    pub(super) fn compare_digests(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        for learner in &self.learners {
            let Some(theirs) = learner.comparison.filter(|it| !it.matches) else {
                continue;
            };
            let backs_leader = |it: Comparison| it.matches && it.zxid >= theirs.zxid;
            if self.has_quorum(local, |other| other.comparison.is_some_and(backs_leader)) {
                local.send(learner.link, Message::Diverged(theirs.zxid));
            } else if local
                .quorums
                .is_quorum(|id| self.learner_agrees(id, |it| it.comparison == Some(theirs)))
            {
                return Err(Exit::Fail(Failure::Diverged(theirs.zxid)));
            }
        }
        Ok(())
    }
}
