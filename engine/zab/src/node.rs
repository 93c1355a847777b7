//! One server's protocol state, and its moves between roles.

use std::time::Duration;

use zabra_types::Recovered;

use crate::election::{Participation, Profile};
use crate::job::Done;
use crate::leader::Leader;
use crate::learner::Learner;
use crate::local::{Exit, Local};
use crate::looking::Attempts;
use crate::snapshots::Snapshots;
use crate::{
    Context, Control, Elected, Failure, Input, LinkEvent, LinkId, Membership, Now, Outputs, Phase,
    Recovery, Report, Role, Settings, Stance, StateMachine, Status, Zxid,
};

enum State<M: StateMachine> {
    Looking,
    Leading(Box<Leader<M>>),
    Learning(Box<Learner<M>>),
    /// It has left on request, or failed.
    Stopped(Option<Failure>),
}

/// A server of an ensemble, replicating `M`.
pub struct Node<M: StateMachine> {
    local: Local<M>,
    state: State<M>,
    attempts: Attempts,
    snapshots: Snapshots,
    /// What the election was last told.
    stance: Option<Stance>,
    leaving: bool,
    next_tick: Duration,
    /// The last turn ended with news that the state machine has not seen.
    poll_again: bool,
    /// When the server last began or stopped serving, and when it took its current role.
    service_changed_at: Duration,
    role_taken_at: Duration,
    last_at_tick: Zxid,
}

impl<M: StateMachine> Node<M> {
    /// Finishes recovery. The node starts by looking for a leader.
    pub fn new(recovery: Recovery<M>, recovered: Recovered) -> Result<Node<M>, Failure> {
        let mut local = Local::new(recovery, recovered)?;
        local.counters.elections = 1;
        let now = local.now.monotonic;
        Ok(Node {
            local,
            state: State::Looking,
            attempts: Attempts::default(),
            snapshots: Snapshots::default(),
            stance: None,
            leaving: false,
            next_tick: now,
            poll_again: false,
            service_changed_at: now,
            role_taken_at: now,
            last_at_tick: Zxid::ZERO,
        })
    }

    /// Takes one event. Call [`poll`](Self::poll) once all waiting events are in.
    pub fn handle(&mut self, now: Now, input: Input<M>) {
        self.local.now = now;
        let outcome = match (input, &mut self.state) {
            (Input::Link(event), State::Leading(leader)) => {
                leader.handle_link(&mut self.local, event)
            }
            (Input::Link(event), State::Learning(learner)) => {
                learner.handle_link(&mut self.local, event)
            }
            (Input::Job(result), _) => self.on_job(result.0).map_err(Exit::Fail),
            (input, _) => {
                self.handle_infallible(input);
                Ok(())
            }
        };
        self.conclude(outcome);
    }

    fn handle_infallible(&mut self, input: Input<M>) {
        match input {
            Input::Logged(ticket) => self.local.flushes.complete(ticket),
            Input::Elected(elected) => self.on_elected(elected),
            Input::Control(control) => self.on_control(control),
            Input::Link(LinkEvent::Opened(link, _)) => self.local.close(link),
            Input::Link(_) | Input::Job(_) => {}
        }
    }

    /// Ends a turn: runs timers, commits, lets the state machine work, and forms batches.
    pub fn poll(&mut self, now: Now) {
        self.local.now = now;
        self.poll_again = false;
        if now.monotonic >= self.next_tick {
            // Timers count ticks, so a server that was itself stalled does not blame its peers.
            self.next_tick = now.monotonic + self.local.settings.heartbeat();
            let outcome = self.tick();
            self.conclude(outcome);
        }
        let outcome = self.poll_role();
        self.conclude(outcome);
        if self.leaving && self.local.outbox.is_empty() && !matches!(self.state, State::Stopped(_))
        {
            self.local.mark_committed();
            self.end_role(&Exit::Yield("it is shutting down".into()));
            self.state = State::Stopped(None);
        }
        self.poll_again |= self
            .local
            .confirmations
            .settle(&mut self.local.replica.status);
        self.announce();
    }

    fn poll_role(&mut self) -> Result<(), Exit> {
        match &mut self.state {
            State::Leading(leader) => leader.poll(&mut self.local)?,
            State::Learning(learner) => learner.poll(&mut self.local),
            State::Looking | State::Stopped(None) => self.local.poll_machine(None),
            State::Stopped(Some(_)) => return Ok(()),
        }
        self.snapshots.poll(&mut self.local);
        Ok(())
    }

