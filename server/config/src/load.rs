//! Builds a [`Config`], section by section. The defaults are here.

use std::time::Duration;

use zabra_tuning::{CpuList, Pins, Tuning};
use zabra_zab::Settings;

use crate::endpoint::{ANY_HOST, parse_host};
use crate::ensemble::Ensemble;
use crate::reader::{MAX_INT, Reader};
use crate::{
    AccessConfig, ClientConfig, Config, ConfigError, Endpoint, LoggingConfig, MonitoringConfig,
    Secret, SecurityConfig, Severity, Sources, StorageConfig, ZnodeConfig,
};

const PROMETHEUS_PROVIDER: &str =
    "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";
const DEFAULT_PROVIDER: &str = "org.apache.zookeeper.metrics.impl.DefaultMetricsProvider";
const NULL_PROVIDER: &str = "org.apache.zookeeper.metrics.impl.NullMetricsProvider";

const MIN_HEARTBEAT: Duration = Duration::from_millis(5);
const PETABYTE: u64 = 1 << 50;

impl Config {
    /// Reads and checks every source. Nothing is written, and no name is resolved.
    pub fn load(sources: &Sources) -> Result<Config, ConfigError> {
        let reader = &mut Reader::open(sources)?;
        let tick = reader
            .millis("tickTime", 1)
            .unwrap_or(Duration::from_secs(3));
        let storage = storage(reader);
        let has_data_dir = !storage.data_dir.as_os_str().is_empty();
        let ensemble = Ensemble::read(reader, has_data_dir.then_some(&storage.data_dir));
        let providers = providers(reader);
        let mut config = Config {
            engine: engine(reader, &ensemble, tick),
            file: sources.file(),
            standalone: ensemble.standalone,
            standalone_enabled: reader.flag("standaloneEnabled", true),
            listen_on_all_addresses: reader.flag("quorumListenOnAllIPs", false),
            tick,
            storage,
            clients: clients(reader, &ensemble, tick),
            znodes: znodes(reader),
            access: access(reader, &providers),
            security: SecurityConfig::read(reader, &providers),
            monitoring: monitoring(reader, ensemble.standalone && !sources.arguments.is_empty()),
            tuning: tuning(reader, &ensemble),
            logging: logging(reader),
            given: reader.given(),
            notices: Vec::new(),
        };
        // A session is only answered within a quarter of its timeout of a heartbeat.
        let heartbeat = (config.clients.min_session_timeout / 8).max(MIN_HEARTBEAT);
        config.engine.max_heartbeat = config.engine.max_heartbeat.min(heartbeat);
        if config.clients.read_only_mode {
            config.monitoring.whitelist.push("isro".into());
        }
        reader.findings.sort_by(|a, b| a.place.cmp(&b.place));
        if reader.has_errors() {
            return Err(ConfigError(std::mem::take(&mut reader.findings)));
        }
        config.notices.append(&mut reader.findings);
        Ok(config)
    }
}

fn storage(reader: &mut Reader) -> StorageConfig {
    reader.require(
        "dataDir",
        "missing; it names the directory that holds the data",
    );
    let data_dir = reader.path("dataDir").unwrap_or_default();
    StorageConfig {
        log_dir: reader
            .path("dataLogDir")
            .unwrap_or_else(|| data_dir.clone()),
        data_dir,
        create_directories: reader.flag("datadir.autocreate", true),
        snapshots_retained: reader
            .count("autopurge.snapRetainCount", 0)
            .unwrap_or(0)
            .max(3) as usize,
        log_retain_bytes: reader.bytes("zabra.logRetainBytes", 0..=PETABYTE),
        segment_bytes: reader.bytes("zabra.segmentBytes", 64 << 10..=1 << 30),
        trust_empty_snapshot: reader.flag("snapshot.trust.empty", false),
        ignore_import_digest: reader.flag("zabra.ignoreImportDigest", false),
    }
}

fn engine(reader: &mut Reader, ensemble: &Ensemble, tick: Duration) -> Settings {
    let mut settings = Settings::new(ensemble.id, ensemble.membership());
    for (name, limit) in [
        ("initLimit", &mut settings.init_limit),
        ("syncLimit", &mut settings.sync_limit),
    ] {
        let ticks = reader.count(name, u64::from(!ensemble.standalone));
        if !ensemble.standalone {
            reader.require(name, "missing; an ensemble needs it");
            *limit = ticks.map_or(*limit, |ticks| tick * ticks);
        }
    }
    if let Some(silence) = reader.millis("zabra.silenceMs", 30) {
        settings.silence = silence;
        if silence > settings.sync_limit {
            let message = format!(
                "lowered to syncLimit, {} ms",
                settings.sync_limit.as_millis()
            );
            reader.report(Severity::Warning, "zabra.silenceMs", message);
        }
    }
    settings.silence = settings.silence.min(settings.sync_limit);
    settings.reconfig_enabled = reader.flag("reconfigEnabled", false);
    settings.autocreate = reader.flag("db.autocreate", true);
    if let Some(bytes) = reader.bytes("zabra.snapshotLogBytes", 1..=PETABYTE) {
        settings.snapshot_log_bytes = bytes;
    }
    if let Some(counter) = reader.number("zabra.maxZxidCounter", 16..=u32::MAX.into()) {
        settings.max_counter = counter as u32;
    }
    settings
}

