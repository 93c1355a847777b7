//! The admin commands that change something.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tracing::warn;
use zabra_zab::{Control, ServerId};

use super::{Call, Outcome, running};

const TRANSFER_LIMIT: Duration = Duration::from_secs(10);
const TRANSFER_POLL: Duration = Duration::from_millis(5);

pub(super) fn get_trace_mask(call: &Call) -> Outcome {
    Ok(json!({ "tracemask": call.monitor.trace_mask.load(Ordering::Relaxed) }))
}

pub(super) fn set_trace_mask(call: &Call) -> Outcome {
    let mask = call
        .request
        .parameter("traceMask")
        .and_then(|text| text.parse().ok());
    call.monitor.trace_mask.store(
        mask.ok_or("traceMask must be a whole number")?,
        Ordering::Relaxed,
    );
    get_trace_mask(call)
}

pub(super) fn stat_reset(call: &Call) -> Outcome {
    running(call.monitor.reset_statistics()).map(|()| json!({}))
}

pub(super) fn connection_stat_reset(call: &Call) -> Outcome {
    running(call.monitor.reset_connection_statistics()).map(|()| json!({}))
}

/// Answers once this server follows another.
pub(super) fn transfer_leadership(call: &Call) -> Outcome {
    let (server, own) = (&call.monitor.server, call.monitor.config.engine.id);
    let successor = call
        .request
        .parameter("to")
        .map(|text| text.parse().map(ServerId));
    let successor = successor
        .transpose()
        .map_err(|_| "to must be a server id")?;
    if let Some(leader) = call
        .sample
        .report
        .status
        .leader
        .filter(|&leader| leader != own)
    {
        return Err(format!(
            "Only the leader can hand over; ask server {leader}"
        ));
    }
    if !call
        .sample
        .synced(true)
        .any(|learner| successor.is_none_or(|id| id == learner.id))
    {
        return Err("No such follower is in step with this server".into());
    }
    warn!("{} asks for the leadership to move", call.request.peer);
    server
        .engine
        .control(Control::TransferLeadership(successor));
    let deadline = Instant::now() + TRANSFER_LIMIT;
    while Instant::now() < deadline {
        let status = running(server.query(|node| node.status().clone()))?;
        match (
            status
                .leader
                .filter(|&leader| leader != own && status.is_serving()),
            successor,
        ) {
            (Some(leader), Some(wanted)) if leader != wanted => {
                return Err(format!("Server {leader} was elected instead"));
            }
            (Some(leader), _) => return Ok(json!({ "leader_id": leader.0 })),
            (None, _) => thread::sleep(TRANSFER_POLL),
        }
    }
    Err("No other server took over in time".into())
}

pub(super) fn override_blank_wait(call: &Call) -> Outcome {
    if !call.sample.report.epochs.blank {
        return Err("This server is not blank".into());
    }
    warn!(
        "{} lets this blank server vote without hearing every voter",
        call.request.peer
    );
    call.monitor
        .server
        .engine
        .control(Control::OverrideBlankWait);
    Ok(json!({}))
}
