//! Facts about the process and its settings.

use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use zabra_config::Endpoint;
use zabra_tuning::Host;

use super::Monitor;
use super::sample::{Sample, VERSION};

const UNKNOWN: &str = "<NA>";

/// The settings that every server reports, by their names in `conf` and on the admin port.
pub(super) fn settings(
    monitor: &Monitor,
    sample: &Sample,
) -> Vec<(&'static str, &'static str, Value)> {
    let (config, clients) = (&monitor.config, &monitor.config.clients);
    let absolute = |path: &Path| {
        json!(
            std::path::absolute(path)
                .unwrap_or(path.into())
                .to_string_lossy()
        )
    };
    let port =
        |address: &Option<Endpoint>| json!(address.as_ref().map_or(-1, |at| i32::from(at.port)));
    vec![
        ("clientPort", "client_port", port(&clients.address)),
        (
            "secureClientPort",
            "secure_client_port",
            port(&config.security.secure_address),
        ),
        ("dataDir", "data_dir", absolute(&config.storage.data_dir)),
        (
            "dataDirSize",
            "data_dir_size",
            json!(sample.disk.snapshot_bytes),
        ),
        (
            "dataLogDir",
            "data_log_dir",
            absolute(&config.storage.log_dir),
        ),
        ("dataLogSize", "log_dir_size", json!(sample.disk.log_bytes)),
        ("tickTime", "tick_time", json!(config.tick.as_millis())),
        (
            "maxClientCnxns",
            "max_client_cnxns",
            json!(clients.max_connections_per_address),
        ),
        (
            "minSessionTimeout",
            "min_session_timeout",
            json!(clients.min_session_timeout.as_millis()),
        ),
        (
            "maxSessionTimeout",
            "max_session_timeout",
            json!(clients.max_session_timeout.as_millis()),
        ),
        (
            "clientPortListenBacklog",
            "client_port_listen_backlog",
            json!(clients.listen_backlog.map_or(-1, i64::from)),
        ),
        (
            "serverId",
            "server_id",
            json!(if config.standalone {
                0
            } else {
                config.engine.id.0
            }),
        ),
    ]
}

/// The first of a member's addresses.
pub(super) fn first_endpoint(addresses: &[String]) -> Option<Endpoint> {
    addresses.first()?.parse().ok()
}

/// What `envi` lists. The keys about Java are there for the tools that look for them.
pub(super) fn environment() -> Vec<(&'static str, String)> {
    let system = rustix::system::uname();
    let host = Host::detect();
    let or_unknown = |value: Option<String>| value.unwrap_or(UNKNOWN.into());
    let megabytes = |bytes: u64| format!("{}MB", bytes >> 20);
    let java = [
        "java.version",
        "java.vendor",
        "java.home",
        "java.class.path",
        "java.library.path",
        "java.io.tmpdir",
        "java.compiler",
    ];
    let mut facts = vec![
        ("zookeeper.version", VERSION.clone()),
        (
            "host.name",
            system.nodename().to_string_lossy().into_owned(),
        ),
    ];
    facts.extend(java.map(|key| (key, UNKNOWN.into())));
    let (usable, resident) = (host.usable_memory_bytes(), resident_bytes().unwrap_or(0));
    facts.extend([
        ("os.name", system.sysname().to_string_lossy().into_owned()),
        ("os.arch", env::consts::ARCH.into()),
        ("os.version", host.kernel),
        ("user.name", or_unknown(env::var("USER").ok())),
        ("user.home", or_unknown(env::var("HOME").ok())),
        (
            "user.dir",
            or_unknown(
                env::current_dir()
                    .ok()
                    .map(|path| path.display().to_string()),
            ),
        ),
        ("os.memory.free", megabytes(usable.saturating_sub(resident))),
        ("os.memory.max", megabytes(usable)),
        ("os.memory.total", megabytes(resident)),
    ]);
    facts
}

pub(super) fn resident_bytes() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm")
        .ok()?
        .split(' ')
        .nth(1)?
        .parse()
        .ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

pub(super) fn open_files() -> Option<u64> {
    Some(fs::read_dir("/proc/self/fd").ok()?.count() as u64)
}

/// A JSON value as plain text.
pub(super) fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
