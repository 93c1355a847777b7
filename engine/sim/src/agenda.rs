//! The clock, and what will happen when.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;
use zabra_zab::ServerId;

use crate::Delay;

/// A part of a server that takes turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Node,
    Election,
    Log,
}

/// Why a server's process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wake {
    Input(Stage),
    Timer(Stage),
    /// The disk step or job with this number has taken its time.
    Work(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    /// Packets reach one end of a connection.
    Deliver {
        connection: u64,
        side: usize,
    },
    DialTimeout(u64),
    /// For one process of a server, and void once that has ended.
    Process {
        id: ServerId,
        life: u64,
        wake: Wake,
    },
    Clients,
}

#[derive(Debug)]
pub(crate) struct Agenda {
    pub(crate) time: Duration,
    pub(crate) rng: Rng,
    events: BinaryHeap<Reverse<(Duration, u64, Event)>>,
    pub(crate) scheduled: u64,
    /// A hash of when everything happened.
    pub(crate) fingerprint: u64,
}

pub(crate) fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Agenda {
    pub(crate) fn new(seed: u64) -> Agenda {
        Agenda {
            time: Duration::ZERO,
            rng: Rng::with_seed(seed),
            events: BinaryHeap::new(),
            scheduled: 0,
            fingerprint: 0,
        }
    }

    pub(crate) fn at(&mut self, time: Duration, event: Event) {
        self.scheduled += 1;
        self.events
            .push(Reverse((time.max(self.time), self.scheduled, event)));
    }

    pub(crate) fn after(&mut self, delay: Delay, event: Event) {
        let time = self.time + delay.draw(&mut self.rng);
        self.at(time, event);
    }

    /// Moves the clock to the next event, or to `limit` if that comes first.
    pub(crate) fn next(&mut self, limit: Duration) -> Option<Event> {
        if self.events.peek().is_none_or(|next| next.0.0 > limit) {
            self.time = self.time.max(limit);
            return None;
        }
        let Reverse((time, number, event)) = self.events.pop()?;
        self.time = time;
        self.fingerprint = mix(mix(self.fingerprint, number), time.as_micros() as u64);
        Some(event)
    }
}
