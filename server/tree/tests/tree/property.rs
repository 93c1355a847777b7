//! Random histories against the model, with many entries uncommitted, changes of leader, and
//! snapshots that are read long after they were taken.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use zabra_jute::{Create, CreateMode, ErrorCode, List, Multi, Request, Step};
use zabra_tree::{ChangeKind, Generation, Options, SessionId, Snapshot, Tree, request};
use zabra_zab::{Epoch, Zxid};

use crate::driver::{Answer, Batch, Leader, PASSWORD, listing, restore, text, write};
use crate::model::{ACLS, Model};

type Expected = (Answer, Vec<(ChangeKind, String)>);

struct History {
    random: Rng,
    leader: Leader,
    follower: Tree,
    /// The model after every prepared entry, and after every applied one.
    ahead: Model,
    applied: Model,
    open: Vec<Expected>,
    uncommitted: VecDeque<(Batch, Vec<Expected>, Model)>,
    snapshots: Vec<(Snapshot, u64, Model)>,
    errors: BTreeSet<ErrorCode>,
}

fn tree(random: &mut Rng) -> Tree {
    Tree::new(Options {
        hash_seed: random.u64(..),
        ..Options::default()
    })
}

fn assert_matches(tree: &Tree, model: &Model) {
    assert_eq!(listing(tree), model.nodes);
    let sessions = tree
        .sessions()
        .map(|session| (session.id.0, session.generation.0));
    assert_eq!(model.sessions, sessions.collect());
    let mut ephemerals = 0;
    for &id in model.sessions.keys() {
        tree.ephemerals(SessionId(id), |path| {
            assert_eq!(model.nodes[&text(path)].1.ephemeral_owner, id);
            ephemerals += 1;
        });
    }
    let owned = model
        .nodes
        .values()
        .filter(|node| node.1.ephemeral_owner != 0)
        .count();
    let sizes = model
        .nodes
        .iter()
        .map(|(path, node)| path.len() + node.1.data_length as usize);
    let below = model
        .nodes
        .keys()
        .filter(|path| path.starts_with("/a/"))
        .count();
    let counters = tree.counters();
    assert_eq!((ephemerals, counters.ephemerals), (owned, owned as u64));
    assert_eq!(counters.nodes, model.nodes.len() as u64);
    assert_eq!(
        counters.approximate_data_bytes,
        sizes.sum::<usize>() as u64 - 1
    );
    assert_eq!(
        tree.node(b"/a").map_or(0, |node| node.descendant_count()),
        below as u64
    );
}

impl History {
    fn new(seed: u64) -> History {
        let mut random = Rng::with_seed(seed);
        History {
            leader: Leader::of(tree(&mut random)),
            follower: tree(&mut random),
            random,
            ahead: Model::new(),
            applied: Model::new(),
            open: Vec::new(),
            uncommitted: VecDeque::new(),
            snapshots: Vec::new(),
            errors: BTreeSet::new(),
        }
    }

    /// Few names, so that requests collide; and lengths on both sides of what a page holds itself.
    fn operands(&mut self) -> (String, Option<Vec<u8>>) {
        let random = &mut self.random;
        let mut path = String::new();
        for _ in 0..random.usize(1..4) {
            path += "/";
            path += &random.choice(['a', 'b']).unwrap().to_string();
            path += &"x".repeat(random.choice([0, 0, 0, 0, 0, 0, 250, 300]).unwrap());
        }
        let known = self
            .ahead
            .nodes
            .keys()
            .filter(|path| path.starts_with("/a"));
        if let Some(known) = random
            .choice(known.collect::<Vec<_>>())
            .filter(|_| random.u8(..3) == 0)
        {
            path.clone_from(known);
        }
        let length = random
            .choice([0, 1, 20, 20, 100, 255, 256, 256, 700])
            .unwrap();
        (
            path,
            (random.u8(..10) > 0).then(|| vec![random.u8(..); length]),
        )
    }

