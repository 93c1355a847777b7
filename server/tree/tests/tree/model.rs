//! The data model at its most naive: whole paths, one write at a time, and a copy for each multi.

use std::collections::BTreeMap;

use zabra_jute::{Acl, Buffer, Create, CreateMode, ErrorCode, Request, Stat, Step, perms};
use zabra_tree::{ChangeKind, Options, Position, Tree};

use crate::driver::{Answer, Done, Listed, encoded, listing, parent_of, text};

#[derive(Clone)]
pub(crate) struct Model {
    pub(crate) nodes: BTreeMap<String, Listed>,
    /// Each session's generation.
    pub(crate) sessions: BTreeMap<i64, u32>,
    pub(crate) changes: Vec<(ChangeKind, String)>,
    pub(crate) position: Position,
}

/// The ACLs in use. Each has one entry, for everybody.
pub(crate) const ACLS: [[Acl<'static>; 1]; 4] = [
    [Acl::new(perms::ALL, "world", "anyone")],
    [Acl::new(perms::ALL | 32, "world", "anyone")],
    [Acl::new(perms::ALL & !perms::WRITE, "world", "anyone")],
    [Acl::new(
        perms::ALL & !perms::CREATE & !perms::READ,
        "world",
        "anyone",
    )],
];

fn unless(condition: bool, error: ErrorCode) -> Result<(), ErrorCode> {
    if condition { Ok(()) } else { Err(error) }
}

fn check_version(current: i32, expected: i32) -> Result<(), ErrorCode> {
    unless([-1, current].contains(&expected), ErrorCode::BadVersion)
}

impl Model {
    pub(crate) fn new() -> Model {
        Model {
            nodes: listing(&Tree::new(Options::default())),
            sessions: BTreeMap::new(),
            changes: Vec::new(),
            position: Position::default(),
        }
    }

    fn zxid(&self) -> i64 {
        self.position.zxid.0 as i64
    }

    fn node(&mut self, path: &str, permission: i32) -> Result<&mut Listed, ErrorCode> {
        let node = self.nodes.get_mut(path).ok_or(ErrorCode::NoNode)?;
        unless(i32::from(node.2[7]) & permission != 0, ErrorCode::NoAuth)?;
        Ok(node)
    }

    pub(crate) fn check_session(&self, id: i64, generation: u32) -> Result<(), ErrorCode> {
        let current = self.sessions.get(&id).ok_or(ErrorCode::SessionExpired)?;
        unless(*current == generation, ErrorCode::SessionMoved)
    }

    pub(crate) fn close(&mut self, id: i64) {
        self.sessions.remove(&id);
        let owned = self
            .nodes
            .iter()
            .filter(|(_, node)| node.1.ephemeral_owner == id);
        for path in owned.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.remove(&path);
        }
    }

    pub(crate) fn write(&mut self, session: i64, request: Request<'_>) -> Answer {
        let done = match request {
            Request::Create(create) => self.create(session, create),
            Request::Delete { path, version } => self.delete(path, version),
            Request::SetData {
                path,
                data,
                version,
            } => self.set_data(path, data, version),
            Request::SetAcl { path, acl, version } => {
                self.set_acl(path, acl.iter().collect(), version)
            }
            Request::Multi { steps } => {
                let mut copy = self.clone();
                let run =
                    |(step, index)| copy.step(session, step).map_err(|code| (code, Some(index)));
                let done = steps.iter().zip(0..).map(run).collect::<Answer>()?;
                *self = copy;
                return Ok(done);
            }
            _ => unreachable!("not a write"),
        };
        done.map(|done| vec![done]).map_err(|code| (code, None))
    }

    fn step(&mut self, session: i64, step: Step<'_>) -> Result<Done, ErrorCode> {
        match step {
            Step::Create(create) => self.create(session, create),
            Step::Delete { path, version } => self.delete(path, version),
            Step::SetData {
                path,
                data,
                version,
            } => self.set_data(path, data, version),
            Step::Check { path, version } => {
                check_version(
                    self.node(&text(path.unwrap()), perms::READ)?.1.version,
                    version,
                )?;
                Ok(Done::Nothing)
            }
            _ => unreachable!("not a write"),
        }
    }

    fn create(&mut self, session: i64, create: Create<'_>) -> Result<Done, ErrorCode> {
        let (mut path, mode) = (
            text(create.path.unwrap()),
            CreateMode::from_code(create.flags).unwrap(),
        );
        let (zxid, time) = (self.zxid(), self.position.wall_ms);
        let (_, parent, _, siblings) = self.node(parent_of(&path), perms::CREATE)?;
        if mode.is_sequential() {
            path += &format!("{:010}", (parent.cversion + parent.num_children) / 2);
        }
        let name = path.rsplit('/').next().unwrap().to_owned();
        unless(!siblings.contains(&name), ErrorCode::NodeExists)?;
        unless(
            parent.ephemeral_owner == 0,
            ErrorCode::NoChildrenForEphemerals,
        )?;
        siblings.push(name);
        (parent.cversion, parent.pzxid) = (parent.cversion + 1, zxid);
        parent.num_children += 1;
        let stat = Stat {
            czxid: zxid,
            mzxid: zxid,
            pzxid: zxid,
            ctime: time,
            mtime: time,
            ephemeral_owner: if mode.is_ephemeral() { session } else { 0 },
            data_length: create.data.unwrap_or_default().len() as i32,
            ..Stat::default()
        };
        let acl = encoded(&create.acl.iter().collect::<Vec<_>>());
        self.nodes.insert(
            path.clone(),
            (create.data.map(<[u8]>::to_vec), stat, acl, Vec::new()),
        );
        self.changes.push((ChangeKind::Created, path.clone()));
        Ok(Done::Created(path, stat))
    }

    fn delete(&mut self, path: Buffer<'_>, version: i32) -> Result<Done, ErrorCode> {
        let path = text(path.unwrap());
        self.node(parent_of(&path), perms::DELETE)?;
        let stat = self.nodes.get(&path).ok_or(ErrorCode::NoNode)?.1;
        check_version(stat.version, version)?;
        unless(stat.num_children == 0, ErrorCode::NotEmpty)?;
        self.remove(&path);
        Ok(Done::Nothing)
    }

    fn remove(&mut self, path: &str) {
        let zxid = self.zxid();
        self.nodes.remove(path);
        let (_, parent, _, siblings) = self.nodes.get_mut(parent_of(path)).unwrap();
        siblings.retain(|name| Some(name.as_str()) != path.rsplit('/').next());
        (parent.cversion, parent.pzxid) = (parent.cversion + 1, zxid);
        parent.num_children -= 1;
        self.changes.push((ChangeKind::Deleted, path.to_owned()));
    }

    fn set_data(
        &mut self,
        path: Buffer<'_>,
        data: Buffer<'_>,
        version: i32,
    ) -> Result<Done, ErrorCode> {
        let (path, mzxid, mtime) = (text(path.unwrap()), self.zxid(), self.position.wall_ms);
        let (stored, stat, ..) = self.node(&path, perms::WRITE)?;
        check_version(stat.version, version)?;
        *stored = data.map(<[u8]>::to_vec);
        let data_length = data.unwrap_or_default().len() as i32;
        *stat = Stat {
            version: stat.version + 1,
            mzxid,
            mtime,
            data_length,
            ..*stat
        };
        let done = Done::Changed(*stat);
        self.changes.push((ChangeKind::DataChanged, path));
        Ok(done)
    }

    fn set_acl(
        &mut self,
        path: Buffer<'_>,
        acl: Vec<Acl<'_>>,
        version: i32,
    ) -> Result<Done, ErrorCode> {
        let (_, stat, stored, _) = self.node(&text(path.unwrap()), perms::ADMIN)?;
        check_version(stat.aversion, version)?;
        (stat.aversion, *stored) = (stat.aversion + 1, encoded(&acl));
        Ok(Done::Changed(*stat))
    }
}
