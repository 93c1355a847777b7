//! Turning the configuration into the settings of each part.

use std::time::Duration;

use zabra_config::{Config, membership_text};
use zabra_service::{Authentication, Limits, Settings};
use zabra_tuning::Host;

/// A server goes without a leader for at least this long before it turns read-only.
const MIN_READ_ONLY_DELAY: Duration = Duration::from_secs(2);
/// By default the tree may take half of the memory, since a snapshot may need as much again.
const TREE_MEMORY_DIVISOR: u64 = 2;

pub(crate) fn store_options(config: &Config) -> zabra_wal::Options {
    let storage = &config.storage;
    let defaults = zabra_wal::Options::new(&storage.data_dir, &storage.log_dir);
    zabra_wal::Options {
        segment_bytes: storage.segment_bytes.unwrap_or(defaults.segment_bytes),
        retain_snapshots: storage.snapshots_retained,
        log_floor_bytes: storage.log_retain_bytes.unwrap_or(defaults.log_floor_bytes),
        create_dirs: storage.create_directories,
        ..defaults
    }
}

pub(crate) fn tree_options(config: &Config, host: &Host, hash_seed: u64) -> zabra_tree::Options {
    let znodes = &config.znodes;
    let never_used_ms =
        i64::try_from(znodes.container_max_never_used.as_millis()).unwrap_or(i64::MAX);
    zabra_tree::Options {
        hash_seed,
        skip_acl: config.access.skip_acl,
        sasl_scheme: config.security.sasl_scheme,
        x509_scheme: config.security.x509_scheme,
        extended_types: znodes.extended_types,
        enforce_quota: znodes.enforce_quota,
        max_acl_bytes: config.clients.max_request_bytes,
        memory_limit_bytes: znodes
            .memory_limit_bytes
            .unwrap_or(host.usable_memory_bytes() / TREE_MEMORY_DIVISOR),
        deletions_per_entry: zabra_tree::Options::default().deletions_per_entry,
        container_max_never_used_ms: (never_used_ms > 0).then_some(never_used_ms),
    }
}

pub(crate) fn service_settings(
    config: &Config,
    host: &Host,
    shards: u16,
    hash_seed: u64,
) -> Settings {
    let (clients, access) = (&config.clients, &config.access);
    let in_ensemble = !config.standalone;
    Settings {
        tree: tree_options(config, host, hash_seed),
        membership_text,
        reconfig: zabra_tree::ReconfigRules {
            read: in_ensemble.then_some(zabra_config::reconfigured),
            min_voters: if config.standalone_enabled { 2 } else { 1 },
        },
        shards,
        min_session_timeout: clients.min_session_timeout,
        max_session_timeout: clients.max_session_timeout,
        local_sessions: clients.local_sessions && in_ensemble,
        upgrade_local_sessions: clients.upgrade_local_sessions,
        read_only_after: (clients.read_only_mode && in_ensemble)
            .then(|| config.tick.max(MIN_READ_ONLY_DELAY)),
        leader_serves: clients.leader_serves,
        authentication: Authentication {
            digest: access.digest_enabled,
            super_digest: access
                .super_digest
                .as_ref()
                .map(|secret| secret.expose().to_owned()),
            ensemble_names: access.ensemble_names.clone(),
            sasl: config.security.client_sasl.is_some(),
            allow_failed_sasl: config.security.allow_failed_sasl,
            required_schemes: config.security.required_schemes.clone(),
        },
        reap_interval: config.znodes.container_check_interval,
        reaps_per_minute: config.znodes.container_deletes_per_minute,
        limits: Limits::default(),
    }
}
