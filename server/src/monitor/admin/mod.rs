//! The AdminServer: its table of commands, and who may run each.

mod access;
mod actions;
mod reports;
mod transfers;

use serde_json::{Value, json};
use zabra_tree::Identities;

use super::http::{Request, Response};
use super::sample::Sample;
use super::{Monitor, NOT_SERVING, prometheus};

/// A command's fields, or its error.
type Outcome = Result<Value, String>;

/// One run of a command.
struct Call<'a> {
    monitor: &'a Monitor,
    request: &'a Request,
    sample: Sample,
    asker: Identities,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// Health and counters.
    Anyone,
    /// It names paths, sessions, clients or settings, or resets counters.
    Operator,
    /// It acts on the ensemble, so following a link must not run it.
    OperatorByPost,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Always,
    Serving,
}

use Audience::{Anyone, Operator, OperatorByPost};
use When::{Always, Serving};

/// A command's names, of which the first is the primary one; who may run it; when; and what it does.
type Command = (
    &'static [&'static str],
    Audience,
    When,
    fn(&Call) -> Outcome,
);

const COMMANDS: &[Command] = &[
    (&["ruok"], Anyone, Serving, |_| Ok(json!({}))),
    (&["monitor", "mntr"], Anyone, Always, reports::monitor),
    (
        &["server_stats", "srvr"],
        Anyone,
        Serving,
        reports::server_stats,
    ),
    (
        &["is_read_only", "isro"],
        Anyone,
        Serving,
        reports::is_read_only,
    ),
    (&["dirs"], Anyone, Serving, reports::dirs),
    (
        &["watch_summary", "wchs"],
        Anyone,
        Serving,
        reports::watch_summary,
    ),
    (
        &["last_snapshot", "lsnp"],
        Anyone,
        Serving,
        reports::last_snapshot,
    ),
    (&["stats", "stat"], Operator, Serving, reports::stats),
    (
        &["connections", "cons"],
        Operator,
        Serving,
        reports::connections,
    ),
    (
        &["configuration", "conf", "config"],
        Operator,
        Serving,
        reports::configuration,
    ),
    (&["leader", "lead"], Operator, Serving, reports::leader),
    (&["zabstate"], Operator, Always, reports::zabstate),
    (&["voting_view"], Operator, Always, reports::voting_view),
    (
        &["observers", "obsr"],
        Operator,
        Serving,
        reports::observers,
    ),
    (&["dump"], Operator, Serving, reports::dump),
    (&["watches", "wchc"], Operator, Serving, reports::watches),
    (
        &["watches_by_path", "wchp"],
        Operator,
        Serving,
        reports::watches_by_path,
    ),
    (&["hash"], Operator, Serving, reports::hash),
    (
        &["environment", "env", "envi"],
        Operator,
        Always,
        reports::environment,
    ),
    (
        &["system_properties", "sysp"],
        Operator,
        Always,
        reports::system_properties,
    ),
    (
        &["initial_configuration", "icfg"],
        Operator,
        Always,
        reports::initial_configuration,
    ),
    (
        &["get_trace_mask", "gtmk"],
        Operator,
        Always,
        actions::get_trace_mask,
    ),
    (
        &["set_trace_mask", "stmk"],
        Operator,
        Always,
        actions::set_trace_mask,
    ),
    (
        &["stat_reset", "srst"],
        Operator,
        Serving,
        actions::stat_reset,
    ),
    (
        &["connection_stat_reset", "crst"],
        Operator,
        Serving,
        actions::connection_stat_reset,
    ),
    // `observers` reports only what holds now, so no total is left to reset.
    (
        &["observer_connection_stat_reset", "orst"],
        Operator,
        Serving,
        |_| Ok(json!({})),
    ),
    (
        &["transfer_leadership"],
        OperatorByPost,
        Serving,
        actions::transfer_leadership,
    ),
    (
        &["override_blank_wait"],
        OperatorByPost,
        Always,
        actions::override_blank_wait,
    ),
];

pub(super) fn respond(monitor: &Monitor, request: &Request) -> Response {
    let root = &monitor.config.monitoring.admin_command_path;
    match request.path.strip_prefix(root) {
        _ if request.path == "/metrics" => {
            prometheus::page(monitor, access::operator(&monitor.config, request).ok())
        }
        Some("" | "/") => index(root),
        Some("/snapshot" | "/snap") => transfers::snapshot(monitor, request),
        Some("/restore" | "/rest") => transfers::restore(),
        Some(rest) if rest.starts_with('/') => run(monitor, request, &rest[1..]),
        _ => Response::text(404, "Not found"),
    }
}

fn index(root: &str) -> Response {
    let link = |name| format!("<a href=\"{root}/{name}\">{name}</a><br/>\n");
    let names = COMMANDS.iter().map(|(names, ..)| names[0]);
    let links = names.chain(["snapshot", "restore"]).map(link).collect();
    Response::new(200, "text/html; charset=utf-8", links)
}

/// As in ZooKeeper, a command that fails still has status 200. One that is not allowed does not.
fn run(monitor: &Monitor, request: &Request, name: &str) -> Response {
    let Some(&(names, audience, when, command)) =
        COMMANDS.iter().find(|(names, ..)| names.contains(&name))
    else {
        return reply(200, name, Err(format!("Unknown command: {name}")));
    };
    let asker = match access::admit(&monitor.config, request, audience) {
        Ok(asker) => asker,
        Err((status, reason)) => return reply(status, names[0], Err(reason.into())),
    };
    let sample = Sample::take(monitor).filter(|sample| when == Always || sample.is_serving());
    let outcome = running(sample).and_then(|sample| {
        command(&Call {
            monitor,
            request,
            sample,
            asker,
        })
    });
    reply(200, names[0], outcome)
}

fn reply(status: u16, name: &str, outcome: Outcome) -> Response {
    let (mut fields, error) = match outcome {
        Ok(fields) => (fields, None),
        Err(error) => (json!({}), Some(error)),
    };
    fields["command"] = name.into();
    fields["error"] = error.into();
    Response::new(status, "application/json", format!("{fields:#}\n"))
}

/// The answer to a query, which a stopped server does not give.
fn running<T>(answer: Option<T>) -> Result<T, String> {
    answer.ok_or_else(|| NOT_SERVING.into())
}
