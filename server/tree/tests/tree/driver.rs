//! A leader without an engine, and outcomes that own their text.

use std::collections::BTreeMap;

use zabra_jute::{Acl, Create, CreateMode, Encode, ErrorCode, List, Request, Stat};
use zabra_tree::{
    Builder, Change, ChangeKind, Entries, Generation, Identities, Options, Outcome, Position,
    SessionId, StepResult, StoredStat, Tree, request,
};
use zabra_zab::{Epoch, Malformed, Zxid};

pub(crate) const SESSION: SessionId = SessionId(7);
pub(crate) const PASSWORD: [u8; 16] = [9; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Done {
    Created(String, Stat),
    Changed(Stat),
    Nothing,
}

/// A failure has its code and, in a multi, its step.
pub(crate) type Answer = Result<Vec<Done>, (ErrorCode, Option<u32>)>;

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

fn answer(outcome: Outcome<'_>) -> Answer {
    let done = |result| match result {
        StepResult::Created { path, stat, .. } => Done::Created(text(path), stat),
        StepResult::DataSet(stat) | StepResult::AclSet(stat) => Done::Changed(stat),
        StepResult::Deleted | StepResult::Checked => Done::Nothing,
    };
    match outcome {
        Outcome::Failed(code) => Err((code, None)),
        Outcome::MultiFailed {
            code, failed_step, ..
        } => Err((code, Some(failed_step))),
        Outcome::Write(result) => Ok(vec![done(result)]),
        Outcome::Multi(results) => Ok(results.map(done).collect()),
        _ => Ok(Vec::new()),
    }
}

pub(crate) struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) count: u32,
    pub(crate) first: Position,
}

impl Batch {
    /// Each entry's answer and changes. Without `listening` the tree is asked for neither.
    pub(crate) fn apply(
        &self,
        tree: &mut Tree,
        listening: bool,
    ) -> Vec<(Answer, Vec<(ChangeKind, String)>)> {
        let entries = Entries::validate(self.bytes.clone().into(), self.count).unwrap();
        let mut cursor = entries.cursor(self.first.zxid, self.first.wall_ms);
        let apply = |_| {
            let mut changes = Vec::new();
            let listener: &mut dyn FnMut(Change<'_>) = &mut |change| {
                let path = text(change.path);
                assert_eq!(text(change.parent_path), parent_of(&path));
                changes.push((change.kind, path));
            };
            let outcome = tree.apply_next(&mut cursor, listening, listening.then_some(listener));
            (answer(outcome), changes)
        };
        (0..self.count).map(apply).collect()
    }
}

pub(crate) fn parent_of(path: &str) -> &str {
    &path[..path.rfind('/').unwrap().max(1)]
}

pub(crate) struct Leader {
    pub(crate) tree: Tree,
    pub(crate) next: Position,
    pub(crate) identities: Identities,
    open: u32,
}

impl Leader {
    pub(crate) fn of(tree: Tree) -> Leader {
        let next = Position {
            zxid: Zxid::new(Epoch(1), 1),
            wall_ms: 1000,
            ..Position::default()
        };
        Leader {
            tree,
            next,
            identities: Identities::new([10, 0, 0, 1].into()),
            open: 0,
        }
    }

    /// A leader of a new tree in which [`SESSION`] is open.
    pub(crate) fn new(options: Options) -> Leader {
        Leader::of(Tree::new(options)).with_session()
    }

    pub(crate) fn with_session(mut self) -> Leader {
        self.commit(|out| request::open_session(out, SESSION, PASSWORD, 4000))
            .unwrap();
        self
    }

    pub(crate) fn submit(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.tree.prepare_at(&written(write), self.next);
        self.next.zxid = self.next.zxid.plus(1);
        self.open += 1;
    }

    pub(crate) fn propose(&mut self, request: Request<'_>) {
        let identities = self.identities.clone();
        self.submit(|out| write(out, SESSION, Generation::FIRST, &identities, request));
    }

