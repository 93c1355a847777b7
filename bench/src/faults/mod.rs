//! `zabra-bench faults`: real servers under kills, pauses and partitions.
//!
//! A run is a row of short windows. Each has registers of its own, ends with every server
//! repaired, and is checked at once, so a run of any length needs little memory and CPU.

mod actor;
mod checker;
mod history;
mod nemesis;
mod network;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use zabra_client::Client;
use zabra_harness::{Ensemble, Member, wait_for};

use crate::systems::{Installation, System};
use crate::target::Target;
use crate::{arguments, interrupt, scratch};
use actor::Window;
use history::{Action, Call, History, Outcome};
use nemesis::Nemesis;
use network::Network;

/// Short timeouts, so that ZooKeeper too notices a fault within a window.
const TIMING: [&str; 3] = ["tickTime=500", "initLimit=20", "syncLimit=3"];
const CLIENTS_PER_SERVER: usize = 2;
/// How long the clients go on after the servers have recovered.
const AFTERMATH: Duration = Duration::from_millis(300);

#[derive(clap::Args, Debug)]
pub(crate) struct Options {
    /// The system to start
    #[arg(long, value_name = "SYSTEM", default_value = "zabra")]
    start: System,
    /// How long to keep starting windows
    #[arg(long, short, default_value = "60", value_parser = arguments::seconds)]
    seconds: Duration,
    /// Operations a second, of all clients together
    #[arg(long, short, default_value_t = 600, value_parser = clap::value_parser!(u32).range(100..=20_000))]
    rate: u32,
    /// Fixes the order and timing of the faults [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Where to save the history and the servers' logs after a violation
    #[arg(long, value_name = "DIR", default_value = "zabra-faults")]
    evidence: PathBuf,
    #[command(flatten)]
    installation: Installation,
}

pub(crate) fn execute(options: &Options) -> Result<ExitCode> {
    ensure!(
        options.installation.servers >= 3,
        "a fault run needs three servers or more"
    );
    let mut plan = options.installation.plan(options.start)?;
    plan.settings.splice(..0, TIMING.map(String::from));
    let network = Network::enter(options.installation.servers)?;
    plan.placements = network.placements();
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("seed {seed}");
    let mut run = Run {
        ensemble: Ensemble::launch(&plan)?,
        nemesis: Nemesis::new(&network, seed),
        seeds: fastrand::Rng::with_seed(!seed),
        rate: options.rate,
        history: History::default(),
        previous: None,
    };
    let (started, mut total, mut windows) = (Instant::now(), Tally::default(), 0);
    while started.elapsed() < options.seconds {
        windows += 1;
        match run.window(windows) {
            Ok((faults, tally)) => {
                println!(
                    "{:5} s  window {windows}: {tally}; {faults}",
                    started.elapsed().as_secs()
                );
                total = total.plus(tally);
            }
            Err(error) => {
                interrupt::check()?;
                println!("window {windows} FAILED: {error:#}");
                run.save_evidence(&options.evidence)
                    .context("cannot save the evidence")?;
                println!(
                    "the history and the logs are in {}",
                    options.evidence.display()
                );
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    ensure!(
        total.acknowledged > 0,
        "no write was ever acknowledged, so nothing was shown"
    );
    println!("passed: {windows} windows, {total}");
    Ok(ExitCode::SUCCESS)
}

struct Run<'a> {
    ensemble: Ensemble,
    nemesis: Nemesis<'a>,
    seeds: fastrand::Rng,
    rate: u32,
    /// The history being recorded or checked.
    history: History,
    previous: Option<(Window, History)>,
}

impl Run<'_> {
    /// Runs and checks one window. Returns its faults and counts.
    fn window(&mut self, number: u32) -> Result<(String, Tally)> {
        let target = Target::of(&self.ensemble);
        let window = Window::create(&mut target.connect()?, number)?;
        let faults = self.record(&window, &target)?;
        self.check(&window)
            .with_context(|| format!("after {faults}"))?;
        let tally = Tally::of(&self.history.calls);
        // The window before has now lived through more faults, and must still be whole.
        if let Some((window, history)) = self
            .previous
            .replace((window, std::mem::take(&mut self.history)))
        {
            let receipts = self.on_each_server(|client, _| window.receipts(client))?;
            self.history = History {
                receipts,
                ..history
            };
            checker::check_receipts(&self.history)
                .with_context(|| format!("in {}, after {faults}", window.root))?;
            scratch::remove(&target, &window.root)?;
        }
        Ok((faults, tally))
    }

    fn record(&mut self, window: &Window, target: &Target) -> Result<String> {
        self.history = History::default();
        let clients = CLIENTS_PER_SERVER * target.servers.len();
        let tick = Duration::from_secs(clients as u64) / self.rate;
        std::thread::scope(|scope| {
            let spawn = |number| {
                let seed = self.seeds.u64(..);
                scope.spawn(move || actor::act(window, &target.servers, number, tick, seed))
            };
            let actors: Vec<_> = (0..clients).map(spawn).collect();
            let faults = self.nemesis.disturb(&mut self.ensemble).and_then(|faults| {
                self.ensemble
                    .wait_for_leader()
                    .with_context(|| format!("no recovery after {faults}"))?;
                interrupt::sleep(AFTERMATH).map(|()| faults)
            });
            window.over.store(true, Relaxed);
            for actor in actors {
                self.history
                    .calls
                    .extend(actor.join().expect("a client panicked")?);
            }
            faults
        })
    }

    fn check(&mut self, window: &Window) -> Result<()> {
        // Reads come before receipts, so that the receipts cover even a very late write.
        let reads = self.on_each_server(|client, server| window.read_all(client, server))?;
        self.history.calls.extend(reads.concat());
        self.history.receipts = self.on_each_server(|client, _| window.receipts(client))?;
        checker::check(&self.history)
    }

    /// Asks every server in turn. A late election may drop a connection, so each gets time.
    fn on_each_server<T>(&self, ask: impl Fn(&mut Client, usize) -> Result<T>) -> Result<Vec<T>> {
        let ask = |member: &Member| {
            wait_for(&format!("server {} to answer", member.id()), || {
                ask(&mut member.connect()?, member.id())
            })
        };
        self.ensemble.members().iter().map(ask).collect()
    }

    fn save_evidence(&self, directory: &Path) -> Result<()> {
        std::fs::create_dir_all(directory)?;
        std::fs::write(
            directory.join("history.json"),
            serde_json::to_string(&self.history)?,
        )?;
        for member in self.ensemble.members() {
            std::fs::write(
                directory.join(format!("server-{}.log", member.id())),
                member.whole_log(),
            )?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    calls: usize,
    acknowledged: usize,
    unanswered: usize,
}

impl Tally {
    fn of(calls: &[Call]) -> Self {
        let writes = |wanted: fn(Outcome) -> bool| {
            calls
                .iter()
                .filter(
                    |call| matches!(call.action, Action::Write { outcome, .. } if wanted(outcome)),
                )
                .count()
        };
        Self {
            calls: calls.len(),
            acknowledged: writes(|outcome| matches!(outcome, Outcome::Applied(_))),
            unanswered: writes(|outcome| outcome == Outcome::Unknown),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            acknowledged: self.acknowledged + other.acknowledged,
            unanswered: self.unanswered + other.unanswered,
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            calls,
            acknowledged,
            unanswered,
        } = self;
        write!(
            formatter,
            "{calls} operations, {acknowledged} writes acknowledged, {unanswered} unanswered"
        )
    }
}
