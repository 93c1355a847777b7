//! The queues between the client shards and the service, on the broadcast stage's side.

use zabra_engine::Hook;
use zabra_reactor::{Outlet, Receiver, Sender, Waker};
use zabra_service::{Inbound, Service};
use zabra_zab::{Node, Now};

use crate::shard::Command;

pub(super) struct Bridge {
    news: Receiver<Inbound>,
    /// What these hold back is bounded by the service, which counts all unsent output.
    shards: Vec<Outlet<Command>>,
    waker: Waker,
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
        }
    }
}

impl Hook<Service> for Bridge {
    fn before_poll(&mut self, node: &mut Node<Service>, _: Now) {
        for inbound in self.news.drain() {
            node.machine_mut().deliver(inbound);
        }
    }

    fn after_poll(&mut self, node: &mut Node<Service>, _: Now) {
        let service = node.machine_mut();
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
}
