//! A simulated ensemble, and the levers that a script or a fault schedule pulls.

mod lifecycle;
mod stages;

use std::time::Duration;

use zabra_wal::FakeDisk;
use zabra_zab::{Control, Input, Membership, Message, Node, Role, ServerId, Zxid};

use crate::agenda::{Agenda, Event, Stage, Wake};
use crate::check::Checks;
use crate::network::Network;
use crate::{Port, Scene, Shape, Workload};
use stages::Process;

/// A message that a server sent on the quorum port.
#[derive(Clone, Debug)]
pub struct Sent {
    /// The sender.
    pub from: ServerId,
    /// The receiver.
    pub to: ServerId,
    /// The message.
    pub message: Message,
}

/// A machine, which outlives its processes.
struct Server<W: Workload> {
    disk: FakeDisk,
    /// The membership in its configuration file, if that is not the shape's.
    file: Option<Membership>,
    process: Option<Box<Process<W::Machine>>>,
    /// Counts its processes.
    life: u64,
    paused: bool,
    disk_stalled: bool,
    /// What waits for a pause or a stall to end.
    deferred: Vec<Wake>,
    wall_offset_ms: i64,
    /// Its disk has been told to fail, so a storage error is no bug.
    expects_disk_error: bool,
    stop_reason: Option<String>,
}

/// A simulated ensemble. No server runs until it is started.
pub struct Cluster<W: Workload> {
    /// What servers start with.
    pub shape: Shape,
    /// The clients.
    pub workload: W,
    /// If set, every message on the quorum port is added.
    pub transcript: Option<Vec<Sent>>,
    /// Clients are told to finish.
    pub ending: bool,
    pub(crate) agenda: Agenda,
    pub(crate) checks: Checks,
    network: Network,
    servers: Vec<Server<W>>,
}

pub(crate) fn index(id: ServerId) -> usize {
    id.0 as usize - 1
}

impl<W: Workload> Cluster<W> {
    /// An ensemble with empty disks. Everything that happens to it follows from `seed`.
    pub fn new(shape: Shape, workload: W, seed: u64) -> Cluster<W> {
        let mut agenda = Agenda::new(seed);
        agenda.at(Duration::ZERO, Event::Clients);
        let server = |_| Server {
            disk: FakeDisk::new(agenda.rng.u64(..)),
            file: None,
            process: None,
            life: 0,
            paused: false,
            disk_stalled: false,
            deferred: Vec::new(),
            wall_offset_ms: 1_800_000_000_000,
            expects_disk_error: false,
            stop_reason: None,
        };
        Cluster {
            servers: shape.servers().into_iter().map(server).collect(),
            network: Network::new(shape.network),
            checks: Checks::new(&shape),
            transcript: None,
            ending: false,
            agenda,
            workload,
            shape,
        }
    }

    /// Runs the next event, unless it comes after `limit`. Returns whether there was one.
    fn step(&mut self, limit: Duration) -> bool {
        let Some(event) = self.agenda.next(limit) else {
            return false;
        };
        let arrival = match event {
            Event::Deliver { connection, side } => {
                self.network.deliver(&mut self.agenda, connection, side)
            }
            Event::DialTimeout(connection) => self.network.time_out(&mut self.agenda, connection),
            Event::Process { id, life, wake } => {
                if self.servers[index(id)].life == life {
                    self.run_process(id, wake);
                }
                None
            }
            Event::Clients => {
                self.run_clients();
                None
            }
        };
        if let Some(arrival) = arrival {
            self.receive(arrival);
        }
        true
    }

    fn run_clients(&mut self) {
        let (running, mut woken) = (self.running(), Vec::new());
        let pause = self.workload.act(&mut Scene {
            time: self.agenda.time,
            rng: &mut self.agenda.rng,
            running: &running,
            ending: self.ending,
            woken: &mut woken,
        });
        let pause = pause.max(Duration::from_micros(1));
        self.agenda.at(self.agenda.time + pause, Event::Clients);
        woken.into_iter().for_each(|id| self.wake(id));
    }

