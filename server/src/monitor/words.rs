//! The four-letter words.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;

use zabra_config::membership_text;
use zabra_service::ConnectionReport;
use zabra_tree::Identities;
use zabra_zab::MemberRole;

use super::details::{SessionPaths, last_operation};
use super::facts::{self, first_endpoint, plain};
use super::sample::{Sample, VERSION, latency_ms, sizes};
use super::{Monitor, NOT_SERVING, metrics};
use crate::logging::one_line;

/// One word as it was asked.
pub(super) struct Question<'a> {
    pub(super) monitor: &'a Monitor,
    pub(super) argument: &'a [u8],
    pub(super) peer: SocketAddr,
    /// `None` if it may be shown no path.
    pub(super) asker: Option<Identities>,
}

enum Word {
    /// Answered with or without a quorum.
    Always(fn(&Question) -> String),
    /// Answered only by a server that serves clients.
    Serving(fn(&Question, &Sample) -> Option<String>),
}

fn find(word: [u8; 4]) -> Option<Word> {
    use Word::{Always, Serving};
    Some(match &word {
        b"ruok" => Always(|_| "imok".into()),
        b"isro" => Always(isro),
        b"envi" => Always(envi),
        b"gtmk" => Always(gtmk),
        b"stmk" => Always(stmk),
        b"srvr" => Serving(|_, sample| Some(summary(sample, ""))),
        b"stat" => Serving(stat),
        b"cons" => Serving(|question, _| connection_lines(question, true)),
        b"conf" => Serving(conf),
        b"mntr" => Serving(mntr),
        b"dirs" => Serving(dirs),
        b"wchs" => Serving(wchs),
        b"wchc" => Serving(wchc),
        b"wchp" => Serving(wchp),
        b"dump" => Serving(dump),
        b"hash" => Serving(hash),
        b"srst" => Serving(srst),
        b"crst" => Serving(crst),
        _ => return None,
    })
}

/// Whether the first bytes of a connection are a word rather than the length of a frame.
pub(crate) fn is_word(word: [u8; 4]) -> bool {
    find(word).is_some()
}

/// Whether the answer may list every watch or ephemeral node, which can take seconds.
pub(crate) fn is_long(word: [u8; 4]) -> bool {
    matches!(&word, b"wchc" | b"wchp" | b"dump")
}

pub(super) fn answer(word: [u8; 4], question: &Question) -> String {
    let name = String::from_utf8_lossy(&word);
    match find(word).filter(|_| question.monitor.config.monitoring.allows(&name)) {
        None => format!("{name} is not executed because it is not in the whitelist.\n"),
        Some(Word::Always(answer)) => answer(question),
        Some(Word::Serving(answer)) => (Sample::take(question.monitor).filter(Sample::is_serving))
            .and_then(|sample| answer(question, &sample))
            .unwrap_or_else(|| format!("{NOT_SERVING}\n")),
    }
}

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}

fn isro(question: &Question) -> String {
    let sample = Sample::take(question.monitor).filter(Sample::is_serving);
    sample
        .map_or(
            "null",
            |sample| if sample.is_read_only() { "ro" } else { "rw" },
        )
        .into()
}

fn envi(_: &Question) -> String {
    let facts = lines(facts::environment(), |(key, value)| {
        format!("{key}={}", one_line(&value))
    });
    format!("Environment:\n{facts}")
}

fn gtmk(question: &Question) -> String {
    question
        .monitor
        .trace_mask
        .load(Ordering::Relaxed)
        .to_string()
}

fn stmk(question: &Question) -> String {
    if let Some(&mask) = question.argument.first_chunk() {
        question
            .monitor
            .trace_mask
            .store(i64::from_be_bytes(mask), Ordering::Relaxed);
    }
    gtmk(question)
}

/// The text of `srvr`, into which `stat` inserts its clients.
fn summary(sample: &Sample, clients: &str) -> String {
    let traffic = &sample.service.statistics.traffic;
    let (min, mean, max) = latency_ms(traffic.latency_us);
    let mut text = format!("Zookeeper version: {}\n", *VERSION);
    if sample.is_read_only() {
        text += "READ-ONLY mode; serving only read-only clients\n";
    }
    text += &format!(
        "{clients}Latency min/avg/max: {min}/{mean:?}/{max}\nReceived: {}\nSent: {}\nConnections: {}\n\
         Outstanding: {}\nZxid: {:#x}\nMode: {}\nNode count: {}\n",
        traffic.packets_received,
        traffic.packets_sent,
        sample.connections,
        sample.service.outstanding_requests,
        sample.report.status.applied.0,
        sample.mode(),
        sample.node_count(),
    );
    if sample.is_leader() {
        let [last, min, max] = sizes(sample.proposal_bytes());
        text += &format!("Proposal sizes last/min/max: {last}/{min}/{max}\n");
    }
    text
}

fn stat(question: &Question, sample: &Sample) -> Option<String> {
    Some(summary(
        sample,
        &format!("Clients:\n{}", connection_lines(question, false)?),
    ))
}

/// A line for each client and for the asker, then a blank one.
fn connection_lines(question: &Question, long: bool) -> Option<String> {
    let line = |connection: ConnectionReport| {
        format!(
            " /{}[{}](queued={},recved={},sent={}{})",
            connection.peer,
            u8::from(connection.reading),
            connection.outstanding_requests,
            connection.traffic.packets_received,
            connection.traffic.packets_sent,
            session_fields(&connection)
                .filter(|_| long)
                .unwrap_or_default(),
        )
    };
    let clients = lines(question.monitor.connections()?, line);
    Some(format!(
        "{clients} /{}[0](queued=0,recved=1,sent=0)\n\n",
        question.peer
    ))
}

