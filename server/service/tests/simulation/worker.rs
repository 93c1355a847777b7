//! A client that works at random and checks every frame it gets.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use zabra_jute::{
    CreateMode, ErrorCode, List, Multi, OpCode, Outcome, Reader, Reply, ReplyHeader, Request,
    SetWatches, Stat, Step, WatchEvent, xid,
};

use crate::history::History;
use crate::script::create;
use crate::wire::Credentials;
use crate::world::{Link, World, hello};

/// Everybody sets this node, and watches it with a persistent watch.
const STREAMED: &str = "/streamed";
/// Everybody sets this node, and watches it with one-shot watches.
const POLLED: &str = "/polled";
const MAX_IN_FLIGHT: usize = 24;
pub(crate) const MAX_VALUE_BYTES: usize = 600;

/// What a reply must satisfy.
enum Expect {
    Success,
    Anything,
    RolledBack,
    Written {
        path: String,
        value: Vec<u8>,
        above: i32,
    },
    Read {
        path: String,
        at_least: i32,
        arms: bool,
    },
}

pub(crate) struct Worker {
    /// The node that only this worker sets.
    own: String,
    timeout: Duration,
    /// Whether a new connection rules out late writes of the old one, as with a global session.
    is_fenced: bool,
    link: Option<Link>,
    session: Option<Credentials>,
    established: bool,
    last_zxid: i64,
    last_event_zxid: i64,
    heard: Duration,
    /// It neither sends nor reads until then.
    frozen_until: Duration,
    awaited: VecDeque<(i32, OpCode, Expect)>,
    serial: i32,
    /// The version of its own node, and how many later writes may or may not have happened.
    own_version: i32,
    own_unknown: i32,
    /// The version of the streamed node that this connection's events add up to.
    streamed: Option<i32>,
    /// The version of the polled node when a watch was set that has not fired.
    armed: Option<i32>,
}

impl Worker {
    pub(crate) fn new(own: String, timeout: Duration, is_fenced: bool) -> Worker {
        Worker {
            is_fenced,
            own,
            timeout,
            link: None,
            session: None,
            established: false,
            last_zxid: 0,
            last_event_zxid: 0,
            heard: Duration::ZERO,
            frozen_until: Duration::ZERO,
            awaited: VecDeque::new(),
            serial: 0,
            own_version: 0,
            own_unknown: 0,
            streamed: None,
            armed: None,
        }
    }

    /// Takes what has arrived, and perhaps sends more, freezes or leaves.
    pub(crate) fn step(&mut self, world: &mut World, random: &mut Rng) {
        let now = world.now();
        if now < self.frozen_until {
            return;
        }
        let Some(link) = self.link else {
            if let Some(&server) = random
                .choice(world.servers())
                .filter(|_| random.u32(..4) == 0)
            {
                self.link = Some(world.dial(
                    server,
                    hello(self.session.as_ref(), self.last_zxid, self.timeout),
                ));
                self.heard = now;
            }
            return;
        };
        world.wire(link).reading = true;
        while let Some(frame) = world.wire(link).received.pop_front() {
            self.heard = now;
            self.take_frame(world, link, &frame);
        }
        match random.u32(..400) {
            _ if world.peek(link).closed || now > self.heard + self.timeout * 2 / 3 => {
                self.give_up(world, link, random)
            }
            0 | 1 => self.give_up(world, link, random),
            _ if !self.established => {}
            2 => {
                self.frozen_until = now + self.timeout.mul_f64(random.f64() * 1.2);
                world.wire(link).reading = false;
            }
            3 => {
                world
                    .history
                    .note_closing(self.session.expect("it is established").id);
                self.send(world, link, Request::CloseSession, Expect::Anything);
            }
            4..80 if self.awaited.len() < MAX_IN_FLIGHT => {
                (0..random.u32(1..8)).for_each(|_| self.send_random(world, link, random));
            }
            _ => {}
        }
    }

