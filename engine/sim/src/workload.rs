//! The state machine under test, and its clients.

use std::time::Duration;

use fastrand::Rng;
use zabra_zab::{Node, Now, ServerId, Settings, StateMachine, Zxid};

/// A state machine, the clients that use it, and their own checks, which panic when they fail.
///
/// Clients live outside the servers. They queue input in [`act`](Self::act), hand it over in
/// [`before_poll`](Self::before_poll), and collect output in [`after_poll`](Self::after_poll).
/// All randomness must come from the generators passed in.
pub trait Workload {
    /// What the servers replicate.
    type Machine: StateMachine;

    /// An empty state machine for a server that is starting.
    fn machine(&mut self, settings: &Settings, rng: &mut Rng) -> Self::Machine;

    /// The state at `zxid` of a history from before the ensemble, if it may start from an import.
    fn imported(&mut self, _zxid: Zxid) -> Option<Self::Machine> {
        None
    }

    /// Lets clients act, and returns how long until they next should. Unless the run is ending
    /// they must keep writing to every running server now and then, or progress cannot be seen.
    fn act(&mut self, scene: &mut Scene<'_>) -> Duration;

    /// A server has taken its inputs and is about to poll.
    fn before_poll(&mut self, turn: Turn<'_, Self::Machine>);

    /// A server has polled.
    fn after_poll(&mut self, turn: Turn<'_, Self::Machine>);

    /// A server's process has ended.
    fn on_stop(&mut self, server: ServerId, time: Duration);

    /// Whether clients wait for nothing. A run that has healed and is ending must get there.
    fn is_settled(&self) -> bool;
}

/// The ensemble, as clients see it.
#[derive(Debug)]
pub struct Scene<'a> {
    /// The true time since the run began.
    pub time: Duration,
    /// The run's randomness.
    pub rng: &'a mut Rng,
    /// The servers that have a process, paused or not.
    pub running: &'a [ServerId],
    /// Clients should finish what they have begun, and begin nothing.
    pub ending: bool,
    pub(crate) woken: &'a mut Vec<ServerId>,
}

impl Scene<'_> {
    /// Gives a server a turn soon, because input waits for it.
    pub fn wake(&mut self, server: ServerId) {
        self.woken.push(server);
    }
}

/// One turn of a server's loop.
pub struct Turn<'a, M: StateMachine> {
    /// The server.
    pub server: ServerId,
    /// The true time since the run began.
    pub time: Duration,
    /// The server's own clocks.
    pub now: Now,
    /// Its node.
    pub node: &'a mut Node<M>,
    /// The run's randomness.
    pub rng: &'a mut Rng,
}
