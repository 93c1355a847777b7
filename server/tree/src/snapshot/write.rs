//! A frozen state, and its chunks.

use std::ops::Range;

use super::{ArchivedStoredNode, Chunk, StoredNode, Summary};
use crate::model::ArchivedSession;
use crate::state::digest;
use crate::store::{FrozenArena, FrozenSlab, Nodes, Slot};
use crate::{Acl, Session, Tree, archive};

/// A chunk ends with the record that takes it past this.
const CHUNK_BYTES: usize = 252 * 1024;
const CHUNK_CAPACITY: usize = 256 * 1024;

/// The state at one zxid, as an iterator of chunks. It may be read on another thread while the
/// tree changes; pages that the tree writes meanwhile exist twice until it is dropped.
pub struct Snapshot {
    arena: FrozenArena,
    acls: FrozenSlab<Acl>,
    sessions: FrozenSlab<Session>,
    /// The digest and node count, until the first chunk has taken them.
    summary: Option<(u64, u64)>,
    session_keys: Range<u32>,
    next_node: Option<Slot>,
    /// By key, the number that an ACL has been given.
    acl_numbers: Vec<Option<u32>>,
    acls_numbered: u32,
}

impl Tree {
    /// Freezes the applied state. This copies no node.
    pub fn snapshot(&mut self) -> Snapshot {
        let state = &mut self.state;
        let sessions = state.sessions.freeze();
        Snapshot {
            arena: state.arena.freeze(),
            acls: state.acls.freeze(),
            session_keys: 0..sessions.key_limit(),
            sessions,
            summary: Some((state.digest(), state.totals.nodes)),
            next_node: Some(Slot::ROOT),
            acl_numbers: Vec::new(),
            acls_numbered: 0,
        }
    }
}

impl Snapshot {
    /// Changes each session in this snapshot alone. Call it before taking any chunk.
    pub fn edit_sessions<E>(
        &mut self,
        mut edit: impl FnMut(&mut Session) -> Result<(), E>,
    ) -> Result<(), E> {
        let (sum, _) = self.summary.as_mut().expect("no chunk has been taken");
        for session in self.sessions.iter_mut() {
            *sum = sum.wrapping_sub(digest::session(session));
            edit(session)?;
            *sum = sum.wrapping_add(digest::session(session));
        }
        Ok(())
    }

    /// Adds a node, and returns the bytes that this takes outside the payload.
    fn add_node(&mut self, slot: Slot, chunk: &mut Chunk, payload: &mut Vec<u8>) -> usize {
        let node = self.arena.node(slot);
        let key = node.fields().acl;
        let mut bytes = size_of::<ArchivedStoredNode>();
        let acl = *self.acl_numbers[key as usize].get_or_insert_with(|| {
            let encoded = self
                .acls
                .get(key)
                .expect("a node's ACL is stored")
                .encoded();
            chunk.acls.push(encoded.to_vec());
            bytes += encoded.len();
            self.acls_numbered += 1;
            self.acls_numbered - 1
        });
        chunk.nodes.push(StoredNode {
            slot: slot.0,
            parent: node.fields().parent.0,
            name_length: archive::put(payload, node.name()),
            data_length: archive::put_data(payload, node.data()),
            acl,
            stat: node.stored_stat(),
        });
        bytes
    }
}

impl Iterator for Snapshot {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        self.next_node?;
        let (mut chunk, mut payload) = (Chunk::default(), archive::begin(CHUNK_CAPACITY));
        if let Some((digest, nodes)) = self.summary.take() {
            chunk.summary = Some(Summary {
                digest,
                nodes,
                page_sizes: self.arena.page_sizes(),
            });
            self.acl_numbers = vec![None; self.acls.key_limit() as usize];
        }
        let sessions = self
            .session_keys
            .by_ref()
            .filter_map(|key| self.sessions.get(key));
        chunk
            .sessions
            .extend(sessions.take(CHUNK_BYTES.div_ceil(size_of::<ArchivedSession>())));
        let mut record_bytes = chunk.sessions.len() * size_of::<ArchivedSession>();
        while let Some(slot) = self.next_node
            && record_bytes + payload.len() < CHUNK_BYTES
        {
            record_bytes += self.add_node(slot, &mut chunk, &mut payload);
            self.next_node = self.arena.walk_on(slot, Slot::ROOT);
        }
        Some(archive::finish(payload, &chunk))
    }
}
