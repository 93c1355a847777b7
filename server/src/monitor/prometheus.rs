//! The metrics in Prometheus's text format.

use super::http::{Request, Response};
use super::metrics::{self, Metric, Reading};
use super::sample::Sample;
use super::{Monitor, NOT_SERVING};

/// Serves `/metrics`, with or without a quorum.
pub(super) fn respond(monitor: &Monitor, request: &Request) -> Response {
    if request.path != "/metrics" {
        return Response::text(404, "Not found");
    }
    match Sample::take(monitor) {
        Some(sample) => Response {
            status: 200,
            content_type: "text/plain; version=0.0.4; charset=utf-8",
            body: render(metrics::collect(&sample)),
        },
        None => Response::text(503, NOT_SERVING),
    }
}

fn render(metrics: Vec<Metric>) -> String {
    let (mut text, mut family) = (String::new(), "");
    for Metric { name, key, reading } in metrics {
        let labels = key.map_or(String::new(), |key| format!("{{key=\"{key}\"}}"));
        let (kind, lines) = match reading {
            Reading::Gauge(value) => ("gauge", format!("{name}{labels} {value}\n")),
            Reading::Counter(value) => ("counter", format!("{name}{labels} {value}\n")),
            Reading::Summary(series, unit) => {
                let (count, sum) = (series.count, series.sum as f64 / unit as f64);
                (
                    "summary",
                    format!("{name}_count{labels} {count}\n{name}_sum{labels} {sum}\n"),
                )
            }
        };
        if name != family {
            family = name;
            text += &format!("# TYPE {name} {kind}\n");
        }
        text += &lines;
    }
    text
}
