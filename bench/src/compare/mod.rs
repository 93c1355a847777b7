//! `zabra-bench compare`: Zabra beside stock and tuned ZooKeeper.

mod probe;
pub(crate) mod ratio;
mod results;
mod scenarios;
mod stalls;
mod throughput;
pub(crate) mod watchers;

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::systems::{Installation, System};
use crate::tracking::history::{Recording, this_host};
use crate::workload::{Overrides, Workload, builtin};
use crate::{arguments, interrupt};
use results::Results;
use scenarios::Scenario;

#[derive(clap::Args, Debug)]
pub(crate) struct Options {
    /// The systems to start
    #[arg(long, value_delimiter = ',', default_value = "zabra,stock,tuned")]
    systems: Vec<System>,
    /// Workloads, files, or sets: core, shapes, recipes, directories, opcodes, all, none
    #[arg(long, short, value_delimiter = ',', default_value = "core")]
    workloads: Vec<String>,
    /// Failures and restarts to time
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "empty,diff,snap,leader-killed,leader-frozen,million"
    )]
    scenarios: Vec<Scenario>,
    /// How often to measure each
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long to measure a workload in each round
    #[arg(long, short, default_value = "2", value_parser = arguments::seconds)]
    seconds: Duration,
    /// The longest to warm up each ZooKeeper, if it is not steady sooner
    #[arg(long, value_name = "SECONDS", default_value = "80", value_parser = arguments::seconds_or_zero)]
    warm_up_cap: Duration,
    /// Generator threads
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    threads: u8,
    /// The size of the tree in the `million` and `stalls` scenarios
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    znodes: u32,
    /// The number of sessions in the `watchers` scenario
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    watchers: u32,
    /// Print the results as JSON instead of Markdown
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    installation: Installation,
    #[command(flatten)]
    recording: Recording,
}

/// Whatever was measured is printed and recorded, even if a later part fails.
pub(crate) fn execute(options: &Options) -> Result<()> {
    let names = options
        .workloads
        .iter()
        .flat_map(|name| builtin::expand(name));
    let workloads: Vec<Workload> = names
        .map(|name| Workload::load(name, &options.overrides))
        .collect::<Result<_>>()?;
    let scenarios: Vec<Scenario> = options
        .scenarios
        .iter()
        .copied()
        .filter(|it| *it != Scenario::None)
        .collect();
    let fails_over = scenarios.is_empty() || options.installation.servers >= 3;
    ensure!(
        fails_over,
        "the scenarios need three servers or more; pass --scenarios none"
    );
    let plan = |&system| Ok((system, options.installation.plan(system)?));
    let plans: Vec<_> = options.systems.iter().map(plan).collect::<Result<_>>()?;

    let mut results = Results::new();
    if !workloads.is_empty() {
        let outcome = throughput::measure(&plans, &workloads, options, &mut results);
        results.note_failure("the workloads", outcome);
    }
    for (system, plan) in &plans {
        scenarios::measure(*system, plan, &scenarios, options, &mut results);
    }

    results
        .records
        .iter_mut()
        .for_each(|record| options.installation.describe(&mut record.settings));
    if options.json {
        println!(
            "{}",
            serde_json::json!({ "host": this_host(), "results": results.summaries() })
        );
    } else {
        print!("{}", results.markdown(&options.systems));
    }
    interrupt::check()?;
    options.recording.append(&results.records)?;
    ensure!(
        results.failures.is_empty(),
        "some parts failed:\n{}",
        results.failures.join("\n")
    );
    Ok(())
}
