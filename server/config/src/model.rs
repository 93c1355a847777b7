//! The settings of one server, checked and with defaults filled in.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use zabra_tuning::Tuning;
use zabra_zab::Settings;

use crate::{Endpoint, Finding, SecurityConfig};

/// Everything a server needs to start.
#[derive(Clone, Debug)]
pub struct Config {
    /// This server's id, the membership, and the protocol's timers and bounds.
    pub engine: Settings,
    /// Whether the server runs alone. It is then the only member, and has no peer addresses.
    pub standalone: bool,
    /// `standaloneEnabled`. If so, `reconfig` must leave at least two voters.
    pub standalone_enabled: bool,
    /// The path of zoo.cfg, if the settings come from one.
    pub file: Option<PathBuf>,
    /// `quorumListenOnAllIPs`: bind the peer ports on every address, not just the listed one.
    pub listen_on_all_addresses: bool,
    /// `tickTime`.
    pub tick: Duration,
    /// Where and how much the server stores.
    pub storage: StorageConfig,
    /// The client port and its limits.
    pub clients: ClientConfig,
    /// The znode tree's features.
    pub znodes: ZnodeConfig,
    /// Who is exempt from ACLs.
    pub access: AccessConfig,
    /// TLS, SASL and the audit log.
    pub security: SecurityConfig,
    /// The four-letter words and the HTTP ports.
    pub monitoring: MonitoringConfig,
    /// The layout, profile and I/O interface.
    pub tuning: Tuning,
    /// The server's own log.
    pub logging: LoggingConfig,
    /// The honoured settings that were given, with secrets hidden.
    pub given: BTreeMap<String, String>,
    /// What the operator should know about the other settings.
    pub notices: Vec<Finding>,
}

/// Where and how much the server stores. `None` leaves the choice to the log.
#[derive(Clone, Debug)]
pub struct StorageConfig {
    /// `dataDir`: snapshots and the epoch record.
    pub data_dir: PathBuf,
    /// `dataLogDir`: the log.
    pub log_dir: PathBuf,
    /// `datadir.autocreate`: whether missing directories are created.
    pub create_directories: bool,
    /// `autopurge.snapRetainCount`, at least three.
    pub snapshots_retained: usize,
    /// `zabra.logRetainBytes`: purge keeps at least this much log.
    pub log_retain_bytes: Option<u64>,
    /// `zabra.segmentBytes`: the size of a log segment.
    pub segment_bytes: Option<u64>,
    /// `snapshot.trust.empty`: ZooKeeper's logs may be imported without a snapshot.
    pub trust_empty_snapshot: bool,
    /// `zabra.ignoreImportDigest`: an import may differ from ZooKeeper's digest.
    pub ignore_import_digest: bool,
}

/// The client port and its limits.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    /// Where to listen. A member of an ensemble may have no client port.
    pub address: Option<Endpoint>,
    /// `clientPortListenBacklog`.
    pub listen_backlog: Option<u32>,
    /// `maxClientCnxns`; zero for no limit.
    pub max_connections_per_address: u32,
    /// `maxCnxns`; zero for no limit.
    pub max_connections: u32,
    /// `minSessionTimeout`.
    pub min_session_timeout: Duration,
    /// `maxSessionTimeout`.
    pub max_session_timeout: Duration,
    /// `jute.maxbuffer`: the largest request.
    pub max_request_bytes: usize,
    /// `clientTcpKeepAlive`.
    pub tcp_keep_alive: bool,
    /// `readonlymode.enabled`: serve reads to willing clients while there is no quorum.
    pub read_only_mode: bool,
    /// `leaderServes`: whether a leader takes clients.
    pub leader_serves: bool,
    /// `localSessionsEnabled`: a new session is known only to its server.
    pub local_sessions: bool,
    /// `localSessionsUpgradingEnabled`: such a session becomes global when it needs to.
    pub upgrade_local_sessions: bool,
}

/// The znode tree's features.
#[derive(Clone, Debug)]
pub struct ZnodeConfig {
    /// `extendedTypesEnabled`: TTL nodes may be created.
    pub extended_types: bool,
    /// `enforceQuota`: hard quotas refuse writes.
    pub enforce_quota: bool,
    /// `znode.container.checkIntervalMs`.
    pub container_check_interval: Duration,
    /// `znode.container.maxPerMinute`.
    pub container_deletes_per_minute: u32,
    /// `znode.container.maxNeverUsedIntervalMs`; zero keeps unused containers for ever.
    pub container_max_never_used: Duration,
    /// `zabra.memoryLimitBytes`: writes that grow the tree beyond this are refused.
    pub memory_limit_bytes: Option<u64>,
}

/// Who is exempt from ACLs.
#[derive(Clone, Debug)]
pub struct AccessConfig {
    /// `skipACL`: everybody.
    pub skip_acl: bool,
    /// `DigestAuthenticationProvider.superDigest`: the digest id `user:base64(sha1(user:password))`.
    pub super_digest: Option<Secret>,
    /// `DigestAuthenticationProvider.enabled`: whether the digest scheme exists.
    pub digest_enabled: bool,
    /// `ensembleAuthName`, if an `authProvider` key turns on the ensemble scheme.
    pub ensemble_names: Option<Vec<String>>,
}

/// The four-letter words and the HTTP ports.
#[derive(Clone, Debug)]
pub struct MonitoringConfig {
    /// The four-letter words that are answered; `*` stands for all.
    pub whitelist: Vec<String>,
    /// The AdminServer's address, unless it is off.
    pub admin_address: Option<Endpoint>,
    /// Whether failing to listen there stops the server.
    pub admin_required: bool,
    /// `admin.commandURL`, without a trailing slash.
    pub admin_command_path: String,
    /// `admin.snapshot.enabled`, if it is given.
    pub admin_snapshot: Option<bool>,
    /// `admin.rateLimiterIntervalInMS`: the least time between two snapshots on request.
    pub admin_snapshot_interval: Duration,
    /// The address of the Prometheus provider, if it is on.
    pub metrics_address: Option<Endpoint>,
}

impl MonitoringConfig {
    /// Whether a four-letter word is whitelisted.
    pub fn allows(&self, word: &str) -> bool {
        self.whitelist
            .iter()
            .any(|listed| listed == word || listed == "*")
    }
}

/// The server's own log.
#[derive(Clone, Debug)]
pub struct LoggingConfig {
    /// `zabra.logFormat=json`: one JSON object per line.
    pub json: bool,
    /// `zabra.logLevel`: error, warn, info, debug or trace.
    pub level: &'static str,
}

/// Text that no log line or report may show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub(crate) String);

impl Secret {
    /// What is printed in a secret's place.
    pub const HIDDEN: &str = "<hidden>";

    /// The text, for comparing with credentials.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Secret::HIDDEN)
    }
}
