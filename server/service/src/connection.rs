//! One client connection: its place in its session, its queue of requests and its output.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use zabra_jute::{EventType, RequestHeader, WatchEvent};
use zabra_tree::{Generation, Identities, SessionId};
use zabra_zab::Confirmation;

use crate::admission::Admission;
use crate::ledger::Ledger;
use crate::queue::ByteQueue;
use crate::{ConnectionId, LastReply, Output, Traffic};

const MAX_OUTPUT_HINT: usize = 64 << 10;
/// The queue of an idle connection keeps room for this many requests.
const KEPT_PENDING: usize = 512;

/// Where a connection is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// The handshake has not come, or waits for the server to serve.
    Greeting,
    /// The client has seen more than this server, which is checking whether it merely lags.
    CatchingUp(Confirmation),
    /// The entry that opens or resumes the session is on its way.
    Joining,
    /// Requests are taken.
    Established,
    /// The entry that closes the session is on its way.
    Leaving,
    /// The shard has been told to close the socket.
    Closed,
}

/// What a queued request waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaits {
    /// Its own entry.
    Entry,
    /// The requests before it.
    Turn,
    /// Those, and a confirmation of the leader.
    Confirmation(Confirmation),
}

/// A request that has been started and not answered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    pub(crate) header: RequestHeader,
    pub(crate) awaits: Awaits,
    pub(crate) arrived_us: u64,
    /// Its share of the connection's window.
    pub(crate) charge: u32,
    /// How many of [`Connection::queued_bodies`] are its body.
    pub(crate) body_length: u32,
}

/// Which of the ledger's and the service's lists a connection is on.
#[derive(Debug, Default)]
pub(crate) struct Listed {
    pub(crate) replied: bool,
    pub(crate) notified: bool,
    pub(crate) held: bool,
    pub(crate) parked: bool,
    pub(crate) runnable: bool,
    pub(crate) starved: bool,
}

pub(crate) struct Connection {
    pub(crate) id: ConnectionId,
    pub(crate) slot: u32,
    pub(crate) peer: SocketAddr,
    pub(crate) on_secure_port: bool,
    pub(crate) state: State,
    pub(crate) identities: Identities,
    pub(crate) admission: Admission,
    /// Whether it has been told that this server has no SASL mechanism.
    pub(crate) told_of_no_sasl: bool,
    pub(crate) session: Option<SessionId>,
    pub(crate) generation: Generation,
    pub(crate) timeout: Duration,
    /// Whether the handshake had the read-only byte, which its reply must mirror.
    pub(crate) knows_read_only: bool,
    /// Whether it was accepted in read-only mode, and so needs no lease.
    pub(crate) read_only: bool,
    /// Whole frames that have not been started.
    pub(crate) backlog: ByteQueue,
    /// When the oldest of them arrived.
    pub(crate) arrived_us: u64,
    pub(crate) paused: bool,
    /// The first is a write or a sync: a read with nothing before it is answered at once.
    pub(crate) pending: VecDeque<Pending>,
    pub(crate) queued_bodies: ByteQueue,
    pub(crate) pending_syncs: usize,
    /// How many of its next reads the tree has been shown.
    pub(crate) foreseen_reads: usize,
    /// The sum of the pending requests' charges.
    pub(crate) charged: usize,
    /// The largest pending write, which any node may have grown to by the time of a later read.
    pub(crate) largest_write: usize,
    /// Frames not yet given to the shard.
    pub(crate) output: Vec<u8>,
    /// The size of the last output, which the next will probably match.
    output_hint: usize,
    pub(crate) output_has_reply: bool,
    /// The output, plus what the shard has not sent.
    pub(crate) unsent: usize,
    pub(crate) largest_unsent: usize,
    /// The last sign of life from the client, or reply to it.
    pub(crate) active: Duration,
    pub(crate) listed: Listed,
    pub(crate) established_ms: i64,
    pub(crate) traffic: Traffic,
    pub(crate) last_reply: Option<LastReply>,
}

