//! The metrics in Prometheus's text format.

use zabra_tree::Identities;
use zabra_zab::{Distribution, Summary};

use super::http::{Request, Response};
use super::metrics::{self, Metric, Reading};
use super::sample::Sample;
use super::{Monitor, NOT_SERVING, SAMPLES_KEPT, strangers};

const QUANTILES: [f64; 3] = [0.5, 0.9, 0.99];

/// Serves the metrics port, which shows each asker the namespaces that it could read as a client.
pub(super) fn respond(monitor: &Monitor, request: &Request) -> Response {
    match request.path.as_str() {
        "/metrics" => page(
            monitor,
            strangers::at_metrics_port(&monitor.config, request),
        ),
        _ => Response::text(404, "Not found"),
    }
}

/// The metrics, with or without a quorum.
pub(super) fn page(monitor: &Monitor, asker: Option<Identities>) -> Response {
    // Held throughout, so that no reset falls between the two samples.
    let earlier = monitor.earlier.lock();
    match Sample::take(monitor).and_then(|sample| metrics::collect(monitor, &sample, asker)) {
        Some(metrics) => Response::new(
            200,
            "text/plain; version=0.0.4; charset=utf-8",
            render(
                metrics,
                earlier.front().filter(|_| earlier.len() == SAMPLES_KEPT),
            ),
        ),
        None => Response::text(503, NOT_SERVING),
    }
}

fn render(metrics: Vec<Metric>, earlier: Option<&Sample>) -> String {
    let (mut text, mut family) = (String::new(), "");
    for Metric { name, key, reading } in metrics {
        // No znode's name has a line break, the only other character that needs escaping.
        let key = key.map(|key| key.replace('\\', "\\\\").replace('"', "\\\""));
        let labels = key.map_or(String::new(), |key| format!("{{key=\"{key}\"}}"));
        let totals = |series: Summary, unit: u64| {
            let (count, sum) = (series.count, series.sum as f64 / unit as f64);
            format!("{name}_count{labels} {count}\n{name}_sum{labels} {sum}\n")
        };
        let (kind, lines) = match reading {
            Reading::Gauge(value) => ("gauge", format!("{name}{labels} {value}\n")),
            Reading::Counter(value) => ("counter", format!("{name}{labels} {value}\n")),
            Reading::Summary(series) => ("summary", totals(series, 1)),
            Reading::Durations(series, unit) => (
                "summary",
                quantiles(name, &series, unit, earlier) + &totals(series.summary(), unit),
            ),
        };
        if name != family {
            family = name;
            text += &format!("# TYPE {name} {kind}\n");
        }
        text += &lines;
    }
    text
}

/// The quantiles of what a series has gained since `earlier`.
fn quantiles(name: &str, series: &Distribution, unit: u64, earlier: Option<&Sample>) -> String {
    let before = earlier.and_then(|sample| metrics::durations(sample).find(|it| it.0 == name));
    let values = series.quantiles(QUANTILES, before.map(|it| it.1));
    let line = |(index, share): (usize, f64)| {
        let value = values.map_or(f64::NAN, |values| values[index] as f64 / unit as f64);
        format!("{name}{{quantile=\"{share}\"}} {value}\n")
    };
    QUANTILES.into_iter().enumerate().map(line).collect()
}
