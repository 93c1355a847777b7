//! One step of a task, as written in a workload file.

use serde::Deserialize;
use toml::Spanned;
use zabra_jute::ErrorCode;

use super::pattern::Pattern;
use super::{Flaw, ValueBytes, require};

/// ZooKeeper's operations by their own names, and three steps that wait or reconnect.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Op {
    Create,
    Create2,
    CreateContainer,
    #[serde(rename = "createTTL")]
    CreateTtl,
    Delete,
    Exists,
    GetData,
    SetData,
    #[serde(rename = "getACL")]
    GetAcl,
    #[serde(rename = "setACL")]
    SetAcl,
    GetChildren,
    GetChildren2,
    GetAllChildrenNumber,
    GetEphemerals,
    Sync,
    Ping,
    Check,
    Multi,
    MultiRead,
    AddWatch,
    CheckWatches,
    RemoveWatches,
    SetWatches,
    SetWatches2,
    Auth,
    WhoAmI,
    /// Waits until the connection's watch fires; passes at once if none is set.
    AwaitEvent,
    /// The lock recipe: waits until the task's sequential node is the first of its directory.
    AwaitTurn,
    /// Closes the session and opens a new one.
    Reconnect,
}

impl Op {
    /// The name in workload files.
    pub(crate) fn name(self) -> String {
        serde_json::json!(self)
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    fn takes_path(self) -> bool {
        use Op::*;
        !matches!(
            self,
            Ping | Multi | MultiRead | Auth | WhoAmI | AwaitEvent | Reconnect
        )
    }

    fn creates(self) -> bool {
        matches!(
            self,
            Self::Create | Self::Create2 | Self::CreateContainer | Self::CreateTtl
        )
    }

    fn can_hold(self, part: Self) -> bool {
        match self {
            Self::Multi => {
                part.creates() || matches!(part, Self::Delete | Self::SetData | Self::Check)
            }
            Self::MultiRead => matches!(part, Self::GetData | Self::GetChildren),
            _ => false,
        }
    }
}

/// An error code by its name, such as `NoNode`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ErrorName(pub(crate) ErrorCode);

impl TryFrom<String> for ErrorName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = ErrorCode::ALL
            .iter()
            .find(|code| format!("{code:?}").eq_ignore_ascii_case(&name));
        known
            .map(|&code| Self(code))
            .ok_or_else(|| format!("unknown error {name:?}; one is NoNode"))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) op: Op,
    pub(crate) path: Option<Pattern>,
    pub(crate) value_bytes: Option<ValueBytes>,
    #[serde(default)]
    pub(crate) watch: bool,
    #[serde(default)]
    pub(crate) ephemeral: bool,
    #[serde(default)]
    pub(crate) sequential: bool,
    /// The parts of a multi.
    #[serde(default)]
    pub(crate) steps: Vec<Spanned<Step>>,
    /// Errors that are part of the workload, after which the task goes on.
    #[serde(default)]
    pub(crate) allow: Vec<ErrorName>,
    /// Takes its variables from the task's previous run, and is skipped in the first.
    #[serde(default)]
    pub(crate) previous: bool,
    /// A write stores its time in the value; a read times its task from that write.
    #[serde(default)]
    pub(crate) stamp: bool,
}

impl Step {
    pub(super) fn always_sends(&self) -> bool {
        !self.previous && self.op != Op::AwaitEvent
    }
}

/// Checks a step of a task whose connections have this depth.
pub(super) fn validate(spanned: &Spanned<Step>, depth: u32) -> Result<(), Flaw> {
    let step = spanned.get_ref();
    let takes_connection = matches!(
        step.op,
        Op::AwaitEvent | Op::AwaitTurn | Op::Reconnect | Op::Auth
    );
    require(
        depth == 1 || !takes_connection,
        spanned,
        "this step needs a depth of 1",
    )?;
    require(step.op != Op::Check, spanned, "check belongs in a multi")?;
    validate_fields(spanned)?;
    for spanned in &step.steps {
        let part = spanned.get_ref();
        require(
            step.op.can_hold(part.op),
            spanned,
            "this step cannot be part of that one",
        )?;
        let plain = part.allow.is_empty() && !(part.previous || part.stamp || part.watch);
        require(
            plain,
            spanned,
            "allow, previous, stamp and watch do not apply to part of a multi",
        )?;
        validate_fields(spanned)?;
        require(part.steps.is_empty(), spanned, "this step has no parts")?;
    }
    Ok(())
}

fn validate_fields(spanned: &Spanned<Step>) -> Result<(), Flaw> {
    use Op::*;
    let step = spanned.get_ref();
    let op = step.op;
    let rules = [
        (
            op.takes_path(),
            step.path.is_some(),
            "this step needs a path",
        ),
        (
            step.path.is_some(),
            op.takes_path(),
            "this step takes no path",
        ),
        (
            step.watch,
            matches!(op, Exists | GetData | GetChildren | GetChildren2),
            "this step cannot watch",
        ),
        (
            step.ephemeral,
            matches!(op, Create | Create2),
            "only create and create2 can be ephemeral",
        ),
        (
            step.sequential,
            matches!(op, Create | Create2 | CreateTtl),
            "this step cannot be sequential",
        ),
        (
            step.value_bytes.is_some(),
            op.creates() || op == SetData,
            "this step has no value",
        ),
        (
            step.stamp,
            matches!(op, GetData | SetData),
            "only getData and setData take a stamp",
        ),
    ];
    rules
        .iter()
        .try_for_each(|&(applies, holds, message)| require(!applies || holds, spanned, message))
}
