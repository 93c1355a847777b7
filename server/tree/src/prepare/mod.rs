//! The leader's part: deciding each request against the state plus all uncommitted entries.

mod births;
mod create;
mod latest;
mod multi;
mod pending;
mod reconfig;
mod ring;
mod sessions;
mod vacancies;
mod writes;

use zabra_jute::{ErrorCode, Reader, Request};
use zabra_zab::{Origin, Preparing, ReconfigRefusal, Zxid};

use crate::acl::Claims;
use crate::entries::{OpenBatch, Step};
use crate::request::{Sender, Submitted};
use crate::state::State;
use crate::{Generation, Options, Tree};
pub(crate) use pending::Pending;
use reconfig::Reconfigure;
pub use reconfig::{ReadReconfig, ReconfigRules};
pub(crate) use writes::Refusals;

/// A request's place in the history, for callers that have no engine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// The zxid its entry will have.
    pub zxid: Zxid,
    /// The leader's wall clock, which must be the same for the whole batch.
    pub wall_ms: i64,
    /// The server that submitted it.
    pub origin: Origin,
}

/// Buffers that are reused from request to request.
#[derive(Default)]
pub(crate) struct Scratch {
    path: Vec<u8>,
    acl: Vec<u8>,
}

/// An error leaves the batch and the overlay as they were.
type Verdict = Result<(), ErrorCode>;

#[inline]
fn require(condition: bool, otherwise: ErrorCode) -> Verdict {
    condition.ok_or(otherwise)
}

/// Who sent a write.
#[derive(Clone, Copy)]
struct Client<'a> {
    sender: Sender,
    claims: Claims<'a>,
    /// Whether the session is alive and has not moved. Some errors rank above this one.
    standing: Verdict,
}

/// One request being prepared.
struct Decision<'a> {
    /// Only its ACL table changes, and only in what it holds for the overlay.
    state: &'a mut State,
    pending: &'a mut Pending,
    batch: &'a mut OpenBatch,
    scratch: &'a mut Scratch,
    refusals: &'a mut Refusals,
    options: &'a Options,
    position: Position,
    acl_budget: usize,
    /// `None` unless `reconfigEnabled` is on.
    reconfigure: Option<&'a mut Reconfigure<'a>>,
}

impl Tree {
    /// Decides a [`request`](crate::request) and adds exactly one entry to the open batch.
    #[inline]
    pub fn prepare(
        &mut self,
        request: &[u8],
        preparing: &mut Preparing<'_>,
        rules: &ReconfigRules,
    ) {
        let position = Position {
            zxid: preparing.zxid,
            wall_ms: preparing.wall_ms,
            origin: preparing.origin,
        };
        if preparing.reconfig_refusal() == Some(ReconfigRefusal::Disabled) {
            return self.prepare_at(request, position);
        }
        let reconfigure: &mut Reconfigure<'_> =
            &mut |lists, from, permission| rules.carry_out(preparing, lists, from, permission);
        self.decide(request, position, Some(reconfigure));
    }

    /// As [`prepare`](Self::prepare). Every entry of an earlier leadership must have been applied.
    pub fn prepare_at(&mut self, request: &[u8], position: Position) {
        self.decide(request, position, None);
    }

    fn decide<'a>(
        &'a mut self,
        request: &[u8],
        position: Position,
        reconfigure: Option<&'a mut Reconfigure<'a>>,
    ) {
        let mut decision = Decision {
            state: &mut self.state,
            pending: &mut self.pending,
            batch: &mut self.batch,
            scratch: &mut self.scratch,
            refusals: &mut self.refusals,
            options: &self.options,
            position,
            acl_budget: self.options.max_acl_bytes,
            reconfigure,
        };
        if let Err(error) = decision.decide(request) {
            decision.batch.push(Step::Failed {
                code: error.code() as i8,
            });
        }
    }

    /// Roughly how large the open batch is.
    #[inline]
    pub fn prepared_bytes(&self) -> usize {
        self.batch.bytes()
    }

    /// Closes the open batch and returns its encoding.
    pub fn seal(&mut self) -> Vec<u8> {
        self.batch.seal()
    }

    /// Forgets the open batch and what uncommitted entries would change. They may still be applied.
    pub fn discard_prepared(&mut self) {
        self.pending.discard(&mut self.state.acls);
        self.batch = OpenBatch::new();
    }
}

impl Decision<'_> {
    #[inline]
    fn decide(&mut self, request: &[u8]) -> Verdict {
        match Submitted::decode(request).map_err(|_| ErrorCode::MarshallingError)? {
            Submitted::Write {
                sender,
                opcode,
                claims,
                body,
            } => {
                let standing = match sender.generation {
                    Generation::LOCAL => Ok(()),
                    _ => self.check_session(sender),
                };
                self.write(
                    &Client {
                        sender,
                        claims,
                        standing,
                    },
                    opcode,
                    body,
                )
            }
            Submitted::OpenSession(handshake) => self.open_session(handshake),
            Submitted::ResumeSession(handshake) => self.resume_session(handshake),
            Submitted::CloseSession(sender) => self.close_session(sender),
            Submitted::ExpireSession(sender, epoch) => {
                require(epoch == self.position.zxid.epoch(), ErrorCode::SessionMoved)?;
                self.close_session(sender)
            }
            Submitted::Reap(candidate) => self.reap(candidate),
        }
    }

    #[inline]
    fn write(&mut self, client: &Client<'_>, opcode: i32, mut body: Reader<'_>) -> Verdict {
        match Request::decode(opcode, &mut body).map_err(|_| ErrorCode::MarshallingError)? {
            Request::SetData {
                path,
                data,
                version,
            } => self.set_data(client, path, data, version),
            Request::Create(create) => self.create(client, &create),
            Request::Delete { path, version } => self.delete(client, path, version),
            Request::SetAcl { path, acl, version } => self.set_acl(client, path, acl, version),
            Request::Multi { steps } => self.multi(client, steps),
            Request::CloseSession => self.close_session(client.sender),
            Request::Reconfig {
                joining,
                leaving,
                new_members,
                from_config,
            } => self.reconfig(client, [joining, leaving, new_members], from_config),
            _ => Err(ErrorCode::Unimplemented),
        }
    }
}