    fn tick(&mut self) -> Result<(), Exit> {
        self.local.confirmations.want_one();
        let last = self.local.history.last();
        if self.status().is_serving() && std::mem::replace(&mut self.last_at_tick, last) == last {
            self.local.mark_committed();
        }
        match &mut self.state {
            State::Leading(leader) => leader.tick(&mut self.local),
            State::Learning(learner) => learner.tick(&mut self.local),
            State::Looking | State::Stopped(_) => Ok(()),
        }
    }

    fn on_elected(&mut self, elected: Elected) {
        let ready = self.attempts.participation(&self.local) == Participation::Ready;
        if !matches!(self.state, State::Looking) || elected.attempt != self.attempts.number {
            return;
        }
        assert!(
            ready,
            "a verdict needs a ready stance, and a looking server stores nothing"
        );
        let now = self.local.now.monotonic;
        self.local
            .counters
            .election_micros
            .record_micros(now.saturating_sub(self.role_taken_at));
        self.role_taken_at = now;
        let mut pending = self.local.quorums.pending.iter();
        if pending.any(|it| it.version == elected.membership) {
            self.local.commit(elected.membership);
        }
        self.local.replica.status.leader = Some(elected.leader.id);
        self.state = if elected.leader.id == self.local.id() {
            let patience = self.attempts.patience(&self.local.settings);
            State::Leading(Box::new(Leader::new(&self.local, elected.vouch, patience)))
        } else {
            let link = LinkId::Dialled(self.attempts.number);
            State::Learning(Box::new(Learner::join(
                &mut self.local,
                link,
                elected.leader,
                elected.vouch,
            )))
        };
    }

    fn on_control(&mut self, control: Control) {
        match (control, &mut self.state) {
            (Control::Leave, _) => self.leaving = true,
            (Control::Snapshot, _) => self.snapshots.request(),
            (Control::OverrideBlankWait, _) => self.attempts.overridden = self.local.epochs.blank,
            (Control::TransferLeadership(to), State::Leading(leader)) => {
                leader.hand_over(&self.local, to)
            }
            (Control::TransferLeadership(_), _) => tracing::warn!("only the leader can hand over"),
        }
    }

    fn on_job(&mut self, done: Done<M>) -> Result<(), Failure> {
        let leader = match &mut self.state {
            State::Leading(leader) => Some(leader),
            _ => None,
        };
        match done {
            Done::SnapshotWritten(zxid, outcome) => {
                let spare_after = leader.and_then(|leader| leader.oldest_cursor());
                self.snapshots
                    .on_written(&mut self.local, zxid, outcome, spare_after)
            }
            Done::Purged(outcome) => self.snapshots.on_purged(&mut self.local, outcome),
            Done::LogRead(link, _) | Done::ChunksEncoded { link, .. } => {
                if let Some(leader) = leader {
                    leader.handle_job(&mut self.local, link, done);
                }
                Ok(())
            }
        }
    }

    /// Acts on how a step of the current role ended.
    fn conclude(&mut self, outcome: Result<(), Exit>) {
        if let Err(exit) = outcome {
            self.end_role(&exit);
            if let Exit::Fail(failure) = exit {
                self.state = State::Stopped(Some(failure));
            }
        }
        match &self.state {
            State::Leading(leader) => self.set_status(Role::Leading, leader.phase()),
            State::Learning(learner) => self.set_status(learner.role(&self.local), learner.phase()),
            State::Looking | State::Stopped(_) => {}
        }
    }

    fn end_role(&mut self, exit: &Exit) {
        match std::mem::replace(&mut self.state, State::Looking) {
            State::Leading(leader) => leader.leave(&mut self.local),
            State::Learning(learner) => learner.leave(&mut self.local),
            State::Looking | State::Stopped(_) => return,
        }
        let ending = if self.status().role == Role::Leading {
            "this server stops leading"
        } else {
            "leaving the leader"
        };
        match exit {
            Exit::Fault(reason) => tracing::warn!("{ending}: {reason}"),
            Exit::Succeed(reason) | Exit::Yield(reason) => tracing::info!("{ending}: {reason}"),
            Exit::Fail(_) => {}
        }
        self.attempts.on_exit(&mut self.local, exit);
        self.local.outbox.resend_all();
        self.local.confirmations.abandon();
        self.local.counters.elections += 1;
        self.local.replica.status.leader = None;
        self.role_taken_at = self.local.now.monotonic;
        self.set_status(Role::Looking, Phase::Election);
    }

