//! Connections between servers, as the protocol sees them.

use bytes::Bytes;

use crate::{Malformed, ServerId};

/// One connection. Ids are never reused, so a late event cannot be taken for a newer link's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LinkId {
    /// Numbered by the protocol, in [`LinkCommand::Connect`].
    Dialled(u64),
    /// Numbered by the shell.
    Accepted(u64),
}

/// What the protocol asks of the network.
#[derive(Clone, Debug)]
pub enum LinkCommand<M> {
    /// Opens a link. Answered in bounded time by `Opened` or `Closed`.
    Connect {
        /// The id to report it under.
        link: LinkId,
        /// The server that must answer.
        peer: ServerId,
        /// `host:port` alternatives, resolved anew for each attempt.
        addresses: Vec<String>,
    },
    /// Queues a message. The protocol bounds what it has queued. Ignored on a closed link.
    Send(LinkId, M),
    /// Closes a link, after a brief attempt to deliver what is queued. No event need follow.
    Close(LinkId),
}

/// What the network tells the protocol. A link delivers a prefix of what was sent, in order.
#[derive(Clone, Debug)]
pub enum LinkEvent<M> {
    /// The handshake with this server has succeeded.
    Opened(LinkId, ServerId),
    /// A message passed its checksum and was decoded.
    Received(LinkId, M),
    /// Part of a message has arrived. A large one on a slow link is not silence.
    Arriving(LinkId),
    /// The link has ended, or could not be opened.
    Closed(LinkId),
}

/// A message's form in a frame: a small archived head, and bulk bytes that are never copied.
pub trait Wire: Sized {
    /// Appends the head to `head` and returns the bulk, which may be empty.
    fn encode(self, head: &mut Vec<u8>) -> Bytes;

    /// Reads what [`encode`](Self::encode) wrote.
    fn decode(head: &[u8], bulk: Bytes) -> Result<Self, Malformed>;
}