fn clients(reader: &mut Reader, ensemble: &Ensemble, tick: Duration) -> ClientConfig {
    let mut timeout = |name, ticks: u32| {
        let given = reader
            .count_or_default(name)
            .map(|millis| Duration::from_millis(millis.into()));
        given.unwrap_or((tick * ticks).min(Duration::from_millis(MAX_INT)))
    };
    let (min, max) = (
        timeout("minSessionTimeout", 2),
        timeout("maxSessionTimeout", 20),
    );
    if min > max {
        let (min, max) = (min.as_millis(), max.as_millis());
        let message = format!("{min} ms is above maxSessionTimeout, {max} ms");
        reader.report(Severity::Error, "minSessionTimeout", message);
    }
    ClientConfig {
        address: client_address(reader, ensemble),
        listen_backlog: reader.count_or_default("clientPortListenBacklog"),
        max_connections_per_address: reader.count("maxClientCnxns", 0).unwrap_or(60),
        max_connections: reader.count("maxCnxns", 0).unwrap_or(0),
        min_session_timeout: min,
        max_session_timeout: max,
        max_request_bytes: reader
            .number("jute.maxbuffer", 1..=MAX_INT)
            .unwrap_or(0xf_ffff) as usize,
        tcp_keep_alive: reader.flag("clientTcpKeepAlive", false),
        read_only_mode: reader.flag("readonlymode.enabled", false),
        leader_serves: reader.word("leaderServes", &["yes", "no"]) != Some("no"),
        local_sessions: reader.flag("localSessionsEnabled", false),
        upgrade_local_sessions: reader.flag("localSessionsUpgradingEnabled", false),
    }
}

/// `clientPort` and the server line may both give the address, but must then agree.
fn client_address(reader: &mut Reader, ensemble: &Ensemble) -> Option<Endpoint> {
    let host = reader.get("clientPortAddress", parse_host);
    let port = port(reader, "clientPort").filter(|&port| port != 0);
    let Some(mut listed) = ensemble.client_address() else {
        if port.is_none() && reader.glance("secureClientPort").is_none() && !reader.has_errors() {
            let severity = if ensemble.standalone {
                Severity::Error
            } else {
                Severity::Warning
            };
            reader.report(severity, "clientPort", "not set, so no client can connect");
        }
        return Some(Endpoint {
            host: host.unwrap_or(ANY_HOST.into()),
            port: port?,
        });
    };
    let conflict = format!("disagrees with {listed} in this server's server line");
    if port.is_some_and(|port| port != listed.port) {
        reader.report(Severity::Error, "clientPort", &conflict);
    }
    match host {
        Some(host) if listed.is_wildcard() => listed.host = host,
        Some(host) if host != listed.host && host != ANY_HOST => {
            reader.report(Severity::Error, "clientPortAddress", conflict);
        }
        _ => {}
    }
    Some(listed)
}

fn port(reader: &mut Reader, name: &str) -> Option<u16> {
    reader
        .number(name, 0..=u16::MAX.into())
        .map(|port| port as u16)
}

fn znodes(reader: &mut Reader) -> ZnodeConfig {
    let check_interval = reader.millis("znode.container.checkIntervalMs", 1);
    let never_used = reader.millis("znode.container.maxNeverUsedIntervalMs", 0);
    ZnodeConfig {
        extended_types: reader.flag("extendedTypesEnabled", false),
        enforce_quota: reader.flag("enforceQuota", false),
        container_check_interval: check_interval.unwrap_or(Duration::from_secs(60)),
        container_deletes_per_minute: reader
            .count("znode.container.maxPerMinute", 1)
            .unwrap_or(10_000),
        container_max_never_used: never_used.unwrap_or_default(),
        memory_limit_bytes: reader.bytes("zabra.memoryLimitBytes", 1 << 20..=PETABYTE),
    }
}

