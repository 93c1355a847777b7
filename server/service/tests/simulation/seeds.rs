//! Random faults against random clients.
//!
//! `ZABRA_SEEDS=5000..15000` runs another range of seeds.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use zabra_service::{Limits, Settings};
use zabra_sim::{Outcome, explore};

use crate::history::Tally;
use crate::worker::{MAX_VALUE_BYTES, Worker};
use crate::world::World;

fn random_world(rng: &mut Rng) -> World {
    let limits = match rng.bool() {
        true => Limits::default(),
        false => Limits {
            window: rng.usize(1..4000),
            narrow_window: 1,
            backlog: rng.usize(1..2000),
            unsent: rng.usize(2000..8000),
            all_connections: rng.usize(10_000..40_000),
            ..Limits::default()
        },
    };
    let local_sessions = rng.u8(..4) == 0;
    let mut world = World::new(Settings {
        local_sessions,
        upgrade_local_sessions: rng.u8(..4) > 0,
        shards: rng.u16(1..=2),
        min_session_timeout: Duration::from_secs(1),
        limits,
        ..Settings::default()
    });
    world.settings.tree.deletions_per_entry = rng.usize(1..=6);
    world.unsent_bound = limits.unsent + 3 * MAX_VALUE_BYTES;
    for number in 0..rng.u32(2..6) {
        let timeout = Duration::from_millis(rng.u64(1000..3000));
        world.workers.push(Worker::new(
            format!("/own-{number}"),
            timeout,
            !local_sessions,
        ));
    }
    world
}

fn run(seed: u64, tally: &Tally) -> Outcome {
    let world = |rng: &mut Rng, _: &mut _| {
        let mut world = random_world(rng);
        world.history.tally = tally.clone();
        world
    };
    catch_unwind(AssertUnwindSafe(|| explore(seed, world)))
        .unwrap_or_else(|_| panic!("seed {seed} fails"))
}

fn seeds() -> Range<u64> {
    let range = std::env::var("ZABRA_SEEDS").unwrap_or_else(|_| "0..150".into());
    let (first, end) = range.split_once("..").expect("ZABRA_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn clients_see_no_anomaly_under_random_faults() {
    let tally = Tally::default();
    let faults: u64 = seeds().map(|seed| run(seed, &tally).faults).sum();
    let counts = tally.borrow();
    println!("seeds {:?}: {faults} faults, {counts:?}", seeds());
    let is_busy =
        counts.writes_acknowledged > 0 && counts.events > 0 && counts.sessions_expired > 0;
    assert!(is_busy, "the clients did too little to check anything");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..5 {
        assert_eq!(run(seed, &Tally::default()), run(seed, &Tally::default()));
    }
}
