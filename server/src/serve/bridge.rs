//! The queues between the client shards and the service, on the broadcast stage's side.

use zabra_engine::Hook;
use zabra_reactor::{Outlet, Receiver, Sender, Waker};
use zabra_service::{Inbound, Service};
use zabra_zab::{Node, Now};

use super::membership::MembershipWatch;
use crate::data::import::Originals;
use crate::security::AuditFile;
use crate::shard::Command;

pub(super) struct Bridge {
    news: Receiver<Inbound>,
    /// What these hold back is bounded by the service, which counts all unsent output.
    shards: Vec<Outlet<Command>>,
    waker: Waker,
    pub(super) membership: Option<MembershipWatch>,
    pub(super) audit: Option<AuditFile>,
    pub(super) originals: Option<Originals>,
}

impl Bridge {
    pub(super) fn new(news: Receiver<Inbound>, shards: &[Sender<Command>], waker: Waker) -> Bridge {
        let shards = shards
            .iter()
            .map(|shard| Outlet::new(shard.clone(), &waker))
            .collect();
        Bridge {
            news,
            shards,
            waker,
            membership: None,
            audit: None,
            originals: None,
        }
    }
}

impl Hook<Service> for Bridge {
    fn before_poll(&mut self, node: &mut Node<Service>, _: Now) {
        if let Some(audit) = &mut self.audit {
            audit.begin(node.machine_mut());
        }
        for inbound in self.news.drain() {
            node.machine_mut().deliver(inbound);
        }
    }

    fn after_poll(&mut self, node: &mut Node<Service>, _: Now) {
        if let Some(originals) = self.originals.take_if(|_| node.status().is_serving()) {
            // This blocks the loop once, so that it is done before any client has an answer.
            originals.retire();
        }
        if let Some(membership) = &mut self.membership {
            membership.observe(node.status());
        }
        let service = node.machine_mut();
        if let Some(audit) = &self.audit {
            audit.write(service.take_audit());
        }
        // The clock is read again, since the lease must hold now, however long the turn took.
        service.flush(zabra_engine::now());
        for (number, shard) in (0..).zip(&mut self.shards) {
            shard.flush();
            let orders = service.take_orders(number);
            if !orders.is_empty() {
                shard.send(Command::Orders(orders));
            }
        }
        if service.has_work() {
            self.waker.wake();
        }
    }

    fn on_stop(&mut self, node: &mut Node<Service>) {
        if let Some(audit) = self.audit.take() {
            audit.finish(node.machine_mut());
        }
    }
}
