//! Random faults, and their later repair.

use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use zabra_zab::{Control, Phase, ServerId};

use crate::shape::pick;
use crate::{Cluster, Port, Workload};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    PowerLoss,
    Blackout,
    CrashInDiskOperation,
    FailedFlush,
    FullDisk,
    StalledDisk,
    Rot,
    Wipe,
    Pause,
    ResetLinks,
    Isolate,
    CutSomeLinks,
    CutOneWay,
    CutOnePort,
    ClockJump,
    Leave,
    Transfer,
    Snapshot,
}

const FAULTS: [Fault; 19] = {
    use Fault::*;
    [
        Kill,
        PowerLoss,
        Blackout,
        CrashInDiskOperation,
        FailedFlush,
        FullDisk,
        StalledDisk,
        Rot,
        Wipe,
        Pause,
        ResetLinks,
        Isolate,
        CutSomeLinks,
        CutOneWay,
        CutOnePort,
        ClockJump,
        Leave,
        Transfer,
        Snapshot,
    ]
};

#[derive(Clone, Copy, Debug)]
enum Repair {
    Start(ServerId),
    FreeSpace(ServerId),
    Unstall(ServerId),
    Resume(ServerId),
    Heal,
}

/// One run's mix of faults.
#[derive(Debug)]
pub(crate) struct Faults {
    rng: Rng,
    /// Each fault as often as it is likely. Leaving most out of a run lets the others go deep.
    mix: Vec<Fault>,
    gap: Duration,
    outage: Duration,
    repairs: Vec<(Duration, Repair)>,
    pub(crate) injected: u64,
    pub(crate) stale_files: u64,
}

impl Faults {
    pub(crate) fn new(mut rng: Rng) -> Faults {
        let mut mix = vec![pick(&mut rng, &FAULTS)];
        for fault in FAULTS {
            mix.extend(std::iter::repeat_n(
                fault,
                pick(&mut rng, &[0, 0, 0, 1, 1, 5]),
            ));
        }
        Faults {
            gap: Duration::from_millis(pick(&mut rng, &[150, 600, 600, 2000])),
            outage: Duration::from_millis(pick(&mut rng, &[30, 800, 2500, 5000])),
            repairs: Vec::new(),
            injected: 0,
            stale_files: 0,
            mix,
            rng,
        }
    }

    fn some_of(&mut self, limit: Duration) -> Duration {
        limit.mul_f64(self.rng.f64().powi(2))
    }

    fn plan(&mut self, time: Duration, repair: Repair) {
        let due = time + self.some_of(self.outage);
        self.repairs.push((due, repair));
    }

    /// Waits a while, and injects one fault.
    pub(crate) fn strike<W: Workload>(&mut self, cluster: &mut Cluster<W>) {
        let servers = cluster.shape.servers();
        let phase = pick(&mut self.rng, &[Phase::Discovery, Phase::Synchronization]);
        let is_ambush = self.rng.bool();
        let in_phase = |cluster: &Cluster<W>| {
            let is_there = |id: &_| cluster.node(*id).is_some_and(|n| n.status().phase == phase);
            servers.iter().copied().filter(|_| is_ambush).find(is_there)
        };
        // Most bugs hide in the short moments when a server changes its role.
        let end = cluster.time() + self.some_of(self.gap);
        while cluster.time() < end && in_phase(cluster).is_none() {
            self.repair(cluster);
            let next = self.repairs.iter().map(|it| it.0).fold(end, Duration::min);
            let wait = next.saturating_sub(cluster.time());
            cluster.run_until(wait, |cluster| in_phase(cluster).is_some());
        }
        let suspects = [in_phase(cluster), cluster.leader(), None];
        cluster.run_for(self.some_of(4 * (cluster.shape.disk.usual + cluster.shape.network.usual)));
        let victim = pick(&mut self.rng, &suspects).unwrap_or(pick(&mut self.rng, &servers));
        let fault = pick(&mut self.rng, &self.mix);
        tracing::info!("{:?}: {fault:?} of server {victim}", cluster.time());
        self.inject(cluster, fault, victim);
        self.injected += 1;
        self.repair(cluster);
    }

    fn inject<W: Workload>(&mut self, cluster: &mut Cluster<W>, fault: Fault, id: ServerId) {
        let (servers, time) = (cluster.shape.servers(), cluster.time());
        let mut others = servers.clone();
        others.retain(|other| *other != id && self.rng.u8(..3) > 0);
        match fault {
            Fault::Kill => cluster.kill(id),
            Fault::PowerLoss => cluster.power_loss(id),
            Fault::Blackout => servers.iter().for_each(|id| cluster.power_loss(*id)),
            Fault::CrashInDiskOperation => cluster.faulty_disk(id).crash_after(self.rng.u64(..25)),
            Fault::FailedFlush => cluster.faulty_disk(id).fail_next_flush(),
            Fault::FullDisk => {
                cluster.faulty_disk(id).set_capacity(0);
                self.plan(time, Repair::FreeSpace(id));
            }
            Fault::StalledDisk => {
                cluster.set_disk_stalled(id, true);
                self.plan(time, Repair::Unstall(id));
            }
            Fault::Rot | Fault::Wipe => self.lose_disk(cluster, fault, id),
            Fault::Pause => {
                cluster.set_paused(id, true);
                self.plan(time, Repair::Resume(id));
            }
            Fault::ResetLinks => cluster.reset_links(id, self.rng.f32()),
            Fault::Isolate | Fault::CutSomeLinks | Fault::CutOneWay | Fault::CutOnePort => {
                self.partition(cluster, fault, id, &others);
                self.plan(time, Repair::Heal);
            }
            Fault::ClockJump => cluster.jump_wall_clock(id, self.rng.i64(-9_000_000..9_000_000)),
            Fault::Leave => cluster.control(id, Control::Leave),
            Fault::Transfer => cluster.control(id, Control::TransferLeadership(others.pop())),
            Fault::Snapshot => cluster.control(id, Control::Snapshot),
        }
    }

