//! A follower or observer: joins a leader, catches up, then logs and applies what it is sent.

use std::collections::VecDeque;

use bytes::Bytes;
use zabra_types::{LogOp, Record, Ticket};

use crate::batch::Batch;
use crate::confirmations::Barriers;
use crate::local::{Exit, Local};
use crate::replica::Restore;
use crate::{
    Epoch, Failure, Hello, LinkCommand, LinkEvent, LinkId, Malformed, Member, Message, Phase, Role,
    ServerId, Standing, StateMachine, SyncMode, Vouch, Zxid,
};

enum Stage<M: StateMachine> {
    Connecting,
    AwaitingEpoch,
    AwaitingSync,
    Restoring(Restore<M>),
    /// From here on the log is a prefix of the leader's.
    CatchingUp,
    /// It has the history that the leadership starts from.
    Synchronised,
    Serving,
}

pub(crate) struct Learner<M: StateMachine> {
    link: LinkId,
    leader: ServerId,
    vouch: Option<Vouch>,
    stage: Stage<M>,
    silent_ticks: u32,
    /// Answers that must not run ahead of the disk.
    owed: VecDeque<(Ticket, Message)>,
    acknowledged: Zxid,
    /// The leader's commit point, which may be past the end of this log.
    committed: Zxid,
}

impl<M: StateMachine> Learner<M> {
    pub(crate) fn join(
        local: &mut Local<M>,
        link: LinkId,
        leader: Member,
        vouch: Option<Vouch>,
    ) -> Self {
        let addresses = leader.quorum_addresses;
        local.outputs.links.push(LinkCommand::Connect {
            link,
            peer: leader.id,
            addresses,
        });
        Learner {
            link,
            leader: leader.id,
            vouch,
            stage: Stage::Connecting,
            silent_ticks: 0,
            owed: VecDeque::new(),
            acknowledged: Zxid::ZERO,
            committed: Zxid::ZERO,
        }
    }

