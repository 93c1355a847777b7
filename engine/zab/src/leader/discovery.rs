//! From election to service: a new epoch, then a quorum that holds the leader's history.

use super::handler::{LearnerHandler, Stage};
use super::pipeline::Pipeline;
use super::{Leader, Step};
use crate::local::{Exit, Local};
use crate::{Epoch, Hello, Message, Phase, Standing, StateMachine, Zxid};

/// Clients hold zxids as signed numbers, so epochs end here.
const LAST_EPOCH: Epoch = Epoch(i32::MAX as u32);

impl<M: StateMachine> Leader<M> {
    pub(super) fn on_hello(
        &mut self,
        local: &mut Local<M>,
        index: usize,
        hello: Hello,
    ) -> Result<(), Exit> {
        let (link, id) = (self.learners[index].link, self.learners[index].id);
        let vouch = hello.vouch.unwrap_or_default();
        let (accepted, credentials) = (
            hello.accepted.max(vouch.accepted),
            hello.credentials.max(vouch.credentials),
        );
        let foreign = hello.applied > Zxid::ZERO
            && local
                .replica
                .ledger
                .ensemble
                .is_some_and(|ours| hello.ensemble != Some(ours));

        if !foreign
            && self.phase() == Phase::Discovery
            && local.quorums.is_voter(id)
            && credentials > self.credentials
        {
            return Err(Exit::Fault(format!(
                "server {id} has a more complete history"
            )));
        }
        // A learner from a later epoch may hold more than this leader does, and be right to.
        let from_later_epoch = self.step != Step::Gathering
            && accepted > local.epochs.accepted
            && (hello.applied == Zxid::ZERO || hello.ensemble == local.ensemble());
        let refusal = if foreign {
            Some("it belongs to another ensemble")
        } else if hello.base.is_some() && local.replica.ledger.base.is_none() {
            Some("it holds imported data, and the ensemble started without any")
        } else if accepted >= LAST_EPOCH {
            Some("its epoch is out of range")
        } else if from_later_epoch {
            local.epoch_floor = local.epoch_floor.max(accepted);
            return Err(Exit::Succeed(format!(
                "server {id} has accepted the later epoch {accepted}"
            )));
        } else if !local.holds(hello.applied, hello.ensemble) {
            Some("it has committed entries that the leader lacks")
        } else {
            None
        };
        if let Some(reason) = refusal {
            tracing::error!("refusing server {id}: {reason}");
            local.send(link, Message::Refused(reason.into()));
            self.drop_learner(local, link, reason);
            return Ok(());
        }

        local.epoch_floor = local.epoch_floor.max(accepted);
        // A vouch speaks of the election, so it only counts for the leader that came out of it.
        let vouched = hello.vouch.is_some()
            && credentials <= self.credentials
            && self.step != Step::Established;
        let learner = &mut self.learners[index];
        learner.trusted = hello.standing == Standing::Sound || vouched;
        learner.stage = Stage::Greeted {
            hello,
            round: self.rounds.want_one(),
        };
        Ok(())
    }

    /// Takes every step that the learners' answers now allow.
    pub(super) fn advance_towards_service(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        while let Some(next) = self.next_step(local) {
            (self.step, self.since) = (next, local.now.monotonic);
        }
        let waited = local.now.monotonic.saturating_sub(self.since);
        let hopeless = match self.step {
            Step::Gathering => waited > self.patience,
            Step::Promising(_) | Step::Rechecking(_) => {
                waited > local.settings.sync_limit
                    || !self.has_quorum(local, LearnerHandler::may_promise)
            }
            Step::Synchronising(_) => !self.has_quorum(local, |_| true),
            Step::Established => false,
        };
        if hopeless {
            return Err(Exit::Fault("no quorum has joined it".into()));
        }
        Ok(())
    }

    fn next_step(&mut self, local: &mut Local<M>) -> Option<Step> {
        match self.step {
            Step::Gathering if self.has_quorum(local, |_| true) => {
                let highest = local.epochs.accepted.max(local.epoch_floor);
                let highest = highest.max(self.vouch.unwrap_or_default().accepted);
                Some(Step::Promising(
                    local.accept_epoch(Epoch(highest.0 + 1), self.vouch),
                ))
            }
            Step::Promising(ticket)
                if local.flushes.is_done(ticket)
                    && self.has_quorum(local, LearnerHandler::has_promised) =>
            {
                Some(Step::Rechecking(self.rounds.want_one()))
            }
            Step::Rechecking(round)
                if self.has_quorum(local, |it| it.has_promised() && it.round >= round) =>
            {
                Some(Step::Synchronising(local.enter_epoch()))
            }
            Step::Synchronising(ticket)
                if local.flushes.is_done(ticket) && self.is_synchronised(local) =>
            {
                local.commit(local.history.last());
                self.pipeline = Pipeline::new(local);
                Some(Step::Established)
            }
            _ => None,
        }
    }

    fn is_synchronised(&self, local: &Local<M>) -> bool {
        // Once anything is logged, a voter that is still blank must hear all the others to vote.
        // So a new ensemble waits for every voter at hand, lest one crash stop it.
        let founder_pending = |learner: &LearnerHandler<M>| {
            local.quorums.is_voter(learner.id)
                && learner.is_founding()
                && !learner.is_synchronised()
        };
        let founding =
            local.history.last() == Zxid::ZERO && self.learners.iter().any(founder_pending);
        !founding && self.has_quorum(local, LearnerHandler::is_synchronised)
    }

    /// Offers the epoch to learners that have greeted, and starts the sync of those that accepted.
    pub(super) fn admit_learners(&mut self, local: &mut Local<M>) {
        for index in 0..self.learners.len() {
            let learner = &self.learners[index];
            let established = self.step == Step::Established;
            match learner.stage {
                Stage::Greeted { round, .. } => {
                    let admitted = match learner.trusted {
                        true if local.quorums.is_voter(learner.id) => self.step != Step::Gathering,
                        true => established,
                        // It may have promised a later leader. A quorum without it rules that out.
                        false => {
                            established && self.has_quorum(local, |other| other.round >= round)
                        }
                    };
                    if admitted {
                        self.learners[index].offer_epoch(local);
                    }
                }
                Stage::EpochAccepted { .. } if self.phase() != Phase::Discovery => {
                    self.learners[index].start_sync(local);
                }
                _ => {}
            }
        }
    }
}
