//! Workloads in alternating rounds, on ensembles that stay up and warm throughout.

use std::time::{Duration, Instant};

use anyhow::Result;
use zabra_harness::{Ensemble, Plan};

use super::Options;
use super::results::Results;
use crate::load::Pace;
use crate::process::Usage;
use crate::systems::System;
use crate::target::Target;
use crate::workload::{Overrides, Workload};
use crate::{interrupt, run, units};

const WARM_UP_SLICE: Duration = Duration::from_secs(3);
/// A system is steady once this many slices have not beaten its best by the margin.
const STEADY_SLICES: usize = 7;
const STEADY_MARGIN: f64 = 1.03;
/// Servers that together use less of a core than this are idle.
const IDLE_SHARE: f64 = 0.1;
const SETTLING_SLICE: Duration = Duration::from_millis(100);
const LONGEST_SETTLING: Duration = Duration::from_secs(15);

pub(super) fn measure(
    plans: &[(System, Plan)],
    workloads: &[Workload],
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let pace = Pace {
        warm_up: options.seconds / 4,
        length: options.seconds,
        threads: options.threads.into(),
    };
    let mut running = Vec::new();
    for (system, plan) in plans {
        let ensemble = Ensemble::launch(plan)?;
        let target = Target {
            tls: options.installation.client_tls(),
            ..Target::of(&ensemble)
        };
        if system.is_zookeeper() {
            let outcome = warm_up(&target, workloads, pace, options.warm_up_cap)?;
            results.say(&format!("{} {outcome}", system.name()));
        }
        running.push((*system, target, ensemble));
    }
    let all: Vec<u32> = running
        .iter()
        .flat_map(|(_, target, _)| target.processes.clone())
        .collect();
    for round in 0..usize::from(options.rounds) {
        for workload in workloads {
            // Each round starts with another system, so that none always follows the same one.
            for (system, target, _) in running.iter().cycle().skip(round).take(running.len()) {
                settle(&all)?;
                let others: Vec<u32> = all
                    .iter()
                    .copied()
                    .filter(|id| !target.processes.contains(id))
                    .collect();
                let (report, disturbance) =
                    cpu_share_during(&others, || run::measure(workload, target, pace));
                let outcome = report.map(|report| {
                    results.add_round(*system, &workload.name, |record| {
                        report.add_to(record);
                        pace.describe(&mut record.settings);
                    });
                    report.warn();
                });
                results.note_failure(&format!("{} on {}", workload.name, system.name()), outcome);
                if disturbance > IDLE_SHARE {
                    eprintln!(
                        "warning: the idle systems used {:.0}% of a core meanwhile",
                        disturbance * 100.0
                    );
                }
            }
        }
    }
    Ok(())
}

/// Shows the JIT compiler every workload, then runs reads and writes until the rate stops rising.
fn warm_up(target: &Target, workloads: &[Workload], pace: Pace, cap: Duration) -> Result<String> {
    let started = Instant::now();
    let pace = |length| Pace {
        warm_up: Duration::ZERO,
        length,
        ..pace
    };
    for workload in workloads.iter().take_while(|_| started.elapsed() < cap / 4) {
        // A cold server may answer nothing in so short a time. The rounds report real failures.
        let _ = run::measure(workload, target, pace(WARM_UP_SLICE / 3));
        interrupt::check()?;
    }
    let gauge = Workload::load("mixed", &Overrides::default())?;
    let (mut best, mut slices_since_best, mut rates) = (0.0, 0, String::new());
    while slices_since_best < STEADY_SLICES && started.elapsed() < cap {
        let rate = run::measure(&gauge, target, pace(WARM_UP_SLICE))?
            .total
            .ops_per_second;
        slices_since_best += 1;
        if rate > best * STEADY_MARGIN {
            (best, slices_since_best) = (rate, 0);
        }
        rates += &format!(" {}", units::count(rate));
    }
    let state = if slices_since_best == STEADY_SLICES {
        "is steady"
    } else {
        "reached the warm-up cap"
    };
    Ok(format!(
        "{state} after {} s:{rates}",
        started.elapsed().as_secs()
    ))
}

/// Waits for the last run's snapshots, garbage collection and disk writes to end.
///
/// Idle systems are not frozen instead, since each would wake up to an election.
fn settle(processes: &[u32]) -> Result<()> {
    let deadline = Instant::now() + LONGEST_SETTLING;
    loop {
        let (slept, share) = cpu_share_during(processes, || interrupt::sleep(SETTLING_SLICE));
        slept?;
        if share <= IDLE_SHARE || Instant::now() > deadline {
            rustix::fs::sync();
            return Ok(());
        }
    }
}

fn cpu_share_during<T>(processes: &[u32], work: impl FnOnce() -> T) -> (T, f64) {
    let (started, before) = (Instant::now(), Usage::of(processes));
    let outcome = work();
    let used = Usage::of(processes)
        .zip(before)
        .map(|(after, before)| after.since(before).cpu);
    (
        outcome,
        used.unwrap_or_default().div_duration_f64(started.elapsed()),
    )
}
