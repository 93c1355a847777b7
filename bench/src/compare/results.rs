//! Collects a comparison's rounds, and prints them as they come and as tables.

use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use super::ratio::{Ratio, by_benchmark};
use crate::interrupt;
use crate::systems::System;
use crate::tracking::history::{Record, this_host};
use crate::units::{self, markdown};

/// Metrics that get a table of their own, beside the headlines.
const DETAILS: [(&str, &[&str]); 3] = [
    (
        "Server CPU per operation, all servers together",
        &["cpu_per_op_us"],
    ),
    ("Resident memory of the largest server", &["memory_mb"]),
    (
        "Seen by clients",
        &[
            "p99_us",
            "bystander_pause_ms",
            "disconnects",
            "failed_writes",
            "errors",
        ],
    ),
];

pub(super) struct Results {
    pub(super) records: Vec<Record>,
    pub(super) failures: Vec<String>,
    started: Instant,
}

impl Results {
    pub(super) fn new() -> Self {
        Self {
            records: Vec::new(),
            failures: Vec::new(),
            started: Instant::now(),
        }
    }

    /// A line of progress.
    pub(super) fn say(&self, text: &str) {
        let seconds = self.started.elapsed().as_secs();
        eprintln!("{:2}:{:02}  {text}", seconds / 60, seconds % 60);
    }

    pub(super) fn note_failure(&mut self, part: &str, outcome: Result<()>) {
        if let Some(error) = outcome.err().filter(|_| !interrupt::requested()) {
            let failure = format!("{part}: {error:#}");
            self.say(&failure);
            self.failures.push(failure);
        }
    }

    /// Lets `add` put one more round in a benchmark's record, and prints that round.
    pub(super) fn add_round(
        &mut self,
        system: System,
        benchmark: &str,
        add: impl FnOnce(&mut Record),
    ) {
        let (system, benchmark) = (system.name().to_owned(), benchmark.to_owned());
        let known = self
            .records
            .iter()
            .position(|it| it.system == system && it.benchmark == benchmark);
        let index = known.unwrap_or_else(|| {
            self.records.push(Record {
                system,
                benchmark,
                compared: true,
                ..Record::default()
            });
            self.records.len() - 1
        });
        add(&mut self.records[index]);
        let record = &self.records[index];
        let latest = |metric: &String| record.metrics[metric][record.metrics[metric].len() - 1];
        let others = record
            .metrics
            .keys()
            .filter(|&it| *it != record.headline && latest(it) > 0.0);
        let others: String = others
            .map(|it| format!("  {} {}", units::label(it), units::figure(it, latest(it))))
            .collect();
        let headline = units::figure(&record.headline, latest(&record.headline));
        self.say(&format!(
            "{:23} {:16} {headline:>9} {others}",
            record.benchmark, record.system
        ));
    }

    /// Each benchmark's rounds and ratio, for programs.
    pub(super) fn summaries(&self) -> Vec<serde_json::Value> {
        let summary = |records: Vec<&Record>| {
            let Record {
                benchmark,
                headline,
                settings,
                ..
            } = records[0];
            let systems = records
                .iter()
                .map(|record| (record.system.clone(), json!(record.metrics)));
            let (systems, ratio) = (
                serde_json::Map::from_iter(systems),
                Ratio::of(&records, headline),
            );
            json!({ "benchmark": benchmark, "settings": settings, "headline": headline, "systems": systems, "ratio": ratio })
        };
        by_benchmark(&self.records)
            .into_iter()
            .map(summary)
            .collect()
    }

    pub(super) fn markdown(&self, systems: &[System]) -> String {
        let groups = by_benchmark(&self.records);
        let headlines = groups
            .iter()
            .map(|group| row(group, &group[0].headline, systems));
        let title = format!(
            "Medians on {}. Ratios are against the best other system, with the range of single rounds",
            markdown(&this_host())
        );
        let mut text = table(&title, systems, &headlines.collect::<String>());
        for (title, metrics) in DETAILS {
            let mut rows = String::new();
            for (metric, group) in metrics
                .iter()
                .flat_map(|metric| groups.iter().map(move |it| (*metric, it)))
            {
                let occurs = group
                    .iter()
                    .flat_map(|it| it.metrics.get(metric))
                    .flatten()
                    .any(|value| *value > 0.0);
                let shown = occurs || (metric != "errors" && group[0].metrics.contains_key(metric));
                if shown && metric != group[0].headline {
                    rows += &row(group, metric, systems);
                }
            }
            text += &table(title, systems, &rows);
        }
        text
    }
}

fn table(title: &str, systems: &[System], rows: &str) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let names: String = systems
        .iter()
        .map(|system| format!(" {} |", system.name()))
        .collect();
    let rules = "--:|".repeat(systems.len() + 1);
    format!(
        "\n{title}:\n\n| Benchmark | Metric |{names} Zabra is better by |\n|---|---|{rules}\n{rows}"
    )
}

fn row(records: &[&Record], metric: &str, systems: &[System]) -> String {
    let cell = |system: &System| {
        let value = records
            .iter()
            .find(|it| it.system == system.name())
            .and_then(|it| it.value(metric));
        format!(
            " {} |",
            value.map_or_else(String::new, |value| units::figure(metric, value))
        )
    };
    let cells: String = systems.iter().map(cell).collect();
    let ratio = Ratio::of(records, metric).map_or_else(String::new, |ratio| ratio.to_string());
    format!(
        "| {} | {} |{cells} {ratio} |\n",
        markdown(&records[0].benchmark),
        units::label(metric)
    )
}