    /// Hangs up, or leaves last requests on their way to arrive after the next connection's.
    fn give_up(&mut self, world: &mut World, link: Link, random: &mut Rng) {
        if self.established {
            (0..3).for_each(|_| self.send_random(world, link, random));
        }
        world.wire(link).delayed_until = world.now() + Duration::from_millis(random.u64(..200));
        world.wire(link).hung_up = random.bool();
        world.forget(link);
        let own_write = |(_, _, expect): &(_, _, Expect)| matches!(expect, Expect::Written { path, .. } if *path == self.own);
        self.own_unknown += self.awaited.drain(..).filter(own_write).count() as i32;
        (self.link, self.established, self.streamed) = (None, false, None);
    }

    fn send(&mut self, world: &mut World, link: Link, request: Request<'_>, expect: Expect) {
        self.serial += 1;
        let xid = if request == Request::Ping {
            xid::PING
        } else {
            self.serial
        };
        world.send(link, xid, &request);
        self.awaited.push_back((xid, request.opcode(), expect));
    }

    fn send_random(&mut self, world: &mut World, link: Link, random: &mut Rng) {
        let path = [&self.own[..], STREAMED, POLLED][random.usize(..3)].to_owned();
        let bytes = path.clone().into_bytes();
        let floor = world.history.floor(&path);
        match random.u32(..20) {
            0..8 => self.send_write(world, link, path, random),
            choice @ 8..18 => {
                let synced = choice >= 16;
                if synced {
                    self.send(
                        world,
                        link,
                        Request::Sync { path: Some(b"/") },
                        Expect::Success,
                    );
                }
                let arms = path == POLLED && random.bool();
                let expect = Expect::Read {
                    path,
                    at_least: if synced { floor } else { 0 },
                    arms,
                };
                self.send(
                    world,
                    link,
                    Request::GetData {
                        path: Some(&bytes),
                        watch: arms,
                    },
                    expect,
                );
            }
            18 => {
                let path = format!("/ephemeral-{}", random.u32(..6));
                self.send(
                    world,
                    link,
                    create(&path, CreateMode::Ephemeral),
                    Expect::Anything,
                );
            }
            _ => self.send(world, link, Request::Ping, Expect::Success),
        }
    }

    /// Sets a node by itself, in a multi, or in a multi that fails and so must leave no trace.
    fn send_write(&mut self, world: &mut World, link: Link, path: String, random: &mut Rng) {
        let padding = if random.u32(..10) == 0 {
            random.usize(..MAX_VALUE_BYTES - 100)
        } else {
            0
        };
        let value = format!("{} {} {:padding$}", self.own, self.serial, "").into_bytes();
        let written = Expect::Written {
            path: path.clone(),
            value: value.clone(),
            above: world.history.floor(&path),
        };
        let (path, data, version) = (Some(path.as_bytes()), Some(&value[..]), -1);
        let (checked, expect) = match random.u32(..6) {
            0 => (Some(&b"/absent"[..]), Expect::RolledBack),
            1 => (path, written),
            _ => {
                return self.send(
                    world,
                    link,
                    Request::SetData {
                        path,
                        data,
                        version,
                    },
                    written,
                );
            }
        };
        let steps = [
            Step::SetData {
                path,
                data,
                version,
            },
            Step::Check {
                path: checked,
                version,
            },
        ];
        self.send(
            world,
            link,
            Request::Multi {
                steps: Multi::new(&steps),
            },
            expect,
        );
    }

