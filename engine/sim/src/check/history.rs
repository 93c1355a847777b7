//! There is one history: one payload and one state per zxid, and what is applied is never undone.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use zabra_types::Record;
use zabra_zab::{Epoch, Membership, ServerId, Status, Zxid};

use super::Stored;

#[derive(Debug)]
struct Batch {
    record: Record,
    /// One bit for each server that has flushed it.
    stored_by: u64,
    /// The epoch in which it was first applied.
    committed_in: Option<Epoch>,
}

/// Every batch ever logged, as a tree with one committed branch.
#[derive(Debug)]
pub(crate) struct History {
    batches: BTreeMap<Zxid, Batch>,
    digests: BTreeMap<Zxid, u64>,
    /// The state that each server imported. Until a leader serves one, they are rival roots.
    imports: BTreeMap<ServerId, Zxid>,
    tip: Zxid,
    /// As of the tip.
    pub(crate) membership: Arc<Membership>,
    pub(crate) committed_batches: u64,
}

impl History {
    pub(super) fn new(membership: Membership) -> History {
        History {
            batches: BTreeMap::new(),
            digests: BTreeMap::new(),
            imports: BTreeMap::new(),
            tip: Zxid::ZERO,
            membership: Arc::new(membership),
            committed_batches: 0,
        }
    }

    pub(crate) fn tip(&self) -> Zxid {
        self.tip
    }

    /// The batches from `end` back to the first.
    fn branch(&self, end: Zxid) -> impl Iterator<Item = &Batch> {
        let previous = |batch: &&Batch| self.batches.get(&batch.record.previous);
        std::iter::successors(self.batches.get(&end), previous)
    }

    pub(super) fn is_committed(&self, zxid: Zxid) -> bool {
        let batch = self.batches.get(&zxid);
        zxid == Zxid::ZERO || batch.is_some_and(|batch| batch.committed_in.is_some())
    }

    /// Whether the log that ends at `end` holds `zxid`.
    pub(super) fn includes(&self, end: Zxid, zxid: Zxid) -> bool {
        let mut ends = self.branch(end).map(|batch| batch.record.last);
        ends.find(|end| *end <= zxid).unwrap_or_default() == zxid
    }

    /// The last entry on the way to `end` that was committed before `epoch`.
    pub(super) fn committed_before(&self, epoch: Epoch, end: Zxid) -> Zxid {
        let is_earlier = |batch: &&Batch| batch.committed_in.is_some_and(|it| it < epoch);
        let found = self.branch(end).find(is_earlier);
        found.map_or(Zxid::ZERO, |batch| batch.record.last)
    }

    pub(super) fn on_import(&mut self, id: ServerId, last: Zxid) {
        self.imports.insert(id, last);
        self.on_append(&Record {
            previous: Zxid::ZERO,
            last,
            payload: Bytes::new(),
        });
    }

    /// Whether a quorum imported more than `zxid`, so that more had been acknowledged.
    fn loses_imported_writes(&self, zxid: Zxid) -> bool {
        let has_more = |id| self.imports.get(&id).is_some_and(|import| *import > zxid);
        self.membership.is_quorum(has_more)
    }

    pub(super) fn on_append(&mut self, record: &Record) {
        let known = self.batches.entry(record.last).or_insert_with(|| Batch {
            record: record.clone(),
            stored_by: 0,
            committed_in: None,
        });
        assert!(
            known.record == *record,
            "two payloads for {:?}",
            record.last
        );
    }

    pub(super) fn on_stored(&mut self, id: ServerId, mut end: Zxid) {
        while let Some(batch) = self.batches.get_mut(&end)
            && batch.committed_in.is_none()
        {
            batch.stored_by |= 1 << id.0;
            end = batch.record.previous;
        }
    }

    /// A leader that has been overtaken may still cut what a later one committed elsewhere.
    pub(super) fn on_replace(&self, id: ServerId, before: Stored, end: Zxid) {
        let owed = self.committed_before(Epoch(before.epochs.accepted.0 + 1), before.last);
        assert!(
            self.includes(end, owed),
            "server {id} drops the committed {owed:?} by going to {end:?}"
        );
    }

    pub(super) fn on_applied(&mut self, status: &Status, epoch: Epoch, digest: u64) {
        let (id, applied, tip) = (status.origin.server, status.applied, self.tip);
        if !status.is_serving() && self.imports.values().any(|import| *import == applied) {
            return;
        }
        assert!(
            !status.is_serving() || tip > Zxid::ZERO || !self.loses_imported_writes(applied),
            "server {id} serves {applied:?}, behind what a quorum imported"
        );
        let mut end = applied;
        while end > tip {
            let batch = self.batches.get_mut(&end).expect("it was logged");
            let has_stored = |voter: ServerId| batch.stored_by >> voter.0 & 1 == 1;
            // The batch that changes the membership needs the old quorum and the new.
            let (old, new) = (&self.membership, &status.membership);
            assert!(
                (end > new.version || old.is_quorum(has_stored))
                    && (end < new.version || new.is_quorum(has_stored)),
                "server {id} applies {end:?} before a quorum has flushed it"
            );
            batch.committed_in = Some(epoch);
            self.committed_batches += 1;
            end = batch.record.previous;
        }
        assert!(
            self.is_committed(end) && (applied <= tip || end == tip),
            "server {id} applies {applied:?}, off the history that leads to {tip:?}"
        );
        if applied > tip {
            (self.tip, self.membership) = (applied, status.membership.clone());
        }
        let known = *self.digests.entry(applied).or_insert(digest);
        assert_eq!(
            digest, known,
            "server {id} has another state at {applied:?}"
        );
    }
}
