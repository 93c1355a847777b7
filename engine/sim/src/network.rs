//! Connections that behave like TCP: a prefix of what was sent arrives, in order.
//!
//! A cut direction holds its packets until it heals. A dead process's connections are reset, and
//! those of a machine without power stay silent until it is back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use zabra_zab::{LinkCommand, LinkEvent, LinkId, Message, ServerId, Wire};

use crate::Delay;
use crate::agenda::{Agenda, Event};

const DIAL_TIMEOUT: Duration = Duration::from_secs(1);
const DIALLER: usize = 0;
const ACCEPTOR: usize = 1;

/// One of a server's two ports for its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    /// Between a leader and its learners.
    Quorum,
    /// For votes.
    Election,
}

#[derive(Debug)]
pub(crate) struct Frame {
    head: Vec<u8>,
    bulk: Bytes,
}

impl Frame {
    fn decode<M: Wire>(&self) -> M {
        M::decode(&self.head, self.bulk.clone()).expect("what was encoded decodes")
    }
}

/// Turns the frame in an event back into a message.
pub(crate) fn decode<M: Wire>(event: LinkEvent<Frame>) -> LinkEvent<M> {
    match event {
        LinkEvent::Opened(link, peer) => LinkEvent::Opened(link, peer),
        LinkEvent::Received(link, frame) => LinkEvent::Received(link, frame.decode()),
        LinkEvent::Arriving(link) => LinkEvent::Arriving(link),
        LinkEvent::Closed(link) => LinkEvent::Closed(link),
    }
}

#[derive(Debug)]
enum Packet {
    Handshake,
    Frame(Frame),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Opening,
    Open,
    Closed,
}

#[derive(Debug)]
struct End {
    server: ServerId,
    link: LinkId,
    state: State,
    inbound: VecDeque<(Duration, Packet)>,
    /// A delivery is on the agenda.
    expected: bool,
}

#[derive(Debug)]
struct Connection {
    port: Port,
    ends: [End; 2],
}

/// The events that one delivery brings a server.
pub(crate) type Arrival = (ServerId, Port, Vec<LinkEvent<Frame>>);
type Filter = fn(&Message) -> bool;

#[derive(Debug)]
pub(crate) struct Network {
    delay: Delay,
    connections: BTreeMap<u64, Connection>,
    links: BTreeMap<(ServerId, Port, LinkId), (u64, usize)>,
    dials: u64,
    pub(crate) listening: BTreeSet<ServerId>,
    /// Servers that take no packet, being paused or without power.
    pub(crate) deaf: BTreeSet<ServerId>,
    /// From, to, and on which port.
    pub(crate) cuts: BTreeSet<(ServerId, ServerId, Port)>,
    /// From, to, and the message at which the stream stops.
    pub(crate) holds: Vec<(ServerId, ServerId, Filter)>,
}

impl Network {
    pub(crate) fn new(delay: Delay) -> Network {
        Network {
            delay,
            connections: BTreeMap::new(),
            links: BTreeMap::new(),
            dials: 0,
            listening: BTreeSet::new(),
            deaf: BTreeSet::new(),
            cuts: BTreeSet::new(),
            holds: Vec::new(),
        }
    }

    pub(crate) fn command<M: Wire>(
        &mut self,
        agenda: &mut Agenda,
        (server, port): (ServerId, Port),
        command: LinkCommand<M>,
    ) {
        match command {
            LinkCommand::Connect { link, peer, .. } => {
                self.dial(agenda, (server, port), link, peer)
            }
            LinkCommand::Send(link, message) => {
                if let Some(&(connection, side)) = self.links.get(&(server, port, link)) {
                    let mut head = Vec::with_capacity(128);
                    let bulk = message.encode(&mut head);
                    self.send(
                        agenda,
                        connection,
                        side,
                        Packet::Frame(Frame { head, bulk }),
                    );
                }
            }
            LinkCommand::Close(link) => {
                if let Some(&(connection, side)) = self.links.get(&(server, port, link)) {
                    self.close(agenda, connection, side);
                }
            }
        }
    }

    /// The other end of an open link on the quorum port, and the bulk bytes on their way to it.
    pub(crate) fn peer(&self, server: ServerId, link: LinkId) -> Option<(ServerId, usize)> {
        let (connection, side) = self.links.get(&(server, Port::Quorum, link))?;
        let peer = &self.connections[connection].ends[1 - side];
        let bulk_bytes = |(_, packet): &(_, Packet)| match packet {
            Packet::Frame(frame) => frame.bulk.len(),
            _ => 0,
        };
        Some((peer.server, peer.inbound.iter().map(bulk_bytes).sum()))
    }

    fn dial(&mut self, agenda: &mut Agenda, from: (ServerId, Port), link: LinkId, peer: ServerId) {
        self.dials += 1;
        let ((server, port), number) = (from, self.dials);
        let ends = [(server, link), (peer, LinkId::Accepted(number))].map(|(server, link)| End {
            server,
            link,
            state: State::Opening,
            inbound: VecDeque::new(),
            expected: false,
        });
        self.connections.insert(number, Connection { port, ends });
        let earlier = self.links.insert((server, port, link), (number, DIALLER));
        assert!(earlier.is_none(), "link ids are never reused");
        self.send(agenda, number, DIALLER, Packet::Handshake);
        agenda.at(agenda.time + DIAL_TIMEOUT, Event::DialTimeout(number));
    }

    fn send(&mut self, agenda: &mut Agenda, connection: u64, from: usize, packet: Packet) {
        let (due, side) = (agenda.time + self.delay.draw(&mut agenda.rng), 1 - from);
        let Some(Connection { ends, .. }) = self.connections.get_mut(&connection) else {
            return;
        };
        ends[side].inbound.push_back((due, packet));
        if !std::mem::replace(&mut ends[side].expected, true) {
            agenda.at(due, Event::Deliver { connection, side });
        }
    }

