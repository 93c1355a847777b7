//! Starting and ending processes, and harming their disks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use zabra_types::{EpochRecord, LogOp, Ticket};
use zabra_wal::{FakeDisk, Inspector, Store};
use zabra_zab::{
    Base, Election, Membership, Node, Recovery, ServerId, Settings, StateMachine, Zxid,
    imported_snapshot,
};

use super::stages::{Process, clocks};
use super::{Cluster, index};
use crate::Workload;
use crate::agenda::Stage;
use crate::check::{Position, Stored};

impl<W: Workload> Cluster<W> {
    /// Starts a server from its disk, unless it is running. It may fail to, if that is faulty.
    pub fn start(&mut self, id: ServerId) {
        if self.node(id).is_some() {
            return;
        }
        let _span = self.span(id);
        match self.boot(id) {
            Ok(process) => {
                self.servers[index(id)].process = Some(Box::new(process));
                self.network.listening.insert(id);
                self.set_deaf(id, false);
                self.poke(id, Stage::Node);
                self.poke(id, Stage::Election);
            }
            Err(reason) => self.fail(id, reason),
        }
    }

    /// Starts every server that is not running.
    pub fn start_all(&mut self) {
        for id in self.shape.servers() {
            self.start(id);
        }
    }

    /// Fills a new server's disk with the workload's imported state at `zxid`, if it has one.
    pub fn import(&mut self, id: ServerId, zxid: Zxid) {
        let Some(mut machine) = self.workload.imported(zxid) else {
            return;
        };
        let epochs = EpochRecord {
            accepted: zxid.epoch(),
            current: zxid.epoch(),
            blank: false,
        };
        let base = Base {
            zxid,
            digest: machine.digest(),
        };
        let chunks =
            imported_snapshot(base, machine.snapshot()).map(|it| LogOp::InstallChunk(it.into()));
        let operations = std::iter::once(LogOp::BeginInstall(zxid))
            .chain(chunks)
            .chain([LogOp::FinishInstall, LogOp::SaveEpochs(epochs)]);
        let disk = Arc::new(self.servers[index(id)].disk.clone());
        let store = Store::open(disk, self.shape.storage.clone()).expect("the disk is new");
        let (mut writer, _) = store
            .recover(&mut Position::default())
            .expect("the disk is new");
        for (operation, number) in operations.zip(1..) {
            writer.submit(Ticket(number), operation);
        }
        writer.drain().expect("the disk is new");
        self.checks.on_import(id, Stored { last: zxid, epochs });
    }

    fn boot(&mut self, id: ServerId) -> Result<Process<W::Machine>, String> {
        let settings = Settings {
            id,
            membership: self.file(id).clone(),
            ..self.shape.settings.clone()
        };
        let (server, rng) = (&self.servers[index(id)], &mut self.agenda.rng);
        let clock_offset = Duration::from_millis(rng.u64(..1_000_000));
        let now = clocks(self.agenda.time, clock_offset, server.wall_offset_ms);
        let election = Election::new(&settings, rng.u64(..));
        let machine = self.workload.machine(&settings, rng);
        let mut recovery = Recovery::new(settings, machine, rng.u64(..), now);

        let disk = Arc::new(server.disk.clone());
        let store = Store::open(disk, self.shape.storage.clone()).map_err(|e| e.to_string())?;
        let (writer, recovered) = store.recover(&mut recovery).map_err(|e| e.to_string())?;
        let (epochs, damage) = (recovered.epochs, recovered.damage.clone());
        let node = Node::new(recovery, recovered).map_err(|e| e.to_string())?;
        let last = node.report().last_logged;
        tracing::info!(
            "started with {epochs:?}, {:?} applied and {last:?} logged",
            node.status().applied
        );
        self.checks.on_boot(id, Stored { last, epochs }, damage);
        self.checks.on_state(id, &node);
        Ok(Process::new(node, election, store, writer, clock_offset))
    }

    /// Ends a server that cannot go on, which only a harmed disk may cause.
    pub(super) fn fail(&mut self, id: ServerId, reason: String) {
        let server = &mut self.servers[index(id)];
        let is_expected = server.expects_disk_error || self.checks.durability.is_suspect(id);
        assert!(is_expected, "server {id} stopped for no fault: {reason}");
        tracing::info!("stops: {reason}");
        server.stop_reason = Some(reason);
        let has_power = !server.disk.has_crashed() || self.agenda.rng.bool();
        self.end_process(id, has_power);
    }

    pub(super) fn end_process(&mut self, id: ServerId, has_power: bool) {
        let server = &mut self.servers[index(id)];
        let had_process = server.process.is_some();
        if let Some(process) = server.process.take() {
            // Work that was under way gets part of the way.
            let operations = match server.disk_stalled {
                true => 0,
                false => self.agenda.rng.u64(..4) * self.agenda.rng.u64(1..4),
            };
            server.disk.crash_after(operations);
            process.abandon();
        }
        match has_power {
            true => server.disk.kill(),
            false => server.disk.power_loss(),
        }
        server.life += 1;
        server.paused = false;
        server.deferred.clear();
        self.network.disconnect(&mut self.agenda, id, has_power);
        self.set_deaf(id, !has_power);
        if had_process {
            self.workload.on_stop(id, self.agenda.time);
        }
    }

    /// Ends a server's process as `kill -9` does: peers notice, and the page cache survives.
    pub fn kill(&mut self, id: ServerId) {
        self.end_process(id, true);
    }

    /// Cuts a server's power: peers hear nothing, and unflushed writes are torn or lost.
    pub fn power_loss(&mut self, id: ServerId) {
        self.end_process(id, false);
    }

    /// Kills a server and empties its disk.
    pub fn wipe(&mut self, id: ServerId) {
        self.kill(id);
        self.servers[index(id)].disk.wipe();
        self.checks.durability.on_wipe(id);
    }

    /// The membership in a server's configuration file.
    pub(crate) fn file(&self, id: ServerId) -> &Membership {
        let own = self.servers[index(id)].file.as_ref();
        own.unwrap_or(&self.shape.settings.membership)
    }

    /// Gives one server another configuration file, from its next start on.
    pub fn edit_file(&mut self, id: ServerId, membership: Membership) {
        self.servers[index(id)].file = Some(membership);
    }

    /// Flips a bit in one of a server's files.
    pub fn rot(&mut self, id: ServerId, path: &Path, offset: u64) {
        self.servers[index(id)].disk.rot(path, offset);
        self.checks.durability.on_rot(id);
    }

    /// A server's disk, to be told to fail. A storage error then stops the server, not the test.
    pub fn faulty_disk(&mut self, id: ServerId) -> &FakeDisk {
        self.servers[index(id)].expects_disk_error = true;
        &self.servers[index(id)].disk
    }

    /// The files that a server has and would keep through a power loss, with their flushed sizes.
    pub(crate) fn durable_files(&self, id: ServerId) -> Vec<(PathBuf, u64)> {
        let present = self.servers[index(id)].disk.files();
        let mut files = self.flushed_disk(id).files();
        files.retain(|(path, _)| present.iter().any(|(other, _)| other == path));
        files
    }

    /// A copy of what a server's disk would surely hold after a power loss.
    fn flushed_disk(&self, id: ServerId) -> FakeDisk {
        self.servers[index(id)].disk.flushed_copy()
    }

    /// Reads what a server's disk would surely hold after a power loss.
    pub fn inspect(&self, id: ServerId) -> Inspector {
        Inspector::new(Arc::new(self.flushed_disk(id)), &self.shape.storage)
    }
}
