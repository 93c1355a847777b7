//! Reaching a peer at whichever of its addresses answers first.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use zabra_reactor::{Owner, Reactor, Receiver, Sender, Socket, Waker, channel};
use zabra_zab::{LinkId, ServerId};

use super::names;

/// The most names being looked up at once; each has a thread.
const MAX_LOOKUPS: usize = 64;

type Lookup = (String, Vec<SocketAddr>);

pub(super) struct Dial {
    pub(super) link: LinkId,
    pub(super) peer: ServerId,
    pub(super) deadline: Duration,
    unresolved: Vec<String>,
    tried: Vec<SocketAddr>,
    connecting: Vec<Socket>,
}

impl Dial {
    fn connect(&mut self, reactor: &mut Reactor, owner: Owner, addresses: &[SocketAddr]) {
        for address in addresses {
            if !self.tried.contains(address) {
                self.tried.push(*address);
                self.connecting
                    .extend(reactor.connect(owner, *address).ok());
            }
        }
    }

    fn abandon(&mut self, reactor: &mut Reactor) {
        self.connecting
            .drain(..)
            .for_each(|socket| reactor.close(socket));
    }
}

pub(super) struct Dials {
    dials: Vec<Dial>,
    /// A name is looked up anew for each dial, but never twice at once.
    lookups: BTreeSet<String>,
    answers: (Sender<Lookup>, Receiver<Lookup>),
}

impl Dials {
    pub(super) fn new(waker: &Waker) -> Dials {
        Dials {
            dials: Vec::new(),
            lookups: BTreeSet::new(),
            answers: channel(MAX_LOOKUPS, waker),
        }
    }

    pub(super) fn start(
        &mut self,
        reactor: &mut Reactor,
        owner: Owner,
        (link, peer): (LinkId, ServerId),
        addresses: Vec<String>,
        deadline: Duration,
    ) {
        let mut dial = Dial {
            link,
            peer,
            deadline,
            unresolved: Vec::new(),
            tried: Vec::new(),
            connecting: Vec::new(),
        };
        for address in addresses {
            match address.parse() {
                Ok(literal) => dial.connect(reactor, owner, &[literal]),
                Err(_) => {
                    dial.connect(reactor, owner, &names::remembered(&address));
                    dial.unresolved
                        .extend(self.look_up(&address).then_some(address));
                }
            }
        }
        self.dials.push(dial);
    }

    /// Returns whether an answer will come.
    fn look_up(&mut self, name: &str) -> bool {
        if !self.lookups.contains(name) && self.lookups.len() < MAX_LOOKUPS {
            let (answers, wanted) = (self.answers.0.clone(), name.to_owned());
            let thread = zabra_tuning::spawn_background("resolver", move || {
                let addresses = names::resolve(&wanted);
                assert!(
                    answers.try_send((wanted, addresses)).is_ok(),
                    "each lookup has a place"
                );
            });
            self.lookups.extend(thread.ok().map(|_| name.to_owned()));
        }
        self.lookups.contains(name)
    }

    /// Ends the dial that `socket` has won.
    pub(super) fn on_connected(&mut self, reactor: &mut Reactor, socket: Socket) -> Option<Dial> {
        let index = self
            .dials
            .iter()
            .position(|dial| dial.connecting.contains(&socket))?;
        let mut dial = self.dials.swap_remove(index);
        dial.connecting.retain(|other| *other != socket);
        dial.abandon(reactor);
        Some(dial)
    }

    pub(super) fn on_failed(&mut self, socket: Socket) {
        self.dials
            .iter_mut()
            .for_each(|dial| dial.connecting.retain(|other| *other != socket));
    }

    pub(super) fn cancel(&mut self, reactor: &mut Reactor, link: LinkId) {
        self.dials
            .extract_if(.., |dial| dial.link == link)
            .for_each(|mut dial| dial.abandon(reactor));
    }

    /// Connects to the names that have been resolved.
    pub(super) fn take_answers(&mut self, reactor: &mut Reactor, owner: Owner) {
        for (name, addresses) in self.answers.1.drain() {
            for dial in self
                .dials
                .iter_mut()
                .filter(|dial| dial.unresolved.contains(&name))
            {
                dial.unresolved.retain(|other| *other != name);
                dial.connect(reactor, owner, &addresses);
            }
            self.lookups.remove(&name);
        }
    }

    /// Ends the dials that have run out of time or of addresses.
    pub(super) fn take_failed(
        &mut self,
        reactor: &mut Reactor,
        now: Duration,
    ) -> impl Iterator<Item = LinkId> {
        let has_failed = move |dial: &mut Dial| {
            now >= dial.deadline || (dial.unresolved.is_empty() && dial.connecting.is_empty())
        };
        self.dials.extract_if(.., has_failed).map(|mut dial| {
            dial.abandon(reactor);
            dial.link
        })
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.dials.iter().map(|dial| dial.deadline).min()
    }
}
