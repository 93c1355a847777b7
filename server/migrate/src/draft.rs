//! A tree under ZooKeeper's replay rules, which tolerate what a fuzzy snapshot leaves behind.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};
use zabra_jute::Buffer;
use zabra_tree::StoredStat;

pub(crate) const ROOT: usize = 0;

/// A part of [`Draft::bytes`].
pub(crate) type Span = Range<usize>;

#[derive(Clone, Default)]
pub(crate) struct Node {
    pub(crate) parent: usize,
    pub(crate) name: Span,
    pub(crate) data: Option<Span>,
    /// Empty if the snapshot's table lacked it, until a replayed transaction supplies it.
    pub(crate) acl: Span,
    pub(crate) stat: StoredStat,
    /// The stored `ephemeralOwner`.
    pub(crate) owner: i64,
    pub(crate) is_deleted: bool,
}

/// A node's number is never reused, so deleting it cuts off all that lies below it.
#[derive(Default)]
pub(crate) struct Draft {
    /// The snapshot file, then what the logs have added.
    pub(crate) bytes: Vec<u8>,
    pub(crate) nodes: Vec<Node>,
    /// The hash of each node's parent and name, and its number.
    index: HashTable<(u64, usize)>,
    hasher: DefaultHashBuilder,
    /// Each session's timeout.
    pub(crate) sessions: BTreeMap<i64, i32>,
    /// The nodes that each owner has had.
    owned: BTreeMap<i64, Vec<usize>>,
}

/// The parent's path and the name.
pub(crate) fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = path.iter().rposition(|&byte| byte == b'/')?;
    Some((&path[..slash], &path[slash + 1..]))
}

impl Draft {
    /// The first of `nodes` is the root.
    pub(crate) fn of(bytes: Vec<u8>, nodes: Vec<Node>) -> Draft {
        let index = HashTable::with_capacity(nodes.len());
        let mut draft = Draft {
            bytes,
            nodes,
            index,
            ..Draft::default()
        };
        (ROOT + 1..draft.nodes.len()).for_each(|number| draft.list(number));
        draft
    }

    pub(crate) fn store(&mut self, bytes: &[u8]) -> Span {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    pub(crate) fn get(&self, span: &Span) -> &[u8] {
        &self.bytes[span.clone()]
    }

    pub(crate) fn data(&self, node: &Node) -> Buffer<'_> {
        node.data.as_ref().map(|span| self.get(span))
    }

    /// Reuses the old data's place where it can, so that a long log of updates takes no memory.
    pub(crate) fn set_data(&mut self, node: usize, data: Buffer<'_>) {
        let old = self.nodes[node].data.take().unwrap_or_default();
        self.nodes[node].data = data.map(|data| {
            if data.len() > old.len() {
                return self.store(data);
            }
            let span = old.start..old.start + data.len();
            self.bytes[span.clone()].copy_from_slice(data);
            span
        });
    }

    pub(crate) fn child(&self, parent: usize, name: &[u8]) -> Option<usize> {
        let hash = self.hasher.hash_one((parent, name));
        let matches = |&(other, number): &(u64, usize)| {
            let node = &self.nodes[number];
            other == hash && node.parent == parent && self.get(&node.name) == name
        };
        self.index.find(hash, matches).map(|&(_, number)| number)
    }

    pub(crate) fn find(&self, path: &[u8]) -> Option<usize> {
        if matches!(path, b"" | b"/") {
            return Some(ROOT);
        }
        let mut names = path.strip_prefix(b"/")?.split(|&byte| byte == b'/');
        names.try_fold(ROOT, |parent, name| self.child(parent, name))
    }

    pub(crate) fn insert(&mut self, node: Node) {
        self.nodes.push(node);
        self.list(self.nodes.len() - 1);
    }

    fn hash(&self, number: usize) -> u64 {
        let node = &self.nodes[number];
        self.hasher.hash_one((node.parent, self.get(&node.name)))
    }

