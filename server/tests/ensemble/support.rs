//! Plans and checks that the scenarios share.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use zabra_client::{Client, Error, Options, Session};
use zabra_harness::{Ensemble, Member, PATIENCE, Plan, Program, wait_for};
use zabra_jute::{Create, CreateMode, ErrorCode, Request};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_zabra");

/// Timing under which a silent peer is given up on after a second.
pub(crate) const QUICK_DETECTION: &[&str] = &[
    "tickTime=500",
    "syncLimit=2",
    "initLimit=40",
    "zabra.silenceMs=1000",
];

/// A layout and a back end. The default back end is io_uring wherever the kernel allows it.
#[derive(Clone, Copy)]
pub(crate) struct Variant(&'static [&'static str]);

impl Variant {
    pub(crate) const SINGLE: Self = Self(&["zabra.layout=single"]);
    pub(crate) const SINGLE_ON_EPOLL: Self = Self(&["zabra.layout=single", "zabra.io=epoll"]);
    pub(crate) const SPLIT: Self = Self(&["zabra.layout=split"]);
    pub(crate) const SPLIT_ON_EPOLL: Self = Self(&["zabra.layout=split", "zabra.io=epoll"]);

    /// A plan whose timers are long enough that a busy machine causes no election or expiry.
    pub(crate) fn plan(self, voters: usize) -> Plan {
        let plan = Plan {
            print_logs: true,
            ..Plan::new(Program::Zabra(BINARY.into()), voters)
        };
        let calm = [
            "zabra.silenceMs=10000",
            "minSessionTimeout=1000",
            "maxSessionTimeout=600000",
        ];
        plan.with_settings(&calm)
            .with_settings(&["zabra.segmentBytes=1048576"])
            .with_settings(self.0)
    }

    /// Three serving voters, and the ids of the leader and the two followers.
    pub(crate) fn launch_three(self, settings: &[&str]) -> Result<(Ensemble, [usize; 3])> {
        launch_three(&self.plan(3).with_settings(settings))
    }

    /// As [`Variant::launch_three`], with links that can be cut and quick detection of it.
    pub(crate) fn launch_three_relayed(self) -> Result<(Ensemble, [usize; 3])> {
        launch_three(&Plan {
            relayed: true,
            ..self.plan(3).with_settings(QUICK_DETECTION)
        })
    }
}

fn launch_three(plan: &Plan) -> Result<(Ensemble, [usize; 3])> {
    let mut ensemble = Ensemble::launch(plan)?;
    let roles = leader_and_followers(&mut ensemble)?;
    Ok((ensemble, roles))
}

pub(crate) fn leader_and_followers(ensemble: &mut Ensemble) -> Result<[usize; 3]> {
    let leader = ensemble.wait_for_leader()?;
    Ok([leader, leader % 3 + 1, (leader + 1) % 3 + 1])
}

/// Waits long for everything, and asks for a session that outlasts any test.
pub(crate) fn patient() -> Options {
    Options {
        session_timeout: PATIENCE * 5,
        connect_timeout: PATIENCE,
        reply_timeout: PATIENCE,
        read_only: false,
    }
}

pub(crate) fn connect(member: &Member) -> zabra_client::Result<Client> {
    connect_with(member, &patient())
}

pub(crate) fn connect_with(member: &Member, options: &Options) -> zabra_client::Result<Client> {
    Client::connect_with(&member.client_address().to_string(), options)
}

pub(crate) fn connect_for(
    member: &Member,
    session_timeout: Duration,
) -> zabra_client::Result<Client> {
    connect_with(
        member,
        &Options {
            session_timeout,
            ..patient()
        },
    )
}

pub(crate) fn resume(server: SocketAddr, session: &Session) -> zabra_client::Result<Client> {
    Client::resume(&server.to_string(), session, &patient())
}

pub(crate) fn create_request<'a>(path: &'a str, data: &'a [u8]) -> Request<'a> {
    Request::Create(Create::new(path.as_bytes(), data, CreateMode::Persistent))
}

