//! The server's counters at one moment.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use zabra_service::Availability;
use zabra_zab::{LearnerReport, Phase, Report, Role, Summary};

use super::Monitor;
use crate::shard::TlsCounts;

/// The release of ZooKeeper whose behaviour clients can expect, then our own and its build date.
pub(super) static VERSION: LazyLock<String> = LazyLock::new(|| {
    let seconds = env!("BUILD_SECONDS").parse().ok();
    let built = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
    format!(
        "3.9.5-zabra-{}, built on {} UTC",
        env!("CARGO_PKG_VERSION"),
        built.unwrap_or_default().strftime("%Y-%m-%d %H:%M")
    )
});

/// Everything that is cheap to ask of the broadcast stage.
pub(super) struct Sample {
    pub(super) report: Report,
    pub(super) service: zabra_service::Summary,
    pub(super) tree: zabra_tree::Counters,
    pub(super) engine: zabra_engine::Metrics,
    pub(super) disk: zabra_wal::Usage,
    pub(super) connections: usize,
    pub(super) tls: TlsCounts,
    pub(super) shard_queue_depth: usize,
    pub(super) service_queue_depth: usize,
    pub(super) uptime: Duration,
    pub(super) standalone: bool,
}

impl Sample {
    /// `None` once the server has stopped.
    pub(super) fn take(monitor: &Monitor) -> Option<Sample> {
        let (report, service, tree) = monitor.server.query(|node| {
            (
                node.report(),
                node.machine().summary(),
                node.machine().tree().counters(),
            )
        })?;
        Some(Sample {
            report,
            service,
            tree,
            engine: monitor.server.engine.metrics(),
            disk: monitor.server.store.usage(),
            connections: monitor.server.open_connections(),
            tls: monitor.server.tls_counts(),
            shard_queue_depth: monitor.server.shard_queue_depth(),
            service_queue_depth: monitor.server.news.depth(),
            uptime: monitor.started.elapsed(),
            standalone: monitor.config.standalone,
        })
    }

    pub(super) fn is_serving(&self) -> bool {
        self.service.availability != Availability::NotServing
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.service.availability == Availability::ReadOnly
    }

    /// Whether the server is the established leader of an ensemble.
    pub(super) fn is_leader(&self) -> bool {
        self.mode() == "leader" && self.is_serving()
    }

    /// The server's part, as `srvr` names it.
    pub(super) fn mode(&self) -> &'static str {
        match self.report.status.role {
            _ if self.is_read_only() => "read-only",
            _ if self.standalone => "standalone",
            Role::Leading => "leader",
            Role::Following => "follower",
            Role::Observing => "observer",
            Role::Looking => "leaderelection",
        }
    }

    pub(super) fn phase(&self) -> String {
        format!("{:?}", self.report.status.phase).to_lowercase()
    }

    /// ZooKeeper counts the root twice.
    pub(super) fn node_count(&self) -> u64 {
        self.tree.nodes + 1
    }

    /// The voting or non-voting learners that are in step with this leader.
    pub(super) fn synced(&self, voters: bool) -> impl Iterator<Item = &LearnerReport> {
        let learners = self.report.learners.iter();
        learners.filter(move |learner| learner.voter == voters && learner.phase == Phase::Broadcast)
    }

    /// The sizes of the batches this server has proposed.
    pub(super) fn proposal_bytes(&self) -> Summary {
        self.report.counters.proposed_bytes
    }
}

/// The mean in units of `unit`, to ZooKeeper's four decimals.
pub(super) fn mean(summary: Summary, unit: u64) -> f64 {
    (summary.sum as f64 / summary.count.max(1) as f64 / unit as f64 * 1e4).round() / 1e4
}

/// The least, mean and greatest of some microseconds, in milliseconds.
pub(super) fn latency_ms(micros: Summary) -> (u64, f64, u64) {
    (micros.min / 1000, mean(micros, 1000), micros.max / 1000)
}

/// The latest, least and greatest size; each is -1 until there is one.
pub(super) fn sizes(bytes: Summary) -> [i64; 3] {
    [bytes.last, bytes.min, bytes.max].map(|size| if bytes.count == 0 { -1 } else { size as i64 })
}
