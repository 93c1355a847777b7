//! Taking new connections and dealing them to the shards.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use zabra_reactor::Sender;

use super::{Command, Gate, Permit};

/// Refusals are logged no more often than this.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

/// A connection that has been let in.
pub(crate) struct Arrival {
    pub(super) stream: TcpStream,
    pub(super) peer: SocketAddr,
    pub(super) permit: Permit,
}

/// The client port, which the first shard listens on for all.
pub(crate) struct Acceptor {
    pub(super) listener: Option<TcpListener>,
    gate: Arc<Gate>,
    shards: Vec<Sender<Command>>,
    next_shard: usize,
    next_warning: Duration,
}

impl Acceptor {
    pub(crate) fn new(
        listener: TcpListener,
        gate: Arc<Gate>,
        shards: Vec<Sender<Command>>,
    ) -> Acceptor {
        Acceptor {
            listener: Some(listener),
            gate,
            shards,
            next_shard: 0,
            next_warning: Duration::ZERO,
        }
    }

    /// Refuses a connection, deals it to another shard, or returns it for this one to keep.
    pub(super) fn deal(&mut self, stream: TcpStream, now: Duration) -> Option<Arrival> {
        let peer = stream.peer_addr().ok()?;
        let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
        let permit = match self.gate.admit(peer.ip()) {
            Ok(permit) => permit,
            Err(refusal) => {
                if now >= self.next_warning {
                    self.next_warning = now + WARNING_INTERVAL;
                    tracing::warn!("refusing a connection from {peer}: {refusal}");
                }
                return None;
            }
        };
        let arrival = Arrival {
            stream,
            peer,
            permit,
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
