//! The state of a server that outlives its roles, and the steps that all roles share.

use std::sync::Arc;

use zabra_types::{EpochRecord, LogOp, Recovered, Ticket};

use crate::batch::{Batch, EnsembleId};
use crate::confirmations::Confirmations;
use crate::history::{Flushes, History, weight};
use crate::membership::Quorums;
use crate::outbox::Outbox;
use crate::replica::{Replica, Restore};
use crate::{
    Context, Counters, Credentials, Epoch, Failure, Leading, LinkCommand, LinkId, Malformed,
    Membership, Message, Now, Outputs, Recovery, ServerId, Settings, Standing, StateMachine, Vouch,
    Zxid,
};

/// Why a server gives up its role and looks for a leader again.
#[derive(Debug)]
pub(crate) enum Exit {
    /// Something went wrong.
    Fault(String),
    /// The change is planned, and this server should lead next.
    Succeed(String),
    /// The change is planned, and any server may lead next.
    Yield(String),
    /// The server must stop.
    Fail(Failure),
}

pub(crate) struct Local<M: StateMachine> {
    pub(crate) settings: Settings,
    pub(crate) now: Now,
    pub(crate) random: fastrand::Rng,
    pub(crate) replica: Replica<M>,
    pub(crate) history: History<M>,
    pub(crate) flushes: Flushes,
    pub(crate) quorums: Quorums,
    pub(crate) outbox: Outbox,
    pub(crate) confirmations: Confirmations,
    pub(crate) outputs: Outputs<M>,
    pub(crate) counters: Counters,
    /// The latest promises given to storage, durable or not.
    pub(crate) epochs: EpochRecord,
    /// The highest epoch that any learner is known to have accepted.
    pub(crate) epoch_floor: Epoch,
    pub(crate) bytes_since_snapshot: u64,
    /// The log is unusable until a snapshot replaces it.
    damaged: bool,
    /// The latest commit point given to storage.
    marked: Zxid,
    /// A commit point that the next turn applies.
    pub(crate) put_off: Option<Zxid>,
    /// On a leader, how far every serving learner has been fed.
    pub(crate) slowest_cursor: Option<Zxid>,
}

impl<M: StateMachine> Local<M> {
    pub(crate) fn new(recovery: Recovery<M>, recovered: Recovered) -> Result<Local<M>, Failure> {
        let Recovery {
            settings,
            replica,
            random,
            now,
            ..
        } = recovery;
        let applied = replica.status.applied;
        let mut history = History::new(applied, recovered.log_start);
        for record in recovered.tail {
            history.push(Batch::decode(record).map_err(|cause| Failure::Damaged(cause.0))?);
        }
        let mut local = Local {
            flushes: Flushes::new(history.last()),
            quorums: Quorums::new(replica.status.membership.clone()),
            outbox: Outbox::new(settings.outbox_bytes),
            confirmations: Confirmations::default(),
            outputs: Outputs::default(),
            counters: Counters::default(),
            epochs: recovered.epochs,
            epoch_floor: Epoch(0),
            bytes_since_snapshot: recovered.bytes_since_snapshot,
            damaged: recovered.damage.is_some(),
            marked: applied,
            put_off: None,
            slowest_cursor: None,
            settings,
            now,
            random,
            replica,
            history,
        };
        local.refresh_quorums();
        local.replica.status.epoch = local.epochs.current;
        local.replica.status.blank = local.epochs.blank
            || local.epochs.current == Epoch(0)
            || local.replica.ledger.is_provisional();
        if let Some(damage) = recovered.damage {
            // What is left of the log may be from before the ensemble grew.
            let listed = local.settings.membership.voters();
            if (local.quorums.voters().chain(listed)).all(|voter| voter.id == local.id()) {
                return Err(Failure::Damaged(damage));
            }
            tracing::error!("{damage}; this server will not vote until a leader has refilled it");
            local.save_epochs(EpochRecord {
                blank: true,
                ..local.epochs
            });
        }
        Ok(local)
    }

    pub(crate) fn id(&self) -> ServerId {
        self.settings.id
    }

    pub(crate) fn applied(&self) -> Zxid {
        self.replica.status.applied
    }

    pub(crate) fn standing(&self) -> Standing {
        match (self.damaged, self.epochs.blank) {
            (true, _) => Standing::Damaged,
            (false, true) => Standing::Blank,
            (false, false) => Standing::Sound,
        }
    }

