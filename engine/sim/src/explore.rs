//! One seed's run: faults, then progress with a healed quorum, then agreement of all.

use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;
use zabra_zab::{Epoch, Membership, Node, ServerId, Zxid};

use crate::faults::Faults;
use crate::{Cluster, Shape, Workload};

/// How long a healed quorum may take to commit, or a healed ensemble to agree.
const PATIENCE: Duration = Duration::from_secs(60);
/// How many batches count as progress.
const PROGRESS_BATCHES: u64 = 5;

/// What a run did. The same seed always gives the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// A hash of when each event happened.
    pub fingerprint: u64,
    /// How many events there were.
    pub events: u64,
    /// How many faults were injected.
    pub faults: u64,
    /// How many of them lost or damaged the disk of a server whose file was out of date.
    pub stale_files: u64,
    /// How many leaders were established.
    pub leaders: u64,
    /// How many batches were committed.
    pub batches: u64,
    /// The simulated time.
    pub time: Duration,
}

/// Runs the shape and the faults that `seed` picks, against the workload that `workload` makes.
///
/// # Panics
/// If an invariant is broken, or the ensemble does not recover.
pub fn explore<W: Workload>(
    seed: u64,
    workload: impl FnOnce(&mut Rng, &mut Shape) -> W,
) -> Outcome {
    let mut rng = Rng::with_seed(seed);
    let mut shape = Shape::random(&mut rng);
    let workload = workload(&mut rng, &mut shape);
    tracing::info!("{shape:?}");
    let mut cluster = Cluster::new(shape, workload, rng.u64(..));
    let mut faults = Faults::new(rng.fork());
    if rng.u8(..8) == 0 {
        for id in cluster.shape.servers() {
            cluster.import(id, Zxid::new(Epoch(3), rng.u32(1..4)));
        }
    }
    if rng.u8(..4) > 0 {
        cluster.start_all();
    }
    let end = Duration::from_millis(rng.u64(1000..8000));
    while cluster.time() < end {
        faults.strike(&mut cluster);
    }

    let everyone = cluster.shape.servers();
    let quorum = sound_quorum(&cluster, &mut rng).unwrap_or(everyone.clone());
    let goal = cluster.checks.history.committed_batches + PROGRESS_BATCHES;
    demand(&mut cluster, &quorum, "commit", |cluster| {
        cluster.checks.history.committed_batches >= goal
    });
    cluster.ending = true;
    demand(&mut cluster, &everyone, "agree", |cluster| {
        cluster.workload.is_settled() && cluster.in_step(&everyone)
    });
    Outcome {
        fingerprint: cluster.agenda.fingerprint,
        events: cluster.agenda.scheduled,
        faults: faults.injected,
        stale_files: faults.stale_files,
        leaders: cluster.checks.leadership.leaders.len() as u64,
        batches: cluster.checks.history.committed_batches,
        time: cluster.time(),
    }
}

/// A random smallest quorum of servers whose disks can be believed, if the membership is fixed.
fn sound_quorum<W: Workload>(cluster: &Cluster<W>, rng: &mut Rng) -> Option<Vec<ServerId>> {
    let settings = Some(&cluster.shape.settings).filter(|it| !it.reconfig_enabled)?;
    let membership = &settings.membership;
    let mut sound: Vec<_> = membership.voters().map(|voter| voter.id).collect();
    sound.retain(|id| cluster.checks.durability.is_sound(*id));
    rng.shuffle(&mut sound);
    let mut prefixes = (1..=sound.len()).map(|count| sound[..count].to_vec());
    prefixes.find(|group| membership.is_quorum(|id| group.contains(&id)))
}

/// Repairs `group`, leaves every other fault as it is, and runs until `is_done`.
fn demand<W: Workload>(
    cluster: &mut Cluster<W>,
    group: &[ServerId],
    goal: &str,
    is_done: impl Fn(&Cluster<W>) -> bool,
) {
    tracing::info!("{:?}: {group:?} are healed and must {goal}", cluster.time());
    cluster.heal_among(group);
    for &id in group {
        cluster.set_paused(id, false);
        cluster.set_disk_stalled(id, false);
        cluster.faulty_disk(id).set_capacity(u64::MAX);
    }
    let deadline = cluster.time() + PATIENCE;
    while cluster.time() < deadline {
        // A fault that was set earlier may still stop a server, once.
        group.iter().for_each(|id| cluster.start(*id));
        if cluster.run_until(Duration::from_millis(500), &is_done) {
            return;
        }
    }
    let mut states = String::new();
    for id in cluster.shape.servers() {
        let report = cluster.node(id).map(|node| node.report());
        let state = report.map(|r| (r.status.role, r.status.applied, r.last_logged, r.epochs));
        let memberships = cluster.node(id).into_iter().flat_map(Node::memberships);
        let memberships: Vec<_> = memberships.map(outline).collect();
        let stopped = cluster.stop_reason(id);
        write!(states, "\n  {id}: {state:?} {memberships:?} {stopped:?}")
            .expect("a string takes any text");
    }
    panic!("{group:?} are healed but do not {goal}:{states}");
}

/// A membership's version, and each voter's id, group and weight.
fn outline(membership: &Membership) -> (Zxid, Vec<(u64, Option<u64>, u32)>) {
    let voters = membership.voters().map(|it| (it.id.0, it.group, it.weight));
    (membership.version, voters.collect())
}
