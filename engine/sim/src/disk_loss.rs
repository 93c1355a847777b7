//! The fault model for disks: which of them may be lost or damaged, and when.
//!
//! The servers that are blank or damaged must never be a quorum by themselves of a membership that
//! some server may still act on. That is one in a sound server's log, from the last that it knows
//! to be committed on, or the one in the file of a server whose log has none.

use std::collections::BTreeMap;

use fastrand::Rng;
use zabra_zab::{Membership, Node, ServerId, StateMachine, Zxid};

use crate::{Cluster, Workload};

/// The memberships that entries have named.
#[derive(Debug, Default)]
pub(crate) struct Memberships {
    logged: BTreeMap<Zxid, Membership>,
    /// For each server, the version that it would know to be committed after a power loss.
    durable: BTreeMap<ServerId, Zxid>,
}

impl Memberships {
    pub(crate) fn on_state<M: StateMachine>(&mut self, node: &Node<M>, is_flushed: bool) {
        for membership in node.memberships().filter(|it| it.version > Zxid::ZERO) {
            let entry = self.logged.entry(membership.version);
            entry.or_insert_with(|| membership.clone());
        }
        let status = node.status();
        if is_flushed {
            self.durable
                .insert(status.origin.server, status.membership.version);
        }
    }

    /// What a configuration file may say that was written at any time so far.
    pub(crate) fn any_file(&self, id: ServerId, rng: &mut Rng) -> Option<Membership> {
        let listing = self.logged.values().filter(|it| it.member(id).is_some());
        Some(Membership {
            version: Zxid::ZERO,
            ..rng.choice(listing.collect::<Vec<_>>())?.clone()
        })
    }
}

impl<W: Workload> Cluster<W> {
    /// Whether `victim` may lose its disk now, and start again with `file`.
    pub(crate) fn can_lose_disk(&self, victim: ServerId, file: &Membership) -> bool {
        let Memberships { logged, durable } = &self.checks.memberships;
        let is_lost = |id| id == victim || !self.checks.durability.is_sound(id);
        let version = |id| durable.get(&id).copied().unwrap_or_default();
        let mut others = self.shape.servers();
        others.retain(|id| *id != victim);
        let sound = others.iter().filter(|id| !is_lost(**id));
        let oldest = sound.map(|id| version(*id)).min().unwrap_or_default();
        let on_files = (others.iter()).filter(|id| is_lost(**id) || version(**id) == Zxid::ZERO);
        (on_files.map(|id| self.file(*id)).chain([file]))
            .chain(logged.range(oldest..).map(|(_, membership)| membership))
            .all(|membership| !membership.is_quorum(is_lost))
    }
}
