//! The admin commands that only read. Their fields are ZooKeeper's.

use serde_json::{Value, json};
use zabra_config::role_name;
use zabra_service::ConnectionReport;
use zabra_zab::{LearnerReport, Member};

use super::{Call, Outcome, access, running};
use crate::monitor::details::last_operation;
use crate::monitor::facts::{self, first_endpoint};
use crate::monitor::metrics;
use crate::monitor::sample::{VERSION, latency_ms, sizes};

pub(super) fn monitor(call: &Call) -> Outcome {
    let asker = access::operator(&call.monitor.config, call.request).ok();
    let metrics = running(metrics::collect(call.monitor, &call.sample, asker))?;
    Ok(metrics::flattened(&call.sample, metrics)
        .into_iter()
        .collect())
}

pub(super) fn server_stats(Call { sample, .. }: &Call) -> Outcome {
    let statistics = &sample.service.statistics;
    let (min, mean, max) = latency_ms(statistics.traffic.latency_us);
    let mut fields = json!({
        "version": *VERSION,
        "read_only": sample.is_read_only(),
        "node_count": sample.node_count(),
        "client_response": buffer_sizes(statistics.reply_bytes),
        "server_stats": {
            "packets_sent": statistics.traffic.packets_sent,
            "packets_received": statistics.traffic.packets_received,
            "min_latency": min,
            "avg_latency": mean,
            "max_latency": max,
            "outstanding_requests": sample.service.outstanding_requests,
            "last_processed_zxid": sample.report.status.applied.0,
            "server_state": sample.mode(),
            "num_alive_client_connections": sample.connections,
            "data_dir_size": sample.disk.snapshot_bytes,
            "log_dir_size": sample.disk.log_bytes,
            "uptime": sample.uptime.as_millis(),
            "auth_failed_count": statistics.auth_failures,
            "provider_null": false,
            "client_response_stats": buffer_sizes(statistics.reply_bytes),
        },
    });
    if sample.is_leader() {
        fields["proposal_stats"] = buffer_sizes(sample.proposal_bytes());
    }
    Ok(fields)
}

fn buffer_sizes(bytes: zabra_zab::Summary) -> Value {
    let [last, min, max] = sizes(bytes);
    json!({ "last_buffer_size": last, "min_buffer_size": min, "max_buffer_size": max })
}

pub(super) fn is_read_only(call: &Call) -> Outcome {
    Ok(json!({ "read_only": call.sample.is_read_only() }))
}

pub(super) fn dirs(Call { sample, .. }: &Call) -> Outcome {
    Ok(json!({ "datadir_size": sample.disk.snapshot_bytes, "logdir_size": sample.disk.log_bytes }))
}

pub(super) fn watch_summary(call: &Call) -> Outcome {
    let totals = running(call.monitor.watch_totals())?;
    Ok(
        json!({ "num_connections": totals.connections, "num_paths": totals.paths, "num_total_watches": totals.watches }),
    )
}

pub(super) fn last_snapshot(call: &Call) -> Outcome {
    let last = call.sample.report.counters.last_snapshot;
    let (zxid, seconds) = last.map_or((-1, -1), |(zxid, millis)| (zxid.0 as i64, millis / 1000));
    Ok(json!({ "zxid": format!("{zxid:x}"), "timestamp": seconds }))
}

pub(super) fn stats(call: &Call) -> Outcome {
    with_connections(server_stats(call)?, call, short_connection)
}

pub(super) fn connections(call: &Call) -> Outcome {
    with_connections(json!({}), call, long_connection)
}

fn with_connections(
    mut fields: Value,
    call: &Call,
    describe: fn(&ConnectionReport) -> Value,
) -> Outcome {
    let connections = running(call.monitor.connections())?;
    for (name, is_secure) in [("connections", false), ("secure_connections", true)] {
        let on_port = connections
            .iter()
            .filter(|it| it.on_secure_port == is_secure);
        fields[name] = on_port.map(describe).collect();
    }
    Ok(fields)
}

fn short_connection(connection: &ConnectionReport) -> Value {
    json!({
        "remote_socket_address": connection.peer.to_string(),
        "interest_ops": u8::from(connection.reading),
        "outstanding_requests": connection.outstanding_requests,
        "packets_received": connection.traffic.packets_received,
        "packets_sent": connection.traffic.packets_sent,
    })
}

