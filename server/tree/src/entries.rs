//! The entries of a batch, as they are logged and sent to learners.
//!
//! An entry is one step, or a step and those it counts. Steps name nodes by slot, so a
//! learner looks up no path.

use std::{mem, slice};

use bytes::Bytes;
use rkyv::{Archive, Serialize};
use zabra_jute::ErrorCode;
use zabra_zab::{Malformed, Zxid};

use crate::archive::{self, Payload};
use crate::model::ArchivedSession;
use crate::{Lifetime, Session, acl};

/// Lengths refer to the payload. An ACL of no bytes is the open one.
#[derive(Clone, Copy, Archive, Serialize)]
pub(crate) enum Step {
    Failed {
        code: i8,
    },
    MultiFailed {
        code: i8,
        steps: u32,
        failed_step: u32,
    },
    Multi {
        steps: u32,
    },
    /// Takes the next [`Creation`].
    Create,
    Delete {
        slot: u32,
    },
    SetData {
        slot: u32,
        data_length: i32,
    },
    SetAcl {
        slot: u32,
        acl_length: u32,
    },
    Check,
    /// Takes the next session.
    OpenSession,
    /// Takes the next session.
    ResumeSession,
    CloseSession {
        id: i64,
    },
    /// The engine carries the new membership, at the end of the batch.
    Reconfig,
    /// Takes the next session, which is closing, and counts the `Delete` steps that follow.
    ShrinkSession {
        steps: u32,
    },
}

/// Kept out of [`Step`], so that the other steps stay small.
#[derive(Clone, Copy, Archive, Serialize)]
pub(crate) struct Creation {
    pub(crate) slot: u32,
    pub(crate) parent: u32,
    pub(crate) name_length: u32,
    pub(crate) data_length: i32,
    pub(crate) acl_length: u32,
    pub(crate) lifetime: Lifetime,
    /// Whether the client's reply includes a Stat.
    pub(crate) with_stat: bool,
}

#[derive(Default, Archive, Serialize)]
pub(crate) struct Records {
    pub(crate) steps: Vec<Step>,
    pub(crate) creations: Vec<Creation>,
    pub(crate) sessions: Vec<Session>,
}

/// The batch being prepared.
pub(crate) struct OpenBatch {
    pub(crate) payload: Vec<u8>,
    pub(crate) records: Records,
}

/// A point to which an open batch can be cut back.
#[derive(Clone, Copy)]
pub(crate) struct BatchMark {
    payload: usize,
    pub(crate) steps: usize,
    creations: usize,
}

impl OpenBatch {
    pub(crate) fn new() -> OpenBatch {
        OpenBatch {
            payload: archive::begin(0),
            records: Records::default(),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, step: Step) {
        self.records.steps.push(step);
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.payload.len()
            + self.records.steps.len() * size_of::<ArchivedStep>()
            + self.records.creations.len() * size_of::<ArchivedCreation>()
            + self.records.sessions.len() * size_of::<ArchivedSession>()
    }

    pub(crate) fn mark(&self) -> BatchMark {
        BatchMark {
            payload: self.payload.len(),
            steps: self.records.steps.len(),
            creations: self.records.creations.len(),
        }
    }

    pub(crate) fn roll_back(&mut self, mark: BatchMark) {
        self.payload.truncate(mark.payload);
        self.records.steps.truncate(mark.steps);
        self.records.creations.truncate(mark.creations);
    }

    /// The buffer is handed over rather than copied. The engine keeps sealed batches for a while
    /// and bounds them by their length, so a buffer that is mostly unused is cut to size.
    pub(crate) fn seal(&mut self) -> Vec<u8> {
        const TRAILER_BYTES: usize = 256;
        let needed = self.bytes() + TRAILER_BYTES;
        let mut out = mem::replace(&mut self.payload, archive::begin(needed + needed / 2));
        if out.capacity() > 2 * needed {
            out.shrink_to(needed);
        }
        out.reserve_exact(needed - out.len());
        let sealed = archive::finish(out, &self.records);
        self.records.steps.clear();
        self.records.creations.clear();
        self.records.sessions.clear();
        sealed
    }
}

/// The entries of one batch, known to be well formed.
#[derive(Clone, Debug)]
pub struct Entries(Bytes);

impl Entries {
    /// Checks that `body` came from [`Tree::seal`](crate::Tree::seal) and holds `count` entries.
    pub fn validate(body: Bytes, count: u32) -> Result<Entries, Malformed> {
        let mut cursor = Cursor::open(&body, Zxid::ZERO, 0)?;
        let mut found = 0_u32;
        while let Some(step) = cursor.steps.next() {
            cursor.check(step)?;
            found += 1;
        }
        if found != count {
            return Err(Malformed(format!(
                "a batch of {count} entries holds {found}"
            )));
        }
        Ok(Entries(body))
    }

