//! The applied state: nodes, ACLs and sessions, with the indexes and totals that follow from them.

pub(crate) mod digest;
mod edit;
pub(crate) mod quota;
mod sessions;
mod trail;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::num::Wrapping;

use zabra_jute::{Buffer, Stat};

use crate::acl::{self, AclTable};
use crate::store::{Arena, Hasher, Index, NodeRef, Nodes, Slot};
use crate::{Acl, SessionId, StoredStat};
use sessions::Sessions;
use trail::Trail;

/// The memory of a node besides its name and data: its records and its share of the index.
pub(crate) const NODE_BYTES: u64 = 76;
/// The further memory of a node that is not persistent.
const TRACKED_NODE_BYTES: u64 = 72;
const SESSION_BYTES: u64 = 88;

/// Sequence counters from here up are tracked one by one.
const NOTABLE_CREATIONS: i32 = 1 << 16;

/// The nodes of a new tree: each one's slot, parent and name.
pub(crate) const BUILT_IN: [(Slot, Slot, &[u8]); 4] = [
    (Slot::ROOT, Slot::ROOT, b""),
    (Slot::ZOOKEEPER, Slot::ROOT, b"zookeeper"),
    (Slot::QUOTA, Slot::ZOOKEEPER, b"quota"),
    (Slot::CONFIG, Slot::ZOOKEEPER, b"config"),
];

/// A node about to be stored.
#[derive(Clone, Copy)]
pub(crate) struct NewNode<'a> {
    pub(crate) slot: Slot,
    pub(crate) parent: Slot,
    pub(crate) name: &'a [u8],
    pub(crate) data: Buffer<'a>,
    pub(crate) stat: StoredStat,
    /// Already counted in the ACL table.
    pub(crate) acl: u32,
}

/// Sums over all nodes.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) nodes: u64,
    pub(crate) name_bytes: u64,
    pub(crate) path_bytes: u64,
    pub(crate) data_bytes: u64,
}

impl Totals {
    /// Adds a node, or subtracts it.
    #[inline]
    fn count(
        &mut self,
        path_length: usize,
        name: &[u8],
        data: Buffer<'_>,
        combine: impl Fn(u64, u64) -> u64,
    ) {
        self.nodes = combine(self.nodes, 1);
        self.name_bytes = combine(self.name_bytes, name.len() as u64);
        self.path_bytes = combine(self.path_bytes, path_length as u64);
        self.data_bytes = combine(self.data_bytes, data.map_or(0, <[u8]>::len) as u64);
    }
}

pub(crate) struct State {
    pub(crate) arena: Arena,
    /// Finds a node by its parent and name.
    index: Index,
    hasher: Hasher,
    trail: RefCell<Trail>,
    pub(crate) acls: AclTable,
    pub(crate) sessions: Sessions,
    pub(crate) ephemerals: BTreeSet<(SessionId, Slot)>,
    /// The containers and TTL nodes.
    pub(crate) reapable: BTreeSet<Slot>,
    /// The nodes whose sequence counter is notable, and the highest counter seen below that.
    busy_parents: BTreeSet<Slot>,
    highest_quiet_counter: i32,
    pub(crate) totals: Totals,
    /// The longest data that any node has had.
    pub(crate) longest_data: usize,
    node_digest: Wrapping<u64>,
}

impl State {
    /// The state of a new ensemble.
    pub(crate) fn new(hash_seed: u64) -> State {
        let mut state = State::rootless(hash_seed, 0);
        for (slot, parent, name) in BUILT_IN {
            let (acl, aversion) = match slot {
                Slot::CONFIG => (acl::READ_ONLY, -1),
                _ => (acl::OPEN, 0),
            };
            let acl = state.acls.acquire(acl);
            let stat = StoredStat {
                aversion,
                ..StoredStat::default()
            };
            state.insert(&NewNode {
                slot,
                parent,
                name,
                data: Some(b""),
                stat,
                acl,
            });
        }
        state
    }

    /// A state without even the built-in nodes, which must be inserted before it is used.
    pub(crate) fn rootless(hash_seed: u64, expected_nodes: usize) -> State {
        State {
            arena: Arena::default(),
            index: Index::with_capacity(expected_nodes),
            hasher: Hasher::new(hash_seed),
            trail: RefCell::default(),
            acls: AclTable::new(hash_seed),
            sessions: Sessions::new(hash_seed),
            ephemerals: BTreeSet::new(),
            reapable: BTreeSet::new(),
            busy_parents: BTreeSet::new(),
            highest_quiet_counter: 0,
            totals: Totals::default(),
            longest_data: 0,
            node_digest: Wrapping(0),
        }
    }

