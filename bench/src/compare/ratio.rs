//! How Zabra stands against the best other system.

use crate::tracking::history::Record;
use crate::tracking::statistics::extremes;
use crate::units;

/// The system that ratios are about.
pub(crate) const SUBJECT: &str = "zabra";

/// How many times better Zabra is, from the medians and from single rounds.
#[derive(Debug, PartialEq, serde::Serialize)]
pub(crate) struct Ratio {
    pub(crate) median: f64,
    pub(crate) lowest: f64,
    pub(crate) highest: f64,
}

impl Ratio {
    /// Compares one benchmark's records. Needs Zabra and a rival, both above zero.
    pub(crate) fn of(records: &[&Record], metric: &str) -> Option<Self> {
        let ours = records.iter().find(|record| record.system == SUBJECT)?;
        let our_value = ours.value(metric)?;
        let (median, rival) = records
            .iter()
            .filter(|record| record.system != SUBJECT)
            .filter_map(|rival| {
                Some((
                    units::advantage(metric, our_value, rival.value(metric)?),
                    rival,
                ))
            })
            .min_by(|left, right| left.0.total_cmp(&right.0))?;
        // Rounds pair up by time. A system with fewer rounds lends its own again.
        let (our_rounds, their_rounds) = (&ours.metrics[metric], &rival.metrics[metric]);
        let pairs = our_rounds.iter().cycle().zip(their_rounds.iter().cycle());
        let pairs = pairs.take(our_rounds.len().max(their_rounds.len()));
        let (lowest, highest) =
            extremes(pairs.map(|(&ours, &theirs)| units::advantage(metric, ours, theirs)));
        median.is_normal().then_some(Self {
            median,
            lowest,
            highest,
        })
    }
}

impl std::fmt::Display for Ratio {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [median, lowest, highest] =
            [self.median, self.lowest, self.highest].map(units::significant);
        if lowest == highest {
            write!(formatter, "{median}×")
        } else {
            write!(formatter, "{median}× ({lowest}–{highest})")
        }
    }
}

/// Groups records by benchmark, in the order of first appearance.
pub(crate) fn by_benchmark<'a>(
    records: impl IntoIterator<Item = &'a Record>,
) -> Vec<Vec<&'a Record>> {
    let mut groups: Vec<Vec<&Record>> = Vec::new();
    for record in records {
        match groups
            .iter_mut()
            .find(|group| group[0].benchmark == record.benchmark)
        {
            Some(group) => group.push(record),
            None => groups.push(vec![record]),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(system: &str, rounds: &[f64]) -> Record {
        let metrics = ["ops_per_second", "p99_us"].map(|name| (name.to_owned(), rounds.to_vec()));
        Record {
            system: system.to_owned(),
            metrics: metrics.into(),
            ..Record::default()
        }
    }

    #[test]
    fn the_rival_is_whichever_zookeeper_did_better_on_the_metric() {
        let records = [
            record("zabra", &[80.0, 100.0, 120.0]),
            record("stock", &[10.0, 10.0, 10.0]),
            record("tuned", &[20.0, 20.0, 40.0]),
        ];
        let records: Vec<&Record> = records.iter().collect();
        let rate = Ratio::of(&records, "ops_per_second");
        assert_eq!(
            rate,
            Some(Ratio {
                median: 5.0,
                lowest: 3.0,
                highest: 5.0
            })
        );
        assert_eq!(Ratio::of(&records, "p99_us").unwrap().median, 0.1);
        assert_eq!(Ratio::of(&records[..1], "p99_us"), None);
    }
}