pub(crate) fn set_request<'a>(path: &'a str, data: &'a [u8]) -> Request<'a> {
    Request::SetData {
        path: Some(path.as_bytes()),
        data: Some(data),
        version: -1,
    }
}

pub(crate) fn get_request(path: &str) -> Request<'_> {
    Request::GetData {
        path: Some(path.as_bytes()),
        watch: false,
    }
}

pub(crate) fn create(client: &mut Client, path: &str) -> zabra_client::Result<()> {
    client.create(path, b"", CreateMode::Persistent).map(drop)
}

/// Creates every path in one pipeline.
pub(crate) fn create_all(
    client: &mut Client,
    paths: impl Iterator<Item = String>,
    mode: CreateMode,
) -> Result<()> {
    for path in paths {
        client.send(&Request::Create(Create::new(
            path.as_bytes(),
            b"data",
            mode,
        )));
    }
    expect_successes(client)
}

/// Receives every pending reply, and fails on the first error.
pub(crate) fn expect_successes(client: &mut Client) -> Result<()> {
    while client.pending() > 0 {
        client.receive()?.reply()?;
    }
    Ok(())
}

/// The children of `path` on this member, once it has caught up.
pub(crate) fn children_on(member: &Member, path: &str) -> Result<Vec<String>> {
    let mut client = connect(member)?;
    client.sync()?;
    Ok(client.get_children(path, false)?)
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(
    outcome: zabra_client::Result<T>,
    code: ErrorCode,
) {
    assert!(
        matches!(outcome, Err(Error::Server(actual)) if actual == code),
        "expected {code:?}, got {outcome:?}"
    );
}

#[track_caller]
pub(crate) fn assert_lost<T: std::fmt::Debug>(outcome: zabra_client::Result<T>) {
    assert!(
        matches!(outcome, Err(Error::ConnectionLost)),
        "expected a connection loss, got {outcome:?}"
    );
}

#[track_caller]
pub(crate) fn assert_expired(outcome: zabra_client::Result<Client>) {
    assert!(
        matches!(outcome, Err(Error::SessionExpired)),
        "expected an expired session, got {outcome:?}"
    );
}

pub(crate) fn epoch(member: &Member) -> Result<u64> {
    Ok(member.status()?.zxid >> 32)
}

/// The mode of each catch-up that the member's latest run has logged as a learner.
pub(crate) fn catch_up_modes(member: &Member) -> Vec<String> {
    let log = member.log();
    let lines = log
        .lines()
        .filter(|line| line.contains("catching up with leader"));
    let is_mode = |word: &&str| ["DIFF", "TRUNC", "TRUNC+DIFF", "SNAP"].contains(word);
    lines
        .filter_map(|line| line.split(' ').find(is_mode))
        .map(String::from)
        .collect()
}

/// Every file below `directory` whose name starts with `prefix`.
pub(crate) fn files_named(directory: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(files_named(&entry.path(), prefix)?);
        } else if entry.file_name().to_string_lossy().starts_with(prefix) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Waits until `marker` is in the member's log on disk, which is all that shows of an uncommitted write.
pub(crate) fn wait_until_logged(member: &Member, marker: &[u8]) -> Result<()> {
    wait_for("a write to reach the log", || {
        let mut found = false;
        for segment in files_named(&member.data_directory(), "log-")? {
            found |= fs::read(segment)?
                .windows(marker.len())
                .any(|window| window == marker);
        }
        ensure!(found, "server {} has not logged it", member.id());
        Ok(())
    })
}

/// The most memory that the member's process has had resident.
pub(crate) fn peak_memory_bytes(member: &Member) -> Result<u64> {
    let status = fs::read_to_string(format!(
        "/proc/{}/status",
        member.pid().context("it is not running")?
    ))?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_circumfix("VmHWM:", "kB"));
    Ok(peak
        .context("the kernel reports no peak")?
        .trim()
        .parse::<u64>()?
        << 10)
}
