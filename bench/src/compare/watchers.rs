//! Very many sessions watch one node.
//!
//! Each watcher is a real session with its own connection. One process may not be allowed that
//! many open files, so observers are added until each server's share fits, and each share is
//! held by a process of its own.

use std::io::{BufRead, BufReader, PipeReader};
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use zabra_client::{ANY_VERSION, Client};
use zabra_harness::{Ensemble, Plan, Process};
use zabra_jute::{CreateMode, EventType};

use super::probe;
use super::scenarios::{MARK, Metrics, millis};
use crate::process;

const WATCHED: &str = "/watched";
/// So long that no session needs a ping while the others are opened.
const SESSION_TIMEOUT: Duration = Duration::from_secs(1800);
/// One address has about 28,000 local ports to connect from.
const MOST_PER_SERVER: u64 = 25_000;
const OPENING_THREADS: u32 = 8;

/// Makes room in a plan for this many sessions.
pub(super) fn widen(mut plan: Plan, sessions: u32) -> Plan {
    let servers = u64::from(sessions).div_ceil(process::connection_limit().min(MOST_PER_SERVER));
    plan.observers = (servers as usize).saturating_sub(plan.voters);
    plan.with_settings(&[&format!(
        "maxSessionTimeout={}",
        SESSION_TIMEOUT.as_millis()
    )])
}

/// Times one write until every watcher is told, and the longest pause of another client meanwhile.
pub(super) fn measure(ensemble: &Ensemble, sessions: u32) -> Result<Metrics> {
    let mut client = ensemble[1].connect()?;
    client.create(WATCHED, b"", CreateMode::Persistent)?;
    client.close()?;
    let servers = ensemble.members().len() as u32;
    let shares = ensemble.members().iter().zip(0..).map(|(member, index)| {
        Holder::start(member.client_address(), (sessions + index) / servers)
    });
    let mut holders: Vec<Holder> = shares.collect::<Result<_>>()?;
    holders.iter_mut().try_for_each(Holder::await_line)?;
    let mut writer = ensemble[1].connect()?;
    let (all_told, suffering) = probe::during(&[ensemble[1].client_address()], MARK, || {
        let started = Instant::now();
        writer.set_data(WATCHED, b"changed", ANY_VERSION)?;
        holders.iter_mut().try_for_each(Holder::await_line)?;
        Ok(started.elapsed())
    })?;
    Ok(vec![
        ("all_told_ms", millis(all_told)),
        ("bystander_pause_ms", millis(suffering.pause)),
        ("disconnects", suffering.disconnects.into()),
        ("servers_used", servers.into()),
    ])
}

/// A child process that holds watchers. It prints a line when all watch, and one when all are told.
struct Holder {
    output: BufReader<PipeReader>,
    _process: Process,
}

impl Holder {
    fn start(server: SocketAddr, sessions: u32) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["hold-watches", &server.to_string(), &sessions.to_string()])
            .stdout(writer);
        Ok(Self {
            output: BufReader::new(reader),
            _process: Process::spawn(command)?,
        })
    }

    fn await_line(&mut self) -> Result<()> {
        ensure!(
            self.output.read_line(&mut String::new())? > 0,
            "a process of watchers failed"
        );
        crate::interrupt::check()
    }
}

/// The body of a holder. It keeps its sessions until it is killed, so as not to disturb the others.
pub(crate) fn hold(server: &str, sessions: u32) -> Result<()> {
    let options = zabra_client::Options {
        session_timeout: SESSION_TIMEOUT,
        ..Default::default()
    };
    let watch = |_| -> Result<Client> {
        let mut client = Client::connect_with(server, &options)?;
        client.get_data(WATCHED, true)?;
        Ok(client)
    };
    let mut shares = std::thread::scope(|scope| {
        let open = |index: u32| {
            scope.spawn(move || {
                (0..(sessions + index) / OPENING_THREADS)
                    .map(watch)
                    .collect()
            })
        };
        let threads: Vec<_> = (0..OPENING_THREADS).map(open).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a thread panicked"))
            .collect::<Result<Vec<Vec<Client>>>>()
    })?;
    println!("watching");
    for client in shares.iter_mut().flatten() {
        let event = client
            .next_event(SESSION_TIMEOUT / 3)?
            .context("a watcher was never told")?;
        ensure!(
            event.kind == EventType::DataChanged && event.path == WATCHED,
            "a watcher got {event:?}"
        );
    }
    println!("told");
    crate::interrupt::sleep(SESSION_TIMEOUT)
}
