//! The leader's record of one learner: how far it has come, and what it has acknowledged.

use std::collections::VecDeque;
use std::time::Duration;

use super::feed::{Feed, plan_sync};
use super::rounds::Request;
use crate::job::Done;
use crate::local::Local;
use crate::{Hello, LearnerReport, LinkId, Message, Phase, ServerId, StateMachine, SyncMode, Zxid};

/// Why a learner is dropped.
pub(super) type Dismissal = &'static str;

/// Beyond this, a learner's newest request for confirmation replaces the one before it.
const CONFIRMATIONS_KEPT: usize = 64;

pub(super) enum Stage {
    Opened,
    /// `round` is the first to start after the greeting.
    Greeted {
        hello: Hello,
        round: u64,
    },
    EpochOffered(Hello),
    EpochAccepted {
        hello: Hello,
        fresh: bool,
    },
    /// Being fed the history up to here, where NEWLEADER follows.
    CatchingUp(Zxid),
    NewLeaderSent,
    /// Counts towards commits. It may serve once it has been fed up to here.
    Synchronised(Zxid),
    Serving,
}

/// A learner's digest at one zxid, and whether the leader's was the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Comparison {
    pub(super) zxid: Zxid,
    pub(super) digest: u64,
    pub(super) matches: bool,
}

pub(super) struct LearnerHandler<M: StateMachine> {
    pub(super) link: LinkId,
    pub(super) id: ServerId,
    pub(super) stage: Stage,
    /// Whether its word may count in a quorum. A blank server's does not.
    pub(super) trusted: bool,
    pub(super) silent_ticks: u32,
    /// The latest round it has answered.
    pub(super) round: u64,
    pub(super) acknowledged: Zxid,
    pub(super) confirmations: VecDeque<Request>,
    pub(super) comparison: Option<Comparison>,
    feed: Option<Feed<M>>,
    /// When it last owed nothing, or paid something.
    progress_at: Duration,
}

impl<M: StateMachine> LearnerHandler<M> {
    pub(super) fn new(link: LinkId, id: ServerId, now: Duration) -> LearnerHandler<M> {
        LearnerHandler {
            link,
            id,
            stage: Stage::Opened,
            trusted: false,
            silent_ticks: 0,
            round: 0,
            acknowledged: Zxid::ZERO,
            confirmations: VecDeque::new(),
            comparison: None,
            feed: None,
            progress_at: now,
        }
    }

    pub(super) fn phase(&self) -> Phase {
        match (&self.stage, &self.feed) {
            (Stage::Serving, _) => Phase::Broadcast,
            (_, Some(_)) => Phase::Synchronization,
            (_, None) => Phase::Discovery,
        }
    }

    pub(super) fn has_promised(&self) -> bool {
        matches!(self.stage, Stage::EpochAccepted { fresh: true, .. })
    }

    pub(super) fn may_promise(&self) -> bool {
        !matches!(self.stage, Stage::EpochAccepted { fresh: false, .. })
    }

    /// Whether it is on its way into a leadership that is not established yet.
    pub(super) fn is_founding(&self) -> bool {
        self.trusted || matches!(self.stage, Stage::Opened)
    }

    pub(super) fn is_synchronised(&self) -> bool {
        matches!(self.stage, Stage::Synchronised(_) | Stage::Serving)
    }

    /// An entry only counts as stored under this leader's `currentEpoch`, or an election could
    /// pass over it.
    pub(super) fn has_stored(&self, zxid: Zxid) -> bool {
        self.is_synchronised() && self.acknowledged >= zxid
    }

    pub(super) fn cursor(&self) -> Option<Zxid> {
        self.feed.as_ref().map(Feed::cursor)
    }

    pub(super) fn offer_epoch(&mut self, local: &mut Local<M>) {
        if let Stage::Greeted { hello, .. } = &self.stage {
            self.stage = Stage::EpochOffered(hello.clone());
            self.progress_at = local.now.monotonic;
            local.send(self.link, Message::NewEpoch(local.epochs.accepted));
        }
    }

    pub(super) fn start_sync(&mut self, local: &mut Local<M>) {
        let Stage::EpochAccepted { hello, .. } = &self.stage else {
            return;
        };
        let (mode, from) = plan_sync(local, hello);
        tracing::info!(
            "sending learner {} a {} from {from}",
            self.id,
            mode.to_string().to_lowercase()
        );
        local.counters.syncs_served[mode as usize] += 1;
        local.send(self.link, Message::Sync { mode, from });
        let snapshot = (mode == SyncMode::Snap).then(|| local.replica.snapshot());
        self.feed = Some(Feed::new(self.link, from, snapshot));
        // Nothing counts before its NEWLEADER ack, by which time a snapshot is durable too.
        self.acknowledged = from;
        self.progress_at = local.now.monotonic;
        self.stage = Stage::CatchingUp(local.history.last());
    }

