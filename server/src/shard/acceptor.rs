//! Taking new connections and dealing them to the shards.

use std::fmt::Display;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use zabra_reactor::Sender;

use super::{Command, Gate, Permit};

/// Refusals are logged no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

/// Logs why connections are turned away, without flooding the log.
#[derive(Default)]
pub(super) struct Refusals {
    next_warning: Duration,
}

impl Refusals {
    pub(super) fn warn(&mut self, now: Duration, peer: SocketAddr, cause: &dyn Display) {
        if now >= self.next_warning {
            self.next_warning = now + WARNING_INTERVAL;
            tracing::warn!("refusing a connection from {peer}: {cause}");
        }
    }
}

/// Which of the two client ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Ordinary,
    Secure,
}

/// A connection that has been let in.
pub(crate) struct Arrival {
    pub(super) stream: TcpStream,
    pub(super) peer: SocketAddr,
    pub(super) permit: Permit,
    pub(super) port: Port,
}

/// The client ports, which the first shard listens on for all.
pub(crate) struct Acceptor {
    pub(super) listeners: Vec<(Port, TcpListener)>,
    gate: Arc<Gate>,
    shards: Vec<Sender<Command>>,
    next_shard: usize,
    refusals: Refusals,
}

impl Acceptor {
    pub(crate) fn new(
        listeners: Vec<(Port, TcpListener)>,
        gate: Arc<Gate>,
        shards: Vec<Sender<Command>>,
    ) -> Acceptor {
        Acceptor {
            listeners,
            gate,
            shards,
            next_shard: 0,
            refusals: Refusals::default(),
        }
    }

    /// Refuses a connection, deals it to another shard, or returns it for this one to keep.
    pub(super) fn deal(&mut self, stream: TcpStream, port: Port, now: Duration) -> Option<Arrival> {
        let peer = stream.peer_addr().ok()?;
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let permit = match self.gate.admit(peer.ip()) {
            Ok(permit) => permit,
            Err(refusal) => {
                self.refusals.warn(now, peer, &refusal);
                return None;
            }
        };
        let arrival = Arrival {
            stream,
            peer,
            permit,
            port,
        };
        let shard = self.next_shard;
        self.next_shard = (shard + 1) % self.shards.len();
        if shard == 0 {
            return Some(arrival);
        }
        match self.shards[shard].try_send(Command::Adopt(arrival)) {
            Err(Command::Adopt(arrival)) => Some(arrival),
            _ => None,
        }
    }
}
