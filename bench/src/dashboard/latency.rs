//! Latency by percentile and against rate.

use std::collections::BTreeMap;

use super::chart::{Axis, Chart};
use super::{Palette, card, escape};
use crate::tracking::history::Record;
use crate::tracking::series;
use crate::units;

pub(super) fn percentile_cards(records: &[&Record], palette: &Palette) -> String {
    cards(
        records,
        palette,
        |record| !record.percentiles.is_empty(),
        percentile_chart,
    )
}

pub(super) fn sweep_cards(records: &[&Record], palette: &Palette) -> String {
    cards(
        records,
        palette,
        |record| !record.sweep.is_empty(),
        sweep_chart,
    )
}

/// One card per benchmark and settings, drawn from each system's newest record that has data.
fn cards(
    records: &[&Record],
    palette: &Palette,
    has_data: fn(&Record) -> bool,
    draw: fn(&[&Record], &Palette) -> String,
) -> String {
    let records: Vec<&Record> = records.iter().copied().filter(|it| has_data(it)).collect();
    let all = series::group(&records, false);
    let mut groups: BTreeMap<_, Vec<&Record>> = BTreeMap::new();
    for series in &all {
        let newest = series.newest();
        groups
            .entry((&newest.benchmark, series.settings()))
            .or_default()
            .push(newest);
    }
    let mut html = String::new();
    for ((benchmark, settings), records) in groups {
        let key = |record: &&Record| {
            format!(
                r#"<span><i class="{}"></i>{}</span>"#,
                palette.class(&record.system),
                escape(&record.system)
            )
        };
        let legend: String = records.iter().map(key).collect();
        let body = format!(
            "{}<footer>{}</footer>",
            draw(&records, palette),
            escape(&settings)
        );
        html += &card(
            benchmark,
            "",
            &format!(r#"<div class="legend">{legend}</div>"#),
            &body,
        );
    }
    html
}

/// Spreads the tail: 90 is 1, 99 is 2, 99.9 is 3.
fn nines(percentile: f64) -> f64 {
    -(1.0 - percentile / 100.0).max(1e-6).log10()
}

fn percentile_chart(records: &[&Record], palette: &Palette) -> String {
    let latencies = records
        .iter()
        .flat_map(|record| &record.percentiles)
        .map(|point| point.1);
    let across = Axis::linear([nines(50.0), nines(99.99)], 0.02);
    let mut chart = Chart::new(across, Axis::logarithmic(latencies), units::duration);
    for percentile in [50.0, 90.0, 99.0, 99.9, 99.99] {
        chart.x_label(nines(percentile), "middle", &format!("p{percentile}"));
    }
    for record in records {
        let class = palette.class(&record.system);
        chart.line(
            &class,
            record
                .percentiles
                .iter()
                .map(|point| (nines(point.0), point.1)),
        );
        for &(percentile, latency) in &record.percentiles {
            let hint = format!(
                "{} p{percentile}: {}",
                record.system,
                units::duration(latency)
            );
            chart.dot(&class, (nines(percentile), latency), &hint);
        }
    }
    chart.finish("Latency by percentile")
}

fn sweep_chart(records: &[&Record], palette: &Palette) -> String {
    let points = || records.iter().flat_map(|record| &record.sweep);
    let rates = Axis::logarithmic(points().map(|point| point.rate));
    let latencies = Axis::logarithmic(points().flat_map(|point| [point.p50_us, point.p99_us]));
    let mut chart = Chart::new(rates, latencies, units::duration);
    for rate in rates.ticks() {
        chart.x_label(rate, "middle", &format!("{}/s", units::count(rate)));
    }
    for record in records {
        let class = palette.class(&record.system);
        chart.line(
            &format!("{class} dashed"),
            record.sweep.iter().map(|it| (it.rate, it.p50_us)),
        );
        chart.line(&class, record.sweep.iter().map(|it| (it.rate, it.p99_us)));
        for point in &record.sweep {
            let (rate, p99) = (units::count(point.rate), units::duration(point.p99_us));
            let class = if point.held {
                class.clone()
            } else {
                format!("{class} hollow")
            };
            chart.dot(
                &class,
                (point.rate, point.p99_us),
                &format!("{} at {rate}/s: p99 {p99}", record.system),
            );
        }
    }
    chart.finish("Latency against rate")
}
