//! What the service measures, for operators.

use std::net::SocketAddr;
use std::time::Duration;

/// The traffic of one connection, or of all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Frames taken from clients.
    pub packets_received: u64,
    /// Replies and events.
    pub packets_sent: u64,
    /// From a request's arrival at the broadcast stage to its reply, in microseconds.
    pub latency_us: zabra_zab::Summary,
}

/// The server's counters since it started, or since they were reset.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// All connections together.
    pub traffic: Traffic,
    /// The latency of writes alone, in microseconds.
    pub write_latency_us: zabra_zab::Distribution,
    /// The latency of all other requests, in microseconds.
    pub read_latency_us: zabra_zab::Distribution,
    /// The sizes of replies; the sum is their total bytes.
    pub reply_bytes: zabra_zab::Summary,
    /// Bytes of whole frames from clients.
    pub bytes_received: u64,
    /// Bytes of watch events.
    pub watch_bytes: u64,
    /// Watches told per change: created, deleted, data changed, children changed.
    pub watches_fired: [zabra_zab::Summary; 4],
    /// Handshakes received.
    pub connection_requests: u64,
    /// Handshakes that named an existing session.
    pub resume_requests: u64,
    /// Handshakes closed without a reply.
    pub connections_rejected: u64,
    /// Connections closed for a lapsed lease, or for passing a limit.
    pub connections_dropped: u64,
    /// Failed `addAuth` requests.
    pub auth_failures: u64,
    /// Sessions of this server's clients that expired.
    pub sessions_expired: u64,
}

/// Whom a server serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// Nobody: it has no leader, or is stopping.
    NotServing,
    /// Clients that accept read-only mode.
    ReadOnly,
    /// Everybody.
    Serving,
}

/// The service at one instant. Cheap to take.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Whom it serves.
    pub availability: Availability,
    /// Its counters.
    pub statistics: Statistics,
    /// Requests taken and not yet answered.
    pub outstanding_requests: usize,
    /// Watches of all kinds.
    pub watches: usize,
    /// Sessions known only to this server.
    pub local_sessions: usize,
    /// Replies and events that clients have yet to take.
    pub unsent_bytes: usize,
}

/// The last request answered on a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LastReply {
    /// Its opcode; that of `createSession` for the handshake.
    pub opcode: i32,
    /// The latest xid that the client chose itself.
    pub xid: i32,
    /// The zxid in the reply.
    pub zxid: i64,
    /// When, on the monotonic clock.
    pub at: Duration,
}

/// One client connection.
#[derive(Clone, Debug)]
pub struct ConnectionReport {
    /// The client's address.
    pub peer: SocketAddr,
    /// Whether it came to the secure client port.
    pub on_secure_port: bool,
    /// Whether its socket is being read.
    pub reading: bool,
    /// Its requests that wait for a reply.
    pub outstanding_requests: usize,
    /// Its counters.
    pub traffic: Traffic,
    /// When it was opened, in milliseconds since 1970.
    pub established_ms: i64,
    /// Its session, once the handshake is done.
    pub session: Option<i64>,
    /// The negotiated timeout.
    pub timeout: Duration,
    /// Its last reply, if any.
    pub last_reply: Option<LastReply>,
}

/// A session whose expiry this server times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionDeadline {
    /// Its id.
    pub session: i64,
    /// How long it lasts if its client says nothing more.
    pub remaining: Duration,
}
