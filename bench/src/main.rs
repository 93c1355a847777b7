//! `zabra-bench`: load, comparison and regression tracking for any ZooKeeper-protocol server.

// Its print macros survive a closed pipe, so that `| head` cannot skip a clean-up.
#[macro_use]
extern crate anstream;

mod arguments;
mod calibrate;
mod compare;
mod dashboard;
mod faults;
mod interrupt;
mod load;
mod process;
mod report;
mod run;
mod scratch;
mod sweep;
mod systems;
mod target;
mod text_file;
mod tls;
mod tracking;
mod units;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Exit code 1 is kept for a finding, such as a regression.
const FAILURE: u8 = 2;

/// Load, comparison and regression tracking for any ZooKeeper-protocol server.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run one workload, and report its throughput and latency
    Run(run::Options),
    /// Find the highest rate that holds a p99
    Sweep(sweep::Options),
    /// Measure Zabra beside stock and tuned ZooKeeper
    Compare(compare::Options),
    /// Kill, pause and partition servers, and check what clients saw; exit with 1 on a violation
    Faults(faults::Options),
    /// List the built-in workloads, or print one as TOML
    Workloads {
        /// The workload to print
        name: Option<String>,
    },
    /// Measure how fast the generator itself can go on this host
    Calibrate(calibrate::Options),
    /// Append criterion's latest results to a history
    ImportCriterion(tracking::criterion::Options),
    /// Judge the newest commit in a history; exit with 1 on a regression
    Check(tracking::check::Options),
    /// Write a history as one self-contained HTML page
    Dashboard(dashboard::Options),
    /// Part of compare's `watchers` scenario
    #[command(hide = true)]
    HoldWatches { server: String, sessions: u32 },
}

fn main() -> ExitCode {
    execute(&Command::parse()).unwrap_or_else(|error| {
        eprintln!("zabra-bench: {error:#}");
        ExitCode::from(if interrupt::requested() {
            interrupt::EXIT_CODE
        } else {
            FAILURE
        })
    })
}

fn execute(command: &Command) -> Result<ExitCode> {
    interrupt::install()?;
    process::raise_file_limit()?;
    match command {
        Command::Run(options) => run::execute(options)?,
        Command::Sweep(options) => sweep::execute(options)?,
        Command::Compare(options) => compare::execute(options)?,
        Command::Faults(options) => return faults::execute(options),
        Command::Workloads { name } => workload::builtin::show(name.as_deref())?,
        Command::Calibrate(options) => calibrate::execute(options)?,
        Command::ImportCriterion(options) => tracking::criterion::execute(options)?,
        Command::Check(options) => return tracking::check::execute(options),
        Command::Dashboard(options) => dashboard::execute(options)?,
        Command::HoldWatches { server, sessions } => compare::watchers::hold(server, *sessions)?,
    }
    Ok(ExitCode::SUCCESS)
}

#[test]
fn the_command_line_is_consistent() {
    <Command as clap::CommandFactory>::command().debug_assert();
}
