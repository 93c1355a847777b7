//! The server's counters at one moment.

use zabra_service::{Availability, Summary};
use zabra_zab::{Report, Role};

use super::Monitor;

/// The release of ZooKeeper whose behaviour clients can expect, then our own.
pub(super) const VERSION: &str = concat!("3.9.5-zabra-", env!("CARGO_PKG_VERSION"));

/// Everything that is cheap to ask of the broadcast stage.
pub(super) struct Sample {
    pub(super) report: Report,
    pub(super) service: Summary,
    pub(super) tree: zabra_tree::Counters,
    pub(super) connections: usize,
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
            connections: monitor.server.open_connections(),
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
}
