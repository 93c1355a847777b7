//! The learner handlers' stage: the links between a leader and its learners, at either end.

use std::io;
use std::time::Duration;

use zabra_reactor::{Event, Outlet, Owner, Reactor, Receiver};
use zabra_zab::{Input, LinkCommand, Message, Now, StateMachine};

use super::broadcast::Delivery;
use crate::Stage;
use crate::links::Links;

pub(crate) struct Learners<M: StateMachine> {
    pub(crate) links: Links<Message>,
    pub(crate) commands: Receiver<LinkCommand<Message>>,
    pub(crate) broadcast: Outlet<Delivery<M>>,
}

impl<M: StateMachine> Stage for Learners<M> {
    fn start(&mut self, reactor: &mut Reactor, owner: Owner) -> io::Result<()> {
        self.links.start(reactor, owner)
    }

    fn handle(&mut self, reactor: &mut Reactor, now: Now, event: Event<'_>) {
        self.links.handle(reactor, now.monotonic, event);
    }

    fn poll(&mut self, reactor: &mut Reactor, now: Now) -> io::Result<Option<Duration>> {
        self.links.poll(reactor, now.monotonic);
        self.links
            .obey(reactor, now.monotonic, self.commands.drain());
        self.broadcast.flush();
        for event in self.links.events.drain(..) {
            self.broadcast.send(Delivery::Input(Input::Link(event)));
        }
        self.links.set_paused(reactor, self.broadcast.is_blocked());
        Ok(self.links.deadline())
    }
}
