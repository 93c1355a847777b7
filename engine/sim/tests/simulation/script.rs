//! Shorthand for scripts.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use zabra_sim::{Cluster, JournalClients, Shape};
use zabra_zab::{Control, Epoch, Message, Report, ServerId, SyncMode, Zxid};

pub(crate) const A: ServerId = ServerId(1);
pub(crate) const B: ServerId = ServerId(2);
pub(crate) const C: ServerId = ServerId(3);
pub(crate) const D: ServerId = ServerId(4);
pub(crate) const E: ServerId = ServerId(5);
pub(crate) const ALL: [ServerId; 3] = [A, B, C];

pub(crate) const MOMENT: Duration = Duration::from_millis(20);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) fn zxid(epoch: u32, counter: u32) -> Zxid {
    Zxid::new(Epoch(epoch), counter)
}

pub(crate) fn is_proposal(message: &Message) -> bool {
    matches!(message, Message::Proposal { .. })
}

pub(crate) fn is_sync(message: &Message) -> bool {
    matches!(message, Message::Sync { .. })
}

type Ensemble = Cluster<JournalClients>;

pub(crate) struct Script(Ensemble);

impl Deref for Script {
    type Target = Ensemble;

    fn deref(&self) -> &Ensemble {
        &self.0
    }
}

impl DerefMut for Script {
    fn deref_mut(&mut self) -> &mut Ensemble {
        &mut self.0
    }
}

impl Script {
    /// An ensemble in which no server has started.
    pub(crate) fn new(shape: Shape, seed: u64) -> Script {
        let mut script = Script(Cluster::new(shape, JournalClients::default(), seed));
        script.forget_messages();
        script
    }

    /// A running ensemble whose highest voter leads epoch 1, and has committed one entry.
    pub(crate) fn serving(shape: Shape, seed: u64) -> Script {
        let (servers, mut script) = (shape.servers(), Script::new(shape, seed));
        script.launch(&servers);
        script.commit(A, 1);
        script.settle(&servers);
        let highest = script.shape.settings.membership.voters().last();
        assert_eq!(script.leader(), highest.map(|voter| voter.id));
        assert_eq!(script.committed(), zxid(1, 1));
        script.forget_messages();
        script
    }

    /// Three servers, as above.
    pub(crate) fn three() -> Script {
        Script::serving(Shape::new(3, 0), 0)
    }

    #[track_caller]
    pub(crate) fn until(&mut self, is_done: impl Fn(&Ensemble) -> bool) {
        assert!(self.run_until(30 * SECOND, is_done), "it never happened");
    }

    /// Waits until `servers` serve the same history.
    #[track_caller]
    pub(crate) fn settle(&mut self, servers: &[ServerId]) {
        self.until(|it| it.leader().is_some() && it.in_step(servers));
    }

    /// Starts `servers`, and waits until they serve.
    #[track_caller]
    pub(crate) fn launch(&mut self, servers: &[ServerId]) {
        servers.iter().for_each(|id| self.start(*id));
        self.settle(servers);
    }

    /// Cuts the power of every server.
    pub(crate) fn blackout(&mut self) {
        for id in self.shape.servers() {
            self.power_loss(id);
        }
    }

    /// Submits writes, and gives them a moment.
    pub(crate) fn write(&mut self, id: ServerId, count: u64) {
        self.workload.write(id, count);
        self.wake(id);
        self.run_for(MOMENT);
    }

    /// Writes one entry at a time, waiting for each answer.
    #[track_caller]
    pub(crate) fn commit(&mut self, id: ServerId, count: u64) {
        for _ in 0..count {
            let goal = self.workload.answered + 1;
            self.workload.write(id, 1);
            self.wake(id);
            self.until(|it| it.workload.answered >= goal);
        }
    }

    /// Has a server take a snapshot and purge.
    pub(crate) fn snapshot(&mut self, id: ServerId) {
        self.control(id, Control::Snapshot);
        self.run_for(MOMENT);
    }

    pub(crate) fn report(&self, id: ServerId) -> Report {
        self.node(id).expect("the server runs").report()
    }

    pub(crate) fn forget_messages(&mut self) {
        self.transcript = Some(Vec::new());
    }

    pub(crate) fn sent_by(&self, id: ServerId) -> impl Iterator<Item = &Message> {
        let from_it = self
            .transcript
            .iter()
            .flatten()
            .filter(move |it| it.from == id);
        from_it.map(|it| &it.message)
    }

    /// Waits until a server has sent such a message.
    #[track_caller]
    pub(crate) fn until_sent(&mut self, id: ServerId, filter: fn(&Message) -> bool) {
        self.until(|it| {
            let mut sent = it.transcript.iter().flatten();
            sent.any(|sent| sent.from == id && filter(&sent.message))
        });
    }

    /// The catch-ups that leaders have begun with a server.
    pub(crate) fn syncs(&self, id: ServerId) -> Vec<(SyncMode, Zxid)> {
        let to_it = self.transcript.iter().flatten().filter(|it| it.to == id);
        let syncs = to_it.filter_map(|it| match it.message {
            Message::Sync { mode, from } => Some((mode, from)),
            _ => None,
        });
        syncs.collect()
    }

    /// Cuts off the leader `C`, which then logs one entry that nobody else has.
    pub(crate) fn strand_a_write(&mut self) {
        self.isolate(&[C]);
        self.write(C, 1);
        assert!(self.report(C).durable > self.committed());
    }

    /// Restarts a server out of its peers' reach, and reports what it found on its disk.
    pub(crate) fn restart_alone(&mut self, id: ServerId) -> Report {
        self.power_loss(id);
        self.isolate(&[id]);
        self.start(id);
        self.report(id)
    }
}

/// Runs `prepare`, then crashes server `A` at its first disk operation and runs `check`; then at
/// its second, and so on until `work` gets by without a crash.
pub(crate) fn crash_at_each_operation(
    prepare: impl Fn(u64) -> Script,
    work: impl Fn(&mut Script),
    mut check: impl FnMut(&mut Script),
) {
    for operations in 0.. {
        let mut script = prepare(operations);
        script.faulty_disk(A).crash_after(operations);
        work(&mut script);
        if script.node(A).is_some() {
            return assert!(operations > 3, "the work hardly touches the disk");
        }
        check(&mut script);
    }
}
