//! What the leader's uncommitted entries will change: an overlay on the applied state.

use std::collections::{BTreeMap, VecDeque};

use zabra_zab::Zxid;

use super::births::{Births, Key};
use super::latest::Latest;
use super::ring::Ring;
use super::vacancies::Vacancies;
use crate::acl::{AclTable, OPEN_KEY};
use crate::state::{State, owned_by};
use crate::store::Slot;
use crate::{Session, SessionId, path};

/// All that a later request's checks can see of a node.
#[derive(Clone, Copy, Default)]
pub(super) struct View {
    pub(super) slot: Slot,
    pub(super) parent: Slot,
    pub(super) version: i32,
    pub(super) aversion: i32,
    pub(super) creations: i32,
    pub(super) children: u32,
    pub(super) data_length: u32,
    pub(super) acl: u32,
    pub(super) is_ephemeral: bool,
    pub(super) is_deleted: bool,
}

/// A node as one uncommitted change leaves it.
struct Shadow {
    zxid: Zxid,
    view: View,
    /// What `latest` held for the slot before.
    previous: u32,
    growth: u32,
}

#[derive(Default)]
pub(crate) struct Pending {
    shadows: Ring<Shadow>,
    latest: Latest,
    births: Births,
    /// `None` for a session that is closing.
    sessions: BTreeMap<SessionId, (Zxid, Option<Session>)>,
    /// Uses of the ACL table on behalf of uncommitted entries.
    acls: VecDeque<(Zxid, u32)>,
    vacancies: Option<Vacancies>,
    /// The memory that the shadows will add, not counting what they will free.
    pub(super) growth_bytes: u64,
}

impl Pending {
    #[inline]
    fn shadow(&self, slot: Slot) -> Option<&View> {
        let shadow = self.shadows.get(self.latest.get(slot)?)?;
        (shadow.view.slot == slot).then_some(&shadow.view)
    }

    /// Whether an uncommitted entry changes the node.
    pub(super) fn touches(&self, slot: Slot) -> bool {
        self.shadow(slot).is_some()
    }

    #[inline]
    fn is_live(&self, slot: Slot) -> bool {
        self.shadow(slot).is_none_or(|view| !view.is_deleted)
    }

    #[inline]
    pub(super) fn view(&self, state: &State, slot: Slot) -> View {
        self.shadow(slot).copied().unwrap_or_else(|| {
            let node = state.node(slot);
            let (fields, extra) = (node.fields(), node.extra());
            View {
                slot,
                parent: fields.parent,
                version: node.stamp().version,
                aversion: extra.aversion,
                creations: extra.creations,
                children: extra.children,
                data_length: node.data_length() as u32,
                acl: fields.acl,
                is_ephemeral: extra.lifetime.owner().is_some(),
                is_deleted: false,
            }
        })
    }

    #[inline]
    pub(super) fn child(&self, state: &State, key: Key<'_>) -> Option<Slot> {
        let applied = state.child_by_hash(key.hash, key.parent, key.name);
        let is_live = |slot: &Slot| self.is_live(*slot);
        applied
            .filter(is_live)
            .or_else(|| self.births.find(key).filter(is_live))
    }

    #[inline]
    fn named_child(&self, state: &State, parent: Slot, name: &[u8]) -> Option<Slot> {
        let hash = state.hash(parent, name);
        self.child(state, Key { parent, name, hash })
    }

