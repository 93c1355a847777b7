//! What client shards and the service tell each other. Both directions move in batches.

use std::net::SocketAddr;

/// Names a connection for the life of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    /// The shard that holds its socket.
    pub shard: u16,
    /// A small number that the shard reuses once it has reported the connection closed.
    pub index: u32,
    /// Tells apart the connections that have used one index.
    pub generation: u32,
}

/// Something that happened to a socket.
#[derive(Debug)]
pub enum Input {
    /// A client has connected. Its first frame is the handshake.
    Opened {
        /// The client's address.
        peer: SocketAddr,
        /// Whether it came to the secure client port.
        on_secure_port: bool,
    },
    /// The client's certificate has been verified. Follows `Opened` directly.
    Certified(Box<Proof>),
    /// The answer to [`Output::Sasl`].
    Sasl(Box<SaslVerdict>),
    /// The next `length` of [`Inbound::frames`] are whole frames from this client.
    Frames {
        /// Their size, length prefixes included.
        length: usize,
    },
    /// The kernel has taken this many more bytes of what was [sent](Output::Send).
    Sent {
        /// How many.
        length: usize,
    },
    /// The socket is gone. Follows every `Opened`, whichever side closed.
    Closed,
}

/// An identity that a client has proved to the shard.
#[derive(Debug)]
pub struct Proof {
    /// The certificate's subject, or the SASL name.
    pub name: String,
    /// Whether it passes every ACL.
    pub is_super: bool,
}

/// What came of a SASL token.
#[derive(Debug)]
pub enum SaslVerdict {
    /// The client is to answer this.
    Challenge(Vec<u8>),
    /// The exchange has succeeded, perhaps with a last token for the client.
    Proved(Proof, Option<Vec<u8>>),
    /// It has failed.
    Failed,
}

/// One shard's news, in order.
#[derive(Debug, Default)]
pub struct Inbound {
    /// What happened, and to whom.
    pub inputs: Vec<(ConnectionId, Input)>,
    /// The bytes that the [`Input::Frames`] describe.
    pub frames: Vec<u8>,
}

impl Inbound {
    /// Adds whole frames from one client.
    #[inline]
    pub fn push_frames(&mut self, connection: ConnectionId, frames: &[u8]) {
        let length = frames.len();
        self.frames.extend_from_slice(frames);
        self.inputs.push((connection, Input::Frames { length }));
    }
}

/// Something to do to a socket.
#[derive(Debug, PartialEq, Eq)]
pub enum Output {
    /// Send these frames.
    Send(Vec<u8>),
    /// Judge this SASL token.
    Sasl(Vec<u8>),
    /// Stop reading.
    Pause,
    /// Read again.
    Resume,
    /// Close once everything has been sent.
    Close,
    /// Close now, dropping what has not been sent.
    Abort,
}

/// The service's orders for one shard, in order.
pub type Outbound = Vec<(ConnectionId, Output)>;