fn session_fields(connection: &ConnectionReport) -> Option<String> {
    let (last, latency) = (
        connection.last_reply.unwrap_or_default(),
        connection.traffic.latency_us,
    );
    let (min, mean, max) = latency_ms(latency);
    Some(format!(
        ",sid={:#x},lop={},est={},to={},lcxid={:#x},lzxid={:#x},lresp={},llat={},minlat={min},avglat={},maxlat={max}",
        connection.session?,
        last_operation(connection),
        connection.established_ms,
        connection.timeout.as_millis(),
        last.xid,
        last.zxid,
        last.at.as_millis(),
        latency.last / 1000,
        mean as u64,
    ))
}

fn conf(question: &Question, sample: &Sample) -> Option<String> {
    let (config, membership) = (&question.monitor.config, &sample.report.status.membership);
    let settings = facts::settings(question.monitor, sample);
    let mut text = lines(settings, |(key, _, value)| {
        format!("{key}={}", one_line(&plain(&value)))
    });
    if let Some(own) = membership
        .member(config.engine.id)
        .filter(|_| !config.standalone)
    {
        text += &format!(
            "initLimit={}\nsyncLimit={}\nelectionAlg=3\nelectionPort={}\nquorumPort={}\npeerType={}\nmembership: \n{}",
            config.engine.init_limit.as_millis() / config.tick.as_millis(),
            config.engine.sync_limit.as_millis() / config.tick.as_millis(),
            first_endpoint(&own.election_addresses)?.port,
            first_endpoint(&own.quorum_addresses)?.port,
            u8::from(own.role == MemberRole::Observer),
            membership_text(membership),
        );
    }
    Some(text)
}

fn mntr(question: &Question, sample: &Sample) -> Option<String> {
    let metrics = metrics::collect(question.monitor, sample, question.asker.clone())?;
    Some(lines(
        metrics::flattened(sample, metrics),
        |(key, value)| format!("zk_{key}\t{}", plain(&value)),
    ))
}

fn dirs(_: &Question, sample: &Sample) -> Option<String> {
    Some(format!(
        "datadir_size: {}\nlogdir_size: {}\n",
        sample.disk.snapshot_bytes, sample.disk.log_bytes
    ))
}

fn wchs(question: &Question, _: &Sample) -> Option<String> {
    let totals = question.monitor.watch_totals()?;
    Some(format!(
        "{} connections watching {} paths\nTotal watches:{}\n",
        totals.connections, totals.paths, totals.watches
    ))
}

fn paths_by_session(groups: &SessionPaths, suffix: &str) -> String {
    let group = |(session, paths)| {
        format!(
            "{session:#x}{suffix}\n{}",
            lines(paths, |path: &String| format!("\t{}", one_line(path)))
        )
    };
    groups.iter().map(group).collect()
}

fn session_lines<'a>(sessions: impl IntoIterator<Item = &'a i64>) -> String {
    lines(sessions, |session| format!("\t{session:#x}"))
}

fn wchc(question: &Question, _: &Sample) -> Option<String> {
    Some(
        paths_by_session(
            &question
                .monitor
                .watches_by_session(question.asker.as_ref())?,
            "",
        ) + "\n",
    )
}

fn wchp(question: &Question, _: &Sample) -> Option<String> {
    let groups = question.monitor.watches_by_path(question.asker.as_ref())?;
    let group =
        |(path, sessions): (&String, _)| format!("{}\n{}", one_line(path), session_lines(sessions));
    Some(groups.iter().map(group).collect::<String>() + "\n")
}

fn dump(question: &Question, sample: &Sample) -> Option<String> {
    let sessions = question.monitor.sessions(question.asker.as_ref())?;
    let mut text = String::from("SessionTracker dump:\n");
    if sample.standalone {
        let count: usize = sessions.expiries.values().map(Vec::len).sum();
        text += &format!("Session Sets ({})/({count}):\n", sessions.expiries.len());
        for (time, ids) in &sessions.expiries {
            text += &format!("{} expire at {time}:\n{}", ids.len(), session_lines(ids));
        }
    } else {
        // Each server times its own clients, so not even the leader has every deadline.
        text += &format!("Global Sessions({}):\n", sessions.timeouts.len());
        text += &lines(&sessions.timeouts, |(id, timeout)| {
            format!("{id:#x}\t{timeout}ms")
        });
    }
    text += &format!(
        "ephemeral nodes dump:\nSessions with Ephemerals ({}):\n",
        sessions.ephemerals.len()
    );
    text += &paths_by_session(&sessions.ephemerals, ":");
    text += "Connections dump:\n";
    text += &lines(question.monitor.connections()?, |connection| {
        format!(
            "\tip: /{} sessionId: {:#x}",
            connection.peer,
            connection.session.unwrap_or(0)
        )
    });
    Some(text)
}

fn hash(question: &Question, _: &Sample) -> Option<String> {
    Some(lines(question.monitor.digests()?, |(zxid, digest)| {
        format!("{:x}: {}", zxid.0, digest as i64)
    }))
}

fn srst(question: &Question, _: &Sample) -> Option<String> {
    question
        .monitor
        .reset_statistics()
        .map(|()| "Server stats reset.\n".into())
}

fn crst(question: &Question, _: &Sample) -> Option<String> {
    question
        .monitor
        .reset_connection_statistics()
        .map(|()| "Connection stats reset.\n".into())
}