    fn close(&mut self, agenda: &mut Agenda, number: u64, side: usize) {
        let Some(Connection { port, ends }) = self.connections.get_mut(&number) else {
            return;
        };
        if std::mem::replace(&mut ends[side].state, State::Closed) != State::Closed {
            self.links
                .remove(&(ends[side].server, *port, ends[side].link));
        }
        let is_unanswered = side == DIALLER && ends[ACCEPTOR].state == State::Opening;
        if ends[1 - side].state == State::Closed || (is_unanswered && agenda.rng.u8(..4) > 0) {
            self.connections.remove(&number);
        } else {
            self.send(agenda, number, side, Packet::End);
        }
    }

    pub(crate) fn time_out(&mut self, agenda: &mut Agenda, number: u64) -> Option<Arrival> {
        let Connection { port, ends } = self.connections.get(&number)?;
        let End { server, link, .. } = ends[DIALLER];
        let arrival = (ends[DIALLER].state == State::Opening)
            .then(|| (server, *port, vec![LinkEvent::Closed(link)]))?;
        self.close(agenda, number, DIALLER);
        Some(arrival)
    }

    pub(crate) fn deliver(
        &mut self,
        agenda: &mut Agenda,
        number: u64,
        side: usize,
    ) -> Option<Arrival> {
        let Connection { port, ends } = self.connections.get(&number)?;
        let (port, peer, End { server, link, .. }) = (*port, ends[1 - side].server, &ends[side]);
        let (server, link, mut events) = (*server, *link, Vec::new());
        while let Some((state, packet)) = self.next_packet(agenda, number, side) {
            match (state, packet) {
                (State::Open, Packet::Frame(frame)) => {
                    events.push(LinkEvent::Received(link, frame))
                }
                (State::Opening, Packet::Handshake) if self.listening.contains(&server) => {
                    self.connections.get_mut(&number)?.ends[side].state = State::Open;
                    events.push(LinkEvent::Opened(link, peer));
                    if side == ACCEPTOR {
                        self.links.insert((server, port, link), (number, side));
                        self.send(agenda, number, side, Packet::Handshake);
                    }
                }
                _ => {
                    if state == State::Open || (state == State::Opening && side == DIALLER) {
                        events.push(LinkEvent::Closed(link));
                    }
                    self.close(agenda, number, side);
                }
            }
        }
        (!events.is_empty()).then_some((server, port, events))
    }

    fn next_packet(
        &mut self,
        agenda: &mut Agenda,
        connection: u64,
        side: usize,
    ) -> Option<(State, Packet)> {
        let Connection { port, ends } = self.connections.get_mut(&connection)?;
        let (from, end) = (ends[1 - side].server, &mut ends[side]);
        end.expected = false;
        let (due, packet) = end.inbound.front()?;
        let is_held = |&(sender, receiver, filter): &(_, _, Filter)| {
            (sender, receiver, *port) == (from, end.server, Port::Quorum)
                && matches!(packet, Packet::Frame(frame) if filter(&frame.decode()))
        };
        let is_blocked = self.deaf.contains(&end.server)
            || self.cuts.contains(&(from, end.server, *port))
            || self.holds.iter().any(is_held);
        if is_blocked {
            return None;
        }
        if *due > agenda.time {
            end.expected = true;
            agenda.at(*due, Event::Deliver { connection, side });
            return None;
        }
        Some((end.state, end.inbound.pop_front()?.1))
    }

    /// Tries again to deliver whatever was blocked.
    pub(crate) fn retransmit(&mut self, agenda: &mut Agenda) {
        for (&connection, Connection { ends, .. }) in &mut self.connections {
            for (side, end) in ends.iter_mut().enumerate() {
                if !end.inbound.is_empty() && !std::mem::replace(&mut end.expected, true) {
                    agenda.after(self.delay, Event::Deliver { connection, side });
                }
            }
        }
    }

    fn links_of(&self, server: ServerId) -> Vec<(u64, usize)> {
        let links = self.links.iter().filter(|(key, _)| key.0 == server);
        links.map(|(_, place)| *place).collect()
    }

    /// Loses some of what is on its way to one end.
    fn lose_suffix(&mut self, agenda: &mut Agenda, connection: u64, side: usize) {
        if let Some(Connection { ends, .. }) = self.connections.get_mut(&connection) {
            let inbound = &mut ends[side].inbound;
            inbound.truncate(agenda.rng.usize(..=inbound.len()));
        }
    }

    /// Ends a dead process's connections. Without power, its peers are not told.
    pub(crate) fn disconnect(&mut self, agenda: &mut Agenda, server: ServerId, has_power: bool) {
        self.listening.remove(&server);
        for (number, side) in self.links_of(server) {
            self.lose_suffix(agenda, number, 1 - side);
            self.close(agenda, number, side);
            if let Some(connection) = self.connections.get_mut(&number).filter(|_| !has_power) {
                connection.ends[1 - side].inbound.pop_back();
            }
        }
    }

    /// Resets a server's connections, each with the given chance.
    pub(crate) fn reset(&mut self, agenda: &mut Agenda, server: ServerId, chance: f32) {
        for (number, _) in self.links_of(server) {
            if agenda.rng.f32() < chance {
                for side in [DIALLER, ACCEPTOR] {
                    self.lose_suffix(agenda, number, side);
                    self.send(agenda, number, 1 - side, Packet::End);
                }
            }
        }
    }
}
