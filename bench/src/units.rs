//! Metric names carry their unit as a suffix; this reads it and prints figures for people.

/// The headline of a closed-loop run.
pub(crate) const OPS_PER_SECOND: &str = "ops_per_second";

/// Rates are better high; times and sizes are better low.
pub(crate) fn higher_is_better(metric: &str) -> bool {
    metric.ends_with("_per_second")
}

/// How many times better `value` is than `reference`: above 1 is a gain for any metric.
pub(crate) fn advantage(metric: &str, value: f64, reference: f64) -> f64 {
    if higher_is_better(metric) {
        value / reference
    } else {
        reference / value
    }
}

/// The metric's name without its unit, in words.
pub(crate) fn label(metric: &str) -> String {
    let name = match metric.rsplit_once('_') {
        Some((name, "ns" | "us" | "ms" | "mb")) => name,
        _ => metric,
    };
    name.replace('_', " ")
}

/// A value with the unit that its metric names.
pub(crate) fn figure(metric: &str, value: f64) -> String {
    match metric.rsplit('_').next() {
        Some("ns") => duration(value / 1e3),
        Some("us") => duration(value),
        Some("ms") => duration(value * 1e3),
        Some("mb") => format!("{} MB", significant(value)),
        Some("second") => format!("{}/s", count(value)),
        _ => count(value),
    }
}

/// A time given in microseconds, in the unit that suits it.
pub(crate) fn duration(micros: f64) -> String {
    match micros {
        0.0 => "0".to_owned(),
        ..1.0 => format!("{} ns", significant(micros * 1e3)),
        ..1e3 => format!("{} µs", significant(micros)),
        ..1e6 => format!("{} ms", significant(micros / 1e3)),
        _ => format!("{} s", significant(micros / 1e6)),
    }
}

/// A count, shortened with k or M.
pub(crate) fn count(value: f64) -> String {
    match value {
        ..1e3 => significant(value),
        ..1e6 => format!("{}k", significant(value / 1e3)),
        _ => format!("{}M", significant(value / 1e6)),
    }
}

/// Three significant digits, without trailing zeros.
pub(crate) fn significant(value: f64) -> String {
    let decimals = match value.abs() {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => return format!("{value:.0}"),
    };
    format!("{value:.decimals$}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

/// Settings as people write them.
pub(crate) fn settings(settings: &crate::tracking::history::Settings) -> String {
    let pairs = settings
        .iter()
        .map(|(name, value)| format!("{name}={value}").replace('"', ""));
    pairs.collect::<Vec<_>>().join(" ")
}

/// Users' text made inert for a Markdown table cell.
pub(crate) fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\`*_[]<>|#@&!~$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() {
            ' '
        } else {
            character
        });
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_take_the_unit_of_their_metric() {
        assert_eq!(figure("ops_per_second", 1_234_567.0), "1.23M/s");
        assert_eq!(figure("p99_us", 20_900.0), "20.9 ms");
        assert_eq!(figure("time_ns", 100.0), "100 ns");
        assert_eq!(figure("pause_ms", 10_400.0), "10.4 s");
        assert_eq!(figure("memory_mb", 20.0), "20 MB");
        assert_eq!(figure("disconnects", 0.0), "0");
    }

    #[test]
    fn markdown_cannot_break_out_of_a_cell() {
        assert_eq!(markdown("a|<b>\n@x"), r"a\|\<b\> \@x");
    }
}
