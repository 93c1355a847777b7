//! Sessions, watches and request order, free of sockets and clocks.
//!
//! [`Service`] is the state machine that the engine replicates: the znode tree, plus what this
//! server's own clients have on it. Client shards hand it whole request frames and get back
//! bytes that are ready to send.

mod admission;
mod answer;
mod apply;
mod audit;
mod authentication;
mod closing;
mod connection;
mod connections;
mod handshake;
mod intake;
mod lease;
mod ledger;
mod listing;
mod look_ahead;
mod namespaces;
mod owners;
mod port;
mod presence;
mod queue;
mod reads;
mod reaper;
mod report;
mod service;
mod sessions;
mod settings;
mod tickets;
mod watches;
mod watching;

pub use authentication::{digest_id, is_super_user};
pub use listing::{SessionPath, Slice, WatchPlace, WatchTotals};
pub use namespaces::{MAX_NAMESPACES, Namespace};
pub use port::{ConnectionId, Inbound, Input, Outbound, Output, Proof, SaslVerdict};
pub use report::{
    Availability, ConnectionReport, LastReply, SessionDeadline, Statistics, Summary, Traffic,
};
pub use service::{Entropy, Service};
pub use settings::{Authentication, Limits, Settings};
use watches::WatchKind;
