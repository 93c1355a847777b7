//! `zabra-bench sweep`: the highest rate that holds a p99.

use anyhow::{Context, Result};

use crate::tracking::history::{Record, SweepPoint};
use crate::units::{self, OPS_PER_SECOND};
use crate::workload::Rate;
use crate::{arguments, run};

const FIRST_RATE: u32 = 1000;
const METRIC: &str = "held_ops_per_second";
/// The search ends when the rates that held and failed are this close.
const PRECISION: f64 = 1.05;
/// A rate holds only if this share of it was answered.
const ANSWERED_SHARE: f64 = 0.95;

#[derive(clap::Args, Debug)]
#[group(id = "sweep")]
#[command(mut_arg("seconds", |seconds| seconds.default_value("2").help("How long to measure each rate")))]
#[command(mut_arg("rate", |rate| rate.help("The rate to start from [default: the workload's, or 1000]")))]
pub(crate) struct Options {
    /// The p99 to hold, in milliseconds
    #[arg(long, value_name = "MS", value_parser = arguments::positive)]
    p99_ms: f64,
    #[command(flatten)]
    run: run::Options,
}

pub(crate) fn execute(options: &Options) -> Result<()> {
    let mut workload = options.run.workload()?;
    let (target, _ensemble) = options.run.target.open()?;
    let first = workload.measured().rate.map_or(FIRST_RATE, |rate| rate.0);
    let mut settings = workload.settings();
    settings.remove("rate");
    settings.insert("p99_ms".to_owned(), options.p99_ms.into());
    let points = search(first.into(), |rate| {
        workload.set_rate(Rate::try_from(rate as i64).map_err(anyhow::Error::msg)?);
        let report = run::measure(&workload, &target, options.run.pace())?;
        let (ops_per_second, latency) = (report.total.ops_per_second, &report.total.latency_us);
        let answered = report.errors.is_empty() && ops_per_second >= ANSWERED_SHARE * rate;
        let held = answered && latency.p99 <= options.p99_ms * 1e3;
        let [offered, done] =
            [rate, ops_per_second].map(|rate| units::figure(OPS_PER_SECOND, rate));
        let [p50, p99] = [latency.p50, latency.p99].map(units::duration);
        let verdict = if held { "held" } else { "failed" };
        eprintln!(
            "offered {offered:>8}  answered {done:>8}  p50 {p50:>8}  p99 {p99:>8}  {verdict}"
        );
        report.warn();
        Ok(SweepPoint {
            rate,
            ops_per_second,
            p50_us: latency.p50,
            p99_us: latency.p99,
            held,
        })
    })?;
    let highest = points
        .iter()
        .rfind(|point| point.held)
        .map(|point| point.rate);
    if options.run.json {
        let result = serde_json::json!({ "workload": workload.name, "settings": settings, METRIC: highest, "points": points });
        println!("{result}");
    }
    let highest =
        highest.context("not even the first rate held that p99; start lower with --rate")?;
    if !options.run.json {
        let (rate, p99) = (
            units::figure(METRIC, highest),
            units::duration(options.p99_ms * 1e3),
        );
        println!("{} holds a p99 of {p99} up to {rate}", workload.name);
    }
    options.run.record(Record {
        benchmark: format!("{}-sweep", workload.name),
        settings,
        headline: METRIC.to_owned(),
        metrics: [(METRIC.to_owned(), vec![highest])].into(),
        sweep: points,
        ..Record::default()
    })
}

/// Doubles the rate until one fails, then bisects. Returns the points in order of rate.
fn search(
    first: f64,
    mut attempt: impl FnMut(f64) -> Result<SweepPoint>,
) -> Result<Vec<SweepPoint>> {
    let (mut points, mut held, mut failed) = (Vec::new(), None, None::<f64>);
    let mut rate = first;
    loop {
        // One stall should not end the search, so a rate must fail twice.
        let point =
            attempt(rate).and_then(|point| if point.held { Ok(point) } else { attempt(rate) })?;
        *(if point.held { &mut held } else { &mut failed }) = Some(rate);
        points.push(point);
        rate = match (held, failed) {
            (Some(held), None) => 2.0 * held,
            (Some(held), Some(failed)) if failed > (held * PRECISION).max(held + 1.0) => {
                held.midpoint(failed).round()
            }
            _ => break,
        };
    }
    points.sort_by(|left, right| left.rate.total_cmp(&right.rate));
    Ok(points)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_the_capacity_in_spite_of_one_stall() {
        for capacity in [3.0, 1500.0, 123_456.0] {
            let mut attempts = 0;
            let points = search(1.0, |rate| {
                attempts += 1;
                let held = rate <= capacity && attempts != 2;
                Ok(SweepPoint {
                    rate,
                    ops_per_second: rate,
                    p50_us: 1.0,
                    p99_us: 1.0,
                    held,
                })
            });
            let highest = points
                .unwrap()
                .iter()
                .rfind(|point| point.held)
                .unwrap()
                .rate;
            assert!(
                (capacity / PRECISION..=capacity).contains(&highest),
                "{highest}"
            );
        }
    }
}
