//! Workloads: their TOML form, and the pre-encoded plan that the generator runs.

pub(crate) mod builtin;
pub(crate) mod pattern;
pub(crate) mod plan;
pub(crate) mod step;
pub(crate) mod template;

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;

use crate::text_file;
use crate::tracking::history::Settings;
use pattern::Pattern;
use step::Step;

const LIMIT_BYTES: u64 = 1 << 20;
const MOST_CONNECTIONS: u32 = 100_000;

/// A whole number in a range, from a file or the command line.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct Bounded<const LOW: u32, const HIGH: u32>(pub(crate) u32);

impl<const LOW: u32, const HIGH: u32> TryFrom<i64> for Bounded<LOW, HIGH> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let accepted = u32::try_from(number)
            .ok()
            .filter(|number| (LOW..=HIGH).contains(number));
        accepted
            .map(Self)
            .ok_or_else(|| format!("expected a number from {LOW} to {HIGH}"))
    }
}

impl<const LOW: u32, const HIGH: u32> std::str::FromStr for Bounded<LOW, HIGH> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::try_from(text.parse().unwrap_or(-1))
    }
}

/// The lowest value.
impl<const LOW: u32, const HIGH: u32> Default for Bounded<LOW, HIGH> {
    fn default() -> Self {
        Self(LOW)
    }
}

pub(crate) type Rate = Bounded<1, 100_000_000>;
type Connections = Bounded<1, MOST_CONNECTIONS>;
type Depth = Bounded<1, 100_000>;
type Keys = Bounded<1, 100_000_000>;
type PathBytes = Bounded<0, 10_000>;
type ValueBytes = Bounded<0, { 16 << 20 }>;

/// The figure that `check` and `compare` judge a workload by.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Headline {
    #[default]
    Throughput,
    P50,
    P99,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Workload {
    #[serde(skip)]
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default)]
    pub(crate) headline: Headline,
    #[serde(default = "default_keys")]
    pub(crate) keys: Keys,
    #[serde(default = "default_value_bytes")]
    pub(crate) value_bytes: ValueBytes,
    #[serde(default)]
    pub(crate) path_bytes: PathBytes,
    /// Created before the run, with their parents.
    #[serde(default)]
    pub(crate) nodes: Vec<Spanned<Pattern>>,
    /// The first group is the measured one; the others are its background.
    pub(crate) clients: Vec<Spanned<Clients>>,
}

fn default_keys() -> Keys {
    Bounded(1000)
}

fn default_value_bytes() -> ValueBytes {
    Bounded(100)
}

/// Connections that all do the same.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Clients {
    #[serde(default)]
    pub(crate) connections: Connections,
    #[serde(default)]
    pub(crate) depth: Depth,
    pub(crate) rate: Option<Rate>,
    #[serde(default)]
    pub(crate) leader_only: bool,
    #[serde(rename = "task")]
    pub(crate) tasks: Vec<Spanned<Task>>,
}

/// Steps that run one after the other and count as one operation.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Task {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) weight: Bounded<1, 1000>,
    pub(crate) steps: Vec<Spanned<Step>>,
}

/// Changes to a workload from the command line.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Changes to the workload")]
pub(crate) struct Overrides {
    /// Sessions, spread over the servers
    #[arg(long, short)]
    connections: Option<Connections>,
    /// Operations in flight on each connection; with a rate, the most allowed
    #[arg(long, short)]
    depth: Option<Depth>,
    /// Run an open loop at this many operations a second
    #[arg(long, short)]
    rate: Option<Rate>,
    /// How many znodes `{key}` chooses among
    #[arg(long)]
    keys: Option<Keys>,
    /// The size of each value
    #[arg(long, value_name = "BYTES")]
    value_bytes: Option<ValueBytes>,
    /// Lengthen names and add directories until the longest path has this many bytes
    #[arg(long, value_name = "BYTES")]
    path_bytes: Option<PathBytes>,
    /// Connect only to the leader
    #[arg(long)]
    leader_only: bool,
}

/// What is wrong with a workload, and where in its text.
type Flaw = (Range<usize>, String);

fn require<T>(holds: bool, part: &Spanned<T>, message: &str) -> Result<(), Flaw> {
    if holds {
        Ok(())
    } else {
        Err((part.span(), message.to_owned()))
    }
}

impl Workload {
    /// Loads a built-in workload by its name, or else a file.
    pub(crate) fn load(name: &str, overrides: &Overrides) -> Result<Self> {
        let path = Path::new(name);
        let text = match builtin::text(name) {
            Some(text) => text.to_owned(),
            None if path.exists() => text_file::read(path, LIMIT_BYTES)?,
            None => bail!("{name} is neither a file nor one of `zabra-bench workloads`"),
        };
        let mut workload =
            Self::parse(&text, overrides).with_context(|| format!("workload {name}"))?;
        workload.name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Ok(workload)
    }