fn long_connection(connection: &ConnectionReport) -> Value {
    let (last, latency) = (
        connection.last_reply.unwrap_or_default(),
        connection.traffic.latency_us,
    );
    let (min, mean, max) = latency_ms(latency);
    let mut fields = short_connection(connection);
    fields["session_id"] = json!(connection.session.unwrap_or(0));
    fields["last_operation"] = json!(last_operation(connection));
    fields["established"] = json!(connection.established_ms);
    fields["session_timeout"] = json!(connection.timeout.as_millis());
    fields["last_cxid"] = json!(last.xid);
    fields["last_zxid"] = json!(last.zxid);
    fields["last_response_time"] = json!(last.at.as_millis());
    fields["last_latency"] = json!(latency.last / 1000);
    fields["min_latency"] = json!(min);
    fields["avg_latency"] = json!(mean as u64);
    fields["max_latency"] = json!(max);
    fields
}

pub(super) fn configuration(call: &Call) -> Outcome {
    let settings = facts::settings(call.monitor, &call.sample).into_iter();
    Ok(settings.map(|(_, key, value)| (key, value)).collect())
}

pub(super) fn leader(Call { sample, .. }: &Call) -> Outcome {
    let status = &sample.report.status;
    let leader = status.leader.and_then(|id| status.membership.member(id));
    let leader = leader
        .filter(|_| !sample.standalone)
        .ok_or("This server has no leader")?;
    let host = first_endpoint(&leader.quorum_addresses).map(|address| address.host);
    Ok(json!({ "is_leader": sample.is_leader(), "leader_id": leader.id.0, "leader_ip": host }))
}

pub(super) fn zabstate(
    Call {
        monitor, sample, ..
    }: &Call,
) -> Outcome {
    let (status, id) = (&sample.report.status, monitor.config.engine.id);
    let Some(own) = status.membership.member(id).filter(|_| !sample.standalone) else {
        return Ok(json!({ "voting": false, "zabstate": "" }));
    };
    Ok(json!({
        "myid": id.0,
        "is_leader": sample.is_leader(),
        "quorum_address": own.quorum_addresses.join("|"),
        "election_address": own.election_addresses.join("|"),
        "client_address": monitor.config.clients.address.as_ref().map(ToString::to_string),
        "voting": status.membership.is_voter(id),
        "last_zxid": format!("{:#x}", status.applied.0),
        "zab_epoch": status.applied.epoch().0,
        "zab_counter": status.applied.counter(),
        "zabstate": sample.phase(),
    }))
}

pub(super) fn voting_view(Call { sample, .. }: &Call) -> Outcome {
    let describe = |member: &Member| {
        let fields = json!({
            "server_addresses": member.quorum_addresses,
            "election_addresses": member.election_addresses,
            "client_address": member.client_address,
            "learner_type": role_name(member.role),
        });
        (member.id.to_string(), fields)
    };
    let voters = sample
        .report
        .status
        .membership
        .voters()
        .filter(|_| !sample.standalone);
    Ok(json!({ "current_config": voters.map(describe).collect::<Value>() }))
}

pub(super) fn observers(call: &Call) -> Outcome {
    let describe = |observer: &LearnerReport| {
        json!({
            "sid": observer.id.0,
            "queued_packets": observer.batches_in_flight,
            "queued_packets_size": observer.bytes_in_flight,
            "last_zxid": observer.acknowledged.0,
        })
    };
    let observers: Vec<_> = call.sample.synced(false).map(describe).collect();
    Ok(json!({ "synced_observers": observers.len(), "observers": observers }))
}

pub(super) fn dump(call: &Call) -> Outcome {
    let sessions = running(call.monitor.sessions(Some(&call.asker)))?;
    Ok(json!({
        "expiry_time_to_session_ids": sessions.expiries,
        "session_id_to_ephemeral_paths": sessions.ephemerals,
    }))
}

pub(super) fn watches(call: &Call) -> Outcome {
    Ok(
        json!({ "session_id_to_watched_paths": running(call.monitor.watches_by_session(Some(&call.asker)))? }),
    )
}

pub(super) fn watches_by_path(call: &Call) -> Outcome {
    Ok(json!({ "path_to_session_ids": running(call.monitor.watches_by_path(Some(&call.asker)))? }))
}

pub(super) fn hash(call: &Call) -> Outcome {
    let digests = running(call.monitor.digests())?.into_iter();
    let digests = digests.map(|(zxid, digest)| json!({ "zxid": zxid.0, "digest": digest as i64 }));
    Ok(json!({ "digests": digests.collect::<Value>() }))
}

pub(super) fn environment(_: &Call) -> Outcome {
    Ok(facts::environment().into_iter().collect())
}

pub(super) fn system_properties(call: &Call) -> Outcome {
    Ok(json!(call.monitor.config.given))
}

/// The settings in force stand in for the file, whose comments and unknown keys may hold secrets.
pub(super) fn initial_configuration(call: &Call) -> Outcome {
    let lines = call
        .monitor
        .config
        .given
        .iter()
        .map(|(key, value)| format!("{key}={value}\n"));
    Ok(json!({ "initial_configuration": lines.collect::<String>() }))
}
