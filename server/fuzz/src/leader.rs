//! A tree that decides requests and applies the outcome, as a leader's does.

use std::hint::black_box;

use zabra_jute::{Encode, Request};
use zabra_tree::{
    Change, Entries, Generation, Identities, Options, Outcome, Position, ReapScan, Scheme,
    SessionId, Tree, request,
};
use zabra_zab::{Epoch, Zxid};

/// A leader without an engine.
pub struct Leader {
    /// Its state.
    pub tree: Tree,
    /// Who sends its writes.
    pub identities: Identities,
    first: Position,
    open: u32,
}

impl Default for Leader {
    /// A new tree with every feature on, and the sessions 0 and 1.
    fn default() -> Leader {
        let mut identities = Identities::new([10, 0, 0, 1].into());
        assert!(identities.add(Scheme::Digest, b"user:hash"));
        let mut leader = Leader {
            tree: Tree::new(Options {
                extended_types: true,
                enforce_quota: true,
                sasl_scheme: true,
                x509_scheme: true,
                memory_limit_bytes: 6000,
                ..Options::default()
            }),
            identities,
            first: Position {
                zxid: Zxid::new(Epoch(1), 1),
                ..Position::default()
            },
            open: 0,
        };
        for id in [0, 1] {
            leader.submit(|out| request::open_session(out, SessionId(id), [9; 16], 4000));
        }
        leader
    }
}

impl Leader {
    /// Decides the request that `write` encodes.
    pub fn submit(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut request = Vec::new();
        write(&mut request);
        let zxid = self.first.zxid.plus(self.open);
        self.tree
            .prepare_at(&request, Position { zxid, ..self.first });
        self.open += 1;
    }

    /// Decides a client's write.
    pub fn write(&mut self, session: i64, opcode: i32, body: &[u8]) {
        let (id, identities) = (SessionId(session), self.identities.clone());
        self.submit(|out| request::write(out, id, Generation::FIRST, &identities, opcode, body));
    }

    /// Decides a well-formed write of session 0.
    pub fn propose(&mut self, request: Request<'_>) {
        let mut body = Vec::new();
        request.encode(&mut body);
        self.write(0, request.opcode().code(), &body);
    }

    /// Decides the removal of the containers and TTL nodes that are due.
    pub fn reap(&mut self) {
        let (mut due, scan) = (Vec::new(), &mut ReapScan::default());
        (self.tree).reap_candidates(scan, self.first.wall_ms, usize::MAX, |node| due.push(node));
        for node in due {
            self.submit(|out| request::reap(out, node));
        }
    }

    /// Seals, validates and applies the open batch. Returns its bytes.
    pub fn commit(&mut self) -> Vec<u8> {
        let (batch, count) = (self.tree.seal(), std::mem::take(&mut self.open));
        let entries = Entries::validate(batch.clone().into(), count).unwrap();
        let mut cursor = entries.cursor(self.first.zxid, self.first.wall_ms);
        while !cursor.is_finished() {
            let listener = &mut |change: Change<'_>| assert!(change.path.starts_with(b"/"));
            if let Outcome::Multi(results) = self.tree.apply_next(&mut cursor, true, Some(listener))
            {
                black_box(results.count());
            }
        }
        self.first.zxid = cursor.zxid();
        self.first.wall_ms += 1000;
        batch
    }

    /// The path of every node, each of which must be found under it.
    pub fn paths(&self) -> Vec<Vec<u8>> {
        let mut paths = Vec::new();
        let walked = self.tree.walk(|path, node| {
            paths.push(path.to_vec());
            let found = self.tree.node(path).map(|found| found.stat());
            (found == Some(node.stat())).ok_or(())
        });
        assert!(walked.is_ok(), "{:?} is not found", paths.last());
        paths
    }

    /// Commits, and checks that the state survives a snapshot.
    pub fn finish(mut self) {
        self.commit();
        let before = (self.tree.digest(), self.paths());
        let mut restore = self.tree.begin_restore();
        for chunk in self.tree.snapshot() {
            restore.add_chunk(&chunk).unwrap();
        }
        self.tree.finish_restore(restore).unwrap();
        assert_eq!((self.tree.digest(), self.paths()), before);
    }
}
