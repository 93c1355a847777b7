//! Turning a replayed draft into a tree, and checking it against ZooKeeper's digest.

use zabra_jute::Encode;
use zabra_tree::{Builder, Generation, Lifetime, Options, Session, SessionId, StoredStat, Tree};
use zabra_zab::{Malformed, Origin, Zxid};

use crate::Error;
use crate::draft::{self, Draft, Node};
use crate::records::{lifetime, password};

impl Draft {
    /// The tree of a ZooKeeper that has no snapshot.
    pub(crate) fn initial() -> Draft {
        let mut draft = Draft::default();
        draft.add_built_in_nodes();
        draft
    }

    /// Data from 3.4 has no config node, and ZooKeeper adds it without touching its parent.
    pub(crate) fn add_built_in_nodes(&mut self) {
        let Ok(()) = Tree::new(Options::default()).walk(|path, built_in| {
            let (parent, name) = draft::split(path).unwrap_or_default();
            if self.nodes.is_empty() || self.find(path).is_none() {
                let node = Node {
                    parent: self.find(parent).unwrap_or_default(),
                    name: self.store(name),
                    data: built_in.data().map(|data| self.store(data)),
                    acl: self.store(built_in.acl().encoded()),
                    stat: built_in.stored_stat(),
                    ..Node::default()
                };
                self.insert(node);
            }
            Ok::<_, !>(())
        });
    }

    fn lifetime(&self, node: &Node) -> Lifetime {
        lifetime(node.owner, |id| self.sessions.contains_key(&id))
    }

    /// Fails unless the nodes have the digest that ZooKeeper `recorded` at `zxid`.
    pub(crate) fn verify(&self, zxid: Zxid, recorded: u64) -> Result<(), Error> {
        let (mut actual, mut in_ascii, mut buffer) = (0_u64, 0_u64, Vec::new());
        self.scan(|number, path| {
            if !path.starts_with(b"/zookeeper/") {
                let node = &self.nodes[number];
                let value = self.checksum(node, path, &mut buffer);
                actual = actual.wrapping_add(value);
                in_ascii = in_ascii.wrapping_add(match path.is_ascii() {
                    true => value,
                    false => self.checksum(node, &ascii(path), &mut buffer),
                });
            }
        });
        if recorded == actual || recorded == in_ascii {
            return Ok(());
        }
        Err(Error::DigestMismatch {
            zxid,
            actual,
            recorded,
        })
    }

    fn checksum(&self, node: &Node, path: &[u8], buffer: &mut Vec<u8>) -> u64 {
        let stat = &node.stat;
        buffer.clear();
        buffer.extend_from_slice(path);
        buffer.extend_from_slice(self.data(node).unwrap_or_default());
        ((stat.czxid, stat.mzxid, stat.pzxid), stat.ctime, stat.mtime).encode(buffer);
        (stat.version, stat.creations, stat.aversion, node.owner).encode(buffer);
        crc_fast::crc32_iso_hdlc(buffer).into()
    }

    /// Deletes the ephemeral nodes whose session is gone, as ZooKeeper would, and returns their paths.
    pub(crate) fn drop_orphans(&mut self, zxid: Zxid) -> Vec<String> {
        let (mut numbers, mut paths) = (Vec::new(), Vec::new());
        self.scan(|number, path| {
            let owner = self.lifetime(&self.nodes[number]).owner();
            if owner.is_some_and(|id| !self.sessions.contains_key(&id.0)) {
                numbers.push(number);
                paths.push(String::from_utf8_lossy(path).into_owned());
            }
        });
        numbers
            .into_iter()
            .for_each(|number| self.delete(number, zxid.0 as i64));
        paths
    }

    /// Tells `progress` of each node added.
    pub(crate) fn build(
        &self,
        options: Options,
        mut progress: impl FnMut(),
    ) -> Result<Tree, Malformed> {
        let mut builder = Builder::new(options, self.live_nodes().count());
        for (&id, &timeout_ms) in &self.sessions {
            builder.add_session(Session {
                id: SessionId(id),
                password: password(id),
                timeout_ms,
                generation: Generation::FIRST,
                owner: Origin::default(),
            });
        }
        self.walk(|number, path| {
            progress();
            let node = &self.nodes[number];
            let stat = StoredStat {
                lifetime: self.lifetime(node),
                ..node.stat
            };
            let path = if path.is_empty() { b"/" } else { path };
            builder.add_node(path, self.data(node), stat, self.get(&node.acl))
        })?;
        builder.finish()
    }
}

/// ZooKeeper hashes paths in the JVM's default charset, which in a bare container is ASCII.
fn ascii(path: &[u8]) -> Vec<u8> {
    let encode = |character: char| {
        if character.is_ascii() {
            character as u8
        } else {
            b'?'
        }
    };
    String::from_utf8_lossy(path).chars().map(encode).collect()
}