    pub(crate) fn seal(&mut self) -> Batch {
        let count = std::mem::take(&mut self.open);
        let first = Position {
            zxid: Zxid(self.next.zxid.0 - u64::from(count)),
            ..self.next
        };
        Batch {
            bytes: self.tree.seal(),
            count,
            first,
        }
    }

    /// Applies all that is open, and returns the last answer.
    pub(crate) fn flush(&mut self) -> Answer {
        self.seal().apply(&mut self.tree, true).pop().unwrap().0
    }

    pub(crate) fn commit(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), ErrorCode> {
        self.submit(write);
        self.flush().map(drop).map_err(|(code, _)| code)
    }

    pub(crate) fn run(&mut self, request: Request<'_>) -> Result<(), ErrorCode> {
        self.propose(request);
        self.flush().map(drop).map_err(|(code, _)| code)
    }

    pub(crate) fn data(&self, path: &str) -> Option<String> {
        self.tree
            .node(path.as_bytes())
            .map(|node| text(node.data().unwrap()))
    }
}

pub(crate) fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

pub(crate) fn write(
    out: &mut Vec<u8>,
    session: SessionId,
    generation: Generation,
    identities: &Identities,
    request: Request<'_>,
) {
    let body = written(|body| request.encode(body));
    request::write(
        out,
        session,
        generation,
        identities,
        request.opcode().code(),
        &body,
    );
}

pub(crate) fn creation(path: &str, mode: CreateMode) -> Create<'_> {
    Create::new(path.as_bytes(), b"", mode)
}

pub(crate) fn create<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::Create(Create::new(
        path.as_bytes(),
        data.as_bytes(),
        CreateMode::Persistent,
    ))
}

pub(crate) fn set<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::SetData {
        path: Some(path.as_bytes()),
        data: Some(data.as_bytes()),
        version: -1,
    }
}

pub(crate) fn delete(path: &str) -> Request<'_> {
    Request::Delete {
        path: Some(path.as_bytes()),
        version: -1,
    }
}

pub(crate) fn encoded(acl: &[Acl<'_>]) -> Vec<u8> {
    written(|out| List::new(acl).encode(out))
}

/// A builder that already has the built-in nodes.
pub(crate) fn builder() -> Builder {
    let mut builder = Builder::new(Options::default(), 0);
    let copy = |path: &[u8], node: zabra_tree::Znode<'_>| {
        builder.add_node(path, node.data(), node.stored_stat(), node.acl().encoded())
    };
    Tree::new(Options::default()).walk(copy).unwrap();
    builder
}

/// A leader of a tree in which `/a` has this Stat.
pub(crate) fn leader_with(stat: StoredStat) -> Leader {
    let mut builder = builder();
    builder
        .add_node(b"/a", None, stat, &encoded(Acl::OPEN))
        .unwrap();
    Leader::of(builder.finish().unwrap()).with_session()
}

pub(crate) fn restore(
    tree: &mut Tree,
    chunks: impl IntoIterator<Item = Vec<u8>>,
) -> Result<(), Malformed> {
    let mut restore = tree.begin_restore();
    chunks
        .into_iter()
        .try_for_each(|chunk| restore.add_chunk(&chunk))?;
    tree.finish_restore(restore)
}

/// A node's data, Stat, ACL and children.
pub(crate) type Listed = (Option<Vec<u8>>, Stat, Vec<u8>, Vec<String>);

pub(crate) fn listing(tree: &Tree) -> BTreeMap<String, Listed> {
    let mut nodes = BTreeMap::new();
    let list = |path: &[u8], walked: zabra_tree::Znode<'_>| {
        let node = tree.node(path).ok_or("a walked node cannot be found")?;
        assert_eq!(node.stat(), walked.stat());
        let (data, acl) = (
            node.data().map(<[u8]>::to_vec),
            node.acl().encoded().to_vec(),
        );
        nodes.insert(
            text(path),
            (data, node.stat(), acl, node.children().map(text).collect()),
        );
        Ok::<_, &str>(())
    };
    tree.walk(list).unwrap();
    nodes
}
