//! The one table of metrics behind `mntr`, the admin port and Prometheus.

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use zabra_tree::Identities;
use zabra_zab::{Distribution, Role, Summary, SyncMode};

use super::sample::{Sample, VERSION, latency_ms, mean, sizes};
use super::{Monitor, facts, namespaces};

const MICROS_PER_MILLI: u64 = 1000;

/// One measurement.
pub(super) struct Metric {
    pub(super) name: &'static str,
    /// Tells apart the measurements that share a name, which are adjacent in the table.
    pub(super) key: Option<String>,
    pub(super) reading: Reading,
}

pub(super) enum Reading {
    Gauge(Value),
    Counter(Value),
    Summary(Summary),
    /// Microseconds, and how many of them make one reported unit.
    Durations(Distribution, u64),
}

#[derive(Default)]
struct Table(Vec<Metric>);

impl Table {
    fn add(&mut self, name: &'static str, key: Option<String>, reading: Reading) {
        self.0.push(Metric { name, key, reading });
    }

    fn gauge(&mut self, name: &'static str, value: impl Into<Value>) {
        let value = value.into();
        // What the kernel would not tell is left out, not reported as zero.
        if !value.is_null() {
            self.add(name, None, Reading::Gauge(value));
        }
    }

    fn counter(&mut self, name: &'static str, value: impl Into<Value>) {
        self.add(name, None, Reading::Counter(value.into()));
    }

    fn summary(&mut self, name: &'static str, series: Summary) {
        self.add(name, None, Reading::Summary(series));
    }

