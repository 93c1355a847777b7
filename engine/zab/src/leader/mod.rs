//! A leader: establishes an epoch, brings learners in step, and orders every request.

mod discovery;
mod feed;
mod handler;
mod pipeline;
mod rounds;

use std::time::Duration;

use zabra_types::Ticket;

use self::handler::{LearnerHandler, Stage};
use self::pipeline::Pipeline;
use self::rounds::{Request, Rounds};
use crate::job::Done;
use crate::local::{Exit, Local};
use crate::outbox::Bundle;
use crate::{
    Credentials, Leading, LearnerReport, LinkEvent, LinkId, Message, Origin, Phase, ServerId,
    StateMachine, Vouch, Zxid,
};

/// The steps from election to service. Tickets name this server's own epoch record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// Waiting for a quorum to report their accepted epochs.
    Gathering,
    /// Waiting for a quorum to accept the new one.
    Promising(Ticket),
    /// Waiting for that quorum to answer this round, so that all its promises stood at one time.
    /// A disk lost after an early promise could otherwise rejoin the old leader unnoticed.
    Rechecking(u64),
    /// Waiting for a quorum to store this server's history.
    Synchronising(Ticket),
    Established,
}

/// A planned move of the leadership.
struct Handover {
    successor: ServerId,
    deadline: Duration,
}

pub(crate) struct Leader<M: StateMachine> {
    step: Step,
    since: Duration,
    /// How long a quorum may take to connect.
    patience: Duration,
    /// This server's history when it was elected.
    credentials: Credentials,
    vouch: Option<Vouch>,
    learners: Vec<LearnerHandler<M>>,
    pipeline: Pipeline,
    rounds: Rounds,
    leading: Leading,
    handover: Option<Handover>,
}