    #[inline]
    pub(crate) fn node(&self, slot: Slot) -> NodeRef<'_> {
        self.arena.node(slot)
    }

    #[inline]
    pub(crate) fn acl(&self, node: NodeRef<'_>) -> &Acl {
        self.acls.get(node.fields().acl)
    }

    #[inline]
    pub(crate) fn hash(&self, parent: Slot, name: &[u8]) -> u32 {
        self.hasher.hash_name(parent.0, name)
    }

    #[inline]
    pub(crate) fn child(&self, parent: Slot, name: &[u8]) -> Option<Slot> {
        self.child_by_hash(self.hash(parent, name), parent, name)
    }

    #[inline]
    pub(crate) fn child_by_hash(&self, hash: u32, parent: Slot, name: &[u8]) -> Option<Slot> {
        let matches = |slot| {
            let node = self.node(Slot(slot));
            node.fields().parent == parent && node.name() == name
        };
        self.index.find(hash, matches).map(Slot)
    }

    /// A node with this hash, found without reading any node.
    #[inline]
    pub(crate) fn likely_slot(&self, hash: u32) -> Option<Slot> {
        self.index.find(hash, |_| true).map(Slot)
    }

    /// The node that the text before the last slash names, and the text after it.
    #[inline]
    pub(crate) fn locate<'a>(&self, path: &'a [u8]) -> Option<(Slot, &'a [u8])> {
        let child = |parent, name: &[u8]| self.child(parent, name);
        self.trail.borrow_mut().follow(path, child)
    }

    #[inline]
    pub(crate) fn resolve(&self, path: &[u8]) -> Option<Slot> {
        if matches!(path, [] | [b'/']) {
            return Some(Slot::ROOT);
        }
        let (parent, name) = self.locate(path)?;
        self.child(parent, name)
    }

    /// The length of the node's path, counting the root's as zero.
    #[inline]
    fn path_length(&self, node: NodeRef<'_>) -> usize {
        if node.slot == Slot::ROOT {
            return 0;
        }
        self.node(node.fields().parent).extra().path_length as usize + 1 + node.name().len()
    }

    /// Appends the node's path.
    pub(crate) fn write_path(&self, slot: Slot, out: &mut Vec<u8>) {
        let mut node = self.node(slot);
        let mut end = out.len() + self.path_length(node).max(1);
        out.resize(end, b'/');
        while node.slot != Slot::ROOT {
            let name = node.name();
            out[end - name.len()..end].copy_from_slice(name);
            end -= name.len() + 1;
            node = self.node(node.fields().parent);
        }
    }

    /// The slots of a session's ephemeral nodes.
    pub(crate) fn ephemerals_of(&self, id: SessionId) -> impl Iterator<Item = Slot> {
        owned_by(&self.ephemerals, id)
    }

    pub(crate) fn digest(&self) -> u64 {
        (self.node_digest + self.sessions.digest).0
    }

    #[inline]
    pub(crate) fn memory_bytes(&self) -> u64 {
        let tracked = (self.ephemerals.len() + self.reapable.len()) as u64;
        self.totals.nodes * NODE_BYTES
            + tracked * TRACKED_NODE_BYTES
            + self.totals.name_bytes
            + self.totals.data_bytes
            + self.acls.bytes
            + self.sessions.count() * SESSION_BYTES
    }

    pub(crate) fn highest_sequence_counter(&self) -> i32 {
        let counters = self
            .busy_parents
            .iter()
            .map(|&slot| self.node(slot).extra().creations);
        counters.max().unwrap_or(self.highest_quiet_counter)
    }
}

/// The slots that `owners` lists under a session.
pub(crate) fn owned_by(
    owners: &BTreeSet<(SessionId, Slot)>,
    id: SessionId,
) -> impl Iterator<Item = Slot> {
    owners
        .range((id, Slot::ROOT)..=(id, Slot(u32::MAX)))
        .map(|&(_, slot)| slot)
}

/// A node's Stat as clients see it.
#[inline]
pub(crate) fn stat(node: NodeRef<'_>) -> Stat {
    let stored = node.stored_stat();
    let children = node.extra().children as i32;
    Stat {
        czxid: stored.czxid,
        mzxid: stored.mzxid,
        ctime: stored.ctime,
        mtime: stored.mtime,
        version: stored.version,
        cversion: stored.creations.wrapping_mul(2).wrapping_sub(children),
        aversion: stored.aversion,
        ephemeral_owner: stored.lifetime.owner().map_or(0, |owner| owner.0),
        data_length: node.data_length() as i32,
        num_children: children,
        pzxid: stored.pzxid,
    }
}
