//! The election stage: the election port, and the votes on it.

use std::io;
use std::time::Duration;

use zabra_reactor::{Event, Outlet, Owner, Reactor, Receiver};
use zabra_zab::{Election, Input, Notification, Now, Stance, StateMachine};

use super::broadcast::Delivery;
use crate::Stage;
use crate::links::Links;

pub(crate) struct ElectionStage<M: StateMachine> {
    pub(crate) election: Election,
    pub(crate) links: Links<Notification>,
    pub(crate) stances: Receiver<Stance>,
    pub(crate) broadcast: Outlet<Delivery<M>>,
}

impl<M: StateMachine> Stage for ElectionStage<M> {
    fn start(&mut self, reactor: &mut Reactor, owner: Owner) -> io::Result<()> {
        self.links.start(reactor, owner)
    }

    fn handle(&mut self, reactor: &mut Reactor, now: Now, event: Event<'_>) {
        self.links.handle(reactor, now.monotonic, event);
    }

    fn poll(&mut self, reactor: &mut Reactor, now: Now) -> io::Result<Option<Duration>> {
        self.broadcast.flush();
        let mut is_due = now.monotonic >= self.election.next_deadline();
        for stance in self.stances.drain() {
            self.election.handle_stance(now, stance);
            is_due = true;
        }
        self.links.poll(reactor, now.monotonic);
        // A dial can fail at once, which is news for the election in turn.
        while std::mem::take(&mut is_due) || !self.links.events.is_empty() {
            self.links
                .events
                .drain(..)
                .for_each(|event| self.election.handle_link(now, event));
            self.election.poll(now);
            let outputs = self.election.outputs();
            self.links
                .obey(reactor, now.monotonic, outputs.links.drain(..));
            for elected in outputs.elected.drain(..) {
                self.broadcast
                    .send(Delivery::Input(Input::Elected(elected)));
            }
        }
        Ok(self
            .links
            .deadline()
            .into_iter()
            .chain([self.election.next_deadline()])
            .min())
    }
}
