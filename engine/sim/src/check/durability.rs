//! What a server acknowledges would survive a power loss, and what it stored is there at its
//! next start.

use std::collections::VecDeque;

use zabra_types::{EpochRecord, LogOp, Malformed, Record, Replay, Ticket};
use zabra_wal::Inspector;
use zabra_zab::{Epoch, Message, ServerId, Zxid};

use super::History;
use crate::cluster::index;

/// What a server's disk holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub(crate) last: Zxid,
    pub(crate) epochs: EpochRecord,
}

#[derive(Clone, Debug)]
struct Shadow {
    durable: Stored,
    /// The state after each incomplete operation, and its size.
    pending: VecDeque<(Ticket, Stored, usize)>,
    installing: Zxid,
    /// The epoch that its leader offered.
    offered: Epoch,
    /// How far that leader has sent it the history.
    received: Zxid,
    /// How far it had when NEWLEADER came.
    at_new_leader: Zxid,
    /// A bit has been flipped since its last start.
    rotten: bool,
    /// It has found damage, and has not been refilled.
    damaged: bool,
}

const EMPTY: Shadow = Shadow {
    durable: Stored {
        last: Zxid::ZERO,
        epochs: EpochRecord::BLANK,
    },
    pending: VecDeque::new(),
    installing: Zxid::ZERO,
    offered: Epoch(0),
    received: Zxid::ZERO,
    at_new_leader: Zxid::ZERO,
    rotten: false,
    damaged: false,
};

impl Shadow {
    fn assert_explains(&self, id: ServerId, found: Stored, history: &History) {
        // A snapshot may be ahead of the log.
        let explains = |state: &Stored| {
            let is_overtaken = history.is_committed(found.last)
                && found.last > history.committed_before(Epoch(u32::MAX), state.last);
            state.epochs == found.epochs && (state.last == found.last || is_overtaken)
        };
        assert!(
            explains(&self.durable) || self.pending.iter().any(|(_, state, _)| explains(state)),
            "the disk of server {id} holds {found:?}, but should hold {self:?}"
        );
    }
}

#[derive(Debug)]
pub(crate) struct Durability(Vec<Shadow>);

impl Durability {
    pub(super) fn new(servers: usize) -> Durability {
        Durability(vec![EMPTY; servers])
    }

    pub(super) fn submitted(&self, id: ServerId) -> Stored {
        let shadow = &self.0[index(id)];
        shadow.pending.back().map_or(shadow.durable, |last| last.1)
    }

    pub(super) fn unflushed_bytes(&self, id: ServerId) -> usize {
        self.0[index(id)].pending.iter().map(|it| it.2).sum()
    }

    pub(super) fn is_flushed(&self, id: ServerId) -> bool {
        self.0[index(id)].pending.is_empty()
    }

    /// Whether its files may be damaged.
    pub(crate) fn is_suspect(&self, id: ServerId) -> bool {
        self.0[index(id)].rotten || self.0[index(id)].damaged
    }

    /// Whether it surely remembers a completed sync, and all it has promised.
    pub(crate) fn is_sound(&self, id: ServerId) -> bool {
        let epochs = self.0[index(id)].durable.epochs;
        !self.is_suspect(id) && !epochs.blank && epochs.current > Epoch(0)
    }

    pub(super) fn on_import(&mut self, id: ServerId, stored: Stored) {
        self.0[index(id)].durable = stored;
    }

    pub(crate) fn on_wipe(&mut self, id: ServerId) {
        self.0[index(id)] = EMPTY;
    }

    pub(crate) fn on_rot(&mut self, id: ServerId) {
        self.0[index(id)].rotten = true;
    }