impl<M: StateMachine> Leader<M> {
    pub(crate) fn new(local: &Local<M>, vouch: Option<Vouch>, patience: Duration) -> Leader<M> {
        Leader {
            step: Step::Gathering,
            since: local.now.monotonic,
            patience,
            credentials: local.credentials(),
            vouch,
            learners: Vec::new(),
            pipeline: Pipeline::default(),
            rounds: Rounds::default(),
            leading: Leading::new(local.settings.heartbeat()),
            handover: None,
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        match self.step {
            Step::Gathering | Step::Promising(_) | Step::Rechecking(_) => Phase::Discovery,
            Step::Synchronising(_) => Phase::Synchronization,
            Step::Established => Phase::Broadcast,
        }
    }

    pub(crate) fn handle_link(
        &mut self,
        local: &mut Local<M>,
        event: LinkEvent<Message>,
    ) -> Result<(), Exit> {
        match event {
            LinkEvent::Opened(link @ LinkId::Accepted(_), id) if id != local.id() => {
                if let Some(older) = self.learners.iter().find(|learner| learner.id == id) {
                    self.drop_learner(local, older.link, "it has connected again");
                }
                self.learners
                    .push(LearnerHandler::new(link, id, local.now.monotonic));
            }
            LinkEvent::Opened(link, _) => local.close(link),
            LinkEvent::Received(link, message) => return self.handle_message(local, link, message),
            LinkEvent::Arriving(link) => {
                let sender = self
                    .learners
                    .iter_mut()
                    .filter(|learner| learner.link == link);
                sender.for_each(|learner| learner.silent_ticks = 0);
            }
            LinkEvent::Closed(link) => self.drop_learner(local, link, "its link closed"),
        }
        Ok(())
    }

    fn handle_message(
        &mut self,
        local: &mut Local<M>,
        link: LinkId,
        message: Message,
    ) -> Result<(), Exit> {
        let Some(index) = self
            .learners
            .iter()
            .position(|learner| learner.link == link)
        else {
            return Ok(());
        };
        let learner = &mut self.learners[index];
        learner.silent_ticks = 0;
        let server = learner.id;
        let outcome = match (message, &learner.stage) {
            (Message::Hello(hello), Stage::Opened) => return self.on_hello(local, index, hello),
            (
                Message::Forward {
                    boot,
                    first_sequence,
                    count,
                    requests,
                },
                Stage::Serving,
            ) => {
                let bundle = Bundle {
                    first_sequence,
                    count,
                    requests,
                };
                self.pipeline.receive(Origin { server, boot }, bundle)
            }
            (Message::Confirm { boot, id }, Stage::Serving) => {
                self.leading.hear(Origin { server, boot });
                learner.confirm_later(Request::new(id, &self.rounds, &self.pipeline));
                Ok(())
            }
            (
                Message::Pong {
                    round,
                    applied,
                    digest,
                },
                _,
            ) if round <= self.rounds.latest() => {
                learner.on_pong(local, round, applied, digest);
                Ok(())
            }
            (message, _) => learner.on_acknowledgement(local, &message),
        };
        if let Err(reason) = outcome {
            self.drop_learner(local, link, reason);
        }
        Ok(())
    }

    pub(crate) fn handle_job(&mut self, local: &mut Local<M>, link: LinkId, done: Done<M>) {
        if let Some(learner) = self
            .learners
            .iter_mut()
            .find(|learner| learner.link == link)
            && let Err(reason) = learner.on_job(local, done)
        {
            self.drop_learner(local, link, reason);
        }
    }

    fn drop_learner(&mut self, local: &mut Local<M>, link: LinkId, reason: &str) {
        if let Some(index) = self
            .learners
            .iter()
            .position(|learner| learner.link == link)
        {
            let learner = self.learners.remove(index);
            if learner.phase() != Phase::Discovery {
                tracing::info!("learner {} is gone: {reason}", learner.id);
            }
            self.pipeline.forget(learner.id);
            local.close(link);
        }
    }

    /// Whether this server and the trusted learners for which `agrees` holds are a quorum.
    fn has_quorum(&self, local: &Local<M>, agrees: impl Fn(&LearnerHandler<M>) -> bool) -> bool {
        local
            .quorums
            .is_quorum(|id| id == local.id() || self.learner_agrees(id, &agrees))
    }

    fn learner_agrees(&self, id: ServerId, agrees: impl Fn(&LearnerHandler<M>) -> bool) -> bool {
        self.learners
            .iter()
            .any(|learner| learner.id == id && learner.trusted && agrees(learner))
    }

    pub(crate) fn tick(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        let overdue: Vec<_> = (self.learners.iter_mut())
            .filter_map(|learner| Some((learner.link, learner.tick(local).err()?)))
            .collect();
        for (link, reason) in overdue {
            self.drop_learner(local, link, reason);
        }
        self.rounds.want_one();

        let (now, limit) = (local.now.monotonic, local.settings.sync_limit);
        if local.flushes.delay(now) > limit {
            return Err(Exit::Fault(
                "its disk has not finished a write within syncLimit".into(),
            ));
        }
        if self.step == Step::Established {
            self.leading.tick();
            if self.pipeline.commit_delay(now) > limit {
                return Err(Exit::Fault(
                    "no quorum has stored a batch within syncLimit".into(),
                ));
            }
            self.compare_digests(local)?;
        }
        Ok(())
    }

    pub(crate) fn poll(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        if self.step != Step::Established {
            self.advance_towards_service(local)?;
        }
        if self.step == Step::Established {
            self.broadcast(local)?;
        } else {
            local.poll_machine(None);
        }
        self.admit_learners(local);
        for learner in &mut self.learners {
            learner.feed(local, self.step == Step::Established);
        }
        local.slowest_cursor = self.serving().filter_map(LearnerHandler::cursor).min();
        self.start_round(local);
        Ok(())
    }

    fn broadcast(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        self.commit(local);
        if !local.quorums.is_voter(local.id()) {
            return Err(Exit::Yield("it is no longer a voter".into()));
        }
        if !self.has_quorum(local, |_| true) {
            return Err(Exit::Fault("it has lost its quorum".into()));
        }
        self.answer_own(local);

        self.leading.takes_requests =
            self.handover.is_none() && self.pipeline.has_zxids(&local.settings);
        local.poll_machine(Some(&mut self.leading));
        self.answer_learners(local);
        if self.leading.takes_requests {
            let synchronised = self.synchronised(local);
            self.pipeline
                .propose(local, self.leading.decisions.close(0), &synchronised);
        }
        self.confirm_locally(local);
        self.step_aside(local)
    }

    fn commit(&mut self, local: &mut Local<M>) {
        let mut committed = local.commit_point();
        while let Some(batch) = local.history.uncommitted_after(committed) {
            let (last, changes_membership) =
                (batch.record.last, batch.trailer.membership.is_some());
            let has_stored = |id| match id == local.id() {
                true => local.flushes.durable() >= last,
                false => self.learner_agrees(id, |learner| learner.has_stored(last)),
            };
            if !local.quorums.is_quorum(has_stored) {
                break;
            }
            self.pipeline.note_commit(local);
            committed = last;
            if changes_membership {
                // This changes who must agree to the next batch.
                local.commit(last);
            }
        }
        local.commit_soon(committed);
    }

    fn serving(&self) -> impl Iterator<Item = &LearnerHandler<M>> {
        (self.learners.iter()).filter(|learner| matches!(learner.stage, Stage::Serving))
    }

    /// The servers that a new membership can count on.
    fn synchronised(&self, local: &Local<M>) -> Vec<ServerId> {
        if !local.settings.reconfig_enabled {
            return Vec::new();
        }
        self.serving()
            .map(|learner| learner.id)
            .chain([local.id()])
            .collect()
    }

    /// Starts moving the leadership to `successor`, or to the voter that is furthest on.
    pub(crate) fn hand_over(&mut self, local: &Local<M>, successor: Option<ServerId>) {
        let chosen = self
            .serving()
            .filter(|learner| local.quorums.is_voter(learner.id))
            .filter(|learner| successor.is_none_or(|id| id == learner.id))
            .max_by_key(|learner| (learner.acknowledged, learner.id));
        let deadline = local.now.monotonic + local.settings.silence;
        match chosen {
            Some(learner) => {
                self.handover = Some(Handover {
                    successor: learner.id,
                    deadline,
                })
            }
            None => tracing::warn!("the leadership stays here: no such voter is in step"),
        }
    }

    /// Ends the leadership once the pipeline has drained for a handover or a new epoch.
    fn step_aside(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        let drained = local.history.uncommitted().is_empty();
        if drained && !self.pipeline.has_zxids(&local.settings) {
            return Err(Exit::Succeed("the epoch has used up its zxids".into()));
        }
        let Some(Handover {
            successor,
            deadline,
        }) = self.handover
        else {
            return Ok(());
        };
        let last = local.history.last();
        let ready = self
            .learners
            .iter()
            .find(|it| it.id == successor && it.has_stored(last));
        if let Some(learner) = ready.filter(|it| drained && matches!(it.stage, Stage::Serving)) {
            local.send(learner.link, Message::TakeOver);
            return Err(Exit::Yield(format!(
                "it is handing over to server {successor}"
            )));
        }
        if local.now.monotonic >= deadline {
            tracing::warn!("the leadership stays here: server {successor} did not catch up");
            self.handover = None;
        }
        Ok(())
    }

    /// The oldest position that a learner still has to be fed from.
    pub(crate) fn oldest_cursor(&self) -> Option<Zxid> {
        self.learners
            .iter()
            .filter_map(LearnerHandler::cursor)
            .min()
    }

    pub(crate) fn report(&self, local: &Local<M>) -> Vec<LearnerReport> {
        self.learners
            .iter()
            .map(|learner| learner.report(local))
            .collect()
    }

    pub(crate) fn leave(self, local: &mut Local<M>) {
        for learner in &self.learners {
            local.close(learner.link);
        }
        local.slowest_cursor = None;
        local.commit(local.commit_point());
        local.replica.machine.discard_prepared();
    }
}
