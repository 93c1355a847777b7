//! Random runs.

use zabra_sim::{JournalClients, Outcome, explore};

fn run(seed: u64) -> Outcome {
    println!("seed {seed}");
    explore(seed, JournalClients::random)
}

#[test]
fn random_faults_break_no_invariant() {
    let outcomes: Vec<_> = (0..300).map(run).collect();
    assert!(outcomes.iter().map(|it| it.faults).sum::<u64>() > 3000);
    assert!(outcomes.iter().map(|it| it.leaders).sum::<u64>() > 1000);
    assert!(outcomes.iter().map(|it| it.stale_files).sum::<u64>() > 20);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 1000..1020 {
        assert_eq!(run(seed), run(seed));
    }
    assert_ne!(run(0).fingerprint, run(1).fingerprint);
}