    pub(super) fn on_boot(
        &mut self,
        id: ServerId,
        found: Stored,
        damage: Option<String>,
        history: &History,
    ) {
        let (is_suspect, shadow) = (self.is_suspect(id), &mut self.0[index(id)]);
        assert!(is_suspect || damage.is_none(), "server {id}: {damage:?}");
        let damaged = is_suspect && found.epochs.blank;
        if !damaged {
            shadow.assert_explains(id, found, history);
        }
        *shadow = Shadow {
            durable: found,
            damaged,
            ..EMPTY
        };
    }

    pub(super) fn on_submit(&mut self, id: ServerId, ticket: Ticket, operation: &LogOp) -> Stored {
        let (mut state, mut bytes) = (self.submitted(id), 0);
        let shadow = &mut self.0[index(id)];
        match operation {
            LogOp::Append { record, .. } => {
                (state.last, bytes) = (record.last, record.payload.len())
            }
            LogOp::TruncateAfter(zxid) => state.last = *zxid,
            LogOp::SaveEpochs(epochs) => state.epochs = *epochs,
            LogOp::BeginInstall(zxid) => shadow.installing = *zxid,
            LogOp::InstallChunk(chunk) => bytes = chunk.len(),
            LogOp::FinishInstall => state.last = shadow.installing,
            LogOp::MarkCommitted(_) | LogOp::AbortInstall => {}
        }
        shadow.pending.push_back((ticket, state, bytes));
        state
    }

    pub(super) fn on_complete(&mut self, id: ServerId, ticket: Ticket) -> Stored {
        let shadow = &mut self.0[index(id)];
        while let Some((_, state, _)) = shadow.pending.pop_front_if(|it| it.0 <= ticket) {
            shadow.durable = state;
        }
        shadow.damaged &= shadow.durable.epochs.blank;
        shadow.durable
    }

    pub(crate) fn on_receive(&mut self, id: ServerId, message: &Message) {
        let shadow = &mut self.0[index(id)];
        match *message {
            Message::NewEpoch(epoch) => shadow.offered = epoch,
            Message::Sync { from: end, .. } | Message::Proposal { last: end, .. } => {
                shadow.received = end;
            }
            Message::NewLeader => shadow.at_new_leader = shadow.received,
            _ => {}
        }
    }

    pub(super) fn on_send(&self, id: ServerId, message: &Message, history: &History) -> bool {
        let shadow = &self.0[index(id)];
        let Stored { last, epochs } = shadow.durable;
        let is_durable = match message {
            Message::Ack(zxid) => history.includes(last, *zxid),
            Message::AckEpoch { .. } => epochs.accepted >= shadow.offered,
            Message::AckNewLeader => {
                epochs.current == shadow.offered && history.includes(last, shadow.at_new_leader)
            }
            Message::Hello(hello) => hello.credentials.last == last,
            _ => return false,
        };
        assert!(
            is_durable,
            "server {id} sends {message:?} ahead of {shadow:?}"
        );
        true
    }

    /// Checks the log writer's reports against the flushed bytes.
    pub(super) fn audit(&self, id: ServerId, flushed: &Inspector, history: &History) {
        if self.is_suspect(id) {
            return;
        }
        let mut position = Position::default();
        let recovered = flushed.replay(&mut position).expect("the disk can be read");
        assert_eq!(recovered.damage, None, "server {id}");
        let found = Stored {
            last: recovered.tail.last().map_or(position.applied, |it| it.last),
            epochs: recovered.epochs,
        };
        self.0[index(id)].assert_explains(id, found, history);
    }
}

/// Replays nothing but the position.
#[derive(Default)]
pub(crate) struct Position {
    restoring: Zxid,
    applied: Zxid,
}

impl Replay for Position {
    fn begin_snapshot(&mut self, zxid: Zxid) {
        self.restoring = zxid;
    }

    fn snapshot_chunk(&mut self, _: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }

    fn finish_snapshot(&mut self) -> Result<(), Malformed> {
        self.applied = self.restoring;
        Ok(())
    }

    fn apply(&mut self, record: Record) -> Result<(), Malformed> {
        self.applied = record.last;
        Ok(())
    }
}
