//! The size, settings and speed of a simulated ensemble.

use std::time::Duration;

use fastrand::Rng;
use zabra_wal::Options;
use zabra_zab::{Member, MemberRole, Membership, ServerId, Settings, Zxid};

/// How long something takes.
#[derive(Clone, Copy, Debug)]
pub struct Delay {
    /// It usually takes up to this long.
    pub usual: Duration,
    /// Once in fifty times it takes up to this long.
    pub rare: Duration,
}

impl Delay {
    /// A delay with these limits, in microseconds.
    pub const fn micros(usual: u64, rare: u64) -> Delay {
        Delay {
            usual: Duration::from_micros(usual),
            rare: Duration::from_micros(rare),
        }
    }

    pub(crate) fn draw(&self, rng: &mut Rng) -> Duration {
        let limit = [self.usual, self.rare][usize::from(rng.u8(..50) == 0)];
        Duration::from_micros(rng.u64(1..=limit.as_micros() as u64))
    }
}

/// The size, settings and speed of a simulated ensemble.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Every server's settings, but for its id. Servers are numbered from 1, voters first.
    pub settings: Settings,
    /// Every server's storage options.
    pub storage: Options,
    /// From one server to another.
    pub network: Delay,
    /// One step of the log writer.
    pub disk: Delay,
    /// One background job.
    pub job: Delay,
    /// From an input's arrival until its stage runs.
    pub stage: Delay,
}

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Gives the voters random groups and weights. The first always has weight, so a quorum exists.
pub(crate) fn weigh(membership: &mut Membership, rng: &mut Rng) {
    let groups = pick(rng, &[1, 2, 3]);
    let members = membership.members.iter_mut();
    let voters = members.filter(|member| member.role == MemberRole::Participant);
    for (index, voter) in voters.enumerate() {
        voter.group = Some(rng.u64(..groups));
        voter.weight = pick(rng, &[0, 1, 1, 1, 2, 3]).max(u32::from(index == 0));
    }
}

impl Shape {
    /// A quick and steady ensemble with small segments, which takes snapshots only on request.
    pub fn new(voters: u64, observers: u64) -> Shape {
        let member = |id| Member {
            role: match id <= voters {
                true => MemberRole::Participant,
                false => MemberRole::Observer,
            },
            ..Member::participant(ServerId(id))
        };
        let membership = Membership {
            version: Zxid::ZERO,
            members: (1..=voters + observers).map(member).collect(),
        };
        Shape {
            settings: Settings {
                sync_limit: Duration::from_millis(1500),
                init_limit: Duration::from_secs(3),
                ..Settings::new(ServerId(1), membership)
            },
            storage: Options {
                segment_bytes: 8 << 10,
                log_floor_bytes: 0,
                ..Options::new("/data", "/log")
            },
            network: Delay::micros(200, 200),
            disk: Delay::micros(500, 500),
            job: Delay::micros(1000, 1000),
            stage: Delay::micros(20, 20),
        }
    }

    /// A random shape, with limits so small that every one of them is reached.
    pub fn random(rng: &mut Rng) -> Shape {
        let voters = pick(rng, &[1, 3, 3, 3, 3, 3, 5, 5]);
        let mut shape = Shape::new(voters, pick(rng, &[0, 0, 0, 1, 2]));
        let settings = &mut shape.settings;
        if rng.u8(..4) == 0 {
            weigh(&mut settings.membership, rng);
        }
        settings.batch_bytes = pick(rng, &[1, 200, 2000]);
        settings.batches_in_flight = pick(rng, &[1, 2, 4, 16]);
        settings.window_bytes = pick(rng, &[1, 1500, 10_000]);
        settings.cache_bytes = pick(rng, &[0, 2000, 1 << 20]);
        settings.lag_cache_bytes = settings.cache_bytes + pick(rng, &[0, 5000]);
        settings.small_batch_bytes = pick(rng, &[0, 100, 64 << 10]);
        settings.prompt_entries = pick(rng, &[0, 0, 2, 64]);
        settings.outbox_bytes = pick(rng, &[100, 4000]);
        settings.snapshot_log_bytes = pick(rng, &[2000, 8000, 30_000, 1 << 30]);
        settings.max_counter = pick(rng, &[7, 60, u32::MAX, u32::MAX]);
        let storage = &mut shape.storage;
        storage.log_dir = pick(rng, &["/data", "/log"]).into();
        storage.segment_bytes = pick(rng, &[3 << 10, 8 << 10, 32 << 10]);
        storage.retain_snapshots = rng.usize(1..=3);
        storage.log_floor_bytes = pick(rng, &[0, 0, 20_000]);
        storage.spare_cap_bytes = pick(rng, &[0, 1 << 20]);
        let mut delay =
            |usual: &[u64], rare: &[u64]| Delay::micros(pick(rng, usual), pick(rng, rare));
        shape.network = delay(&[100, 2000, 15_000], &[100, 60_000]);
        shape.disk = delay(&[100, 3000, 25_000], &[100, 150_000]);
        shape.job = delay(&[100, 30_000], &[100, 300_000]);
        shape.stage = delay(&[10, 1000], &[10, 20_000]);
        shape
    }

    /// Every server.
    pub fn servers(&self) -> Vec<ServerId> {
        let members = &self.settings.membership.members;
        members.iter().map(|member| member.id).collect()
    }
}
