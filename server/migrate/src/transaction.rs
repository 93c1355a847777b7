//! Replaying one logged transaction. A fuzzy snapshot may already show it, or later ones.

use zabra_jute::{Buffer, List, OpCode, Reader};
use zabra_tree::{Lifetime, SessionId, StoredStat};
use zabra_zab::Zxid;

use crate::draft::{self, Draft, Node};
use crate::error::Damage;
use crate::records::{DIGEST_VERSION, read_acl, read_text, stored_owner};

// The kinds of transaction that are no request's opcode.
const CREATE_SESSION: i32 = -10;
const ERROR: i32 = -1;
const DELETE_CONTAINER: i32 = 20;

const DIGEST_BYTES: usize = 12;

/// A log record with its header read.
pub(crate) struct Transaction<'a> {
    session: i64,
    zxid: i64,
    time: i64,
    kind: i32,
    body: Reader<'a>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn parse(payload: &'a [u8]) -> Result<Transaction<'a>, Damage> {
        let mut body = Reader::new(payload);
        let (session, _client_xid): (i64, i32) = (body.read()?, body.read()?);
        Ok(Transaction {
            session,
            zxid: body.read()?,
            time: body.read()?,
            kind: body.read()?,
            body,
        })
    }

    pub(crate) fn zxid(&self) -> Zxid {
        Zxid(self.zxid as u64)
    }

    fn opcode(&self) -> Option<OpCode> {
        match self.kind {
            DELETE_CONTAINER => Some(OpCode::Delete),
            kind => OpCode::from_code(kind),
        }
    }

    /// Applies it, and leaves in `digest` what ZooKeeper recorded of the resulting tree.
    pub(crate) fn replay(
        mut self,
        draft: &mut Draft,
        digest: &mut Option<u64>,
    ) -> Result<(), Damage> {
        match (self.kind, self.opcode()) {
            (ERROR, _) => return Ok(()),
            (CREATE_SESSION, _) => _ = draft.sessions.insert(self.session, self.body.read()?),
            (_, Some(OpCode::CloseSession)) => self.close_session(draft)?,
            (_, Some(OpCode::Multi)) => self.multi(draft)?,
            _ => self.write(draft)?,
        }
        let has_digest = self.body.read() == Ok(DIGEST_VERSION);
        *digest = self
            .body
            .read()
            .ok()
            .filter(|_| has_digest)
            .map(i64::cast_unsigned);
        Ok(())
    }

    fn close_session(&mut self, draft: &mut Draft) -> Result<(), Damage> {
        // Before 3.6 there is no list of paths. No list could be mistaken for a digest.
        let rest = self.body.rest();
        let is_digest =
            rest.len() == DIGEST_BYTES && rest.starts_with(&DIGEST_VERSION.to_be_bytes());
        if !rest.is_empty() && !is_digest {
            for path in self.body.read::<List<'_, Buffer<'_>>>()?.iter().flatten() {
                self.delete(draft, path);
            }
        }
        draft.close_session(self.session, self.zxid);
        Ok(())
    }

    /// A failed multi still holds the steps before its failure.
    fn multi(&mut self, draft: &mut Draft) -> Result<(), Damage> {
        let mut steps = Vec::new();
        for _ in 0..self.body.read::<i32>()? {
            let (kind, body) = (self.body.read()?, Reader::new(read_text(&mut self.body)?));
            steps.push(Transaction {
                kind,
                body,
                ..*self
            });
        }
        if steps.iter().any(|step| step.kind == ERROR) {
            return Ok(());
        }
        steps.iter_mut().try_for_each(|step| step.write(draft))
    }

    fn write(&mut self, draft: &mut Draft) -> Result<(), Damage> {
        let path = read_text(&mut self.body);
        match self.opcode() {
            Some(
                OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl,
            ) => self.create(draft, path?)?,
            Some(OpCode::Delete) => self.delete(draft, path?),
            Some(OpCode::SetData | OpCode::Reconfig) => {
                let (data, version) = (self.body.read()?, self.body.read()?);
                if let Some(node) = self.target(draft, path?) {
                    draft.set_data(node, data);
                    let stat = &mut draft.nodes[node].stat;
                    (stat.version, stat.mzxid, stat.mtime) = (version, self.zxid, self.time);
                }
            }
            Some(OpCode::SetAcl) => {
                let (acl, aversion) = (read_acl(&mut self.body)?, self.body.read()?);
                if let Some(node) = self.target(draft, path?) {
                    draft.nodes[node].acl = draft.store(acl);
                    draft.nodes[node].stat.aversion = aversion;
                }
            }
            Some(OpCode::Check) => _ = self.body.read::<i32>()?,
            _ => {
                let kind = self.kind;
                return Err(Damage(format!("the transaction type {kind} is unknown")));
            }
        }
        Ok(())
    }

    /// The node at `path`, unless it is a later one of that name. Before 3.6 the end of a session
    /// names no paths, so nothing would undo a change to the successor of an ephemeral node.
    fn target(&self, draft: &Draft, path: &[u8]) -> Option<usize> {
        let node = draft.find(path)?;
        (draft.nodes[node].stat.czxid <= self.zxid).then_some(node)
    }

    /// The end of a create's body: the node's kind, and its parent's counter afterwards.
    fn read_creation(&mut self) -> Result<(Lifetime, Option<i32>), Damage> {
        let has_flag = matches!(self.opcode(), Some(OpCode::Create | OpCode::Create2));
        let is_ephemeral = has_flag && self.body.read()?;
        // Very old records end before the counter.
        let creations = self.body.read().ok().filter(|&creations| creations != -1);
        let lifetime = match self.opcode() {
            Some(OpCode::CreateContainer) => Lifetime::Container,
            Some(OpCode::CreateTtl) => Lifetime::Ttl(self.body.read()?),
            _ if is_ephemeral => Lifetime::Ephemeral(SessionId(self.session)),
            _ => Lifetime::Persistent,
        };
        Ok((lifetime, creations))
    }

    fn create(&mut self, draft: &mut Draft, path: &[u8]) -> Result<(), Damage> {
        let (data, acl): (Buffer<'_>, _) = (self.body.read()?, read_acl(&mut self.body)?);
        let (lifetime, creations) = self.read_creation()?;
        let Some((parent, name)) = place(draft, path) else {
            return Ok(());
        };
        let (existing, acl) = (draft.child(parent, name), draft.store(acl));
        let stat = &mut draft.nodes[parent].stat;
        let creations = creations.unwrap_or(stat.creations.wrapping_add(1));
        if creations > stat.creations {
            (stat.creations, stat.pzxid) = (creations, self.zxid);
        }
        if let Some(node) = existing {
            draft.nodes[node].acl = acl;
            return Ok(());
        }
        let (zxid, time) = (self.zxid, self.time);
        let stat = StoredStat {
            czxid: zxid,
            mzxid: zxid,
            pzxid: zxid,
            ctime: time,
            mtime: time,
            ..StoredStat::default()
        };
        let (name, data) = (draft.store(name), data.map(|data| draft.store(data)));
        draft.insert(Node {
            parent,
            name,
            data,
            acl,
            stat,
            owner: stored_owner(lifetime),
            is_deleted: false,
        });
        Ok(())
    }

    fn delete(&self, draft: &mut Draft, path: &[u8]) {
        if let Some((parent, name)) = place(draft, path) {
            draft.raise_pzxid(parent, self.zxid);
            if let Some(node) = draft.child(parent, name) {
                draft.delete(node, self.zxid);
            }
        }
    }
}

/// The parent and the name, if the parent exists.
fn place<'a>(draft: &Draft, path: &'a [u8]) -> Option<(usize, &'a [u8])> {
    let (parent, name) = draft::split(path)?;
    Some((draft.find(parent)?, name))
}
