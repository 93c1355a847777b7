//! The global sessions.

use std::num::Wrapping;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::digest;
use crate::store::{FrozenSlab, Slab};
use crate::{Session, SessionId};

pub(crate) struct Sessions {
    sessions: Slab<Session>,
    keys: HashMap<SessionId, u32, FixedState>,
    pub(super) digest: Wrapping<u64>,
}

impl Sessions {
    pub(super) fn new(hash_seed: u64) -> Sessions {
        Sessions {
            sessions: Slab::new(),
            keys: HashMap::with_hasher(FixedState::with_seed(hash_seed)),
            digest: Wrapping(0),
        }
    }

    #[inline]
    pub(crate) fn get(&self, id: SessionId) -> Option<&Session> {
        self.keys.get(&id).map(|&key| self.sessions.get(key))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Session> {
        self.sessions.iter()
    }

    pub(crate) fn count(&self) -> u64 {
        self.keys.len() as u64
    }

    /// Adds a session, or replaces the one with its id.
    pub(crate) fn put(&mut self, session: Session) {
        self.remove(session.id);
        self.digest += digest::session(&session);
        self.keys.insert(session.id, self.sessions.insert(session));
    }

    pub(crate) fn remove(&mut self, id: SessionId) {
        if let Some(key) = self.keys.remove(&id) {
            self.digest -= digest::session(&self.sessions.remove(key));
        }
    }

    pub(crate) fn freeze(&mut self) -> FrozenSlab<Session> {
        self.sessions.freeze()
    }
}
