//! The history file: one JSON object per line, oldest first.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::statistics::median;
use crate::text_file;

const LIMIT_BYTES: u64 = 256 << 20;

/// Everything that must be equal for two results to be comparable, besides host and system.
pub(crate) type Settings = BTreeMap<String, serde_json::Value>;

/// Where and when a result was taken.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct Origin {
    pub(crate) time: jiff::Timestamp,
    pub(crate) commit: String,
    pub(crate) host: String,
}

/// One benchmark's result on one system.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(crate) origin: Origin,
    pub(crate) system: String,
    pub(crate) benchmark: String,
    pub(crate) settings: Settings,
    /// The metric that the benchmark exists to measure.
    pub(crate) headline: String,
    /// One value per round. Each name ends in its unit.
    pub(crate) metrics: BTreeMap<String, Vec<f64>>,
    /// Pairs of a percentile and its latency in microseconds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) percentiles: Vec<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sweep: Vec<SweepPoint>,
    /// Set on the records of one `compare`, which share their time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) compared: bool,
}

/// Latency at one offered rate.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct SweepPoint {
    pub(crate) rate: f64,
    pub(crate) ops_per_second: f64,
    pub(crate) p50_us: f64,
    pub(crate) p99_us: f64,
    pub(crate) held: bool,
}

impl Record {
    /// Adds one round's value of a metric.
    pub(crate) fn add(&mut self, metric: &str, value: f64) {
        self.metrics
            .entry(metric.to_owned())
            .or_default()
            .push(value);
    }

    /// The median of a metric's rounds.
    pub(crate) fn value(&self, metric: &str) -> Option<f64> {
        self.metrics.get(metric).map(|rounds| median(rounds))
    }

    fn validate(&self) -> Result<()> {
        let headline = &self.headline;
        ensure!(
            self.metrics.contains_key(headline),
            "the headline {headline:?} is not a metric"
        );
        for (name, rounds) in &self.metrics {
            ensure!(!rounds.is_empty(), "metric {name:?} has no value");
            let in_range = |value: &f64| (0.0..1e18).contains(value);
            ensure!(
                rounds.iter().all(in_range),
                "metric {name:?} is negative or too large"
            );
        }
        Ok(())
    }
}

/// Options of every command that can record its results.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "History")]
pub(crate) struct Recording {
    /// Append the results to this JSON Lines file
    #[arg(long, value_name = "FILE")]
    pub(crate) history: Option<PathBuf>,
    /// The commit to record [default: `git describe` in the current directory]
    #[arg(long)]
    commit: Option<String>,
    /// The host to record; only runs of one host form a trend [default: name, CPU and cores]
    #[arg(long)]
    host: Option<String>,
}

impl Recording {
    /// Stamps the records and appends them, if a history was asked for.
    pub(crate) fn append(&self, records: &[Record]) -> Result<()> {
        let Some(path) = &self.history else {
            return Ok(());
        };
        let origin = Origin {
            time: jiff::Timestamp::now(),
            commit: self.commit.clone().unwrap_or_else(current_commit),
            host: self.host.clone().unwrap_or_else(this_host),
        };
        let mut lines = String::new();
        for record in records {
            let record = Record {
                origin: origin.clone(),
                ..record.clone()
            };
            record.validate()?;
            lines += &serde_json::to_string(&record)?;
            lines.push('\n');
        }
        append_lines(path, &lines).with_context(|| format!("cannot append to {}", path.display()))
    }
}

fn append_lines(path: &Path, lines: &str) -> std::io::Result<()> {
    let mut file = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(path)?;
    file.lock()?;
    // An editor or a crash may have left the last line open; it must not swallow ours.
    let mut last = *b"\n";
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last != *b"\n" {
        file.write_all(b"\n")?;
    }
    file.write_all(lines.as_bytes())
}

fn current_commit() -> String {
    let arguments = [
        "describe",
        "--always",
        "--dirty",
        "--abbrev=10",
        "--exclude=*",
    ];
    match Command::new("git").args(arguments).output() {
        Ok(git) if git.status.success() => String::from_utf8_lossy(&git.stdout).trim().to_owned(),
        _ => "unknown".to_owned(),
    }
}

/// Names this machine. The CPU is part of the name, since cloud hosts keep theirs when resized.
pub(crate) fn this_host() -> String {
    let system = rustix::system::uname();
    let cpu_info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpu_info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'))
        .map_or(system.machine().to_string_lossy(), |(_, model)| {
            model.trim().into()
        });
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!(
        "{} ({model}, {cores} cores)",
        system.nodename().to_string_lossy()
    )
}

/// Options of every command that reads a history.
#[derive(clap::Args, Debug)]
pub(crate) struct Source {
    /// The JSON Lines file that `--history` wrote
    #[arg(long, value_name = "FILE")]
    history: PathBuf,
    /// Warn about damaged lines instead of stopping at the first
    #[arg(long)]
    skip_damaged: bool,
}

impl Source {
    /// Reads the records, in the order of their times.
    pub(crate) fn load(&self) -> Result<Vec<Record>> {
        let name = self.history.display();
        let text = text_file::read(&self.history, LIMIT_BYTES)?;
        let mut records = Vec::new();
        for (number, line) in (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim().is_empty())
        {
            match parse_line(line) {
                Ok(record) => records.push(record),
                Err(cause) if self.skip_damaged => eprintln!("{name}, line {number}: {cause}"),
                Err(cause) => anyhow::bail!(
                    "{name}, line {number}: {cause}; mend the line or pass --skip-damaged"
                ),
            }
        }
        ensure!(!records.is_empty(), "{name} holds no results");
        records.sort_by_key(|record| record.origin.time);
        Ok(records)
    }
}

fn parse_line(line: &str) -> Result<Record> {
    let record: Record = serde_json::from_str(line).map_err(|error| {
        // serde_json counts lines within what it was given, which is always the first.
        anyhow!(error.to_string().replace(" at line 1 column", " at column"))
    })?;
    record.validate()?;
    Ok(record)
}