    fn parse(text: &str, overrides: &Overrides) -> Result<Self> {
        let located = |(span, message): Flaw| {
            let line = 1 + text
                .bytes()
                .take(span.start)
                .filter(|&byte| byte == b'\n')
                .count();
            anyhow!("line {line}: {message}")
        };
        let mut workload: Self = toml::from_str(text).map_err(|error| {
            located((error.span().unwrap_or_default(), error.message().to_owned()))
        })?;
        ensure!(
            !workload.clients.is_empty(),
            "there is no [[clients]] table"
        );
        workload.apply(overrides);
        workload.validate().map_err(located)?;
        Ok(workload)
    }

    fn apply(&mut self, overrides: &Overrides) {
        self.keys = overrides.keys.unwrap_or(self.keys);
        self.value_bytes = overrides.value_bytes.unwrap_or(self.value_bytes);
        self.path_bytes = overrides.path_bytes.unwrap_or(self.path_bytes);
        let measured = self.clients[0].get_mut();
        measured.connections = overrides.connections.unwrap_or(measured.connections);
        measured.depth = overrides.depth.unwrap_or(measured.depth);
        measured.rate = overrides.rate.or(measured.rate);
        measured.leader_only |= overrides.leader_only;
    }

    fn validate(&self) -> Result<(), Flaw> {
        for node in &self.nodes {
            let fixed = node.get_ref().is_known_in_advance();
            require(
                fixed,
                node,
                "only {key} and {client} can name the nodes to create",
            )?;
        }
        let mut connections = 0;
        for group in &self.clients {
            let clients = group.get_ref();
            connections += clients.connections.0;
            require(
                connections <= MOST_CONNECTIONS,
                group,
                "over 100000 connections in all",
            )?;
            require(
                !clients.tasks.is_empty(),
                group,
                "these clients have no task",
            )?;
            for task in &clients.tasks {
                let Task { name, steps, .. } = task.get_ref();
                require(
                    !name.contains(char::is_control),
                    task,
                    "the name has a control character",
                )?;
                let sends = steps.iter().any(|step| step.get_ref().always_sends());
                require(
                    sends,
                    task,
                    "a task needs a step that always sends a request",
                )?;
                steps
                    .iter()
                    .try_for_each(|step| step::validate(step, clients.depth.0))?;
            }
        }
        Ok(())
    }

    pub(crate) fn measured(&self) -> &Clients {
        self.clients[0].get_ref()
    }

    pub(crate) fn set_rate(&mut self, rate: Rate) {
        self.clients[0].get_mut().rate = Some(rate);
    }

    /// The settings that shape the measured load.
    pub(crate) fn settings(&self) -> Settings {
        let measured = self.measured();
        let settings = [
            ("connections", Some(json!(measured.connections.0))),
            ("depth", Some(json!(measured.depth.0))),
            ("keys", Some(json!(self.keys.0))),
            ("value_bytes", Some(json!(self.value_bytes.0))),
            (
                "path_bytes",
                (self.path_bytes.0 > 0).then(|| json!(self.path_bytes.0)),
            ),
            ("rate", measured.rate.map(|rate| json!(rate.0))),
            ("leader_only", measured.leader_only.then_some(json!(true))),
        ];
        settings
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(header: &str, step: &str) -> String {
        let text = format!(
            "{header}\n[[clients]]\ndepth = 2\n[[clients.task]]\nname = 't'\nsteps = [\n{{ op = 'ping' }},\n{step}\n]"
        );
        Workload::parse(&text, &Overrides::default())
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn a_bad_file_is_refused_with_its_line() {
        let cases = [
            ("keys = 0", "", "line 1: expected a number from 1"),
            ("kyes = 5", "", "line 1: unknown field `kyes`"),
            (
                "nodes = ['/{unique}']",
                "",
                "line 1: only {key} and {client}",
            ),
            ("", "{ op = 'put' }", "line 8: unknown variant `put`"),
            ("", "{ op = 'getData' }", "line 8: this step needs a path"),
            (
                "",
                "{ op = 'getData', path = '/../a' }",
                "line 8: a path starts with /",
            ),
            (
                "",
                "{ op = 'getData', path = '/{kye}' }",
                "line 8: unknown variable",
            ),
            (
                "",
                "{ op = 'sync', path = '/a', allow = ['Nope'] }",
                "line 8: unknown error",
            ),
            (
                "",
                "{ op = 'sync', path = '/a', watch = true }",
                "line 8: this step cannot watch",
            ),
            (
                "",
                "{ op = 'awaitEvent' }",
                "line 8: this step needs a depth of 1",
            ),
            (
                "",
                "{ op = 'check', path = '/a' }",
                "line 8: check belongs in a multi",
            ),
            (
                "",
                "{ op = 'multi', steps = [{ op = 'ping' }] }",
                "line 8: this step cannot be",
            ),
        ];
        for (header, step, expected) in cases {
            let complaint = complaint(header, step);
            assert!(complaint.starts_with(expected), "{complaint}");
        }
    }
}
