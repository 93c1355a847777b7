//! Applying entries, and telling what they did.

use std::ops::Range;
use std::slice;

use zabra_jute::{ErrorCode, Stat};
use zabra_zab::Zxid;

use crate::entries::ArchivedStep;
use crate::model::next_version;
use crate::state::quota::{Usage, counted_bytes};
use crate::state::{self, NewNode, State};
use crate::store::{Slot, Stamp};
use crate::{Acl, Cursor, Session, SessionId, StoredStat, Tree, archive, look_ahead};

const VALIDATED: &str = "the batch was validated";

/// What happened to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It was created, so its parent's children changed too.
    Created,
    /// It was deleted, so its parent's children changed too.
    Deleted,
    /// Its data was set.
    DataChanged,
}

/// A change that may fire watches.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// What happened.
    pub kind: ChangeKind,
    /// The node's path.
    pub path: &'a [u8],
    /// Its parent's path.
    pub parent_path: &'a [u8],
    /// The node's ACL.
    pub acl: &'a Acl,
    /// Its parent's ACL.
    pub parent_acl: &'a Acl,
}

/// What an entry came to.
#[derive(Clone, Debug)]
pub enum Outcome<'a> {
    /// A write succeeded, and no report was asked for.
    Unreported,
    /// The request failed and changed nothing.
    Failed(ErrorCode),
    /// A single write succeeded.
    Write(StepResult<'a>),
    /// A multi succeeded.
    Multi(StepResults<'a>),
    /// A step of a multi failed, so none changed anything.
    MultiFailed {
        /// How many steps the multi had.
        steps: u32,
        /// Which one failed, from zero.
        failed_step: u32,
        /// Why it failed.
        code: ErrorCode,
    },
    /// A session began.
    SessionOpened(Session),
    /// A session entered a new generation.
    SessionResumed(Session),
    /// A session has ended, but has ephemeral nodes left. Closing it again deletes more of them.
    SessionClosing(SessionId),
    /// A session was closed or expired, and its ephemeral nodes are gone.
    SessionClosed(SessionId),
    /// The membership changed. These are the data and Stat of the config node, which
    /// [`Tree::set_config`] has set before.
    Reconfigured(zabra_jute::Buffer<'a>, Stat),
}

/// The result of a write, or of one step of a multi.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepResult<'a> {
    /// A node was created.
    Created {
        /// Its path, with any sequential suffix.
        path: &'a [u8],
        /// Its Stat.
        stat: Stat,
        /// Whether the reply includes the Stat, as that of create2 does.
        with_stat: bool,
    },
    /// A node was deleted.
    Deleted,
    /// A node's data was set.
    DataSet(Stat),
    /// A node's ACL was set.
    AclSet(Stat),
    /// A version matched.
    Checked,
}

/// The results of a multi's steps, in order.
#[derive(Clone, Debug)]
pub struct StepResults<'a> {
    results: slice::Iter<'a, Recorded>,
    paths: &'a [u8],
}

impl<'a> Iterator for StepResults<'a> {
    type Item = StepResult<'a>;

    #[inline]
    fn next(&mut self) -> Option<StepResult<'a>> {
        let (mut result, range) = self.results.next()?.clone();
        if let StepResult::Created { path, .. } = &mut result {
            *path = &self.paths[range];
        }
        Some(result)
    }
}