fn access(reader: &mut Reader, providers: &[&str]) -> AccessConfig {
    // ZooKeeper checks ACLs for any other value, so `true` or `YES` must not turn them off.
    let skip_acl = reader.parsed::<String>("skipACL");
    if skip_acl
        .as_ref()
        .is_some_and(|value| value != "yes" && value != "no")
    {
        reader.report(
            Severity::Warning,
            "skipACL",
            "ACLs stay on: only the value yes skips them",
        );
    }
    let digest = |text: &str| match text.split_once(':') {
        Some((_, hash)) if !hash.is_empty() => Ok(Secret(text.to_owned())),
        _ => Err("expected user:base64(sha1(user:password))"),
    };

    let ensemble_names = reader.list("ensembleAuthName");
    AccessConfig {
        skip_acl: skip_acl.is_some_and(|value| value == "yes"),
        super_digest: reader.get("DigestAuthenticationProvider.superDigest", digest),
        digest_enabled: reader.flag("DigestAuthenticationProvider.enabled", true),
        ensemble_names: providers.contains(&"Ensemble").then_some(ensemble_names),
    }
}

fn providers(reader: &mut Reader) -> Vec<&'static str> {
    let keys = reader.names_under("authProvider.");
    keys.iter()
        .filter_map(|key| reader.get(key, provider))
        .collect()
}

/// The scheme that an `authProvider` class stands for.
fn provider(class: &str) -> Result<&'static str, &'static str> {
    let is_class = |name: &&str| {
        class == format!("org.apache.zookeeper.server.auth.{name}AuthenticationProvider")
    };
    (["Digest", "IP", "Ensemble", "SASL", "X509"]
        .into_iter()
        .find(is_class))
    .ok_or("refused: this provider is not implemented, and ignoring it is unsafe")
}

fn monitoring(reader: &mut Reader, admin_required: bool) -> MonitoringConfig {
    let mut endpoint = |host_key, port_key, default_port| Endpoint {
        host: reader.get(host_key, parse_host).unwrap_or(ANY_HOST.into()),
        port: port(reader, port_key).unwrap_or(default_port),
    };
    let admin = endpoint("admin.serverAddress", "admin.serverPort", 8080);
    let metrics = endpoint("metricsProvider.httpHost", "metricsProvider.httpPort", 7000);
    let providers = [PROMETHEUS_PROVIDER, DEFAULT_PROVIDER, NULL_PROVIDER];
    let provider = reader.word("metricsProvider.className", &providers);
    let command_path = reader.get("admin.commandURL", |text| {
        let plain = text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "/-._~".contains(c));
        let path = (plain && text.starts_with('/')).then(|| text.trim_end_matches('/').to_owned());
        path.ok_or("expected a path such as /commands")
    });
    let mut whitelist = reader.list("4lw.commands.whitelist");
    if let Some(word) = whitelist
        .iter()
        .find(|word| *word != "*" && word.len() != 4)
    {
        let message = format!("{word:?} is not a four-letter word; separate words with commas");
        reader.report(Severity::Warning, "4lw.commands.whitelist", message);
    }
    whitelist.push("srvr".into());
    MonitoringConfig {
        whitelist,
        admin_address: reader.flag("admin.enableServer", true).then_some(admin),
        admin_required,
        admin_command_path: command_path.unwrap_or("/commands".into()),
        admin_snapshot: (reader.word("admin.snapshot.enabled", &["true", "false"]))
            .map(|word| word == "true"),
        admin_snapshot_interval: (reader.millis("admin.rateLimiterIntervalInMS", 0))
            .unwrap_or(Duration::from_millis(300)),
        metrics_address: (provider == Some(PROMETHEUS_PROVIDER)).then_some(metrics),
    }
}

fn tuning(reader: &mut Reader, ensemble: &Ensemble) -> Tuning {
    let one_cpu = |text: &str| match text.parse::<CpuList>()?.0[..] {
        [cpu] => Ok(cpu),
        _ => Err("this stage is one thread, so expected one CPU"),
    };
    Tuning {
        layout: reader.parsed("zabra.layout").unwrap_or_default(),
        pins: Pins {
            election: reader.get("zabra.pin.election", one_cpu),
            learners: reader.get("zabra.pin.learners", one_cpu),
            broadcast: reader.get("zabra.pin.broadcast", one_cpu),
            log: reader.get("zabra.pin.log", one_cpu),
            shards: reader.parsed("zabra.pin.shards"),
            pollers: reader.parsed("zabra.pin.pollers"),
        },
        profile: reader.parsed("zabra.profile").unwrap_or_default(),
        io: reader.parsed("zabra.io").unwrap_or_default(),
        share: ensemble.share(),
    }
}

fn logging(reader: &mut Reader) -> LoggingConfig {
    let level = reader.word(
        "zabra.logLevel",
        &["error", "warn", "info", "debug", "trace"],
    );
    LoggingConfig {
        json: reader.word("zabra.logFormat", &["text", "json"]) == Some("json"),
        level: level.unwrap_or("info"),
    }
}
