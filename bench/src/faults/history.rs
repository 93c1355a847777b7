//! What the clients of one window did and saw.

use serde::Serialize;

/// A register's contents. A new one is all zeros.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Serialize)]
pub(super) struct Contents {
    pub(super) version: i32,
    /// Every write has a value of its own.
    pub(super) value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum Outcome {
    /// Acknowledged, with the version that it made.
    Applied(i32),
    BadVersion,
    /// No answer came: it may take effect at any later time, or never.
    Unknown,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) enum Action {
    Write {
        value: u64,
        if_version: Option<i32>,
        outcome: Outcome,
    },
    /// Only a read that follows a sync must be current.
    Read { synced: bool, contents: Contents },
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Call {
    pub(super) session: i64,
    pub(super) server: usize,
    pub(super) register: usize,
    pub(super) action: Action,
    /// The zxid that wrote what the reply showed, or 0 if it showed nothing.
    pub(super) mzxid: i64,
    pub(super) started_ns: i64,
    pub(super) ended_ns: i64,
}

impl Call {
    /// What the reply showed the register to hold.
    pub(super) fn observed(&self) -> Option<Contents> {
        match self.action {
            Action::Write {
                value,
                outcome: Outcome::Applied(version),
                ..
            } => Some(Contents { version, value }),
            Action::Write { .. } => None,
            Action::Read { contents, .. } => Some(contents),
        }
    }
}

#[derive(Debug, Default, Serialize)]
pub(super) struct History {
    /// Each session's calls are in the order in which it made them.
    pub(super) calls: Vec<Call>,
    /// For each server, the value of every write that it held in the end.
    ///
    /// Each write also creates a sequential node named after its value, in the same transaction.
    pub(super) receipts: Vec<Vec<u64>>,
}