    fn list(&mut self, number: usize) {
        let (hash, owner) = (self.hash(number), self.nodes[number].owner);
        self.index
            .insert_unique(hash, (hash, number), |&(hash, _)| hash);
        if owner != 0 {
            self.owned.entry(owner).or_default().push(number);
        }
    }

    pub(crate) fn raise_pzxid(&mut self, node: usize, zxid: i64) {
        let pzxid = &mut self.nodes[node].stat.pzxid;
        *pzxid = zxid.max(*pzxid);
    }

    pub(crate) fn delete(&mut self, number: usize, zxid: i64) {
        let (parent, hash) = (self.nodes[number].parent, self.hash(number));
        if let Ok(entry) = self.index.find_entry(hash, |&(_, other)| other == number) {
            entry.remove();
            self.nodes[number].is_deleted = true;
            self.raise_pzxid(parent, zxid);
        }
    }

    pub(crate) fn close_session(&mut self, id: i64, zxid: i64) {
        self.sessions.remove(&id);
        for node in self.owned.remove(&id).unwrap_or_default() {
            self.delete(node, zxid);
        }
    }

    /// Gives `visit` each node's number and path, which is empty for the root. Going by number
    /// reads memory in order, which is several times faster than a [`walk`](Self::walk).
    pub(crate) fn scan(&self, mut visit: impl FnMut(usize, &[u8])) {
        visit(ROOT, b"");
        let (mut path, mut parent, mut parent_length) = (Vec::new(), ROOT, Some(0));
        for (number, node) in self.live_nodes() {
            if node.parent != parent {
                parent = node.parent;
                parent_length = self.write_path(parent, &mut path);
            }
            if let Some(length) = parent_length {
                path.truncate(length);
                path.push(b'/');
                path.extend_from_slice(self.get(&node.name));
                visit(number, &path);
            }
        }
    }

    /// Puts a node's path in `path` and returns its length, unless the node is cut off.
    fn write_path(&self, mut number: usize, path: &mut Vec<u8>) -> Option<usize> {
        path.clear();
        while number != ROOT {
            let node = Some(&self.nodes[number]).filter(|node| !node.is_deleted)?;
            path.extend(self.get(&node.name).iter().rev());
            path.push(b'/');
            number = node.parent;
        }
        path.reverse();
        Some(path.len())
    }

    /// All but the root, including those below a deleted node.
    pub(crate) fn live_nodes(&self) -> impl Iterator<Item = (usize, &Node)> {
        let nodes = self.nodes.iter().enumerate().skip(ROOT + 1);
        nodes.filter(|(_, node)| !node.is_deleted)
    }

    /// Like a [`scan`](Self::scan), but depth first. Siblings come in the order of their creation,
    /// so servers with equal trees walk them alike.
    pub(crate) fn walk<E>(
        &self,
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut order: Vec<_> = self
            .live_nodes()
            .map(|(number, node)| (node.parent, node.stat.czxid, number))
            .collect();
        let name = |number: usize| self.get(&self.nodes[number].name);
        order.sort_unstable_by(|left, right| {
            (left.0, left.1)
                .cmp(&(right.0, right.1))
                .then_with(|| name(left.2).cmp(name(right.2)))
        });
        let mut children = vec![&order[..0]; self.nodes.len()];
        for siblings in order.chunk_by(|left, right| left.0 == right.0) {
            children[siblings[0].0] = siblings;
        }
        let mut path = Vec::new();
        visit(ROOT, &path)?;
        let mut stack = vec![(children[ROOT].iter(), 0)];
        while let Some((siblings, parent_length)) = stack.last_mut() {
            let Some(&(.., number)) = siblings.next() else {
                stack.pop();
                continue;
            };
            path.truncate(*parent_length);
            path.push(b'/');
            path.extend_from_slice(name(number));
            visit(number, &path)?;
            stack.push((children[number].iter(), path.len()));
        }
        Ok(())
    }
}
