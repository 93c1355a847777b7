//! The load generator.
//!
//! It polls with plain epoll and shares no I/O code with Zabra, so that a change to the server
//! cannot change the instrument that measures it.

mod connections;
pub(crate) mod recorder;
mod reply;
mod schedule;
mod session;
mod socket;
mod worker;

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::process::{self, Usage};
use crate::target::Target;
use crate::workload::plan::Plan;
use crate::{interrupt, units};
use recorder::{Recorder, SECOND};
use worker::Worker;

/// How long to run, and on how many threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) warm_up: Duration,
    pub(crate) length: Duration,
    pub(crate) threads: usize,
}

impl Pace {
    /// Notes the pace among a result's settings.
    pub(crate) fn describe(&self, settings: &mut crate::tracking::history::Settings) {
        settings.insert("seconds".to_owned(), self.length.as_secs_f64().into());
        if self.threads > 1 {
            settings.insert("threads".to_owned(), self.threads.into());
        }
    }
}

/// What the threads of one run share.
struct Shared<'a> {
    plan: &'a Plan,
    servers: &'a [SocketAddr],
    leader: Option<SocketAddr>,
    tls: Option<&'a zabra_tls::Context>,
    pace: Pace,
    threads: usize,
    origin: Instant,
    /// How many threads have opened all their sessions.
    connected: AtomicUsize,
    start: OnceLock<u64>,
    failed: AtomicBool,
    progress: AtomicU64,
}

impl Shared<'_> {
    fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    fn is_stopped(&self) -> bool {
        self.failed.load(Relaxed) || interrupt::requested()
    }

    fn window(&self, start: u64) -> Range<u64> {
        let opens = start + self.pace.warm_up.as_nanos() as u64;
        opens..opens + self.pace.length.as_nanos() as u64
    }
}

/// Runs a plan. Also returns what the target's processes, if known, used during the window.
pub(crate) fn generate(
    plan: &Plan,
    target: &Target,
    pace: Pace,
) -> Result<(Recorder, Option<Usage>)> {
    let (needed, limit) = (u64::from(plan.connections()), process::connection_limit());
    ensure!(
        needed <= limit,
        "{needed} connections need more open files than the limit allows ({limit})"
    );
    let wants_leader = plan.groups.iter().any(|group| group.leader_only);
    let shared = Shared {
        plan,
        servers: &target.servers,
        tls: target.tls.as_ref().map(|keys| &keys.client),
        leader: wants_leader.then(|| target.leader()).transpose()?,
        pace,
        threads: pace.threads.min(plan.connections() as usize),
        origin: Instant::now(),
        connected: AtomicUsize::new(0),
        start: OnceLock::new(),
        failed: AtomicBool::new(false),
        progress: AtomicU64::new(0),
    };
    let workers: Vec<Worker> = (0..shared.threads)
        .map(|it| Worker::new(&shared, it))
        .collect::<Result<_>>()?;
    std::thread::scope(|scope| {
        let threads: Vec<_> = workers
            .into_iter()
            .map(|worker| scope.spawn(|| worker.run()))
            .collect();
        let usage = supervise(&shared, &target.processes);
        let recorders = threads
            .into_iter()
            .map(|thread| thread.join().expect("a generator thread panicked"));
        let recorder = recorders
            .reduce(|sum, next| Ok(sum?.merge(next?)))
            .expect("there is a thread")?;
        Ok((recorder, usage))
    })
}

/// Shows progress, and samples the servers at both ends of the window.
fn supervise(shared: &Shared, processes: &[u32]) -> Option<Usage> {
    let style =
        ProgressStyle::with_template("{prefix:>10} {bar:40} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_prefix("connecting");
    let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
    bar.tick();
    let start = loop {
        match shared.start.get() {
            Some(&start) => break start,
            None if shared.is_stopped() => return None,
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    let window = shared.window(start);
    bar.set_length(window.end - start);
    let wait = |phase: &'static str, end: u64| {
        bar.set_prefix(phase);
        let (since, completed) = (shared.now(), shared.progress.load(Relaxed));
        while let Some(left) = end
            .checked_sub(shared.now())
            .filter(|_| !shared.is_stopped())
        {
            std::thread::sleep(Duration::from_nanos(left.min(SECOND / 5)));
            let seconds = (shared.now() - since) as f64 / SECOND as f64;
            let rate = (shared.progress.load(Relaxed) - completed) as f64 / seconds;
            bar.set_message(units::figure(units::OPS_PER_SECOND, rate));
            bar.set_position(shared.now().saturating_sub(start));
        }
    };
    wait("warming up", window.start);
    let before = Usage::of(processes);
    wait("measuring", window.end);
    Some(Usage::of(processes)?.since(before?))
}