/// A result, with the place of its path instead of the path.
type Recorded = (StepResult<'static>, Range<usize>);

/// Buffers that are reused from entry to entry.
#[derive(Default)]
pub(crate) struct Report {
    results: Vec<Recorded>,
    created_paths: Vec<u8>,
    /// The path of the node being changed, if anything needs it.
    path: Vec<u8>,
}

impl Tree {
    /// Applies the entry at `cursor`, and moves on.
    ///
    /// `changes` hears of each change before the outcome is returned. Without `report`, a write
    /// that succeeds yields [`Outcome::Unreported`]; other outcomes come regardless.
    ///
    /// # Panics
    ///
    /// If the cursor is finished, or the entry does not follow from this tree's history.
    #[inline]
    pub fn apply_next(
        &mut self,
        cursor: &mut Cursor<'_>,
        report: bool,
        changes: Option<&mut dyn FnMut(Change<'_>)>,
    ) -> Outcome<'_> {
        if cursor.steps.len() <= cursor.look_ahead_at {
            cursor.look_ahead_at = cursor.steps.len().saturating_sub(look_ahead::STEPS);
            look_ahead::warm(&self.state, cursor.clone());
        }
        let step = cursor.steps.next().expect("the batch has another entry");
        self.report.results.clear();
        self.report.created_paths.clear();
        let mut applying = Applying {
            state: &mut self.state,
            buffers: &mut self.report,
            zxid: cursor.zxid.0 as i64,
            report,
            changes,
        };
        let outcome = applying.entry(step, cursor);
        if cursor.is_finished() {
            self.pending.retire(cursor.zxid, &mut self.state.acls);
        }
        cursor.zxid = cursor.zxid.plus(1);
        let mut results = StepResults {
            results: self.report.results.iter(),
            paths: &self.report.created_paths,
        };
        match outcome {
            Outcome::Unreported if report && matches!(step, ArchivedStep::Multi { .. }) => {
                Outcome::Multi(results)
            }
            Outcome::Unreported if matches!(step, ArchivedStep::Reconfig) => {
                let config = self.state.node(Slot::CONFIG);
                Outcome::Reconfigured(config.data(), state::stat(config))
            }
            Outcome::Unreported => results.next().map_or(Outcome::Unreported, Outcome::Write),
            other => other,
        }
    }

    /// Ends every session that is closing as if the entry `zxid` had, and tells whether there was
    /// any. This is for a state that no longer takes part in an ensemble.
    pub fn end_closing_sessions(&mut self, zxid: Zxid) -> bool {
        let closing = self.sessions().filter(|session| session.is_closing());
        let ids: Vec<_> = closing.map(|session| session.id).collect();
        let mut applying = Applying {
            state: &mut self.state,
            buffers: &mut self.report,
            zxid: zxid.0 as i64,
            report: false,
            changes: None,
        };
        for &id in &ids {
            applying.close_session(id);
        }
        !ids.is_empty()
    }
}

/// One entry being applied.
struct Applying<'a, 'c, 'f> {
    state: &'a mut State,
    buffers: &'a mut Report,
    zxid: i64,
    report: bool,
    changes: Option<&'c mut (dyn FnMut(Change<'_>) + 'f)>,
}