    /// Runs for a while.
    pub fn run_for(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Runs until the first event after which `is_done` holds, or for `limit`. Returns `is_done`.
    pub fn run_until(&mut self, limit: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let limit = self.agenda.time + limit;
        while !is_done(self) {
            if !self.step(limit) {
                return false;
            }
        }
        true
    }

    /// The time since the run began.
    pub fn time(&self) -> Duration {
        self.agenda.time
    }

    /// A server's node, if it is running.
    pub fn node(&self, id: ServerId) -> Option<&Node<W::Machine>> {
        Some(&self.servers[index(id)].process.as_ref()?.node)
    }

    /// The servers that have a process.
    pub fn running(&self) -> Vec<ServerId> {
        self.network.listening.iter().copied().collect()
    }

    /// The established leader with the highest epoch.
    pub fn leader(&self) -> Option<ServerId> {
        let processes = self.servers.iter().flat_map(|server| &server.process);
        let leaders = (processes.map(|process| process.node.status()))
            .filter(|status| status.role == Role::Leading && status.is_serving());
        Some(leaders.max_by_key(|status| status.epoch)?.origin.server)
    }

    /// The last entry that any server has applied.
    pub fn committed(&self) -> Zxid {
        self.checks.history.tip()
    }

    /// Whether all of `servers` serve under one leader, and have applied all that is committed.
    pub fn in_step(&self, servers: &[ServerId]) -> bool {
        let (leader, committed) = (self.leader(), self.committed());
        servers.iter().all(|id| {
            let status = self.node(*id).map(Node::status);
            status.is_some_and(|s| s.is_serving() && s.leader == leader && s.applied == committed)
        })
    }

    /// Why a server last stopped by itself, or failed to start.
    pub fn stop_reason(&self, id: ServerId) -> Option<&str> {
        self.servers[index(id)].stop_reason.as_deref()
    }

    /// Gives a server a turn soon, because the workload has input for it.
    pub fn wake(&mut self, id: ServerId) {
        self.poke(id, Stage::Node);
    }

    /// Passes an operator's command to a server, if it is running.
    pub fn control(&mut self, id: ServerId, control: Control) {
        self.tell_node(id, Input::Control(control));
    }

    /// Freezes or thaws a server's process.
    pub fn set_paused(&mut self, id: ServerId, paused: bool) {
        if self.node(id).is_some() {
            self.servers[index(id)].paused = paused;
            self.set_deaf(id, paused);
            self.run_deferred(id);
        }
    }

    /// Stops or restarts a server's disk, and with it the server's background jobs.
    pub fn set_disk_stalled(&mut self, id: ServerId, stalled: bool) {
        self.servers[index(id)].disk_stalled = stalled;
        self.run_deferred(id);
    }

    fn run_deferred(&mut self, id: ServerId) {
        let server = &mut self.servers[index(id)];
        let life = server.life;
        for wake in std::mem::take(&mut server.deferred) {
            let event = Event::Process { id, life, wake };
            self.agenda.after(self.shape.stage, event);
        }
    }

    fn set_deaf(&mut self, id: ServerId, deaf: bool) {
        if deaf {
            self.network.deaf.insert(id);
        } else if self.network.deaf.remove(&id) {
            self.network.retransmit(&mut self.agenda);
        }
    }

    /// Moves a server's wall clock.
    pub fn jump_wall_clock(&mut self, id: ServerId, milliseconds: i64) {
        self.servers[index(id)].wall_offset_ms += milliseconds;
    }

    /// Silently stops packets from one server to another, on one port.
    pub fn cut_port(&mut self, from: ServerId, to: ServerId, port: Port) {
        self.network.cuts.insert((from, to, port));
    }

    /// Silently stops packets from one server to another.
    pub fn cut_one_way(&mut self, from: ServerId, to: ServerId) {
        self.cut_port(from, to, Port::Quorum);
        self.cut_port(from, to, Port::Election);
    }

    /// Silently stops packets between two servers.
    pub fn cut(&mut self, one: ServerId, other: ServerId) {
        self.cut_one_way(one, other);
        self.cut_one_way(other, one);
    }

    /// Silently cuts `group` off from all other servers.
    pub fn isolate(&mut self, group: &[ServerId]) {
        for other in self.shape.servers().iter().filter(|id| !group.contains(id)) {
            group.iter().for_each(|id| self.cut(*id, *other));
        }
    }

    /// Stops each stream from one server to another at the first message that `filter` picks.
    pub fn hold(&mut self, from: ServerId, to: ServerId, filter: fn(&Message) -> bool) {
        self.network.holds.push((from, to, filter));
    }

    /// Ends every cut and hold among `group`.
    pub fn heal_among(&mut self, group: &[ServerId]) {
        let lasts = |from, to| !group.contains(&from) || !group.contains(&to);
        self.network.cuts.retain(|cut| lasts(cut.0, cut.1));
        self.network.holds.retain(|hold| lasts(hold.0, hold.1));
        self.network.retransmit(&mut self.agenda);
    }

    /// Ends every cut and hold.
    pub fn heal(&mut self) {
        self.heal_among(&self.shape.servers());
    }

    /// Resets each of a server's connections with the given chance, losing what is in flight.
    pub fn reset_links(&mut self, id: ServerId, chance: f32) {
        self.network.reset(&mut self.agenda, id, chance);
    }
}
