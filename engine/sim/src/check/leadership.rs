//! An epoch has one leader, and whoever claims it holds all that was committed before.

use std::collections::BTreeMap;

use zabra_zab::{Epoch, Origin, ServerId, Status, Zxid};

use super::{History, Stored};

#[derive(Debug, Default)]
pub(crate) struct Leadership {
    pub(crate) leaders: BTreeMap<Epoch, Origin>,
}

fn assert_complete(id: ServerId, epoch: Epoch, end: Zxid, history: &History) {
    let owed = history.committed_before(epoch, history.tip());
    assert!(
        history.includes(end, owed),
        "server {id} claims epoch {epoch} at {end:?}, without the committed {owed:?}"
    );
}

impl Leadership {
    pub(super) fn on_leading(&mut self, status: &Status, history: &History) {
        let (epoch, origin) = (status.epoch, status.origin);
        match self.leaders.insert(epoch, origin) {
            Some(known) => assert_eq!(known, origin, "two leaders in epoch {epoch}"),
            None => assert_complete(origin.server, epoch, status.applied, history),
        }
    }

    pub(super) fn on_save(&self, id: ServerId, before: Stored, after: Stored, history: &History) {
        let (old, new) = (before.epochs, after.epochs);
        assert!(
            new.accepted >= old.accepted && new.current >= old.current,
            "server {id} goes back from {old:?} to {new:?}"
        );
        if !new.blank && (old.blank || new.current > old.current) {
            assert_complete(id, new.current, after.last, history);
        }
    }
}