    pub(super) fn on_acknowledgement(
        &mut self,
        local: &Local<M>,
        message: &Message,
    ) -> Result<(), Dismissal> {
        match (message, &self.stage, &mut self.feed) {
            (&Message::Ack(zxid), _, Some(feed))
                if zxid > self.acknowledged && zxid <= feed.cursor() =>
            {
                self.acknowledged = zxid;
                feed.on_ack(zxid);
            }
            (&Message::AckChunk(bytes), _, Some(feed)) => feed.on_chunk_ack(bytes)?,
            (&Message::AckEpoch { fresh }, Stage::EpochOffered(hello), _) => {
                self.stage = Stage::EpochAccepted {
                    hello: hello.clone(),
                    fresh,
                };
            }
            (Message::AckNewLeader, Stage::NewLeaderSent, _) => {
                self.trusted = true;
                self.stage = Stage::Synchronised(local.applied());
            }
            _ => return Err("it sent a message out of turn"),
        }
        self.progress_at = local.now.monotonic;
        Ok(())
    }

    pub(super) fn on_pong(&mut self, local: &mut Local<M>, round: u64, zxid: Zxid, digest: u64) {
        self.round = self.round.max(round);
        if let Some(ours) = local
            .replica
            .digest_at(zxid)
            .filter(|_| matches!(self.stage, Stage::Serving))
        {
            let matches = ours == digest;
            if !matches && self.comparison.is_none_or(|earlier| earlier.matches) {
                tracing::error!(
                    "the state of server {} at {zxid} differs from this server's",
                    self.id
                );
                local.counters.digest_mismatches += 1;
            }
            self.comparison = Some(Comparison {
                zxid,
                digest,
                matches,
            });
        }
    }

    pub(super) fn confirm_later(&mut self, request: Request) {
        self.confirmations.truncate(CONFIRMATIONS_KEPT - 1);
        self.confirmations.push_back(request);
    }

    pub(super) fn on_job(&mut self, local: &mut Local<M>, done: Done<M>) -> Result<(), Dismissal> {
        self.feed
            .as_mut()
            .expect("only a feed starts jobs")
            .on_job(local, done)
    }

    /// Sends what the learner lacks, as far as its window allows, and the markers it has reached.
    pub(super) fn feed(&mut self, local: &mut Local<M>, established: bool) {
        let Some(feed) = &mut self.feed else { return };
        feed.pump(local);
        match self.stage {
            Stage::CatchingUp(end) if feed.has_reached(end) => {
                local.send(self.link, Message::NewLeader);
                self.stage = Stage::NewLeaderSent;
            }
            Stage::Synchronised(end) if established && feed.has_reached(end) => {
                local.send(self.link, Message::UpToDate);
                self.stage = Stage::Serving;
            }
            _ => {}
        }
    }

    pub(super) fn tick(&mut self, local: &Local<M>) -> Result<(), Dismissal> {
        self.silent_ticks += 1;
        if self.silent_ticks > local.settings.silent_ticks() {
            return Err("it has gone silent");
        }
        let owes_answer = matches!(
            self.stage,
            Stage::Opened | Stage::EpochOffered(_) | Stage::NewLeaderSent
        );
        if !owes_answer && !self.feed.as_ref().is_some_and(Feed::is_waiting) {
            self.progress_at = local.now.monotonic;
        }
        let stalled = local.now.monotonic.saturating_sub(self.progress_at);
        match self.stage {
            Stage::Serving if stalled > local.settings.sync_limit => {
                Err("it stored nothing within syncLimit")
            }
            _ if stalled > local.settings.init_limit => Err("it made no progress within initLimit"),
            _ => Ok(()),
        }
    }

    pub(super) fn report(&self, local: &Local<M>) -> LearnerReport {
        let (batches_in_flight, bytes_in_flight) =
            self.feed.as_ref().map_or((0, 0), Feed::in_flight);
        LearnerReport {
            id: self.id,
            voter: local.quorums.is_voter(self.id),
            phase: self.phase(),
            acknowledged: self.acknowledged,
            batches_in_flight,
            bytes_in_flight,
            pending_confirmations: self.confirmations.len(),
        }
    }
}
