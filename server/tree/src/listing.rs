//! What operators' reports and tools read from the tree.

use crate::entries::ArchivedStep;
use crate::store::Slot;
use crate::{Cursor, SessionId, Tree};

/// A place among all ephemeral nodes, which stays valid while the tree changes.
#[derive(Clone, Copy, Debug)]
pub struct EphemeralPlace(SessionId, Slot);

impl Default for EphemeralPlace {
    fn default() -> EphemeralPlace {
        EphemeralPlace(SessionId(i64::MIN), Slot::ROOT)
    }
}

impl Tree {
    /// The ephemeral nodes from `start` on, each as its place, its session and its path.
    pub fn ephemerals_from(
        &self,
        start: EphemeralPlace,
    ) -> impl Iterator<Item = (EphemeralPlace, SessionId, Vec<u8>)> {
        let rest = self.state.ephemerals.range((start.0, start.1)..);
        rest.map(|&(id, slot)| (EphemeralPlace(id, slot), id, self.path_of(slot)))
    }

    /// The node whose ACL the entry at `cursor` sets, if it does. No [`Change`](crate::Change)
    /// tells of that.
    pub fn next_acl_target(&self, cursor: &Cursor<'_>) -> Option<Vec<u8>> {
        match cursor.steps.as_slice().first()? {
            ArchivedStep::SetAcl { slot, .. } => Some(self.path_of(Slot(slot.to_native()))),
            _ => None,
        }
    }

    fn path_of(&self, slot: Slot) -> Vec<u8> {
        let mut path = Vec::new();
        self.state.write_path(slot, &mut path);
        path
    }
}
