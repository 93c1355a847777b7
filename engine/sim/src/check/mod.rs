//! The invariants that hold for any state machine. Each checker panics when its own is broken.

mod bounds;
mod durability;
mod history;
mod leadership;

use zabra_types::{LogOp, Ticket};
use zabra_wal::Inspector;
use zabra_zab::{Message, Node, Role, ServerId, StateMachine};

use crate::Shape;
use crate::disk_loss::Memberships;
use bounds::Bounds;
use durability::Durability;
pub(crate) use durability::{Position, Stored};
use history::History;
use leadership::Leadership;

/// Passes what servers do to the checkers that care.
#[derive(Debug)]
pub(crate) struct Checks {
    pub(crate) history: History,
    pub(crate) durability: Durability,
    pub(crate) leadership: Leadership,
    pub(crate) bounds: Bounds,
    pub(crate) memberships: Memberships,
}

impl Checks {
    pub(crate) fn new(shape: &Shape) -> Checks {
        Checks {
            history: History::new(shape.settings.membership.clone()),
            durability: Durability::new(shape.servers().len()),
            leadership: Leadership::default(),
            bounds: Bounds::new(&shape.settings),
            memberships: Memberships::default(),
        }
    }

    pub(crate) fn on_import(&mut self, id: ServerId, stored: Stored) {
        self.durability.on_import(id, stored);
        self.history.on_import(id, stored.last);
    }

    pub(crate) fn on_boot(&mut self, id: ServerId, found: Stored, damage: Option<String>) {
        self.durability.on_boot(id, found, damage, &self.history);
        self.history.on_stored(id, found.last);
    }

    pub(crate) fn on_submit(&mut self, id: ServerId, ticket: Ticket, operation: &LogOp) {
        let before = self.durability.submitted(id);
        let after = self.durability.on_submit(id, ticket, operation);
        match operation {
            LogOp::Append { record, .. } => {
                self.history.on_append(record);
                self.bounds.on_bulk(record.payload.len());
            }
            LogOp::TruncateAfter(_) | LogOp::FinishInstall if !before.epochs.blank => {
                self.history.on_replace(id, before, after.last);
            }
            LogOp::SaveEpochs(_) => self.leadership.on_save(id, before, after, &self.history),
            _ => {}
        }
        let unflushed_bytes = self.durability.unflushed_bytes(id);
        self.bounds.check(id, "for its disk", unflushed_bytes);
    }

    pub(crate) fn on_complete(&mut self, id: ServerId, ticket: Ticket) {
        let durable = self.durability.on_complete(id, ticket);
        self.history.on_stored(id, durable.last);
    }

    /// Returns whether the message makes a promise about the disk.
    pub(crate) fn on_send(&self, id: ServerId, message: &Message) -> bool {
        self.durability.on_send(id, message, &self.history)
    }

    pub(crate) fn audit_disk(&self, id: ServerId, flushed: &Inspector) {
        self.durability.audit(id, flushed, &self.history);
    }

    pub(crate) fn on_state<M: StateMachine>(&mut self, id: ServerId, node: &Node<M>) {
        let (status, epoch) = (node.status(), self.durability.submitted(id).epochs.accepted);
        self.history
            .on_applied(status, epoch, node.machine().digest());
        self.memberships
            .on_state(node, self.durability.is_flushed(id));
        if status.role == Role::Leading && status.is_serving() {
            self.leadership.on_leading(status, &self.history);
        }
    }
}
