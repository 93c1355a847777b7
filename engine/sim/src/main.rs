//! Runs a range of seeds against the journal state machine.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use clap::Parser;
use tracing::level_filters::LevelFilter;
use zabra_sim::{JournalClients, explore};

/// Runs simulated ensembles under random faults, and stops at the first broken invariant.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(default_value_t = 0)]
    first: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Stop after this many seconds.
    #[arg(long)]
    seconds: Option<u64>,
    /// What to print: info shows faults and roles, debug messages, trace votes.
    #[arg(long, default_value = "off")]
    log: LevelFilter,
}

static SEED: AtomicU64 = AtomicU64::new(0);

fn main() {
    let arguments = Arguments::parse();
    let logger = tracing_subscriber::fmt().with_max_level(arguments.log);
    logger.without_time().with_target(false).init();
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("seed {} {panic}", SEED.load(Ordering::Relaxed));
    }));

    let (start, limit) = (Instant::now(), arguments.seconds.map(Duration::from_secs));
    let (mut seeds, mut faults, mut stale_files, mut leaders, mut batches) = (0, 0, 0, 0, 0);
    let mut simulated = Duration::ZERO;
    while seeds < arguments.count && limit.is_none_or(|limit| start.elapsed() < limit) {
        let seed = arguments.first.wrapping_add(seeds);
        SEED.store(seed, Ordering::Relaxed);
        let outcome = explore(seed, JournalClients::random);
        seeds += 1;
        faults += outcome.faults;
        stale_files += outcome.stale_files;
        leaders += outcome.leaders;
        batches += outcome.batches;
        simulated += outcome.time;
    }
    println!(
        "{seeds} seeds passed in {:.1?}: {faults} faults ({stale_files} disks lost with a stale \
         file), {leaders} leaders, {batches} batches, {} simulated seconds",
        start.elapsed(),
        simulated.as_secs()
    );
}
