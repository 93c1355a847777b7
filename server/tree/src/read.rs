//! Reading the applied state.

use zabra_jute::{Buffer, Stat};

use crate::state::{self, State};
use crate::store::{NodeRef, Nodes, Slot};
use crate::{Acl, Identities, Session, SessionId, StoredStat, Tree};

/// A node that has been looked up.
#[derive(Clone, Copy)]
pub struct Znode<'a> {
    state: &'a State,
    node: NodeRef<'a>,
}

impl<'a> Znode<'a> {
    /// Its data, which may be null.
    #[inline]
    pub fn data(&self) -> Buffer<'a> {
        self.node.data()
    }

    /// Its Stat as clients see it.
    #[inline]
    pub fn stat(&self) -> Stat {
        state::stat(self.node)
    }

    /// Its Stat as it is stored.
    pub fn stored_stat(&self) -> StoredStat {
        self.node.stored_stat()
    }

    /// Its ACL.
    #[inline]
    pub fn acl(&self) -> &'a Acl {
        self.state.acl(self.node)
    }

    /// The names of its children, oldest first.
    #[inline]
    pub fn children(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a> {
        let (state, extra) = (self.state, self.node.extra());
        let mut next = extra.first_child;
        (0..extra.children).map(move |_| {
            let child = state.node(next);
            next = child.fields().next;
            child.name()
        })
    }

    /// How many nodes lie below it. Except for the root, this walks them.
    pub fn descendant_count(&self) -> u64 {
        match self.node.slot {
            Slot::ROOT => self.state.totals.nodes - 1,
            top => self.state.arena.subtree(top).count() as u64 - 1,
        }
    }
}

impl Tree {
    /// The node at `path`. As in ZooKeeper, the empty path is the root.
    #[inline]
    pub fn node(&self, path: &[u8]) -> Option<Znode<'_>> {
        let node = self.state.node(self.state.resolve(path)?);
        Some(Znode {
            state: &self.state,
            node,
        })
    }

    /// Whether `acl` grants any of the `permissions` to a connection.
    #[inline]
    pub fn permits(&self, acl: &Acl, permissions: i32, identities: &Identities) -> bool {
        acl.grants(permissions, identities, &self.options)
    }

    /// The global session with this id.
    #[inline]
    pub fn session(&self, id: SessionId) -> Option<&Session> {
        self.state.sessions.get(id)
    }

    /// All global sessions, in an order that may differ between servers.
    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.state.sessions.iter()
    }

    /// Gives `visit` the path of each ephemeral node of a session.
    pub fn ephemerals(&self, id: SessionId, mut visit: impl FnMut(&[u8])) {
        let mut path = Vec::new();
        for slot in self.state.ephemerals_of(id) {
            path.clear();
            self.state.write_path(slot, &mut path);
            visit(&path);
        }
    }

    /// Gives `visit` every node and its path, each parent before its children, until it fails.
    pub fn walk<E>(
        &self,
        mut visit: impl FnMut(&[u8], Znode<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (state, mut path) = (&self.state, Vec::new());
        state.arena.subtree(Slot::ROOT).try_for_each(|node| {
            path.truncate(state.node(node.fields().parent).extra().path_length as usize);
            path.push(b'/');
            path.extend_from_slice(node.name());
            visit(&path, Znode { state, node })
        })
    }
}
