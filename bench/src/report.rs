//! The result of one run: JSON for programs, a table for people, a record for the history.

use std::collections::BTreeMap;
use std::fmt;

use hdrhistogram::Histogram;
use serde::Serialize;
use zabra_jute::ErrorCode;

use crate::load::recorder::{Recorder, SECOND, Second, histogram};
use crate::process::Usage;
use crate::tracking::history::{Record, Settings};
use crate::units::{self, OPS_PER_SECOND};
use crate::workload::plan::Plan;
use crate::workload::{Headline, Workload};

/// A thread busier than this had no time to spare for a faster server.
const BUSY_SHARE: f64 = 0.85;
const CURVE: [f64; 9] = [50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.95, 99.99];

#[derive(Serialize)]
pub(crate) struct Latency {
    mean: f64,
    pub(crate) p50: f64,
    p90: f64,
    pub(crate) p99: f64,
    p99_9: f64,
    p99_99: f64,
    max: f64,
}

fn micros_at(latency: &Histogram<u64>, percentile: f64) -> f64 {
    latency.value_at_percentile(percentile) as f64 / 1e3
}

impl Latency {
    fn of(latency: &Histogram<u64>) -> Self {
        let [p50, p90, p99, p99_9, p99_99, max] =
            [50.0, 90.0, 99.0, 99.9, 99.99, 100.0].map(|percentile| micros_at(latency, percentile));
        Self {
            mean: latency.mean().round() / 1e3,
            p50,
            p90,
            p99,
            p99_9,
            p99_99,
            max,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Throughput {
    pub(crate) ops: u64,
    pub(crate) ops_per_second: f64,
    pub(crate) latency_us: Latency,
}

#[derive(Serialize)]
struct Operation {
    name: String,
    /// False for single steps and for background tasks.
    in_total: bool,
    #[serde(flatten)]
    throughput: Throughput,
}

#[derive(Serialize)]
struct Moment {
    second: usize,
    ops: u64,
    errors: u64,
    p50_us: f64,
    p99_us: f64,
    max_us: f64,
}

#[derive(Serialize)]
pub(crate) struct Generator {
    /// The busiest thread's share of a core.
    pub(crate) cpu_share: f64,
    pub(crate) cpu_us_per_op: f64,
    /// The 99th percentile of how late an open loop sent, though a lane was free.
    late_p99_us: f64,
    pub(crate) was_the_limit: bool,
}

#[derive(Serialize)]
struct Servers {
    cpu_us_per_op: f64,
    memory_mb: f64,
}

#[derive(Serialize)]
pub(crate) struct Report {
    workload: String,
    pub(crate) settings: Settings,
    seconds: f64,
    #[serde(flatten)]
    pub(crate) total: Throughput,
    operations: Vec<Operation>,
    pub(crate) errors: BTreeMap<String, u64>,
    allowed_errors: BTreeMap<String, u64>,
    wrong_replies: BTreeMap<&'static str, u64>,
    disconnects: u64,
    watch_events: u64,
    unsent: u64,
    pub(crate) generator: Generator,
    servers: Option<Servers>,
    warnings: Vec<String>,
    timeline: Vec<Moment>,
    #[serde(skip)]
    percentiles: Vec<(f64, f64)>,
    #[serde(skip)]
    headline: Headline,
}

impl Report {
    pub(crate) fn new(
        workload: &Workload,
        plan: &Plan,
        recorder: Recorder,
        usage: Option<Usage>,
    ) -> Self {
        let nanoseconds = recorder.window.end - recorder.window.start;
        let seconds = nanoseconds.max(1) as f64 / SECOND as f64;
        let throughput = |ops: u64, latency: &Histogram<u64>| Throughput {
            ops,
            ops_per_second: (ops as f64 / seconds * 100.0).round() / 100.0,
            latency_us: Latency::of(latency),
        };
        let (mut ops, mut latency, mut operations) = (0, histogram(3), Vec::new());
        for (slot, timed) in plan.slots.iter().zip(&recorder.slots) {
            if slot.measured {
                ops += timed.completed;
                latency += &timed.latency;
            }
            let throughput = throughput(timed.completed, &timed.latency);
            operations.push(Operation {
                name: slot.name.clone(),
                in_total: slot.measured,
                throughput,
            });
        }
        let micros_per_op = |nanoseconds: f64| (nanoseconds / ops.max(1) as f64).round() / 1e3;
        let cpu_share = recorder.busiest_cpu as f64 / SECOND as f64 / seconds;
        let mut report = Self {
            workload: workload.name.clone(),
            settings: workload.settings(),
            seconds,
            total: throughput(ops, &latency),
            operations,
            errors: by_name(&recorder.errors),
            allowed_errors: by_name(&recorder.allowed_errors),
            disconnects: recorder.disconnects,
            watch_events: recorder.watch_events,
            unsent: recorder.unsent,
            generator: Generator {
                cpu_share,
                cpu_us_per_op: micros_per_op(recorder.total_cpu as f64),
                late_p99_us: micros_at(&recorder.lateness, 99.0),
                was_the_limit: cpu_share > BUSY_SHARE,
            },
            servers: usage.map(|usage| Servers {
                cpu_us_per_op: micros_per_op(usage.cpu.as_nanos() as f64),
                memory_mb: usage.memory_mb,
            }),
            warnings: Vec::new(),
            timeline: timeline(&recorder.timeline, nanoseconds.div_ceil(SECOND) as usize),
            percentiles: CURVE
                .map(|percentile| (percentile, micros_at(&latency, percentile)))
                .into(),
            headline: workload.headline,
            wrong_replies: recorder.wrong_replies,
        };
        report.warnings = report.find_warnings();
        report
    }

    fn find_warnings(&self) -> Vec<String> {
        let Generator {
            cpu_share,
            late_p99_us,
            was_the_limit,
            ..
        } = self.generator;
        let (busy, late) = (cpu_share * 100.0, units::duration(late_p99_us));
        let warnings = [
            (
                was_the_limit,
                format!(
                    "the generator was the limit: a thread used {busy:.0}% of a core; add --threads"
                ),
            ),
            (
                late_p99_us > self.total.latency_us.p99 / 2.0,
                format!(
                    "the generator sent late, by {late} at p99, which is over half of the p99 shown"
                ),
            ),
            (
                self.unsent > 0,
                format!(
                    "the rate was not reached: {} operations were never sent, so latency would keep growing",
                    self.unsent
                ),
            ),
            (
                self.disconnects > 0,
                format!("{} connections were lost", self.disconnects),
            ),
            (
                !self.errors.is_empty(),
                format!("errors: {}", listed(&self.errors)),
            ),
            (
                !self.wrong_replies.is_empty(),
                format!("wrong replies: {}", listed(&self.wrong_replies)),
            ),
        ];
        warnings
            .into_iter()
            .filter(|warning| warning.0)
            .map(|warning| warning.1)
            .collect()
    }

    pub(crate) fn warn(&self) {
        self.warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
    }

    /// Fails if the figures mean nothing.
    pub(crate) fn verify(&self) -> anyhow::Result<()> {
        let warnings = self.warnings.join("; ");
        anyhow::ensure!(
            self.wrong_replies.is_empty(),
            "the server answered wrongly ({warnings})"
        );
        anyhow::ensure!(self.total.ops > 0, "no operation succeeded ({warnings})");
        Ok(())
    }

    /// Adds this run to a record, as one round.
    pub(crate) fn add_to(&self, record: &mut Record) {
        record.benchmark.clone_from(&self.workload);
        record.settings.clone_from(&self.settings);
        record.percentiles.clone_from(&self.percentiles);
        let headline = match self.headline {
            Headline::Throughput => OPS_PER_SECOND,
            Headline::P50 => "p50_us",
            Headline::P99 => "p99_us",
        };
        record.headline = headline.to_owned();
        record.add(OPS_PER_SECOND, self.total.ops_per_second);
        record.add("p50_us", self.total.latency_us.p50);
        record.add("p99_us", self.total.latency_us.p99);
        record.add("errors", self.errors.values().sum::<u64>() as f64);
        if let Some(servers) = &self.servers {
            record.add("cpu_per_op_us", servers.cpu_us_per_op);
            record.add("memory_mb", servers.memory_mb);
        }
    }
}

fn by_name(counts: &BTreeMap<i32, u64>) -> BTreeMap<String, u64> {
    let name = |code| {
        ErrorCode::from_code(code).map_or(format!("code {code}"), |known| format!("{known:?}"))
    };
    counts
        .iter()
        .map(|(&code, &count)| (name(code), count))
        .collect()
}

fn listed(counts: &BTreeMap<impl fmt::Display, u64>) -> String {
    counts
        .iter()
        .map(|(name, count)| format!("{name} ×{count}"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn timeline(recorded: &[Second], seconds: usize) -> Vec<Moment> {
    let (mut latency, silent) = (histogram(2), Second::default());
    let moment = |second: usize| {
        let recorded = recorded.get(second).unwrap_or(&silent);
        latency.reset();
        recorded
            .latencies
            .iter()
            .for_each(|&(value, count)| latency.saturating_record_n(value, count));
        let [p50_us, p99_us, max_us] = [50.0, 99.0, 100.0].map(|it| micros_at(&latency, it));
        Moment {
            second,
            ops: latency.len(),
            errors: recorded.errors,
            p50_us,
            p99_us,
            max_us,
        }
    };
    (0..seconds).map(moment).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "{}: {}\n",
            self.workload,
            units::settings(&self.settings)
        )?;
        let names = self
            .operations
            .iter()
            .map(|operation| operation.name.chars().count());
        let width = names.fold("operation".len(), usize::max);
        let mut row = |name: &str, cells: &[String]| {
            let cells: String = cells.iter().map(|cell| format!("{cell:>10}")).collect();
            writeln!(out, "{}", format!("{name:width$}{cells}").trim_end())
        };
        row(
            "operation",
            &[
                "count", "rate", "p50", "p90", "p99", "p99.9", "p99.99", "max",
            ]
            .map(String::from),
        )?;
        let total = (self.operations.len() > 1).then_some(("total", &self.total));
        for (name, throughput) in self
            .operations
            .iter()
            .map(|it| (&*it.name, &it.throughput))
            .chain(total)
        {
            let Latency {
                p50,
                p90,
                p99,
                p99_9,
                p99_99,
                max,
                ..
            } = throughput.latency_us;
            let rates = [
                throughput.ops.to_string(),
                units::figure(OPS_PER_SECOND, throughput.ops_per_second),
            ];
            row(
                name,
                &[
                    &rates[..],
                    &[p50, p90, p99, p99_9, p99_99, max].map(units::duration),
                ]
                .concat(),
            )?;
        }
        row("", &[])?;
        row(
            "second",
            &["count", "errors", "p50", "p99", "max"].map(String::from),
        )?;
        for moment in &self.timeline {
            let counts = [moment.ops, moment.errors].map(|count| count.to_string());
            let times = [moment.p50_us, moment.p99_us, moment.max_us].map(units::duration);
            row(
                &(moment.second + 1).to_string(),
                &[&counts[..], &times].concat(),
            )?;
        }
        writeln!(out)?;
        if !self.allowed_errors.is_empty() {
            writeln!(out, "allowed errors: {}", listed(&self.allowed_errors))?;
        }
        if let Some(servers) = &self.servers {
            let (cpu, memory) = (units::duration(servers.cpu_us_per_op), servers.memory_mb);
            writeln!(
                out,
                "servers: {cpu} of CPU per operation; the largest has {memory:.0} MB resident"
            )?;
        }
        let (cpu, busy) = (
            units::duration(self.generator.cpu_us_per_op),
            self.generator.cpu_share * 100.0,
        );
        write!(
            out,
            "generator: {cpu} of CPU per operation; the busiest thread used {busy:.0}% of a core"
        )
    }
}
