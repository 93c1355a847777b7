//! Reaching a running engine from other threads.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError};
use parking_lot::Mutex;
use zabra_reactor::{Backend, Sender, Waker};
use zabra_types::{LogOp, Ticket};
use zabra_zab::{Control, Distribution, Input, LinkCommand, Message, Node, StateMachine, Summary};

use crate::now;
use crate::stages::broadcast::Delivery;

/// How long a graceful stop waits for the requests in flight.
const LEAVE_LIMIT: Duration = Duration::from_secs(3);
/// How often a waiting query checks that the engine still runs.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(20);

/// What the stages measure. The protocol's own counters are in [`Node::report`].
#[derive(Clone, Debug)]
pub struct Metrics {
    /// The kernel interface in use, once a loop runs.
    pub backend: Option<Backend>,
    /// Microseconds taken by each durable write of the log.
    pub flush_micros: Distribution,
    /// The bytes in each.
    pub flush_bytes: Summary,
    /// The system calls made by the loops.
    pub system_calls: u64,
    /// The events that wait for the broadcast stage.
    pub queue_depth: usize,
    /// The operations that wait for the log stage.
    pub log_queue_depth: usize,
    /// The messages that wait for the stage that talks to learners and leaders.
    pub learner_queue_depth: usize,
}

/// The little that all threads of an engine can see.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) wakers: Vec<Waker>,
    pub(crate) halted: AtomicBool,
    /// When the node left the ensemble; the loops end shortly after.
    pub(crate) left_at: OnceLock<Duration>,
    pub(crate) backend: OnceLock<Backend>,
    pub(crate) system_calls: AtomicU64,
    /// Microseconds and bytes.
    pub(crate) flushes: Mutex<(Distribution, Summary)>,
}

impl Shared {
    pub(crate) fn halt(&self) {
        self.halted.store(true, Ordering::Release);
        self.wakers.iter().for_each(Waker::wake);
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Acquire)
    }
}

/// A running engine. Its calls block, so they are not for use on a loop.
pub struct Handle<M: StateMachine> {
    pub(crate) shared: Arc<Shared>,
    pub(crate) broadcast: Sender<Delivery<M>>,
    /// These two are here only to be measured.
    pub(crate) log: Sender<(Ticket, LogOp)>,
    pub(crate) learners: Sender<LinkCommand<Message>>,
}

impl<M: StateMachine> Clone for Handle<M> {
    fn clone(&self) -> Self {
        Handle {
            shared: self.shared.clone(),
            broadcast: self.broadcast.clone(),
            log: self.log.clone(),
            learners: self.learners.clone(),
        }
    }
}

impl<M: StateMachine> Handle<M> {
    pub(crate) fn deliver(&self, delivery: Delivery<M>) {
        self.broadcast.send_blocking(delivery);
    }

    /// Runs `query` on the broadcast stage, which waits for it. `None` once the engine has stopped.
    pub fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Node<M>) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = channel::bounded(1);
        self.deliver(Delivery::Query(Box::new(move |node| {
            drop(answer.send(query(node)))
        })));
        loop {
            match answered.recv_timeout(LIVENESS_INTERVAL) {
                Err(RecvTimeoutError::Timeout) if !self.shared.is_halted() => {}
                outcome => return outcome.ok(),
            }
        }
    }

    /// Passes on an operator's command.
    pub fn control(&self, control: Control) {
        self.deliver(Delivery::Input(Input::Control(control)));
    }

    /// Leaves the ensemble once the requests in flight have been applied, or after three seconds,
    /// and then stops the loops.
    pub fn stop(&self) {
        self.deliver(Delivery::LeaveBy(now().monotonic + LEAVE_LIMIT));
    }

    /// What the stages have measured.
    pub fn metrics(&self) -> Metrics {
        let (flush_micros, flush_bytes) = self.shared.flushes.lock().clone();
        Metrics {
            backend: self.shared.backend.get().copied(),
            flush_micros,
            flush_bytes,
            system_calls: self.shared.system_calls.load(Ordering::Relaxed),
            queue_depth: self.broadcast.depth(),
            log_queue_depth: self.log.depth(),
            learner_queue_depth: self.learners.depth(),
        }
    }
}