    fn step<'a>(&mut self, (path, data): &'a (String, Option<Vec<u8>>)) -> Step<'a> {
        let (path, data) = (Some(path.as_bytes()), data.as_deref());
        let version = self.random.i32(-8..2).max(-1);
        match self.random.u8(..10) {
            0..5 => Step::Create(Create {
                path,
                data,
                acl: List::new(&ACLS[self.random.usize(..12).saturating_sub(8)]),
                flags: self.random.choice([0, 0, 0, 1, 2, 2, 2, 3]).unwrap(),
                ..Create::new(b"", b"", CreateMode::Persistent)
            }),
            5..7 => Step::Delete { path, version },
            7..9 => Step::SetData {
                path,
                data,
                version,
            },
            _ => Step::Check { path, version },
        }
    }

    fn propose_write(&mut self, id: i64, generation: u32) -> Answer {
        let operands: Vec<_> = (0..self.random.usize(1..5))
            .map(|_| self.operands())
            .collect();
        let mut steps: Vec<_> = operands
            .iter()
            .map(|operands| self.step(operands))
            .collect();
        let request = match steps[0] {
            _ if self.random.u8(..4) == 0 => {
                // Deleting and recreating before the other steps gives a failure much to undo.
                if let Step::Create(create) = steps[0]
                    && self.random.bool()
                {
                    steps.insert(
                        0,
                        Step::Delete {
                            path: create.path,
                            version: -1,
                        },
                    );
                }
                Request::Multi {
                    steps: Multi::new(&steps),
                }
            }
            Step::Create(create) => Request::Create(create),
            Step::Delete { path, version } => Request::Delete { path, version },
            Step::SetData {
                path,
                data,
                version,
            } => Request::SetData {
                path,
                data,
                version,
            },
            Step::Check { path, version } => Request::SetAcl {
                path,
                acl: List::new(&ACLS[self.random.usize(..4)]),
                version,
            },
            _ => unreachable!("not a write"),
        };
        let identities = self.leader.identities.clone();
        self.leader.submit(|out| {
            write(
                out,
                SessionId(id),
                Generation(generation),
                &identities,
                request,
            )
        });
        self.ahead
            .check_session(id, generation)
            .map_err(|code| (code, None))?;
        self.ahead.write(id, request)
    }

    fn propose(&mut self) {
        self.ahead.position = self.leader.next;
        let id = self.random.i64(1..4);
        let current = self.ahead.sessions.get(&id).copied();
        let generation = current.unwrap_or(1) + u32::from(self.random.u8(..50) == 0);
        let (session, kind) = (SessionId(id), self.random.u8(..100));
        let session_answer =
            |verdict: Result<(), _>| verdict.map(|()| vec![]).map_err(|code| (code, None));
        let answer = if kind == 0 || (current.is_none() && kind < 40) {
            self.leader
                .submit(|out| request::open_session(out, session, PASSWORD, 1));
            self.ahead.sessions.entry(id).or_insert(1);
            session_answer(current.map_or(Ok(()), |_| Err(ErrorCode::NodeExists)))
        } else if kind == 40 {
            self.leader
                .submit(|out| request::resume_session(out, session, PASSWORD, 1));
            let resumed = self
                .ahead
                .sessions
                .get_mut(&id)
                .map(|generation| *generation += 1);
            session_answer(resumed.ok_or(ErrorCode::SessionExpired))
        } else if kind == 41 {
            self.leader
                .submit(|out| request::close_session(out, session, Generation(generation)));
            session_answer(
                self.ahead
                    .check_session(id, generation)
                    .map(|()| self.ahead.close(id)),
            )
        } else {
            self.propose_write(id, generation)
        };
        self.errors
            .extend(answer.as_ref().err().map(|&(code, _)| code));
        self.open
            .push((answer, std::mem::take(&mut self.ahead.changes)));
    }

    fn seal(&mut self) {
        let expected = std::mem::take(&mut self.open);
        self.uncommitted
            .push_back((self.leader.seal(), expected, self.ahead.clone()));
        self.leader.next.wall_ms += 1;
    }

    fn commit(&mut self) {
        let Some((batch, expected, model)) = self.uncommitted.pop_front() else {
            return;
        };
        for (mut actual, expected) in batch
            .apply(&mut self.leader.tree, true)
            .into_iter()
            .zip(expected)
        {
            // A closing session's nodes go in no promised order.
            if expected.0 == Ok(Vec::new()) {
                actual.1.sort_by(|left, right| left.1.cmp(&right.1));
            }
            assert_eq!(actual, expected);
        }
        batch.apply(&mut self.follower, false);
        assert_eq!(self.follower.digest(), self.leader.tree.digest());
        self.applied = model;
    }

    /// Some of the uncommitted batches survive. Either server may lead next.
    fn elect(&mut self) {
        self.seal();
        self.leader.tree.discard_prepared();
        (0..self.random.usize(..3)).for_each(|_| self.commit());
        self.uncommitted.clear();
        self.ahead = self.applied.clone();
        assert_matches(&self.follower, &self.applied);
        assert_eq!(
            self.leader.tree.counters().memory_bytes,
            self.follower.counters().memory_bytes
        );
        if self.random.bool() {
            std::mem::swap(&mut self.leader.tree, &mut self.follower);
        }
        self.leader.next.zxid = Zxid::new(Epoch(self.leader.next.zxid.epoch().0 + 1), 1);
    }

    fn snapshot(&mut self) {
        let tree = &mut self.leader.tree;
        self.snapshots
            .push((tree.snapshot(), tree.digest(), self.applied.clone()));
        if self.random.bool() {
            restore(&mut self.follower, tree.snapshot()).unwrap();
        }
    }

    fn run(&mut self) {
        for _ in 0..3000 {
            match self.random.u32(..1000) {
                0..30 => self.seal(),
                30..62 => self.commit(),
                62..64 => self.elect(),
                64..67 => self.snapshot(),
                _ => self.propose(),
            }
        }
        assert_matches(&self.leader.tree, &self.applied);
        for (snapshot, digest, model) in self.snapshots.drain(..) {
            restore(&mut self.follower, snapshot).unwrap();
            assert_eq!(self.follower.digest(), digest);
            assert_matches(&self.follower, &model);
        }
    }
}

#[test]
fn pipelined_histories_match_the_model() {
    let (mut errors, mut most_nodes) = (BTreeSet::new(), 0);
    for seed in 0..30 {
        println!("seed {seed}");
        let mut history = History::new(seed);
        history.run();
        errors.append(&mut history.errors);
        most_nodes = most_nodes.max(history.applied.nodes.len());
    }
    assert_eq!(
        errors.len(),
        8,
        "the histories miss some failure: {errors:?}"
    );
    assert!(
        most_nodes > 128,
        "the histories never fill a page: {most_nodes}"
    );
}
