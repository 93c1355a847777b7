//! The broadcast stage, which alone owns the node and its state machine.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use zabra_reactor::{Event, Outlet, Owner, Reactor, Receiver};
use zabra_types::{LogOp, Ticket};
use zabra_zab::{Control, Input, Job, LinkCommand, Message, Node, Now, Stance, StateMachine};

use crate::Stage;
use crate::background::Worker;
use crate::handle::Shared;

/// An application's part in each turn of the broadcast stage.
pub trait Hook<M: StateMachine>: Send {
    /// Moves input into the state machine.
    fn before_poll(&mut self, _node: &mut Node<M>, _now: Now) {}

    /// Moves the state machine's output on.
    fn after_poll(&mut self, _node: &mut Node<M>, _now: Now) {}

    /// Follows the last turn of a server that stops on request.
    fn on_stop(&mut self, _node: &mut Node<M>) {}
}

/// For an application that only uses [`Handle::query`](crate::Handle::query).
impl<M: StateMachine> Hook<M> for () {}

type Query<M> = Box<dyn FnOnce(&mut Node<M>) + Send>;

/// What other stages and threads send to the broadcast stage.
pub(crate) enum Delivery<M: StateMachine> {
    Input(Input<M>),
    Query(Query<M>),
    /// Leave the ensemble, and stop by this time at the latest.
    LeaveBy(Duration),
}

pub(crate) struct Broadcast<M: StateMachine, H> {
    pub(crate) node: Node<M>,
    pub(crate) hook: H,
    pub(crate) shared: Arc<Shared>,
    pub(crate) deliveries: Receiver<Delivery<M>>,
    pub(crate) learners: Outlet<LinkCommand<Message>>,
    pub(crate) election: Outlet<Stance>,
    pub(crate) log: Outlet<(Ticket, LogOp)>,
    /// For jobs that a learner waits for, so that they never queue behind a snapshot.
    pub(crate) urgent_jobs: Worker<Job<M>>,
    pub(crate) long_jobs: Worker<Job<M>>,
    pub(crate) leave_by: Option<Duration>,
    /// The reactor's turn in which the node was last polled.
    pub(crate) polled_in: u64,
}

impl<M: StateMachine + 'static, H> Broadcast<M, H> {
    /// The protocol bounds all of this by its windows, so the stage never has to stop reading.
    fn dispatch_outputs(&mut self) {
        self.learners.flush();
        self.log.flush();
        self.election.flush();
        let outputs = self.node.outputs();
        outputs
            .links
            .drain(..)
            .for_each(|command| self.learners.send(command));
        outputs
            .log
            .drain(..)
            .for_each(|operation| self.log.send(operation));
        outputs
            .election
            .drain(..)
            .for_each(|stance| self.election.send(stance));
        for job in outputs.jobs.drain(..) {
            let worker = if job.is_urgent() {
                &self.urgent_jobs
            } else {
                &self.long_jobs
            };
            worker.submit(job);
        }
    }
}

impl<M: StateMachine + 'static, H: Hook<M>> Stage for Broadcast<M, H>
where
    Node<M>: Send,
{
    fn start(&mut self, _: &mut Reactor, _: Owner) -> io::Result<()> {
        Ok(())
    }

    fn handle(&mut self, _: &mut Reactor, _: Now, _: Event<'_>) {
        unreachable!("the broadcast stage does no I/O");
    }

    fn poll(&mut self, reactor: &mut Reactor, now: Now) -> io::Result<Option<Duration>> {
        let is_same_turn = std::mem::replace(&mut self.polled_in, reactor.turn()) == reactor.turn();
        if is_same_turn && self.node.waits_for_sending() {
            return Ok(Some(now.monotonic));
        }
        for delivery in self.deliveries.drain() {
            match delivery {
                Delivery::Input(input) => self.node.handle(now, input),
                Delivery::Query(query) => query(&mut self.node),
                Delivery::LeaveBy(deadline) => {
                    self.leave_by.get_or_insert(deadline);
                    self.node.handle(now, Input::Control(Control::Leave));
                }
            }
        }
        self.hook.before_poll(&mut self.node, now);
        self.node.poll(now);
        if let Some(failure) = self.node.failure() {
            return Err(io::Error::other(failure.clone()));
        }
        self.dispatch_outputs();
        self.hook.after_poll(&mut self.node, now);

        let is_done = self.node.has_left() || self.leave_by.is_some_and(|by| now.monotonic >= by);
        if is_done && self.shared.left_at.set(now.monotonic).is_ok() {
            self.hook.on_stop(&mut self.node);
            return Ok(Some(now.monotonic));
        }
        Ok(Some(self.node.next_deadline()))
    }
}