    /// As [`State::locate`], if that directory stays. Then all above it do too.
    #[inline]
    fn locate<'a>(&self, state: &State, path: &'a [u8]) -> Option<(Slot, &'a [u8])> {
        state.locate(path).filter(|&(slot, _)| self.is_live(slot))
    }

    fn walk(&self, state: &State, path: &[u8]) -> Option<Slot> {
        let step = |parent, name| self.named_child(state, parent, name);
        path::names(path)?.try_fold(Slot::ROOT, step)
    }

    #[inline]
    pub(super) fn resolve(&self, state: &State, path: &[u8]) -> Option<View> {
        let slot = match self.locate(state, path) {
            Some((parent, name @ [_, ..])) => self.named_child(state, parent, name),
            _ => self.walk(state, path),
        };
        Some(self.view(state, slot?))
    }

    /// The node at `parent_path`, which is `path` up to its last slash.
    #[inline]
    pub(super) fn parent(&self, state: &State, path: &[u8], parent_path: &[u8]) -> Option<View> {
        let located = self.locate(state, path).map(|(parent, _)| parent);
        Some(self.view(state, located.or_else(|| self.walk(state, parent_path))?))
    }

    /// Records that `zxid` leaves a node as `view`, and takes `growth` more bytes.
    #[inline]
    pub(super) fn change(&mut self, zxid: Zxid, view: View, growth: u32) {
        let number = self.shadows.next_number();
        let previous = self.latest.replace(view.slot, number);
        self.shadows.items.push_back(Shadow {
            zxid,
            view,
            previous,
            growth,
        });
        self.growth_bytes += u64::from(growth);
    }

    /// Finds a slot for a new node at `key`. A [`change`](Self::change) of it must follow.
    #[inline]
    pub(super) fn bear(
        &mut self,
        state: &State,
        zxid: Zxid,
        key: Key<'_>,
        owner: Option<SessionId>,
    ) -> Option<Slot> {
        let claimed = self.shadows.items.iter().map(|shadow| shadow.view.slot);
        let vacancies = self
            .vacancies
            .get_or_insert_with(|| Vacancies::new(&state.arena, claimed));
        let slot = vacancies.take()?;
        self.births.add(zxid, key, slot, owner);
        Some(slot)
    }

    /// The key of an ACL, valid until `zxid` has been applied.
    #[inline]
    pub(super) fn hold_acl(&mut self, acls: &mut AclTable, zxid: Zxid, encoded: &[u8]) -> u32 {
        let key = acls.acquire(encoded);
        if key != OPEN_KEY {
            self.acls.push_back((zxid, key));
        }
        key
    }

    #[inline]
    pub(super) fn session<'a>(&'a self, state: &'a State, id: SessionId) -> Option<&'a Session> {
        match self.sessions.get(&id) {
            Some((_, session)) => session.as_ref(),
            None => state.sessions.get(id),
        }
    }

    pub(super) fn change_session(&mut self, zxid: Zxid, id: SessionId, session: Option<Session>) {
        self.sessions.insert(id, (zxid, session));
    }

    /// The ephemeral nodes that a session will have.
    pub(super) fn ephemerals(&self, state: &State, id: SessionId) -> impl Iterator<Item = Slot> {
        let unapplied = owned_by(&self.births.ephemerals, id);
        let unapplied = unapplied.filter(|&slot| state.arena.get(slot).is_none());
        state
            .ephemerals_of(id)
            .chain(unapplied)
            .filter(|&slot| self.is_live(slot))
    }

    /// Undoes the steps of the multi being prepared.
    pub(super) fn roll_back(&mut self, zxid: Zxid) {
        while let Some((_, shadow)) = self.shadows.pop_newest(|shadow| shadow.zxid == zxid) {
            self.latest.restore(shadow.view.slot, shadow.previous);
            self.growth_bytes -= u64::from(shadow.growth);
        }
        while let Some(slot) = self.births.undo(zxid) {
            self.vacate(slot);
        }
    }

    /// Forgets the changes up to `applied`, which the state now shows.
    pub(crate) fn retire(&mut self, applied: Zxid, acls: &mut AclTable) {
        while let Some((number, shadow)) = self.shadows.pop_oldest(|shadow| shadow.zxid <= applied)
        {
            self.latest.retire(shadow.view.slot, number);
            self.growth_bytes -= u64::from(shadow.growth);
            if shadow.view.is_deleted {
                self.vacate(shadow.view.slot);
            }
        }
        self.births.retire(applied);
        self.sessions.retain(|_, (zxid, _)| *zxid > applied);
        while let Some((_, key)) = self.acls.pop_front_if(|(zxid, _)| *zxid <= applied) {
            acls.release(key);
        }
    }

    fn vacate(&mut self, slot: Slot) {
        if let Some(vacancies) = &mut self.vacancies {
            vacancies.give_back(slot);
        }
    }

    /// Forgets everything.
    pub(crate) fn discard(&mut self, acls: &mut AclTable) {
        for (_, key) in std::mem::take(self).acls {
            acls.release(key);
        }
    }
}