    fn take_frame(&mut self, world: &mut World, link: Link, frame: &[u8]) {
        if !self.established {
            return self.take_handshake(world, link, frame);
        }
        let mut reader = Reader::new(frame);
        let header: ReplyHeader = reader.read().unwrap();
        if header.xid == xid::WATCH_EVENT {
            world.history.tally.borrow_mut().events += 1;
            return self.take_event(header.zxid, reader.read().unwrap());
        }
        let (xid, opcode, expect) = self.awaited.pop_front().expect("a reply has a request");
        assert_eq!(header.xid, xid, "replies are out of order");
        assert!(
            header.zxid >= self.last_zxid,
            "the session's zxid went back"
        );
        self.last_zxid = header.zxid;
        if matches!(expect, Expect::Anything) {
            return;
        }
        if header.error == ErrorCode::SessionExpired.code() {
            return;
        }
        assert_eq!(header.error, 0, "{opcode:?} failed");
        let reply = match Reply::decode(opcode, &mut reader).unwrap() {
            Reply::Multi(outcomes) => match (&expect, outcomes.iter().next()) {
                (Expect::Written { .. }, Some(Outcome::SetData(stat))) => Reply::Stat(stat),
                (Expect::RolledBack, Some(Outcome::Error(0))) => return,
                (_, Some(Outcome::Error(code))) if code == ErrorCode::SessionExpired.code() => {
                    return;
                }
                (_, first) => panic!("a multi's first step gave {first:?}"),
            },
            reply => reply,
        };
        match (expect, reply) {
            (Expect::Written { path, value, above }, Reply::Stat(stat)) => {
                assert!(
                    stat.version > above,
                    "a write to {path} took effect before it was sent"
                );
                world.history.tally.borrow_mut().writes_acknowledged += 1;
                self.own_version += i32::from(path == self.own);
                self.observe(&mut world.history, &path, &value, &stat);
            }
            (
                Expect::Read {
                    path,
                    at_least,
                    arms,
                },
                Reply::Data(value, stat),
            ) => {
                assert!(
                    stat.version >= at_least,
                    "a read of {path} after sync is stale"
                );
                self.observe(&mut world.history, &path, value.unwrap_or_default(), &stat);
                if arms {
                    self.armed = Some(stat.version);
                }
            }
            _ => {}
        }
    }

    fn take_handshake(&mut self, world: &mut World, link: Link, frame: &[u8]) {
        let resumed = self.session;
        self.session = Credentials::read(frame);
        if self.session.is_none() {
            assert!(resumed.is_some(), "a new session was reported expired");
            self.armed = None;
            return;
        }
        self.established = true;
        if self.armed.is_some() {
            let data = [Some(POLLED.as_bytes())];
            let watches = SetWatches {
                relative_zxid: self.last_zxid,
                data: List::new(&data),
                ..SetWatches::default()
            };
            self.send(
                world,
                link,
                Request::SetWatches { watches },
                Expect::Success,
            );
        }
        if self.own_version == 0 {
            for path in [STREAMED, POLLED, &self.own.clone()] {
                self.send(
                    world,
                    link,
                    create(path, CreateMode::Persistent),
                    Expect::Anything,
                );
            }
        }
        self.last_event_zxid = 0;
        let add_watch = Request::AddWatch {
            path: Some(STREAMED.as_bytes()),
            mode: 0,
        };
        self.send(world, link, add_watch, Expect::Success);
    }

    /// Invariant 8: events are ordered, and each is one that was asked for.
    fn take_event(&mut self, zxid: i64, event: WatchEvent<'_>) {
        if zxid != -1 {
            assert!(
                zxid > self.last_event_zxid,
                "events are repeated or out of order"
            );
            assert!(
                zxid > self.last_zxid,
                "an event follows a reply that includes its change"
            );
            self.last_event_zxid = zxid;
        }
        if event.path == Some(STREAMED.as_bytes()) {
            self.streamed = self.streamed.map(|version| version + 1);
        } else {
            assert!(self.armed.take().is_some(), "an event came for no watch");
        }
    }

    /// Invariants 6 and 8, for a reply that shows a node.
    fn observe(&mut self, history: &mut History, path: &str, value: &[u8], stat: &Stat) {
        history.observe(path, value, stat);
        let version = stat.version;
        match path {
            STREAMED => assert_eq!(
                *self.streamed.get_or_insert(version),
                version,
                "an event was missed or repeated"
            ),
            POLLED => assert!(
                self.armed.is_none_or(|armed| armed == version),
                "a reply overtook its event"
            ),
            _ => {
                let possible = self.own_version..=self.own_version + self.own_unknown;
                assert!(
                    possible.contains(&version),
                    "{path} is at version {version}, not in {possible:?}"
                );
                self.own_unknown = (possible.end() - version) * i32::from(!self.is_fenced);
                self.own_version = version;
            }
        }
    }
}
