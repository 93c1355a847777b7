//! Headers, the handshake and the records that bodies share.

use crate::codec::record;
use crate::{Buffer, Decode, DecodeError, Encode, EventType, Reader, perms, write_frame, xid};

record! {
    /// The start of every request after the handshake.
    RequestHeader {
        /// The client's number for the request, echoed in the reply.
        xid: i32,
        /// An [`OpCode`](crate::OpCode), unless the client is wrong.
        opcode: i32,
    }
}

record! {
    /// The start of every reply and watch event after the handshake.
    ReplyHeader {
        /// The request's number.
        xid: i32,
        /// The last zxid that the server had applied.
        zxid: i64,
        /// 0, with a body to follow, or an [`ErrorCode`](crate::ErrorCode).
        error: i32,
    }
}

record! {
    /// A node's metadata, as clients see it.
    Stat {
        /// The zxid that created the node.
        czxid: i64,
        /// The zxid that last set its data.
        mzxid: i64,
        /// When it was created, in milliseconds since 1970.
        ctime: i64,
        /// When its data was last set, in milliseconds since 1970.
        mtime: i64,
        /// How often its data was set.
        version: i32,
        /// How often a child was created or deleted.
        cversion: i32,
        /// How often its ACL was set.
        aversion: i32,
        /// The session that owns an ephemeral node, or 0.
        ephemeral_owner: i64,
        /// The length of its data.
        data_length: i32,
        /// The number of its children.
        num_children: i32,
        /// The zxid that last created or deleted a child.
        pzxid: i64,
    }
}

record! {
    /// An identity, in an ACL entry or a whoAmI reply.
    Id<'a> {
        /// The scheme, such as `digest`.
        scheme: Buffer<'a>,
        /// The name within the scheme.
        id: Buffer<'a>,
    }
}

record! {
    /// One entry of an access control list.
    Acl<'a> {
        /// Bits of [`perms`].
        perms: i32,
        /// Who has them.
        id: Id<'a>,
    }
}

impl<'a> Acl<'a> {
    /// The list that lets anyone do anything.
    pub const OPEN: &'static [Acl<'static>] = &[Acl::new(perms::ALL, "world", "anyone")];

    /// An entry that gives `perms` to `scheme:id`.
    pub const fn new(perms: i32, scheme: &'a str, id: &'a str) -> Self {
        Self {
            perms,
            id: Id {
                scheme: Some(scheme.as_bytes()),
                id: Some(id.as_bytes()),
            },
        }
    }
}

record! {
    /// The body of a watch event.
    WatchEvent<'a> {
        /// An [`EventType`].
        event_type: i32,
        /// Always [`WatchEvent::CONNECTED`] from a server.
        state: i32,
        /// The node that changed.
        path: Buffer<'a>,
    }
}

impl WatchEvent<'_> {
    /// The connection state that every event from a server carries.
    pub const CONNECTED: i32 = 3;

    /// Appends the whole frame of an event caused by `zxid`.
    #[inline]
    pub fn write_frame(event_type: EventType, path: &[u8], zxid: i64, out: &mut Vec<u8>) {
        let header = ReplyHeader {
            xid: xid::WATCH_EVENT,
            zxid,
            error: 0,
        };
        let event = WatchEvent {
            event_type: event_type.code(),
            state: Self::CONNECTED,
            path: Some(path),
        };
        write_frame(out, |out| (header, event).encode(out));
    }
}

/// The last byte of a handshake message, which clients before 3.4 leave out.
impl Decode<'_> for Option<bool> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(reader.read().ok())
    }
}

impl Encode for Option<bool> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.map(u8::from));
    }
}

record! {
    /// A connection's first frame. It has no header.
    ConnectRequest<'a> {
        /// Always 0, and not checked.
        protocol_version: i32,
        /// The highest zxid that the client has seen.
        last_zxid_seen: i64,
        /// The session timeout that the client asks for.
        timeout_ms: i32,
        /// The session to resume, or 0 for a new one.
        session_id: i64,
        /// The password of the session to resume.
        password: Buffer<'a>,
        /// Whether a read-only server will do. `None` if the byte is absent.
        read_only: Option<bool>,
    }
}

record! {
    /// The answer to a [`ConnectRequest`]. It has no header.
    ConnectResponse<'a> {
        /// Always 0.
        protocol_version: i32,
        /// The granted timeout, or 0 if the session has expired.
        timeout_ms: i32,
        /// The session, or 0 if it has expired.
        session_id: i64,
        /// The 16 bytes needed to resume the session.
        password: Buffer<'a>,
        /// Whether the server is read-only. `None` exactly when the request's was.
        read_only: Option<bool>,
    }
}