    fn sizes(&mut self, names: [&'static str; 3], bytes: Summary) {
        for (name, size) in names.into_iter().zip(sizes(bytes)) {
            self.gauge(name, size);
        }
    }
}

/// ZooKeeper's metrics under its names, and ours under `zabra_`. Namespaces are paths, so they are
/// left out unless there is an `asker` who may see them.
pub(super) fn collect(
    monitor: &Monitor,
    sample: &Sample,
    asker: Option<Identities>,
) -> Option<Vec<Metric>> {
    let mut table = Table::default();
    for section in [clients, znodes, replication, storage, process] {
        section(&mut table, sample);
    }
    if sample.is_leader() {
        leadership(&mut table, sample);
    }
    for (name, series, unit) in durations(sample) {
        table.add(name, None, Reading::Durations(series.clone(), unit));
    }
    if let Some(asker) = asker {
        table.0.extend(namespaces::metrics(monitor, asker)?);
    }
    Some(table.0)
}

/// The series that have percentiles, each with its name and the microseconds in its unit.
pub(super) fn durations(
    sample: &Sample,
) -> impl Iterator<Item = (&'static str, &Distribution, u64)> {
    let (statistics, counters) = (&sample.service.statistics, &sample.report.counters);
    let in_millis = [
        ("readlatency", &statistics.read_latency_us),
        ("updatelatency", &statistics.write_latency_us),
        ("quorum_ack_latency", &counters.commit_micros),
        ("proposal_latency", &counters.arrival_micros),
        ("propagation_latency", &counters.propagation_micros),
        ("election_time", &counters.election_micros),
        ("follower_sync_time", &counters.sync_micros),
        ("unavailable_time", &counters.unavailable_micros),
        ("snapshottime", &counters.snapshot_micros),
        ("fsynctime", &sample.engine.flush_micros),
    ];
    (in_millis.into_iter())
        .map(|(name, series)| (name, series, MICROS_PER_MILLI))
        .chain([("zabra_flush_micros", &sample.engine.flush_micros, 1)])
}

/// The metrics as `mntr` names them, without its prefix.
pub(super) fn flattened(sample: &Sample, metrics: Vec<Metric>) -> Vec<(String, Value)> {
    let mut pairs = vec![
        ("version".into(), VERSION.as_str().into()),
        ("server_state".into(), sample.mode().into()),
    ];
    if !sample.standalone {
        let role = format!("{:?}", sample.report.status.role).to_lowercase();
        pairs.push((
            "peer_state".into(),
            format!("{role} - {}", sample.phase()).into(),
        ));
    }
    for Metric { name, key, reading } in metrics {
        let name = key.map_or(name.into(), |key| format!("{key}_{name}"));
        match reading {
            Reading::Gauge(value) | Reading::Counter(value) => pairs.push((name, value)),
            Reading::Summary(series) => pairs.extend(summary_pairs(&name, series, 1)),
            Reading::Durations(series, unit) => {
                pairs.extend(summary_pairs(&name, series.summary(), unit));
                let values = series.quantiles([0.5, 0.95, 0.99, 0.999], None);
                for (prefix, value) in ["p50", "p95", "p99", "p999"]
                    .into_iter()
                    .zip(values.unwrap_or_default())
                {
                    pairs.push((format!("{prefix}_{name}"), json!(value / unit)));
                }
            }
        }
    }
    pairs
}

fn summary_pairs(name: &str, series: Summary, unit: u64) -> [(String, Value); 5] {
    [
        (format!("avg_{name}"), json!(mean(series, unit))),
        (format!("min_{name}"), json!(series.min / unit)),
        (format!("max_{name}"), json!(series.max / unit)),
        (format!("cnt_{name}"), json!(series.count)),
        (format!("sum_{name}"), json!(series.sum / unit)),
    ]
}

fn clients(table: &mut Table, sample: &Sample) {
    let statistics = &sample.service.statistics;
    let (min, mean, max) = latency_ms(statistics.traffic.latency_us);
    table.gauge("avg_latency", mean);
    table.gauge("min_latency", min);
    table.gauge("max_latency", max);
    table.gauge("packets_received", statistics.traffic.packets_received);
    table.gauge("packets_sent", statistics.traffic.packets_sent);
    table.gauge("num_alive_connections", sample.connections);
    table.gauge("outstanding_tls_handshake", sample.tls.handshakes);
    table.gauge("non_mtls_local_conn_count", sample.tls.plain_local);
    table.gauge("non_mtls_remote_conn_count", sample.tls.plain_remote);
    table.gauge("outstanding_requests", sample.service.outstanding_requests);
    table.gauge("global_sessions", sample.tree.sessions);
    table.gauge("local_sessions", sample.service.local_sessions);
    table.sizes(
        [
            "last_client_response_size",
            "min_client_response_size",
            "max_client_response_size",
        ],
        statistics.reply_bytes,
    );
    table.gauge("auth_failed_count", statistics.auth_failures);
    table.counter("connection_request_count", statistics.connection_requests);
    table.counter("connection_revalidate_count", statistics.resume_requests);
    table.counter("connection_rejected", statistics.connections_rejected);
    table.counter("connection_drop_count", statistics.connections_dropped);
    table.counter("stale_sessions_expired", statistics.sessions_expired);
    table.counter("bytes_received_count", statistics.bytes_received);
    table.counter("response_bytes", statistics.reply_bytes.sum);
    table.counter("watch_bytes", statistics.watch_bytes);
    table.gauge("zabra_unsent_bytes", sample.service.unsent_bytes);
}

fn znodes(table: &mut Table, sample: &Sample) {
    let tree = &sample.tree;
    table.gauge("znode_count", sample.node_count());
    table.gauge("ephemerals_count", tree.ephemerals);
    table.gauge("approximate_data_size", tree.approximate_data_bytes);
    table.gauge("watch_count", sample.service.watches);
    let [created, deleted, changed, children] = sample.service.statistics.watches_fired;
    table.summary("node_created_watch_count", created);
    table.summary("node_deleted_watch_count", deleted);
    table.summary("node_changed_watch_count", changed);
    table.summary("node_children_watch_count", children);
    table.gauge("zabra_tree_bytes", tree.memory_bytes);
    table.gauge(
        "zabra_sequence_headroom",
        i64::from(i32::MAX) - i64::from(tree.highest_sequence_counter),
    );
    table.counter("zabra_soft_quota_breaches", tree.soft_quota_breaches);
    table.counter("zabra_hard_quota_refusals", tree.hard_quota_refusals);
    table.counter("zabra_memory_refusals", tree.memory_refusals);
}

fn replication(table: &mut Table, sample: &Sample) {
    use SyncMode::{Diff, Snap, Trunc, TruncDiff};
    let (report, counters) = (&sample.report, &sample.report.counters);
    if !sample.standalone {
        table.gauge("quorum_size", report.status.membership.voters().count());
    }
    if report.status.role == Role::Observing {
        table.gauge("observer_master_id", report.status.leader.map(|id| id.0));
    }
    table.counter("looking_count", counters.elections);
    table.counter("proposal_count", counters.proposed_entries.sum);
    table.counter("commit_count", counters.applied_entries);
    table.counter("learner_proposal_received_count", counters.received_entries);
    table.counter(
        "diff_count",
        counters.syncs_served(Diff) + counters.syncs_served(TruncDiff),
    );
    table.counter("snap_count", counters.syncs_served(Snap));
    table.counter("digest_mismatches_count", counters.digest_mismatches);
    table.gauge("zabra_serving", u8::from(sample.is_serving()));
    table.gauge("zabra_epoch", report.status.epoch.0);
    table.gauge("zabra_zxid_counter", report.status.applied.counter());
    table.gauge("zabra_queue_depth", sample.engine.queue_depth);
    table.gauge("zabra_log_queue_depth", sample.engine.log_queue_depth);
    table.gauge(
        "zabra_learner_queue_depth",
        sample.engine.learner_queue_depth,
    );
    table.gauge("zabra_shard_queue_depth", sample.shard_queue_depth);
    table.gauge("zabra_service_queue_depth", sample.service_queue_depth);
    table.gauge("zabra_uncommitted_batches", report.uncommitted_batches);
    table.summary("zabra_batch_entries", counters.proposed_entries);
    table.summary("zabra_batch_bytes", sample.proposal_bytes());
    let modes = [
        ("diff", Diff),
        ("trunc", Trunc),
        ("trunc_diff", TruncDiff),
        ("snap", Snap),
    ];
    let served =
        modes.map(|(key, mode)| ("zabra_catch_ups_served", key, counters.syncs_served(mode)));
    let taken = modes.map(|(key, mode)| ("zabra_catch_ups_taken", key, counters.syncs_taken(mode)));
    for (name, key, count) in served.into_iter().chain(taken) {
        table.add(name, Some(key.into()), Reading::Counter(count.into()));
    }
}

fn leadership(table: &mut Table, sample: &Sample) {
    let report = &sample.report;
    table.gauge("learners", report.learners.len());
    table.gauge("synced_followers", sample.synced(true).count());
    table.gauge("synced_observers", sample.synced(false).count());
    let pending = report
        .learners
        .iter()
        .map(|learner| learner.pending_confirmations);
    table.gauge("pending_syncs", pending.sum::<usize>());
    table.gauge(
        "leader_uptime",
        report.serving_for.map(|time| time.as_millis() as u64),
    );
    table.sizes(
        [
            "last_proposal_size",
            "min_proposal_size",
            "max_proposal_size",
        ],
        sample.proposal_bytes(),
    );
    for learner in &report.learners {
        let lag = super::entries_behind(learner.acknowledged, report.last_logged);
        table.add(
            "zabra_follower_lag",
            Some(learner.id.to_string()),
            Reading::Gauge(lag.into()),
        );
    }
}

fn storage(table: &mut Table, sample: &Sample) {
    table.summary("zabra_flush_bytes", sample.engine.flush_bytes);
    table.gauge("zabra_unflushed_bytes", sample.report.unflushed_bytes);
    table.gauge("zabra_log_bytes", sample.disk.log_bytes);
    table.gauge("zabra_snapshot_bytes", sample.disk.snapshot_bytes);
}

fn process(table: &mut Table, sample: &Sample) {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    table.gauge("uptime", sample.uptime.as_millis() as u64);
    table.gauge("open_file_descriptor_count", facts::open_files());
    table.gauge(
        "max_file_descriptor_count",
        getrlimit(Resource::Nofile).current,
    );
    table.gauge("process_resident_memory_bytes", facts::resident_bytes());
    table.counter(
        "process_cpu_seconds_total",
        cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
    );
    table.counter("zabra_system_calls", sample.engine.system_calls);
}
