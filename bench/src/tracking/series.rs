//! Groups records into comparable series, and judges a run against the ones before it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::history::Record;
use super::statistics::{change_points, mean, median, noise, standard_error};
use crate::units;

/// The name of the build that `compare` measured beside the one to be judged.
pub(crate) const BASELINE_SYSTEM: &str = "baseline";
/// Fewer earlier runs or paired rounds than this say too little about the noise.
pub(crate) const SHORTEST_BASELINE: usize = 5;
const LONGEST_BASELINE: usize = 20;

/// One metric of one benchmark, from runs with the same host, system and settings.
pub(crate) struct Series<'a> {
    pub(crate) metric: &'a str,
    /// Oldest first; never empty.
    pub(crate) records: Vec<&'a Record>,
    /// The logarithm of each record's value: benchmark noise grows with the value.
    logarithms: Vec<f64>,
}

/// A stretch of runs without a change.
pub(crate) struct Level {
    pub(crate) runs: Range<usize>,
    pub(crate) value: f64,
    /// The standard deviation of the runs' logarithms, which is about their relative noise.
    pub(crate) noise: f64,
}

/// How strict a judgement is.
#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct Strictness {
    /// How many standard deviations of the series' noise a change must exceed
    #[arg(long, default_value_t = Self::default().sigmas, value_parser = crate::arguments::positive)]
    sigmas: f64,
    /// The smallest change that counts, however quiet the series
    #[arg(long, value_name = "PERCENT", default_value_t = Self::default().min_change)]
    #[arg(value_parser = crate::arguments::positive)]
    min_change: f64,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Verdict {
    Regression,
    Improvement,
    Unchanged,
}

/// The newest run against its baseline.
pub(crate) struct Judgement {
    pub(crate) baseline: f64,
    /// Whether the baseline was measured beside the run, instead of before it.
    pub(crate) paired: bool,
    /// The relative change of the value, whichever direction is better.
    pub(crate) change: f64,
    /// The relative change, in the direction taken, that noise can explain.
    pub(crate) tolerance: f64,
    pub(crate) verdict: Verdict,
}

/// Every series in the records: of their headlines, or of all their metrics.
pub(crate) fn group<'a>(records: &[&'a Record], all_metrics: bool) -> Vec<Series<'a>> {
    let mut groups = BTreeMap::new();
    for &record in records {
        let settings = serde_json::json!(record.settings).to_string();
        for (metric, rounds) in &record.metrics {
            if all_metrics || *metric == record.headline {
                let host = &record.origin.host;
                let key = (
                    host,
                    &record.benchmark,
                    &record.system,
                    settings.clone(),
                    metric,
                );
                let series = groups.entry(key).or_insert_with(|| Series {
                    metric,
                    records: Vec::new(),
                    logarithms: Vec::new(),
                });
                series.records.push(record);
                series.logarithms.push(logarithm(median(rounds)));
            }
        }
    }
    groups.into_values().collect()
}

/// Zero has no logarithm, and counts such as disconnects are often zero.
const ZERO_OFFSET: f64 = 1e-6;

fn logarithm(value: f64) -> f64 {
    (value + ZERO_OFFSET).ln()
}

fn from_logarithm(logarithm: f64) -> f64 {
    let value = logarithm.exp() - ZERO_OFFSET;
    if value < ZERO_OFFSET { 0.0 } else { value }
}

impl Series<'_> {
    pub(crate) fn newest(&self) -> &Record {
        self.records[self.records.len() - 1]
    }

    pub(crate) fn value(&self, run: usize) -> f64 {
        from_logarithm(self.logarithms[run])
    }

    pub(crate) fn newest_value(&self) -> f64 {
        self.value(self.records.len() - 1)
    }

    /// The settings, as people write them.
    pub(crate) fn settings(&self) -> String {
        units::settings(&self.newest().settings)
    }

    /// The levels of the first `runs` runs, of which there must be at least one.
    pub(crate) fn levels(&self, runs: usize) -> Vec<Level> {
        let bounds = [vec![0], change_points(&self.logarithms[..runs]), vec![runs]].concat();
        bounds
            .windows(2)
            .map(|pair| self.level(pair[0]..pair[1]))
            .collect()
    }

    fn level(&self, runs: Range<usize>) -> Level {
        let logarithms = &self.logarithms[runs.clone()];
        Level {
            runs,
            value: from_logarithm(median(logarithms)),
            noise: noise(logarithms),
        }
    }

    /// Judges the newest run, unless too few came before it.
    pub(crate) fn judge(&self, strictness: Strictness) -> Option<Judgement> {
        let newest = self.records.len() - 1;
        if newest < SHORTEST_BASELINE {
            return None;
        }
        let baseline = self.baseline(newest);
        let runs = baseline.runs.len();
        let step = self.logarithms[newest] - logarithm(baseline.value);
        // The baseline's centre is uncertain too.
        let error = baseline.noise * (1.0 + 1.0 / runs as f64).sqrt();
        Some(self.weigh(step, error, runs, strictness))
    }

    /// Judges the newest run round by round against a build that took turns with it, which
    /// cancels the drift of the host. Needs enough rounds, and the same number of each.
    pub(crate) fn judge_beside(&self, other: &Record, strictness: Strictness) -> Option<Judgement> {
        let (ours, theirs) = (
            &self.newest().metrics[self.metric],
            other.metrics.get(self.metric)?,
        );
        if ours.len() != theirs.len() || ours.len() < SHORTEST_BASELINE {
            return None;
        }
        let steps: Vec<f64> = ours
            .iter()
            .zip(theirs)
            .map(|(&ours, &theirs)| logarithm(ours) - logarithm(theirs))
            .collect();
        let judgement = self.weigh(
            mean(&steps),
            standard_error(&steps),
            steps.len(),
            strictness,
        );
        Some(Judgement {
            baseline: median(theirs),
            paired: true,
            ..judgement
        })
    }

    /// Weighs a step between logarithms against its standard error, estimated from `samples`.
    fn weigh(&self, step: f64, error: f64, samples: usize, strictness: Strictness) -> Judgement {
        // An error estimated from few samples is often too small.
        let widening = 1.0 + 1.0 / (samples - 1) as f64;
        let limit =
            (strictness.sigmas * error * widening).max((strictness.min_change / 100.0).ln_1p());
        let verdict = if step.abs() <= limit {
            Verdict::Unchanged
        } else if (step > 0.0) == units::higher_is_better(self.metric) {
            Verdict::Improvement
        } else {
            Verdict::Regression
        };
        Judgement {
            baseline: from_logarithm(logarithm(self.newest_value()) - step),
            paired: false,
            change: step.exp_m1(),
            tolerance: limit.copysign(step).exp_m1().abs(),
            verdict,
        }
    }

    /// The latest level before run `end`. While it is young it borrows the previous one's noise.
    fn baseline(&self, end: usize) -> Level {
        let mut levels = self.levels(end).into_iter().rev();
        let start = levels.next().map_or(0, |level| level.runs.start);
        let mut baseline = self.level(start.max(end.saturating_sub(LONGEST_BASELINE))..end);
        if let Some(previous) = levels
            .next()
            .filter(|_| baseline.runs.len() < SHORTEST_BASELINE)
        {
            baseline.noise = baseline.noise.max(previous.noise);
        }
        baseline
    }
}

impl Default for Strictness {
    fn default() -> Self {
        Self {
            sigmas: 3.0,
            min_change: 5.0,
        }
    }
}
