//! A series of durations, with its percentiles.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::Summary;

/// Longer durations count as this in percentiles.
const HIGHEST_MICROS: u64 = 3_600_000_000;

/// A series of microseconds. A value that repeats the one before costs only an increment, and the
/// requests of one batch mostly share theirs. Percentiles are at most a sixteenth too high.
#[derive(Clone, Debug)]
pub struct Distribution {
    /// The latest value, and how many of it the other fields have yet to take.
    run: (u64, u64),
    summary: Summary,
    histogram: Histogram<u64>,
}

impl Default for Distribution {
    fn default() -> Distribution {
        Distribution {
            run: (0, 0),
            summary: Summary::default(),
            histogram: Histogram::new_with_max(HIGHEST_MICROS, 1).expect("the bounds are valid"),
        }
    }
}

impl Distribution {
    /// Adds a value.
    #[inline]
    pub fn record(&mut self, micros: u64) {
        self.record_many(micros, 1);
    }

    /// Adds a value `count` times.
    #[inline]
    pub fn record_many(&mut self, micros: u64, count: u64) {
        if micros != self.run.0 {
            self.end_run();
            self.run.0 = micros;
        }
        self.run.1 += count;
    }

    /// Adds a duration.
    pub fn record_micros(&mut self, elapsed: Duration) {
        self.record(elapsed.as_micros() as u64);
    }

    /// Adds the time between two readings of wall clocks, which may disagree.
    pub(crate) fn record_between(&mut self, from_ms: i64, to_ms: i64) {
        let micros = to_ms.saturating_sub(from_ms).saturating_mul(1000);
        self.record(micros.clamp(0, HIGHEST_MICROS as i64) as u64);
    }

    fn end_run(&mut self) {
        if self.run.1 > 0 {
            self.summary = self.summary();
            self.histogram.saturating_record_n(self.run.0, self.run.1);
            self.run.1 = 0;
        }
    }

    /// The count, sum and extremes.
    pub fn summary(&self) -> Summary {
        let (mut summary, (value, count)) = (self.summary, self.run);
        if count > 0 {
            summary.record(value);
            summary.count += count - 1;
            summary.sum += value * (count - 1);
        }
        summary
    }

    /// For each share, the value that so many of the series do not exceed. Only what was added
    /// since `earlier`, a former state of this series, counts. `None` if that is nothing.
    pub fn quantiles<const N: usize>(
        &self,
        shares: [f64; N],
        earlier: Option<&Distribution>,
    ) -> Option<[u64; N]> {
        let ended = |series: &Distribution| {
            let mut series = series.clone();
            series.end_run();
            series.histogram
        };
        let mut histogram = ended(self);
        if let Some(earlier) = earlier {
            histogram.subtract(ended(earlier)).ok()?;
        }
        let at = |share| histogram.value_at_quantile(share).min(self.summary().max);
        (!histogram.is_empty()).then(|| shares.map(at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_count_in_full_and_percentiles_are_close() {
        let mut series = Distribution::default();
        assert_eq!(series.quantiles([0.5], None), None);
        (1..=1000).for_each(|value| series.record_many(value, 2));
        let earlier = series.clone();
        let summary = series.summary();
        assert_eq!((summary.count, summary.sum), (2000, 1_001_000));
        assert_eq!((summary.min, summary.max), (1, 1000));
        assert_eq!(
            series.quantiles([0.5, 0.9, 1.0], None),
            Some([511, 927, 1000])
        );
        assert_eq!(series.quantiles([0.5], Some(&earlier)), None);
        series.record(7);
        assert_eq!(series.quantiles([0.99], Some(&earlier)), Some([7]));
    }
}