    pub(crate) fn credentials(&self) -> Credentials {
        // `currentEpoch` claims that leader's whole history, which a blank server may have lost.
        let epoch = if self.epochs.blank {
            Epoch(0)
        } else {
            self.epochs.current
        };
        Credentials {
            epoch,
            last: self.history.last(),
        }
    }

    /// The ensemble that the log's entries belong to, committed or not.
    pub(crate) fn ensemble(&self) -> Option<EnsembleId> {
        let first = self.history.uncommitted().front();
        self.replica
            .ledger
            .ensemble
            .or(first.map(|batch| batch.trailer.ensemble))
    }

    /// The file's membership, if entries may change it and none has named one yet. The next batch
    /// carries it, and from then on it outranks every server's file.
    pub(crate) fn unlogged_membership(&self) -> Option<Membership> {
        let is_logged =
            self.replica.ledger.membership.is_some() || !self.quorums.pending.is_empty();
        (self.settings.reconfig_enabled && !is_logged).then(|| Membership {
            version: Zxid::new(self.epochs.current, 0),
            ..self.settings.membership.clone()
        })
    }

    /// The last entry of `epoch` in this server's history, if it remembers any.
    pub(crate) fn epoch_end(&self, epoch: Epoch) -> Option<Zxid> {
        let tail = self
            .history
            .uncommitted()
            .iter()
            .map(|batch| batch.record.last);
        let applied = self.replica.ledger.epoch_ends().iter().copied();
        applied.chain(tail).rfind(|end| end.epoch() == epoch)
    }

    /// Whether this history includes the entry that a server of `ensemble` has applied.
    pub(crate) fn holds(&self, applied: Zxid, ensemble: Option<EnsembleId>) -> bool {
        let is_logged = self
            .epoch_end(applied.epoch())
            .is_some_and(|end| end >= applied);
        let is_too_old_to_tell = !self.replica.ledger.remembers(applied.epoch());
        applied == Zxid::ZERO || (ensemble == self.ensemble() && (is_logged || is_too_old_to_tell))
    }

    pub(crate) fn send(&mut self, link: LinkId, message: Message) {
        self.outputs.links.push(LinkCommand::Send(link, message));
    }

    pub(crate) fn close(&mut self, link: LinkId) {
        self.outputs.links.push(LinkCommand::Close(link));
    }

    /// The one way to storage.
    pub(crate) fn store(&mut self, op: LogOp) -> Ticket {
        let (bytes, log_end) = match &op {
            LogOp::Append { record, .. } => (weight(record), Some(record.last)),
            LogOp::InstallChunk(chunk) => (chunk.len(), None),
            LogOp::FinishInstall => (0, Some(self.history.last())),
            _ => (0, None),
        };
        let ticket = self.flushes.submit(self.now.monotonic, bytes, log_end);
        self.outputs.log.push((ticket, op));
        ticket
    }

    pub(crate) fn save_epochs(&mut self, epochs: EpochRecord) -> Ticket {
        assert!(epochs.accepted >= self.epochs.accepted && epochs.current >= self.epochs.current);
        self.epochs = epochs;
        self.replica.status.blank |= epochs.blank;
        self.store(LogOp::SaveEpochs(epochs))
    }

    /// A founder stops being blank with its first promise. So by the time any server has entered
    /// an epoch, which makes blank ones wait for every voter, a quorum is past needing that.
    pub(crate) fn accept_epoch(&mut self, epoch: Epoch, vouch: Option<Vouch>) -> Ticket {
        let is_founding = vouch.is_some_and(|it| it.credentials == Credentials::default())
            && self.epochs.current == Epoch(0)
            && self.history.last() == Zxid::ZERO
            && !self.damaged;
        self.save_epochs(EpochRecord {
            accepted: epoch,
            blank: self.epochs.blank && !is_founding,
            ..self.epochs
        })
    }

    /// Claims the accepted epoch's history. Storage keeps order, so the history is durable first.
    pub(crate) fn enter_epoch(&mut self) -> Ticket {
        assert!(
            !self.damaged,
            "a damaged log is replaced before it is vouched for"
        );
        let epoch = self.epochs.accepted;
        self.save_epochs(EpochRecord {
            accepted: epoch,
            current: epoch,
            blank: false,
        })
    }

    /// The one way into the log, for a leader's own batches and a learner's alike.
    pub(crate) fn append(&mut self, batch: Batch<M>) {
        self.marked = self.applied();
        self.store(LogOp::Append {
            record: batch.record.clone(),
            committed: self.marked,
        });
        let changes_membership = batch.trailer.membership.is_some();
        self.history.push(batch);
        if changes_membership {
            self.refresh_quorums();
        }
    }

