//! Failover, catch-up, restart and memory, on one system at a time.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use zabra_client::{ANY_VERSION, Client};
use zabra_harness::{Ensemble, Member, PATIENCE, Plan};
use zabra_jute::CreateMode;

use super::results::Results;
use super::{Options, probe, stalls, watchers};
use crate::process::Usage;
use crate::systems::System;
use crate::target::Target;
use crate::{interrupt, scratch};

/// The node that is written last and read first.
pub(super) const MARK: &str = "/mark";
const VALUE: [u8; 100] = [b'v'; 100];
const MISSED_WRITES: usize = 10;
const SNAP_ZNODES: u32 = 1000;
/// Single creates would take ZooKeeper a minute; huge batches would leave it no snapshot.
pub(super) const LARGE_TREE_BATCH: usize = 10;
const DIRECTORY_ZNODES: u32 = 1000;
/// A measurement is not repeated once its rounds have taken this long.
const REPEAT_BUDGET: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum Scenario {
    /// Memory and restart time with an empty tree
    Empty,
    /// A follower that missed 10 writes, from process start to first correct read
    Diff,
    /// A wiped follower with 1,000 znodes to fetch
    Snap,
    /// What clients of the other servers see when the leader is killed
    LeaderKilled,
    /// The same when the leader is frozen
    LeaderFrozen,
    /// Memory, restart and a wiped follower, with a million znodes
    Million,
    /// 100,000 sessions watch one node, while another client keeps writing
    Watchers,
    /// The longest write pause while a million znodes are made, fetched, unwatched and expired
    Stalls,
    /// No scenario
    None,
}

/// One round's metrics. The first is the headline.
pub(super) type Metrics = Vec<(&'static str, f64)>;

pub(super) fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Runs each scenario on a new ensemble.
pub(super) fn measure(
    system: System,
    plan: &Plan,
    scenarios: &[Scenario],
    options: &Options,
    results: &mut Results,
) {
    for &scenario in scenarios.iter().take_while(|_| !interrupt::requested()) {
        let plan = match scenario {
            Scenario::Watchers => watchers::widen(plan.clone(), options.watchers),
            _ => plan.clone(),
        };
        let outcome = Ensemble::launch(&plan).and_then(|ensemble| {
            let mut stage = Stage {
                ensemble,
                system,
                options,
                results,
                size: None,
            };
            stage
                .play(scenario)
                .map_err(|error| anyhow::anyhow!("{error:#}\n{}", stage.ensemble.log_tails()))
        });
        results.note_failure(&format!("{scenario:?} on {}", system.name()), outcome);
    }
}

struct Stage<'a> {
    ensemble: Ensemble,
    system: System,
    options: &'a Options,
    results: &'a mut Results,
    /// A setting that sizes the scenario.
    size: Option<(&'static str, u32)>,
}

impl Stage<'_> {
    fn play(&mut self, scenario: Scenario) -> Result<()> {
        with_client(&mut self.ensemble, |client| {
            Ok(client.create(MARK, b"", CreateMode::Persistent)?)
        })?;
        match scenario {
            Scenario::Empty => {
                self.once("empty-memory", memory)?;
                self.repeat("empty-restart", restart)
            }
            Scenario::Diff => self.repeat("catch-up-diff", |ensemble| catch_up(ensemble, false)),
            Scenario::Snap => {
                self.grow(SNAP_ZNODES, 1)?;
                self.repeat("catch-up-snap", |ensemble| catch_up(ensemble, true))
            }
            Scenario::LeaderKilled => {
                self.repeat("leader-killed", |ensemble| fail_over(ensemble, false))
            }
            Scenario::LeaderFrozen => {
                self.repeat("leader-frozen", |ensemble| fail_over(ensemble, true))
            }
            Scenario::Million => {
                self.grow(self.options.znodes, LARGE_TREE_BATCH)?;
                self.once("million-memory", memory)?;
                self.repeat("million-restart", restart)?;
                self.repeat("million-wiped", |ensemble| catch_up(ensemble, true))
            }
            Scenario::Watchers => {
                let sessions = self.options.watchers;
                self.size = Some(("watchers", sessions));
                self.once("watchers", |ensemble| watchers::measure(ensemble, sessions))
            }
            Scenario::Stalls => {
                let znodes = self.options.znodes;
                self.size = Some(("znodes", znodes));
                self.once("stall-growth", |it| stalls::growth(it, znodes))?;
                self.repeat("stall-snap", stalls::snap)?;
                self.repeat("stall-unwatch", |it| stalls::unwatching(it, znodes))?;
                self.repeat("stall-close", |it| stalls::closing(it, znodes))
            }
            Scenario::None => Ok(()),
        }
    }

    fn grow(&mut self, znodes: u32, batch: usize) -> Result<()> {
        self.size = Some(("znodes", znodes));
        with_client(&mut self.ensemble, |client| grow(client, znodes, batch))
    }

    fn once(
        &mut self,
        benchmark: &str,
        round: impl FnOnce(&mut Ensemble) -> Result<Metrics>,
    ) -> Result<()> {
        interrupt::check()?;
        let metrics = round(&mut self.ensemble)?;
        self.results.add_round(self.system, benchmark, |record| {
            record.headline = metrics[0].0.to_owned();
            record
                .settings
                .extend(self.size.map(|(name, size)| (name.to_owned(), size.into())));
            metrics
                .iter()
                .for_each(|&(metric, value)| record.add(metric, value));
        });
        Ok(())
    }

    fn repeat(
        &mut self,
        benchmark: &str,
        round: impl Fn(&mut Ensemble) -> Result<Metrics>,
    ) -> Result<()> {
        let started = Instant::now();
        let mut rounds = (0..self.options.rounds).take_while(|_| started.elapsed() < REPEAT_BUDGET);
        rounds.try_for_each(|_| self.once(benchmark, &round))
    }
}