impl Applying<'_, '_, '_> {
    #[inline]
    fn entry(&mut self, step: &ArchivedStep, cursor: &mut Cursor<'_>) -> Outcome<'static> {
        let error = |code: &i8| ErrorCode::from_code((*code).into()).expect(VALIDATED);
        match step {
            ArchivedStep::Failed { code } => Outcome::Failed(error(code)),
            ArchivedStep::MultiFailed {
                code,
                steps,
                failed_step,
            } => Outcome::MultiFailed {
                steps: steps.to_native(),
                failed_step: failed_step.to_native(),
                code: error(code),
            },
            ArchivedStep::OpenSession => Outcome::SessionOpened(self.put_session(cursor)),
            ArchivedStep::ResumeSession => Outcome::SessionResumed(self.put_session(cursor)),
            ArchivedStep::CloseSession { id } => self.close_session(SessionId(id.to_native())),
            ArchivedStep::Reconfig => {
                self.announce(ChangeKind::DataChanged, Slot::CONFIG, false);
                Outcome::Unreported
            }
            ArchivedStep::Multi { steps } => {
                self.writes(steps.to_native(), cursor);
                Outcome::Unreported
            }
            ArchivedStep::ShrinkSession { steps } => {
                self.writes(steps.to_native(), cursor);
                Outcome::SessionClosing(self.put_session(cursor).id)
            }
            write => {
                self.write(write, cursor);
                Outcome::Unreported
            }
        }
    }

    fn put_session(&mut self, cursor: &mut Cursor<'_>) -> Session {
        let session = archive::plain(cursor.sessions.next().expect(VALIDATED));
        self.state.sessions.put(session);
        session
    }

    fn close_session(&mut self, id: SessionId) -> Outcome<'static> {
        let first_ephemeral = |state: &State| state.ephemerals_of(id).next();
        while let Some(slot) = first_ephemeral(self.state) {
            self.delete(slot);
        }
        self.state.sessions.remove(id);
        Outcome::SessionClosed(id)
    }

    fn writes(&mut self, count: u32, cursor: &mut Cursor<'_>) {
        for _ in 0..count {
            self.write(cursor.steps.next().expect(VALIDATED), cursor);
        }
    }

    fn write(&mut self, step: &ArchivedStep, cursor: &mut Cursor<'_>) {
        match step {
            ArchivedStep::SetData { slot, data_length } => {
                let data = cursor.payload.data(*data_length).expect(VALIDATED);
                self.set_data(Slot(slot.to_native()), data, cursor.wall_ms);
            }
            ArchivedStep::Create => self.create(cursor),
            ArchivedStep::Delete { slot } => {
                self.delete(Slot(slot.to_native()));
                self.record(|_| StepResult::Deleted);
            }
            ArchivedStep::SetAcl { slot, acl_length } => {
                let slot = Slot(slot.to_native());
                self.state
                    .set_acl(slot, cursor.payload.bytes(*acl_length).expect(VALIDATED));
                self.record(|state| StepResult::AclSet(state::stat(state.node(slot))));
            }
            ArchivedStep::Check => self.record(|_| StepResult::Checked),
            _ => unreachable!("{VALIDATED}"),
        }
    }

    #[inline]
    fn set_data(&mut self, slot: Slot, data: zabra_jute::Buffer<'_>, wall_ms: i64) {
        let growth = self.state.set_data(slot, data, |stamp| Stamp {
            mzxid: self.zxid,
            mtime: wall_ms,
            version: next_version(stamp.version),
        });
        self.record(|state| StepResult::DataSet(state::stat(state.node(slot))));
        let bytes = counted_bytes(slot, growth);
        let charged = bytes != 0 && self.state.has_quotas();
        self.announce(ChangeKind::DataChanged, slot, charged);
        if charged {
            self.state
                .charge_quota(&self.buffers.path, Usage { count: 0, bytes });
        }
    }

    fn create(&mut self, cursor: &mut Cursor<'_>) {
        let creation = cursor.creations.next().expect(VALIDATED);
        let (slot, parent) = (
            Slot(creation.slot.to_native()),
            Slot(creation.parent.to_native()),
        );
        let name = cursor.payload.bytes(creation.name_length).expect(VALIDATED);
        let data = cursor.payload.data(creation.data_length).expect(VALIDATED);
        let acl = cursor.payload.bytes(creation.acl_length).expect(VALIDATED);
        let stat = StoredStat {
            czxid: self.zxid,
            mzxid: self.zxid,
            pzxid: self.zxid,
            ctime: cursor.wall_ms,
            mtime: cursor.wall_ms,
            lifetime: archive::plain(&creation.lifetime),
            ..StoredStat::default()
        };
        let acl = self.state.acls.acquire(acl);
        self.state.insert(&NewNode {
            slot,
            parent,
            name,
            data,
            stat,
            acl,
        });
        self.state.children_changed(parent, self.zxid, true);
        if self.report {
            let Report {
                results,
                created_paths,
                ..
            } = &mut *self.buffers;
            let start = created_paths.len();
            self.state.write_path(slot, created_paths);
            let (stat, with_stat) = (state::stat(self.state.node(slot)), creation.with_stat);
            let result = StepResult::Created {
                path: &[],
                stat,
                with_stat,
            };
            results.push((result, start..created_paths.len()));
        }
        let charged = self.state.has_quotas();
        self.announce(ChangeKind::Created, slot, charged);
        if charged {
            let bytes = data.map_or(0, <[u8]>::len) as i64;
            self.state.recount_quota(slot, &self.buffers.path);
            self.state
                .charge_quota(&self.buffers.path, Usage { count: 1, bytes });
        }
    }

    fn delete(&mut self, slot: Slot) {
        let node = self.state.named(slot);
        let (parent, bytes) = (node.fields().parent, -(node.data_length() as i64));
        let charged = self.state.has_quotas();
        self.announce(ChangeKind::Deleted, slot, charged);
        self.state.remove(slot);
        self.state.children_changed(parent, self.zxid, false);
        if charged {
            self.state
                .charge_quota(&self.buffers.path, Usage { count: -1, bytes });
        }
    }

    #[inline]
    fn record(&mut self, result: impl FnOnce(&State) -> StepResult<'static>) {
        if self.report {
            self.buffers.results.push((result(self.state), 0..0));
        }
    }

    /// Tells the listener of a change. If there is one, or `needs_path`, leaves the path at hand.
    #[inline]
    fn announce(&mut self, kind: ChangeKind, slot: Slot, needs_path: bool) {
        let path = &mut self.buffers.path;
        if needs_path || self.changes.is_some() {
            path.clear();
            self.state.write_path(slot, path);
        }
        if let Some(changes) = &mut self.changes {
            let node = self.state.node(slot);
            let parent_length = (path.len() - node.name().len() - 1).max(1);
            changes(Change {
                kind,
                path,
                parent_path: &path[..parent_length],
                acl: self.state.acl(node),
                parent_acl: self.state.acl(self.state.node(node.fields().parent)),
            });
        }
    }
}
