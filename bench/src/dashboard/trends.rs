//! A trend per series, with its noise band and change points.

use super::chart::{Axis, Chart};
use super::{card, escape};
use crate::tracking::history::Record;
use crate::tracking::series::{self, Level, Series, Strictness, Verdict};
use crate::units;

/// The band's half-width, in standard deviations.
const BAND_SIGMAS: f64 = 2.0;
/// Older runs still count in the statistics, but are not drawn.
const MOST_DRAWN: usize = 200;

/// One card per series that has more than one run, biggest movers first.
pub(super) fn cards(records: &[&Record], all_metrics: bool) -> String {
    let mut all = series::group(records, all_metrics);
    // Lone runs make no trend, but are better than an empty page.
    if all.iter().any(|series| series.records.len() > 1) {
        all.retain(|series| series.records.len() > 1);
    }
    let mut trends: Vec<Trend> = all.into_iter().map(Trend::new).collect();
    let size = |trend: &Trend| trend.movement.map_or(0.0, |change| change.ln_1p().abs());
    trends.sort_by(|left, right| size(right).total_cmp(&size(left)));
    trends.iter().map(Trend::card).collect()
}

struct Trend<'a> {
    series: Series<'a>,
    levels: Vec<Level>,
    /// The latest change beyond noise: of the newest run, or else between the last two levels.
    movement: Option<f64>,
}

impl<'a> Trend<'a> {
    fn new(series: Series<'a>) -> Self {
        let levels = series.levels(series.records.len());
        let newest = series.judge(Strictness::default());
        let movement = match (newest, &levels[..]) {
            (Some(newest), _) if newest.verdict != Verdict::Unchanged => Some(newest.change),
            (_, [.., before, after]) => Some(step(before, after)),
            _ => None,
        };
        Self {
            series,
            levels,
            movement,
        }
    }

    fn class(&self, change: f64) -> &'static str {
        if (change > 0.0) == units::higher_is_better(self.series.metric) {
            "better"
        } else {
            "worse"
        }
    }

    fn card(&self) -> String {
        let (series, record) = (&self.series, self.series.newest());
        let badge = match self.movement {
            Some(change) => format!(
                r#"<span class="badge {}">{}</span>"#,
                self.class(change),
                percent(change)
            ),
            None if series.records.len() > series::SHORTEST_BASELINE => {
                r#"<span class="badge">steady</span>"#.to_owned()
            }
            None => r#"<span class="badge">new</span>"#.to_owned(),
        };
        let value = units::figure(series.metric, series.newest_value());
        card(
            &record.benchmark,
            &format!("{} · {}", record.system, units::label(series.metric)),
            &format!(r#"<span class="value">{value}</span>{badge}"#),
            &format!(
                "{}<footer>{}</footer>",
                self.chart(),
                escape(&series.settings())
            ),
        )
    }

    fn chart(&self) -> String {
        let series = &self.series;
        let runs = series.records.len().saturating_sub(MOST_DRAWN)..series.records.len();
        let levels = &self.levels[self.levels.partition_point(|it| it.runs.end <= runs.start)..];
        let point = |run: usize| (run as f64, series.value(run));
        let edge = |run: usize| run as f64 - 0.5;
        let band_edges = levels
            .iter()
            .flat_map(|level| <[f64; 2]>::from(band(level)));
        let heights = runs.clone().map(|run| series.value(run)).chain(band_edges);
        let mut chart = Chart::new(
            Axis::linear([edge(runs.start), edge(runs.end)], 0.0),
            Axis::linear(heights, 0.2),
            |tick| units::figure(series.metric, tick),
        );
        for level in levels {
            let (left, right) = (edge(level.runs.start), edge(level.runs.end));
            chart.band((left, right), band(level));
            chart.line("level", [(left, level.value), (right, level.value)]);
        }
        for pair in levels.windows(2) {
            let change = step(&pair[0], &pair[1]);
            let commit = shortened(&series.records[pair[1].runs.start].origin.commit);
            let caption = format!("{} at {commit}", percent(change));
            chart.marker(self.class(change), edge(pair[1].runs.start), &caption);
        }
        chart.line("colour-0 thin", runs.clone().map(point));
        for run in runs.clone() {
            let origin = &series.records[run].origin;
            let value = units::figure(series.metric, series.value(run));
            chart.dot(
                "colour-0",
                point(run),
                &format!("{value} at {}, {:.0}", origin.commit, origin.time),
            );
        }
        let date = |run: usize| {
            series.records[run]
                .origin
                .time
                .strftime("%b %d %H:%M")
                .to_string()
        };
        chart.x_label(edge(runs.start), "start", &date(runs.start));
        chart.x_label(edge(runs.end), "end", &date(runs.end - 1));
        chart.finish(&format!("Trend of {}", series.newest().benchmark))
    }
}

fn band(level: &Level) -> (f64, f64) {
    let width = (BAND_SIGMAS * level.noise).exp();
    (level.value / width, level.value * width)
}

fn step(before: &Level, after: &Level) -> f64 {
    after.value / before.value - 1.0
}

fn percent(change: f64) -> String {
    if change > 100.0 {
        "over 100×".to_owned()
    } else {
        format!("{:+.0}%", change * 100.0)
    }
}

fn shortened(commit: &str) -> String {
    commit.chars().take(12).collect()
}
