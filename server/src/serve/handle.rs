//! Reaching a running server from threads that may block.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use zabra_reactor::Sender;
use zabra_service::{Inbound, Service};
use zabra_wal::Store;
use zabra_zab::Node;

use crate::shard::{Command, Gate, TlsCounts};

/// How long a stopping server waits for its clients to get their last replies.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(2);

/// A running server.
#[derive(Clone)]
pub(crate) struct Handle {
    /// For the engine's commands and metrics.
    pub(crate) engine: zabra_engine::Handle<Service>,
    /// For the size of the stored data.
    pub(crate) store: Store,
    /// For the depth of the queue from the shards to the service.
    pub(crate) news: Sender<Inbound>,
    pub(super) gate: Arc<Gate>,
    pub(super) shards: Vec<Sender<Command>>,
}

impl Handle {
    /// Runs `query` on the broadcast stage, which waits for it. `None` once the server has stopped.
    pub(crate) fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Node<Service>) -> T + Send + 'static,
    ) -> Option<T> {
        self.engine.query(query)
    }

    /// The sockets open on the client port, those of four-letter words included.
    pub(crate) fn open_connections(&self) -> usize {
        self.gate.open_connections()
    }

    pub(crate) fn tls_counts(&self) -> TlsCounts {
        self.gate.tls_counts()
    }

    /// The commands that wait for the client shards.
    pub(crate) fn shard_queue_depth(&self) -> usize {
        self.shards.iter().map(Sender::depth).sum()
    }

    /// Takes no more requests, answers those in flight, and then leaves the ensemble.
    pub(super) fn stop(&self) {
        for shard in &self.shards {
            shard.send_blocking(Command::Stop);
        }
        self.query(|node| node.machine_mut().stop());
        let deadline = Instant::now() + DRAIN_LIMIT;
        while self.open_connections() > 0 && Instant::now() < deadline {
            thread::sleep(DRAIN_CHECK_INTERVAL);
        }
        self.engine.stop();
    }
}