    pub(crate) fn role(&self, local: &Local<M>) -> Role {
        if local.quorums.is_voter(local.id()) {
            Role::Following
        } else {
            Role::Observing
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        match self.stage {
            Stage::Connecting | Stage::AwaitingEpoch | Stage::AwaitingSync => Phase::Discovery,
            Stage::Serving => Phase::Broadcast,
            _ => Phase::Synchronization,
        }
    }

    pub(crate) fn handle_link(
        &mut self,
        local: &mut Local<M>,
        event: LinkEvent<Message>,
    ) -> Result<(), Exit> {
        match event {
            LinkEvent::Opened(link, _) if link == self.link => self.greet(local),
            LinkEvent::Opened(link, _) => local.close(link),
            LinkEvent::Received(link, message) if link == self.link => {
                self.silent_ticks = 0;
                return self.handle_message(local, message);
            }
            LinkEvent::Closed(link) if link == self.link => {
                return Err(self.fault("closed the link"));
            }
            LinkEvent::Arriving(link) if link == self.link => self.silent_ticks = 0,
            LinkEvent::Received(..) | LinkEvent::Arriving(_) | LinkEvent::Closed(_) => {}
        }
        Ok(())
    }

    fn greet(&mut self, local: &mut Local<M>) {
        let ledger = &local.replica.ledger;
        let hello = Hello {
            accepted: local.epochs.accepted,
            credentials: local.credentials(),
            base: ledger.base,
            applied: if ledger.is_provisional() {
                Zxid::ZERO
            } else {
                local.applied()
            },
            tail_ends: local.history.tail_ends(),
            ensemble: local.ensemble(),
            standing: local.standing(),
            vouch: self.vouch,
        };
        local.send(self.link, Message::Hello(hello));
        self.stage = Stage::AwaitingEpoch;
    }

    fn handle_message(&mut self, local: &mut Local<M>, message: Message) -> Result<(), Exit> {
        let in_step = self.is_in_step();
        match (message, &mut self.stage) {
            (
                Message::Proposal {
                    previous,
                    last,
                    committed,
                    payload,
                },
                _,
            ) if in_step => {
                self.on_proposal(
                    local,
                    Record {
                        previous,
                        last,
                        payload,
                    },
                )?;
                self.committed = self.committed.max(committed);
            }
            (Message::Commit(zxid), _) if in_step => self.committed = self.committed.max(zxid),
            (Message::Ping(round), _) => self.on_ping(local, round),
            (
                Message::Confirmed {
                    id,
                    decided,
                    committed,
                },
                Stage::Serving,
            ) => {
                local
                    .confirmations
                    .answer(id, Barriers { decided, committed });
            }
            (Message::NewEpoch(epoch), Stage::AwaitingEpoch) => self.on_new_epoch(local, epoch)?,
            (Message::Sync { mode, from }, Stage::AwaitingSync) => {
                self.on_sync(local, mode, from)?
            }
            (Message::SnapshotChunk(chunk), Stage::Restoring(restore)) => {
                restore.add(&chunk).map_err(|cause| self.malformed(cause))?;
                self.store_chunk(local, chunk);
            }
            (Message::SnapshotEnd, Stage::Restoring(_)) => self.on_snapshot_end(local)?,
            (Message::NewLeader, Stage::CatchingUp) => {
                self.owed
                    .push_back((local.enter_epoch(), Message::AckNewLeader));
                self.stage = Stage::Synchronised;
            }
            (Message::UpToDate, Stage::Synchronised) => {
                local.commit(self.committed);
                self.stage = Stage::Serving;
            }
            (Message::TakeOver, Stage::Serving) => {
                return Err(Exit::Succeed(format!(
                    "leader {} is handing over",
                    self.leader
                )));
            }
            (Message::Diverged(zxid), _) if in_step => {
                return Err(Exit::Fail(Failure::Diverged(zxid)));
            }
            (Message::Refused(reason), _) => {
                return Err(self.fault(format_args!(
                    "refused this server: {}",
                    reason.escape_debug()
                )));
            }
            _ => return Err(self.fault("sent a message out of turn")),
        }
        Ok(())
    }

    fn on_new_epoch(&mut self, local: &mut Local<M>, epoch: Epoch) -> Result<(), Exit> {
        let accepted = local.epochs.accepted;
        if epoch < accepted {
            return Err(self.fault(format_args!(
                "offered epoch {epoch}, but {accepted} is accepted"
            )));
        }
        let fresh = epoch > accepted.max(self.vouch.unwrap_or_default().accepted);
        if epoch > accepted {
            self.owed.push_back((
                local.accept_epoch(epoch, self.vouch),
                Message::AckEpoch { fresh },
            ));
        } else {
            local.send(self.link, Message::AckEpoch { fresh });
        }
        self.stage = Stage::AwaitingSync;
        Ok(())
    }

    fn on_sync(&mut self, local: &mut Local<M>, mode: SyncMode, from: Zxid) -> Result<(), Exit> {
        let last = local.history.last();
        tracing::info!(
            "catching up with leader {} by {mode} from {from}; the log ends at {last}",
            self.leader
        );
        local.counters.syncs_taken[mode as usize] += 1;
        self.acknowledged = from;
        if mode == SyncMode::Snap {
            local.store(LogOp::BeginInstall(from));
            self.stage = Stage::Restoring(local.replica.begin_restore(from));
            return Ok(());
        }
        if local.standing() == Standing::Damaged || !local.history.can_end_at(from) {
            return Err(self.fault(format_args!(
                "would continue from {from}, where this log cannot end"
            )));
        }
        if from < last {
            local.truncate_after(from);
        }
        self.stage = Stage::CatchingUp;
        Ok(())
    }

    fn store_chunk(&mut self, local: &mut Local<M>, chunk: Bytes) {
        let ack = Message::AckChunk(chunk.len() as u64);
        self.owed
            .push_back((local.store(LogOp::InstallChunk(chunk)), ack));
    }

    fn on_snapshot_end(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        let Stage::Restoring(restore) = std::mem::replace(&mut self.stage, Stage::CatchingUp)
        else {
            unreachable!("the stage was matched");
        };
        local.install(restore).map_err(|cause| {
            local.store(LogOp::AbortInstall);
            self.malformed(cause)
        })
    }

    fn on_proposal(&mut self, local: &mut Local<M>, record: Record) -> Result<(), Exit> {
        let (previous, last) = (record.previous, local.history.last());
        if previous != last || record.last.epoch() > local.epochs.accepted {
            return Err(self.fault(format_args!(
                "sent a batch after {previous}, but the log ends at {last}"
            )));
        }
        let batch = Batch::<M>::decode(record).map_err(|cause| self.malformed(cause))?;
        if local
            .ensemble()
            .is_some_and(|ensemble| ensemble != batch.trailer.ensemble)
        {
            return Err(self.fault("belongs to another ensemble"));
        }
        (local.counters.arrival_micros).record_between(batch.trailer.wall_ms, local.now.wall_ms);
        local.counters.received_entries += u64::from(batch.count);
        local.append(batch);
        Ok(())
    }

    fn on_ping(&mut self, local: &mut Local<M>, round: u64) {
        // Applying first puts all learners that keep up at one zxid, where digests can be compared.
        local.commit(self.committed);
        let (applied, digest) = (local.applied(), local.replica.machine.digest());
        local.send(
            self.link,
            Message::Pong {
                round,
                applied,
                digest,
            },
        );
    }

    pub(crate) fn tick(&mut self, local: &mut Local<M>) -> Result<(), Exit> {
        match self.stage {
            // The shell limits this step, which may include TLS and Kerberos.
            Stage::Connecting => return Ok(()),
            Stage::Serving => {}
            // The leader's pings may be stuck behind data, so this does not wait for one.
            _ => self.on_ping(local, 0),
        }
        self.silent_ticks += 1;
        if self.silent_ticks > local.settings.silent_ticks() {
            return Err(self.fault("has gone silent"));
        }
        Ok(())
    }

    pub(crate) fn poll(&mut self, local: &mut Local<M>) {
        while let Some((_, answer)) = self
            .owed
            .pop_front_if(|(ticket, _)| local.flushes.is_done(*ticket))
        {
            local.send(self.link, answer);
        }
        if self.is_in_step() && local.flushes.durable() > self.acknowledged {
            self.acknowledged = local.flushes.durable();
            local.send(self.link, Message::Ack(self.acknowledged));
        }
        local.commit_soon(self.committed);
        local.poll_machine(None);
        if matches!(self.stage, Stage::Serving) {
            self.forward(local);
        }
    }

    fn forward(&mut self, local: &mut Local<M>) {
        let boot = local.replica.status.origin.boot;
        while let Some(bundle) = local.outbox.next_unsent() {
            let (first_sequence, count, requests) =
                (bundle.first_sequence, bundle.count, bundle.requests);
            local.send(
                self.link,
                Message::Forward {
                    boot,
                    first_sequence,
                    count,
                    requests,
                },
            );
        }
        if let Some(id) = local.confirmations.take_wanted(local.now.monotonic) {
            local.send(self.link, Message::Confirm { boot, id });
        }
    }

    pub(crate) fn leave(self, local: &mut Local<M>) {
        local.commit(self.committed);
        local.close(self.link);
        if matches!(self.stage, Stage::Restoring(_)) {
            local.store(LogOp::AbortInstall);
        }
    }

    fn is_in_step(&self) -> bool {
        matches!(
            self.stage,
            Stage::CatchingUp | Stage::Synchronised | Stage::Serving
        )
    }

    fn fault(&self, what: impl std::fmt::Display) -> Exit {
        Exit::Fault(format!("leader {} {what}", self.leader))
    }

    fn malformed(&self, cause: Malformed) -> Exit {
        self.fault(format_args!("sent bytes that cannot be read: {cause}"))
    }
}