    pub(crate) fn truncate_after(&mut self, zxid: Zxid) {
        self.history.truncate_after(zxid);
        self.flushes.retreat_to(zxid);
        self.store(LogOp::TruncateAfter(zxid));
        self.refresh_quorums();
    }

    /// What a leader knows to be committed.
    pub(crate) fn commit_point(&self) -> Zxid {
        self.put_off.unwrap_or(self.applied())
    }

    /// As [`commit`](Self::commit), except that a long job waits for the next turn. Peers and disk
    /// then work on this turn's output while it runs, instead of after it.
    pub(crate) fn commit_soon(&mut self, committed: Zxid) {
        let batches = self.history.uncommitted().iter();
        let due = batches.take_while(|batch| batch.record.last <= committed);
        let entries: u64 = due.map(|batch| u64::from(batch.count)).sum();
        if self.put_off.is_none() && entries > self.settings.prompt_entries.into() {
            self.put_off = Some(committed);
        } else {
            self.commit(committed);
        }
    }

    /// Applies the batches in the log up to `committed`, and any that were put off.
    pub(crate) fn commit(&mut self, committed: Zxid) {
        let committed = committed.max(self.put_off.take().unwrap_or_default());
        while let Some(batch) = self.history.take_committed(committed) {
            self.replica.apply(&batch, self.now);
            (self.counters.propagation_micros)
                .record_between(batch.trailer.wall_ms, self.now.wall_ms);
            self.counters.applied_entries += u64::from(batch.count);
            self.bytes_since_snapshot += weight(&batch.record) as u64;
            self.outbox.applied_through(
                self.replica
                    .ledger
                    .sequences
                    .last(self.replica.status.origin),
            );
            if batch.trailer.membership.is_some() {
                // Once the old members are gone, a restart must know that they are not needed.
                self.mark_committed();
                self.refresh_quorums();
            }
        }
        // Only what the disk can supply may be forgotten.
        let durable = self.flushes.durable();
        let sent = self.slowest_cursor.unwrap_or(durable).min(durable);
        self.history.trim(self.settings.cache_bytes, sent);
        self.history.trim(self.settings.lag_cache_bytes, durable);
    }

    /// Stores the commit point, if no append has carried it.
    pub(crate) fn mark_committed(&mut self) {
        if self.marked < self.applied() {
            self.marked = self.applied();
            self.store(LogOp::MarkCommitted(self.marked));
        }
    }

    /// Replaces state and log with a leader's snapshot.
    pub(crate) fn install(&mut self, restore: Restore<M>) -> Result<(), Malformed> {
        self.replica.finish_restore(restore)?;
        let zxid = self.applied();
        self.history = History::new(zxid, zxid);
        self.flushes.retreat_to(Zxid::ZERO);
        self.store(LogOp::FinishInstall);
        (self.damaged, self.marked, self.bytes_since_snapshot) = (false, zxid, 0);
        // The fate of earlier requests is unknown, so later ones come from a new origin.
        self.replica.status.origin.boot = self.random.u64(..);
        self.replica.status.lease_start = None;
        self.outbox = Outbox::new(self.settings.outbox_bytes);
        self.refresh_quorums();
        Ok(())
    }

    pub(crate) fn enter<'a>(
        &'a mut self,
        leading: Option<&'a mut Leading>,
    ) -> (&'a mut M, Context<'a>) {
        let context = Context {
            now: self.now,
            status: &self.replica.status,
            outbox: &mut self.outbox,
            confirmations: &mut self.confirmations,
            leading,
        };
        (&mut self.replica.machine, context)
    }

    /// Gives the state machine its turn, with its lease and confirmations up to date.
    pub(crate) fn poll_machine(&mut self, leading: Option<&mut Leading>) {
        self.confirmations.settle(&mut self.replica.status);
        let (machine, mut context) = self.enter(leading);
        machine.poll(&mut context);
    }

    fn refresh_quorums(&mut self) {
        self.quorums = Quorums::new(self.replica.status.membership.clone());
        if self.settings.reconfig_enabled {
            let batches = self.history.uncommitted().iter();
            let pending = batches.filter_map(|batch| batch.trailer.membership.clone());
            self.quorums.pending.extend(pending.map(Arc::new));
        }
    }
}
