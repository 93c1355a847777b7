//! What all connections share: the time, the memory they hold, and the orders for the shards.

use std::collections::VecDeque;

use zabra_zab::Now;

use crate::{ConnectionId, Limits, Outbound, Output, Statistics};

pub(crate) struct Ledger {
    pub(crate) now: Now,
    /// The monotonic time again, in the unit of latencies.
    pub(crate) now_us: u64,
    /// The last entry applied, as replies carry it.
    pub(crate) zxid: i64,
    pub(crate) limits: Limits,
    pub(crate) statistics: Statistics,
    /// The backlog and unsent output of all connections.
    pub(crate) held_bytes: usize,
    /// Whether a connection has closed with requests in flight that were not withdrawn since.
    pub(crate) has_orphans: bool,
    /// Slots with new replies.
    pub(crate) replied: Vec<u32>,
    /// Slots with new events.
    pub(crate) notified: VecDeque<u32>,
    pub(crate) orders: Vec<Outbound>,
}

impl Ledger {
    pub(crate) fn new(shards: u16, limits: Limits) -> Ledger {
        Ledger {
            now: Now::default(),
            now_us: 0,
            zxid: 0,
            limits,
            statistics: Statistics::default(),
            held_bytes: 0,
            has_orphans: false,
            replied: Vec::new(),
            notified: VecDeque::new(),
            orders: (0..shards).map(|_| Vec::new()).collect(),
        }
    }

    #[inline]
    pub(crate) fn set_time(&mut self, now: Now) {
        self.now = now;
        self.now_us = now.monotonic.as_micros() as u64;
    }

    #[inline]
    pub(crate) fn order(&mut self, connection: ConnectionId, output: Output) {
        self.orders[usize::from(connection.shard)].push((connection, output));
    }

    #[inline]
    pub(crate) fn is_overfull(&self) -> bool {
        self.held_bytes > self.limits.all_connections
    }

    /// How much one connection may have outstanding before its next request waits.
    #[inline]
    pub(crate) fn window(&self) -> usize {
        let tight = self.held_bytes > self.limits.all_connections / 4;
        if tight {
            self.limits.narrow_window
        } else {
            self.limits.window
        }
    }

    /// How much unsent output one connection may hold before it is closed.
    #[inline]
    pub(crate) fn unsent_limit(&self) -> usize {
        if self.is_overfull() {
            self.limits.narrow_window
        } else {
            self.limits.unsent
        }
    }
}