impl Connection {
    pub(crate) fn new(id: ConnectionId, slot: u32, peer: SocketAddr, ledger: &Ledger) -> Self {
        Connection {
            id,
            slot,
            peer,
            on_secure_port: false,
            state: State::Greeting,
            identities: Identities::new(peer.ip()),
            admission: Admission::Unproved,
            told_of_no_sasl: false,
            session: None,
            generation: Generation::LOCAL,
            timeout: Duration::MAX,
            knows_read_only: false,
            read_only: false,
            backlog: ByteQueue::default(),
            arrived_us: 0,
            paused: false,
            pending: VecDeque::new(),
            queued_bodies: ByteQueue::default(),
            pending_syncs: 0,
            foreseen_reads: 0,
            charged: 0,
            largest_write: 0,
            output: Vec::new(),
            output_hint: 0,
            output_has_reply: false,
            unsent: 0,
            largest_unsent: 0,
            active: ledger.now.monotonic,
            listed: Listed::default(),
            established_ms: ledger.now.wall_ms,
            traffic: Traffic::default(),
            last_reply: None,
        }
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    /// The bytes that count towards the limit on all connections.
    pub(crate) fn held_bytes(&self) -> usize {
        self.unsent + self.backlog.bytes().len()
    }

    /// When the client last showed life. One whose socket is not read cannot be blamed for its
    /// silence, unless it is not reading either.
    pub(crate) fn last_active(&self, now: Duration) -> Duration {
        let ignored = self.paused && self.unsent == 0 && !self.is_closed();
        if ignored { now } else { self.active }
    }

    #[inline]
    pub(crate) fn push_pending(
        &mut self,
        header: RequestHeader,
        awaits: Awaits,
        charge: usize,
        body: &[u8],
    ) {
        let charge = u32::try_from(charge).unwrap_or(u32::MAX);
        let body_length = u32::try_from(body.len()).expect("a frame's length fits 31 bits");
        let arrived_us = self.arrived_us;
        self.pending.push_back(Pending {
            header,
            awaits,
            arrived_us,
            charge,
            body_length,
        });
        self.queued_bodies.push(body);
        self.charged += charge as usize;
    }

    #[inline]
    pub(crate) fn pop_pending(&mut self) -> Pending {
        let pending = self.pending.pop_front().expect("a request is pending");
        self.charged -= pending.charge as usize;
        if self.pending.is_empty() {
            self.largest_write = 0;
            self.pending.shrink_to(KEPT_PENDING);
        }
        pending
    }

    /// Where the next frame starts in the output, unless the client has let too much pile up.
    #[inline]
    pub(crate) fn begin_frame(&mut self, ledger: &mut Ledger) -> Option<usize> {
        if self.unsent > ledger.unsent_limit().saturating_add(self.largest_unsent) {
            self.drop_for(
                ledger,
                "it does not read its replies and events fast enough",
            );
        }
        if self.is_closed() {
            return None;
        }
        if self.output.capacity() == 0 {
            self.output.reserve(self.output_hint);
        }
        Some(self.output.len())
    }

    /// Accounts for the frame written since `start`, and returns its length.
    #[inline]
    fn end_frame(&mut self, ledger: &mut Ledger, start: usize) -> u64 {
        let length = self.output.len() - start;
        self.unsent += length;
        self.largest_unsent = self.largest_unsent.max(length);
        ledger.held_bytes += length;
        self.traffic.packets_sent += 1;
        ledger.statistics.traffic.packets_sent += 1;
        length as u64
    }

    /// Appends the reply to a request, and returns its latency in microseconds.
    #[inline]
    pub(crate) fn reply(
        &mut self,
        ledger: &mut Ledger,
        header: RequestHeader,
        arrived_us: u64,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> u64 {
        let Some(start) = self.begin_frame(ledger) else {
            return ledger.now_us.saturating_sub(arrived_us);
        };
        write(&mut self.output);
        self.end_reply(ledger, header, arrived_us, start)
    }

    /// Accounts for the reply written since `start`, and returns its latency in microseconds.
    #[inline]
    pub(crate) fn end_reply(
        &mut self,
        ledger: &mut Ledger,
        header: RequestHeader,
        arrived_us: u64,
        start: usize,
    ) -> u64 {
        let latency_us = ledger.now_us.saturating_sub(arrived_us);
        let length = self.end_frame(ledger, start);
        self.output_has_reply = true;
        ledger.statistics.reply_bytes.record(length);
        ledger.statistics.traffic.latency_us.record(latency_us);
        self.traffic.latency_us.record(latency_us);
        let last = self.last_reply.get_or_insert_default();
        let xid = if header.xid >= 0 {
            header.xid
        } else {
            last.xid
        };
        *last = LastReply {
            opcode: header.opcode,
            xid,
            zxid: ledger.zxid,
            at: ledger.now.monotonic,
        };
        if !std::mem::replace(&mut self.listed.replied, true) {
            ledger.replied.push(self.slot);
        }
        latency_us
    }

    /// Appends a watch event.
    pub(crate) fn notify(&mut self, ledger: &mut Ledger, event: EventType, path: &[u8], zxid: i64) {
        let Some(start) = self.begin_frame(ledger) else {
            return;
        };
        WatchEvent::write_frame(event, path, zxid, &mut self.output);
        ledger.statistics.watch_bytes += self.end_frame(ledger, start);
        if !std::mem::replace(&mut self.listed.notified, true) {
            ledger.notified.push_back(self.slot);
        }
    }

    /// Gives the output to the shard.
    #[inline]
    pub(crate) fn release_output(&mut self, ledger: &mut Ledger) {
        if !self.output.is_empty() {
            self.output_hint = self.output.len().min(MAX_OUTPUT_HINT);
            ledger.order(self.id, Output::Send(std::mem::take(&mut self.output)));
        }
    }

    /// Notes that the shard has sent `length` bytes.
    pub(crate) fn note_sent(&mut self, ledger: &mut Ledger, length: usize) {
        // An abort has already written everything off.
        let length = length.min(self.unsent);
        self.unsent -= length;
        ledger.held_bytes -= length;
        if self.unsent == 0 {
            self.largest_unsent = 0;
        }
        if self.paused {
            self.active = ledger.now.monotonic;
        }
    }

    /// Starts or stops reading the socket, according to the backlog.
    pub(crate) fn regulate(&mut self, ledger: &mut Ledger) {
        let full = self.backlog.bytes().len() >= ledger.limits.backlog;
        if full != self.paused && !self.is_closed() {
            self.paused = full;
            self.active = ledger.now.monotonic;
            ledger.order(self.id, if full { Output::Pause } else { Output::Resume });
        }
    }

    /// Closes the socket once the output has been sent.
    pub(crate) fn close(&mut self, ledger: &mut Ledger) {
        if !self.is_closed() {
            self.release_output(ledger);
            ledger.order(self.id, Output::Close);
            self.forget_requests(ledger);
        }
    }

    /// Closes the socket, and sends nothing more.
    pub(crate) fn abort(&mut self, ledger: &mut Ledger) {
        if !self.is_closed() || self.unsent > 0 {
            ledger.order(self.id, Output::Abort);
            self.write_off(ledger);
        }
    }

    /// Aborts a connection that has passed a limit or broken the protocol, and logs why.
    #[cold]
    pub(crate) fn drop_for(&mut self, ledger: &mut Ledger, reason: &str) {
        if !self.is_closed() {
            tracing::warn!("closing the connection from {}: {reason}", self.peer);
            ledger.statistics.connections_dropped += 1;
        }
        self.abort(ledger);
    }

    /// Releases everything held for a socket that is gone.
    pub(crate) fn write_off(&mut self, ledger: &mut Ledger) {
        ledger.held_bytes -= std::mem::take(&mut self.unsent);
        self.output = Vec::new();
        self.forget_requests(ledger);
    }

    fn forget_requests(&mut self, ledger: &mut Ledger) {
        ledger.has_orphans |= self.state == State::Joining || !self.pending.is_empty();
        self.state = State::Closed;
        ledger.held_bytes -= std::mem::take(&mut self.backlog).bytes().len();
        self.pending = VecDeque::new();
        self.queued_bodies = ByteQueue::default();
    }
}
