//! The engine's own share of the replicated state. It is the first chunk of every snapshot.

use rkyv::{Archive, Deserialize, Serialize};

use crate::batch::{EnsembleId, Trailer};
use crate::{Base, Epoch, Membership, Origin, Zxid};

/// A learner that has missed more leaderships than this takes a snapshot.
const EPOCHS_REMEMBERED: usize = 256;

/// The last request taken from each server, by which a leader drops repeats.
#[derive(Clone, Debug, Default, Archive, Serialize, Deserialize)]
pub(crate) struct Sequences(Vec<(Origin, u64)>);

impl Sequences {
    /// The number of the last request from `origin`; zero before its first.
    pub(crate) fn last(&self, origin: Origin) -> u64 {
        self.0
            .iter()
            .find(|(known, _)| *known == origin)
            .map_or(0, |(_, last)| *last)
    }

    /// A server's earlier boot can send nothing more, so its newer one takes that place.
    pub(crate) fn set(&mut self, origin: Origin, last: u64) {
        match self
            .0
            .iter_mut()
            .find(|(known, _)| known.server == origin.server)
        {
            Some(slot) => *slot = (origin, last),
            None => self.0.push((origin, last)),
        }
    }
}

#[derive(Clone, Debug, Default, Archive, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub(crate) ensemble: Option<EnsembleId>,
    /// The imported state that the history starts from, if it does not start empty.
    pub(crate) base: Option<Base>,
    /// Set once an entry has named a membership.
    pub(crate) membership: Option<Membership>,
    pub(crate) sequences: Sequences,
    /// The last applied entry of each recent epoch, oldest first.
    epoch_ends: Vec<Zxid>,
}

impl Ledger {
    pub(crate) fn starting_at(base: Base) -> Ledger {
        Ledger {
            base: Some(base),
            epoch_ends: vec![base.zxid],
            ..Ledger::default()
        }
    }

    /// Whether the state is an import that no entry is known to have been committed on.
    pub(crate) fn is_provisional(&self) -> bool {
        self.base.is_some() && self.ensemble.is_none()
    }

    pub(crate) fn applied(&self) -> Zxid {
        self.epoch_ends.last().copied().unwrap_or(Zxid::ZERO)
    }

    pub(crate) fn apply(&mut self, trailer: &Trailer, last: Zxid) {
        self.ensemble = Some(trailer.ensemble);
        if trailer.membership.is_some() {
            self.membership.clone_from(&trailer.membership);
        }
        for run in trailer.runs.iter().filter(|run| run.first_sequence != 0) {
            self.sequences
                .set(run.origin, run.first_sequence + u64::from(run.count) - 1);
        }
        extend_epoch_ends(&mut self.epoch_ends, last);
        if self.epoch_ends.len() > EPOCHS_REMEMBERED {
            self.epoch_ends.remove(0);
        }
    }

    pub(crate) fn epoch_ends(&self) -> &[Zxid] {
        &self.epoch_ends
    }

    /// Whether [`epoch_ends`](Self::epoch_ends) is complete from `epoch` on.
    pub(crate) fn remembers(&self, epoch: Epoch) -> bool {
        self.epoch_ends.len() < EPOCHS_REMEMBERED || self.epoch_ends[0].epoch() <= epoch
    }
}

/// Notes `last` as the end of its epoch, which is the newest in `ends`.
pub(crate) fn extend_epoch_ends(ends: &mut Vec<Zxid>, last: Zxid) {
    ends.pop_if(|end| end.epoch() == last.epoch());
    ends.push(last);
}
