//! What a server sends on an open session.

use zabra_jute::{ErrorCode, EventType, OpCode, Reader, Reply, ReplyHeader};

use crate::{Error, Result};

/// A reply or a watch event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// The answer to a request.
    Response(Response),
    /// A watch fired.
    Event(Event),
}

/// The answer to one request, successful or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// The opcode of the request.
    pub opcode: OpCode,
    /// The reply's header.
    pub header: ReplyHeader,
    /// The bytes after the header.
    pub body: Vec<u8>,
}

impl Response {
    /// The decoded body, or the server's error.
    pub fn reply(&self) -> Result<Reply<'_>> {
        match self.header.error {
            0 => Ok(Reply::decode(self.opcode, &mut Reader::new(&self.body))?),
            code => Err(server_error(code)),
        }
    }
}

pub(crate) fn server_error(code: i32) -> Error {
    ErrorCode::from_code(code).map_or_else(
        || Error::Protocol(format!("unknown error code {code}")),
        Error::Server,
    )
}

/// A watch event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub kind: EventType,
    /// The node, without the chroot.
    pub path: String,
    /// The zxid of the change, or -1 if the server does not say.
    pub zxid: i64,
}