/// The paths of a tree of that size, parents first.
pub(super) fn paths(znodes: u32) -> impl Iterator<Item = String> {
    (0..znodes).map(
        |number| match (number / DIRECTORY_ZNODES, number % DIRECTORY_ZNODES) {
            (directory, 0) => format!("/directory-{directory:06}"),
            (directory, _) => format!("/directory-{directory:06}/node-{number:010}"),
        },
    )
}

pub(super) fn grow(client: &mut Client, znodes: u32, batch: usize) -> Result<()> {
    scratch::fill(client, paths(znodes), &VALUE, CreateMode::Persistent, batch)
}

/// Runs `work` with a session on the leader.
pub(super) fn with_client<T>(
    ensemble: &mut Ensemble,
    work: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<T> {
    let leader = ensemble.wait_for_leader()?;
    let mut client = ensemble[leader].connect()?;
    let outcome = work(&mut client)?;
    client.close()?;
    Ok(outcome)
}

/// Sets the mark `writes` times, and returns its last value, which is new.
fn mark(ensemble: &mut Ensemble, writes: usize) -> Result<[u8; 8]> {
    let value = fastrand::u64(..).to_be_bytes();
    with_client(ensemble, |client| {
        (1..writes).try_for_each(|_| client.set_data(MARK, &VALUE, ANY_VERSION).map(drop))?;
        Ok(client.set_data(MARK, &value, ANY_VERSION)?)
    })?;
    Ok(value)
}

/// Waits until a new session on the member reads the mark, and checks the value.
pub(super) fn await_read(member: &mut Member, expected: &[u8], since: Instant) -> Result<()> {
    let options = zabra_client::Options {
        connect_timeout: Duration::ZERO,
        ..Default::default()
    };
    let address = member.client_address().to_string();
    loop {
        if let Some(status) = member.exit_status()? {
            bail!("server {} ended with {status}", member.id());
        }
        let read = Client::connect_with(&address, &options)
            .and_then(|mut client| client.get_data(MARK, false));
        match read {
            Ok((value, _)) if value == expected => return Ok(()),
            Ok(_) => bail!("{address} served a stale value to a new session"),
            Err(error) if since.elapsed() > PATIENCE => return Err(error.into()),
            // Fine enough for a fast start, and sparse enough not to slow a long one.
            Err(_) => interrupt::sleep((since.elapsed() / 100).max(Duration::from_millis(1)))?,
        }
    }
}

fn resident_mb(ensemble: &Ensemble) -> Result<f64> {
    Ok(Usage::of(&Target::of(ensemble).processes)
        .context("a server has gone")?
        .memory_mb)
}

fn memory(ensemble: &mut Ensemble) -> Result<Metrics> {
    let value = mark(ensemble, 1)?;
    ensemble
        .ids()
        .try_for_each(|id| await_read(&mut ensemble[id], &value, Instant::now()))?;
    Ok(vec![("memory_mb", resident_mb(ensemble)?)])
}

fn restart(ensemble: &mut Ensemble) -> Result<Metrics> {
    let value = mark(ensemble, 1)?;
    ensemble.ids().for_each(|id| ensemble[id].kill());
    let started = Instant::now();
    ensemble.start_all()?;
    ensemble
        .ids()
        .try_for_each(|id| await_read(&mut ensemble[id], &value, started))?;
    Ok(vec![
        ("restart_ms", millis(started.elapsed())),
        ("memory_mb", resident_mb(ensemble)?),
    ])
}

pub(super) fn a_follower(ensemble: &mut Ensemble) -> Result<usize> {
    Ok(if ensemble.wait_for_leader()? == 1 {
        2
    } else {
        1
    })
}

/// The client addresses of all servers but one.
pub(super) fn all_but(ensemble: &Ensemble, left_out: Option<usize>) -> Vec<SocketAddr> {
    let ids = ensemble.ids().filter(|&id| Some(id) != left_out);
    ids.map(|id| ensemble[id].client_address()).collect()
}

fn catch_up(ensemble: &mut Ensemble, wiped: bool) -> Result<Metrics> {
    let follower = a_follower(ensemble)?;
    ensemble[follower].kill();
    if wiped {
        ensemble[follower].wipe()?;
    }
    let value = mark(ensemble, MISSED_WRITES)?;
    let started = Instant::now();
    ensemble[follower].start()?;
    await_read(&mut ensemble[follower], &value, started)?;
    Ok(vec![("first_read_ms", millis(started.elapsed()))])
}

fn fail_over(ensemble: &mut Ensemble, frozen: bool) -> Result<Metrics> {
    ensemble.start_all()?;
    let leader = ensemble.wait_for_leader()?;
    let survivors = all_but(ensemble, Some(leader));
    let signal = if frozen {
        zabra_harness::Signal::STOP
    } else {
        zabra_harness::Signal::KILL
    };
    let ((), suffering) = probe::during(&survivors, MARK, || ensemble[leader].signal(signal))?;
    ensemble[leader].kill();
    Ok(suffering.metrics())
}
