//! `zabra-bench run`: one workload against one target.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use zabra_client::Client;

use crate::load::{self, Pace};
use crate::report::Report;
use crate::target::{Choice, Target};
use crate::tracking::history::{Record, Recording};
use crate::workload::plan::Plan;
use crate::workload::{Overrides, Workload};
use crate::{arguments, interrupt, scratch};

/// The options that `run` and `sweep` share.
#[derive(clap::Args, Debug)]
pub(crate) struct Options {
    /// A built-in workload (see `workloads`) or a TOML file
    #[arg(long, short, default_value = "set")]
    workload: String,
    /// How long to measure
    #[arg(long, short, default_value = "5", value_parser = arguments::seconds)]
    seconds: Duration,
    /// How long to run before measuring
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = arguments::seconds_or_zero)]
    warm_up: Duration,
    /// Generator threads
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
    /// Print one JSON object instead of a table
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    pub(crate) target: Choice,
    #[command(flatten)]
    recording: Recording,
}

impl Options {
    pub(crate) fn workload(&self) -> Result<Workload> {
        Workload::load(&self.workload, &self.overrides)
    }

    pub(crate) fn pace(&self) -> Pace {
        Pace {
            warm_up: self.warm_up,
            length: self.seconds,
            threads: self.threads.into(),
        }
    }

    /// Appends a record to the history, if there is one.
    pub(crate) fn record(&self, mut record: Record) -> Result<()> {
        self.target.describe(&mut record);
        self.pace().describe(&mut record.settings);
        self.recording.append(&[record])
    }
}

pub(crate) fn execute(options: &Options) -> Result<()> {
    let workload = options.workload()?;
    let (target, ensemble) = options.target.open()?;
    let root = scratch::new_root(&target);
    let plan = Plan::new(&workload, &root)?;
    // The result is printed before the clean-up, which may be slow or fail.
    let work = |client| {
        let report = drive(client, &workload, &plan, &target, options.pace())?;
        let text = if options.json {
            serde_json::to_string(&report)?
        } else {
            report.to_string()
        };
        // Unlike println, this cannot abort before the clean-up if the terminal has gone.
        writeln!(std::io::stdout(), "{text}")?;
        report.warn();
        Ok(report)
    };
    let report = match ensemble {
        Some(_) => work(scratch::create_root(&target, &root)?)?,
        None => scratch::within(&target, &root, work)?,
    };
    interrupt::check()?;
    report.verify()?;
    let mut record = Record::default();
    report.add_to(&mut record);
    options.record(record)
}

/// Runs a workload under a root of its own, and leaves the servers as they were.
pub(crate) fn measure(workload: &Workload, target: &Target, pace: Pace) -> Result<Report> {
    let root = scratch::new_root(target);
    let plan = Plan::new(workload, &root)?;
    let report = scratch::within(target, &root, |client| {
        drive(client, workload, &plan, target, pace)
    })?;
    interrupt::check()?;
    report.verify()?;
    Ok(report)
}

fn drive(
    mut client: Client,
    workload: &Workload,
    plan: &Plan,
    target: &Target,
    pace: Pace,
) -> Result<Report> {
    scratch::fill(
        &mut client,
        plan.nodes(),
        &plan.filler[..plan.value_bytes],
        zabra_jute::CreateMode::Persistent,
        scratch::BATCH_NODES,
    )
    .with_context(|| {
        format!(
            "cannot create nodes with values of {} bytes",
            plan.value_bytes
        )
    })?;
    client.close()?;
    let (recorder, usage) = load::generate(plan, target, pace)?;
    Ok(Report::new(workload, plan, recorder, usage))
}
