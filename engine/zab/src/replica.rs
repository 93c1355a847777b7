//! The applied state: the state machine and the ledger, always at the same zxid.

use std::collections::VecDeque;
use std::iter::{self, Chain, Once};
use std::sync::Arc;

use crate::batch::Batch;
use crate::ledger::Ledger;
use crate::{Committed, Malformed, Now, Origin, Settings, StateMachine, Status, Zxid, archived};

/// Enough batches to cover a heartbeat's round trip at full speed.
const DIGESTS_REMEMBERED: usize = 1024;

/// The chunks of a snapshot: the ledger, then the state machine's.
pub(crate) type Chunks<M> = Chain<Once<Vec<u8>>, <M as StateMachine>::Snapshot>;

pub(crate) fn chunks<S: Iterator<Item = Vec<u8>>>(
    ledger: &Ledger,
    state: S,
) -> Chain<Once<Vec<u8>>, S> {
    let mut first = Vec::new();
    archived::append(ledger, &mut first);
    iter::once(first).chain(state)
}

/// A snapshot that is being read.
pub(crate) struct Restore<M: StateMachine> {
    zxid: Zxid,
    ledger: Option<Ledger>,
    machine: M::Restore,
}

impl<M: StateMachine> Restore<M> {
    pub(crate) fn add(&mut self, chunk: &[u8]) -> Result<(), Malformed> {
        if self.ledger.is_some() {
            return M::restore_chunk(&mut self.machine, chunk);
        }
        self.ledger = Some(archived::read(chunk)?);
        Ok(())
    }
}

pub(crate) struct Replica<M> {
    pub(crate) machine: M,
    pub(crate) ledger: Ledger,
    pub(crate) status: Status,
    /// The digest after each recent batch.
    pub(crate) digests: VecDeque<(Zxid, u64)>,
    reconfig_enabled: bool,
}

impl<M: StateMachine> Replica<M> {
    pub(crate) fn new(settings: &Settings, machine: M, boot: u64) -> Replica<M> {
        let origin = Origin {
            server: settings.id,
            boot,
        };
        Replica {
            digests: VecDeque::from([(Zxid::ZERO, machine.digest())]),
            machine,
            ledger: Ledger::default(),
            status: Status::starting(origin, Arc::new(settings.membership.clone())),
            reconfig_enabled: settings.reconfig_enabled,
        }
    }

    pub(crate) fn apply(&mut self, batch: &Batch<M>, now: Now) {
        assert_eq!(
            batch.record.previous, self.status.applied,
            "batches apply in order"
        );
        let committed = Committed {
            first_zxid: batch.trailer.first,
            wall_ms: batch.trailer.wall_ms,
            runs: &batch.trailer.runs,
            membership: batch.trailer.membership.as_ref(),
            now,
            status: &self.status,
        };
        self.machine.apply(&batch.entries, &committed);
        self.ledger.apply(&batch.trailer, batch.record.last);
        self.note_position();
    }

    pub(crate) fn digest_at(&self, zxid: Zxid) -> Option<u64> {
        let index = self
            .digests
            .binary_search_by_key(&zxid, |(at, _)| *at)
            .ok()?;
        Some(self.digests[index].1)
    }

    pub(crate) fn snapshot(&mut self) -> Chunks<M> {
        chunks(&self.ledger, self.machine.snapshot())
    }

    pub(crate) fn begin_restore(&self, zxid: Zxid) -> Restore<M> {
        Restore {
            zxid,
            ledger: None,
            machine: self.machine.begin_restore(),
        }
    }

    pub(crate) fn finish_restore(&mut self, restore: Restore<M>) -> Result<(), Malformed> {
        let zxid = restore.zxid;
        let ledger = (restore.ledger.filter(|ledger| ledger.applied() == zxid))
            .ok_or_else(|| Malformed(format!("the snapshot does not hold the state at {zxid}")))?;
        self.machine.finish_restore(restore.machine, zxid)?;
        self.ledger = ledger;
        self.digests.clear();
        self.note_position();
        Ok(())
    }

    fn note_position(&mut self) {
        self.status.applied = self.ledger.applied();
        if let Some(membership) = &self.ledger.membership
            && self.reconfig_enabled
            && membership.version != self.status.membership.version
        {
            self.status.membership = Arc::new(membership.clone());
        }
        if self.digests.len() == DIGESTS_REMEMBERED {
            self.digests.pop_front();
        }
        self.digests
            .push_back((self.status.applied, self.machine.digest()));
    }
}
