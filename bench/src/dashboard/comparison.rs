//! The newest `compare`, as bars.

use super::{Palette, card, escape};
use crate::compare::ratio::{Ratio, by_benchmark};
use crate::tracking::history::Record;
use crate::tracking::statistics::extremes;
use crate::units;

pub(super) fn cards(records: &[&Record], palette: &Palette) -> String {
    let compared = || records.iter().copied().filter(|record| record.compared);
    let newest = compared().map(|record| record.origin.time).max();
    let groups = by_benchmark(compared().filter(|record| Some(record.origin.time) == newest));
    groups.iter().map(|group| bars(group, palette)).collect()
}

fn bars(records: &[&Record], palette: &Palette) -> String {
    let metric = &records[0].headline;
    let values = || {
        records
            .iter()
            .filter_map(|record| Some((&record.system, record.value(metric)?)))
    };
    let (_, longest) = extremes(values().map(|(_, value)| value));
    let mut rows = String::new();
    for (system, value) in values() {
        rows += &format!(
            r#"<span>{}</span><div><i class="{}" style="width:{:.1}%"></i></div><b>{}</b>"#,
            escape(system),
            palette.class(system),
            100.0 * value / longest.max(f64::MIN_POSITIVE),
            units::figure(metric, value),
        );
    }
    let badge = Ratio::of(records, metric).map_or_else(String::new, |ratio| {
        let class = if ratio.median >= 1.0 {
            "better"
        } else {
            "worse"
        };
        format!(r#"<span class="badge {class}">{ratio}</span>"#)
    });
    card(
        &records[0].benchmark,
        &units::label(metric),
        &badge,
        &format!(r#"<div class="bars">{rows}</div>"#),
    )
}