    fn partition<W: Workload>(
        &mut self,
        cluster: &mut Cluster<W>,
        fault: Fault,
        id: ServerId,
        others: &[ServerId],
    ) {
        let (is_outbound, port) = (
            self.rng.bool(),
            pick(&mut self.rng, &[Port::Quorum, Port::Election]),
        );
        if let Fault::Isolate = fault {
            let companion = pick(&mut self.rng, &cluster.shape.servers());
            return cluster.isolate(&[id, pick(&mut self.rng, &[id, id, companion])]);
        }
        for &other in others {
            match fault {
                Fault::CutOneWay if is_outbound => cluster.cut_one_way(id, other),
                Fault::CutOneWay => cluster.cut_one_way(other, id),
                Fault::CutOnePort => cluster.cut_port(other, id, port),
                _ => cluster.cut(id, other),
            }
        }
    }

    /// The server comes back with the file that it had, or with one from any other time.
    fn lose_disk<W: Workload>(&mut self, cluster: &mut Cluster<W>, fault: Fault, id: ServerId) {
        let other = cluster.checks.memberships.any_file(id, &mut self.rng);
        let file = other.filter(|_| self.rng.bool());
        let file = file.unwrap_or_else(|| cluster.file(id).clone());
        if !cluster.can_lose_disk(id, &file) {
            return;
        }
        let voters: Vec<_> = file.voters().map(|voter| voter.id).collect();
        tracing::info!("the file of server {id} lists the voters {voters:?}");
        self.stale_files += u64::from(file.members != cluster.checks.history.membership.members);
        cluster.edit_file(id, file);
        match fault {
            Fault::Rot => self.rot(cluster, id),
            _ => cluster.wipe(id),
        }
    }

    /// Flips a bit anywhere but in the log's last flush, where rot is taken for a tear.
    fn rot<W: Workload>(&mut self, cluster: &mut Cluster<W>, id: ServerId) {
        let (inspector, mut last_flush) = (cluster.inspect(id), None);
        for generation in inspector.segments().expect("the disk can be listed") {
            let Ok(mut reader) = inspector.read_segment(generation) else {
                continue;
            };
            while let Some(envelope) = reader.next_envelope().expect("the disk can be read") {
                last_flush = Some((PathBuf::from(reader.path()), envelope.extent.start));
            }
        }
        let mut files = cluster.durable_files(id);
        files.retain(|(_, size)| *size > 0);
        if cluster.checks.durability.is_suspect(id) {
            // Reading stops at earlier rot, so the last flush may be anywhere from there on.
            let is_before = |path: &PathBuf| last_flush.as_ref().is_some_and(|it| *path < it.0);
            let is_segment = |path: &PathBuf| path.to_string_lossy().contains("/log-");
            files.retain(|(path, _)| !is_segment(path) || is_before(path));
        }
        let Some((path, mut size)) = self.rng.choice(files) else {
            return;
        };
        if let Some((last_path, offset)) = last_flush {
            size = if last_path == path { offset } else { size };
        }
        // Headers are small, so they are aimed at.
        let offset = self.rng.u64(..size);
        let offset = pick(&mut self.rng, &[offset, offset / 512 * 512 + offset % 40]);
        tracing::info!("rot in {} at {offset}", path.display());
        cluster.rot(id, &path, offset);
        // A change of membership must not come to rest on damage that is yet to be found.
        if cluster.shape.settings.reconfig_enabled || self.rng.u8(..4) > 0 {
            cluster.kill(id);
        }
    }

    fn repair<W: Workload>(&mut self, cluster: &mut Cluster<W>) {
        let time = cluster.time();
        let due: Vec<_> = self.repairs.extract_if(.., |it| it.0 <= time).collect();
        for (_, repair) in due {
            tracing::info!("{time:?}: {repair:?}");
            match repair {
                Repair::Start(id) => cluster.start(id),
                Repair::FreeSpace(id) => cluster.faulty_disk(id).set_capacity(u64::MAX),
                Repair::Unstall(id) => cluster.set_disk_stalled(id, false),
                Repair::Resume(id) => cluster.set_paused(id, false),
                Repair::Heal => cluster.heal(),
            }
        }
        for id in cluster.shape.servers() {
            let is_planned = |it: &(_, Repair)| matches!(it.1, Repair::Start(other) if other == id);
            if cluster.node(id).is_none() && !self.repairs.iter().any(is_planned) {
                self.plan(time, Repair::Start(id));
            }
        }
    }
}