    fn set_status(&mut self, role: Role, phase: Phase) {
        let (now, local) = (self.local.now.monotonic, &mut self.local);
        let status = &mut local.replica.status;
        let was_serving = status.is_serving();
        (status.role, status.phase) = (role, phase);
        if status.is_serving() == was_serving {
            return;
        }
        if status.is_serving() {
            (status.epoch, status.blank) = (local.epochs.current, false);
            let (epoch, leader) = (status.epoch, status.leader.unwrap_or_default());
            let role = format!("{role:?}").to_uppercase();
            tracing::info!(
                "{role} in epoch {epoch} with leader {leader}, at {}",
                status.applied
            );
            local
                .counters
                .sync_micros
                .record_micros(now.saturating_sub(self.role_taken_at));
            local
                .counters
                .unavailable_micros
                .record_micros(now.saturating_sub(self.service_changed_at));
            self.attempts.on_service();
        }
        self.service_changed_at = now;
        self.poll_again = true;
    }

    /// Tells the election where this server stands, if that has changed.
    fn announce(&mut self) {
        let (local, status) = (&self.local, self.status());
        let participation = match self.state {
            State::Looking => self.attempts.participation(local),
            State::Stopped(_) => Participation::Withdrawn,
            State::Leading(_) | State::Learning(_) => Participation::Ready,
        };
        let mut profile = Profile {
            attempt: self.attempts.number,
            role: status.role,
            serving: status.is_serving(),
            participation,
            credentials: local.credentials(),
            accepted: local.epochs.accepted,
            standing: local.standing(),
            preferred: self.attempts.preferred,
            ensemble: local.replica.ledger.ensemble,
            membership: local.quorums.version(),
        };
        if !matches!(self.state, State::Looking) && status.phase != Phase::Discovery {
            // The log grows with every batch, and no vote rests on it now. Say only that it exists.
            profile.credentials.last = profile.credentials.last.min(Zxid(1));
        }
        let (lost, overridden) = (self.attempts.lost, self.attempts.overridden);
        let unchanged = self.stance.as_ref().is_some_and(|old| {
            old.profile == profile && old.overridden == overridden && old.quorums == local.quorums
        });
        if !unchanged {
            let stance = Stance {
                profile,
                quorums: local.quorums.clone(),
                lost,
                overridden,
            };
            self.local.outputs.election.push(stance.clone());
            self.stance = Some(stance);
        }
    }

    /// The state machine and its handle on the engine, for input from outside.
    pub fn enter(&mut self, now: Now) -> (&mut M, Context<'_>) {
        self.local.now = now;
        self.local.enter(None)
    }

    /// What the node wants done.
    pub fn outputs(&mut self) -> &mut Outputs<M> {
        &mut self.local.outputs
    }

    /// When [`poll`](Self::poll) is due if nothing arrives. It may be in the past.
    pub fn next_deadline(&self) -> Duration {
        if self.poll_again || self.waits_for_sending() {
            self.local.now.monotonic
        } else {
            self.next_tick
        }
    }

    /// Whether long work is waiting, and the outputs should be on their way before the next poll.
    pub fn waits_for_sending(&self) -> bool {
        self.local.put_off.is_some()
    }

    /// The replicated state.
    pub fn machine(&self) -> &M {
        &self.local.replica.machine
    }

    /// The replicated state, for taking its local output.
    pub fn machine_mut(&mut self) -> &mut M {
        &mut self.local.replica.machine
    }

    /// Where the server stands.
    pub fn status(&self) -> &Status {
        &self.local.replica.status
    }

    /// The memberships whose quorums it needs: the pending ones, then the committed one.
    pub fn memberships(&self) -> impl Iterator<Item = &Membership> {
        self.local.quorums.all().map(|it| &**it)
    }

    /// The settings it runs with.
    pub fn settings(&self) -> &Settings {
        &self.local.settings
    }

    /// Why the server must stop, if it must.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.state {
            State::Stopped(failure) => failure.as_ref(),
            _ => None,
        }
    }

    /// Whether [`Control::Leave`] has been carried out, and storage has nothing left to do.
    pub fn has_left(&self) -> bool {
        matches!(self.state, State::Stopped(None)) && self.local.flushes.is_idle()
    }

    /// The digest of the state after each recent batch, oldest first.
    pub fn recent_digests(&self) -> impl Iterator<Item = (Zxid, u64)> {
        self.local.replica.digests.iter().copied()
    }

    /// The server's state and counters.
    pub fn report(&self) -> Report {
        let local = &self.local;
        Report {
            status: self.status().clone(),
            epochs: local.epochs,
            ensemble: local.replica.ledger.ensemble,
            last_logged: local.history.last(),
            durable: local.flushes.durable(),
            unflushed_bytes: local.flushes.unfinished_bytes(),
            uncommitted_batches: local.history.uncommitted().len(),
            serving_for: (self.status().is_serving())
                .then(|| local.now.monotonic.saturating_sub(self.service_changed_at)),
            learners: match &self.state {
                State::Leading(leader) => leader.report(local),
                _ => Vec::new(),
            },
            counters: local.counters.clone(),
        }
    }
}
