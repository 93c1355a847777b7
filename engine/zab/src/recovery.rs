//! Rebuilding the applied state from storage, before a server votes.

use zabra_types::{Record, Replay};

use crate::batch::Batch;
use crate::replica::{Replica, Restore};
use crate::{Malformed, Membership, Now, Settings, StateMachine, Zxid};

/// A server that is reading its stored state. [`Node::new`](crate::Node::new) finishes it.
pub struct Recovery<M: StateMachine> {
    pub(crate) settings: Settings,
    pub(crate) replica: Replica<M>,
    pub(crate) random: fastrand::Rng,
    pub(crate) now: Now,
    restore: Option<Restore<M>>,
}

impl<M: StateMachine> Recovery<M> {
    /// Starts from an empty `machine`. Boot and ensemble ids come from `seed`, so it must differ
    /// at every start.
    pub fn new(settings: Settings, machine: M, seed: u64, now: Now) -> Recovery<M> {
        let mut random = fastrand::Rng::with_seed(seed);
        let replica = Replica::new(&settings, machine, random.u64(..));
        Recovery {
            settings,
            replica,
            random,
            now,
            restore: None,
        }
    }

    /// The last entry replayed so far.
    pub fn applied(&self) -> Zxid {
        self.replica.status.applied
    }

    /// The membership as of that entry.
    pub fn membership(&self) -> &Membership {
        &self.replica.status.membership
    }

    /// The state replayed so far.
    pub fn machine(&self) -> &M {
        &self.replica.machine
    }

    /// The same, for taking a snapshot of it.
    pub fn machine_mut(&mut self) -> &mut M {
        &mut self.replica.machine
    }
}

impl<M: StateMachine> Replay for Recovery<M> {
    fn begin_snapshot(&mut self, zxid: Zxid) {
        self.restore = Some(self.replica.begin_restore(zxid));
    }

    fn snapshot_chunk(&mut self, chunk: &[u8]) -> Result<(), Malformed> {
        self.restore
            .as_mut()
            .expect("a snapshot was begun")
            .add(chunk)
    }

    fn finish_snapshot(&mut self) -> Result<(), Malformed> {
        self.replica
            .finish_restore(self.restore.take().expect("a snapshot was begun"))
    }

    fn apply(&mut self, record: Record) -> Result<(), Malformed> {
        let applied = self.replica.status.applied;
        if record.previous != applied {
            return Err(Malformed(format!(
                "batch {} does not follow {applied}",
                record.last
            )));
        }
        self.replica.apply(&Batch::decode(record)?, self.now);
        Ok(())
    }
}
