//! The metrics that are keyed by a top-level znode's name.

use zabra_service::{MAX_NAMESPACES, Namespace, Service};
use zabra_tree::{Identities, QuotaTotals};

use super::Monitor;
use super::details::{is_visible, text};
use super::metrics::{Metric, Reading};

const QUOTA_GAUGES: [&str; 4] = [
    "quota_count_limit_per_namespace",
    "quota_bytes_limit_per_namespace",
    "quota_count_usage_per_namespace",
    "quota_bytes_usage_per_namespace",
];

/// Those of the namespaces that `asker` may see.
pub(super) fn metrics(monitor: &Monitor, asker: Identities) -> Option<Vec<Metric>> {
    let (traffic, quotas) = monitor.server.query(move |node| {
        (
            traffic(node.machine(), &asker),
            quotas(node.machine(), &asker),
        )
    })?;
    let mut metrics = Vec::new();
    let mut add = |name, key: &[u8], reading| {
        let key = Some(text(key));
        metrics.push(Metric { name, key, reading });
    };
    for Namespace {
        path,
        reads,
        writes,
    } in traffic
    {
        let both = [
            ("read_per_namespace", reads),
            ("write_per_namespace", writes),
        ];
        for (name, series) in both.into_iter().filter(|it| it.1.count > 0) {
            add(name, &path[1..], Reading::Summary(series));
        }
    }
    for (key, QuotaTotals { limits, usage }) in quotas {
        for (name, figure) in QUOTA_GAUGES.into_iter().zip([limits, usage].concat()) {
            if let Some(figure) = figure {
                add(name, &key, Reading::Gauge(figure.into()));
            }
        }
    }
    metrics.sort_by_key(|metric| metric.name);
    Some(metrics)
}

fn traffic(service: &Service, asker: &Identities) -> Vec<Namespace> {
    let tree = service.tree();
    let is_shown =
        |it: &&Namespace| tree.node(&it.path).is_some() && is_visible(tree, &it.path, asker);
    service
        .namespaces()
        .iter()
        .filter(is_shown)
        .cloned()
        .collect()
}

fn quotas(service: &Service, asker: &Identities) -> Vec<(Vec<u8>, QuotaTotals)> {
    let tree = service.tree();
    let is_shown = |name: &&[u8]| {
        let paths = [&b"/"[..], b"/zookeeper/quota/"].map(|parent| [parent, name].concat());
        paths.iter().all(|path| is_visible(tree, path, asker))
    };
    let mirror = tree.node(b"/zookeeper/quota").into_iter();
    let names = mirror.flat_map(|it| it.children()).take(MAX_NAMESPACES);
    let totals = |name: &[u8]| (name.to_vec(), tree.quota_totals(name));
    names.filter(is_shown).map(totals).collect()
}