    /// The start of the batch, for [`Tree::apply_next`](crate::Tree::apply_next).
    pub fn cursor(&self, first_zxid: Zxid, wall_ms: i64) -> Cursor<'_> {
        Cursor::open(&self.0, first_zxid, wall_ms).expect("the batch was validated")
    }
}

/// The entries of a batch that are still to be applied.
#[derive(Clone)]
pub struct Cursor<'a> {
    pub(crate) steps: slice::Iter<'a, ArchivedStep>,
    pub(crate) creations: slice::Iter<'a, ArchivedCreation>,
    pub(crate) sessions: slice::Iter<'a, ArchivedSession>,
    pub(crate) payload: Payload<'a>,
    pub(crate) zxid: Zxid,
    pub(crate) wall_ms: i64,
    /// How many steps are left when the next look ahead is due.
    pub(crate) look_ahead_at: usize,
}

impl<'a> Cursor<'a> {
    fn open(body: &'a [u8], zxid: Zxid, wall_ms: i64) -> Result<Cursor<'a>, Malformed> {
        let (records, payload) = archive::open::<ArchivedRecords>(body)?;
        Ok(Cursor {
            steps: records.steps.iter(),
            creations: records.creations.iter(),
            sessions: records.sessions.iter(),
            payload,
            zxid,
            wall_ms,
            look_ahead_at: usize::MAX,
        })
    }

    /// The zxid of the next entry.
    #[inline]
    pub fn zxid(&self) -> Zxid {
        self.zxid
    }

    /// Whether every entry has been applied.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.steps.as_slice().is_empty()
    }

    #[inline]
    fn check(&mut self, step: &ArchivedStep) -> Result<(), Malformed> {
        match step {
            ArchivedStep::Failed { code } | ArchivedStep::MultiFailed { code, .. } => {
                present(ErrorCode::from_code((*code).into()), "a known error code").map(drop)
            }
            ArchivedStep::Multi { steps } => self.check_writes(steps.to_native()),
            ArchivedStep::ShrinkSession { steps } => {
                present(self.sessions.next(), "a session")?;
                self.check_writes(steps.to_native())
            }
            ArchivedStep::OpenSession | ArchivedStep::ResumeSession => {
                present(self.sessions.next(), "a session").map(drop)
            }
            ArchivedStep::CloseSession { .. } | ArchivedStep::Reconfig => Ok(()),
            write => self.check_write(write),
        }
    }

    #[inline]
    fn check_writes(&mut self, count: u32) -> Result<(), Malformed> {
        (0..count).try_for_each(|_| {
            let step = present(self.steps.next(), "a step of a multi")?;
            self.check_write(step)
        })
    }

    #[inline]
    fn check_write(&mut self, step: &ArchivedStep) -> Result<(), Malformed> {
        match step {
            ArchivedStep::SetData { data_length, .. } => self.payload.data(*data_length).map(drop),
            ArchivedStep::Create => {
                let creation = present(self.creations.next(), "a creation")?;
                self.payload.bytes(creation.name_length)?;
                self.payload.data(creation.data_length)?;
                check_acl(self.payload.bytes(creation.acl_length)?)
            }
            ArchivedStep::SetAcl { acl_length, .. } => check_acl(self.payload.bytes(*acl_length)?),
            ArchivedStep::Delete { .. } | ArchivedStep::Check => Ok(()),
            _ => present(None, "a write inside a multi"),
        }
    }
}

#[inline]
fn check_acl(encoded: &[u8]) -> Result<(), Malformed> {
    if encoded.is_empty() {
        return Ok(());
    }
    present(acl::entries_of(encoded), "a readable ACL").map(drop)
}

#[inline]
fn present<T>(value: Option<T>, what: &str) -> Result<T, Malformed> {
    value.ok_or_else(|| Malformed(format!("a batch lacks {what}")))
}
