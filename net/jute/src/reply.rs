//! Reply bodies.

use crate::{
    Acl, Buffer, DecodeError, Encode, ErrorCode, Id, List, Multi, OpCode, Outcome, Reader,
    ReplyHeader, Stat, write_frame,
};

/// The body of a successful reply. The request's opcode decides its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply<'a> {
    /// No body.
    Empty,
    /// From create and sync.
    Path(Buffer<'a>),
    /// From create2, createContainer and createTTL.
    PathAndStat(Buffer<'a>, Stat),
    /// From exists, setData and setACL.
    Stat(Stat),
    /// From getData and reconfig.
    Data(Buffer<'a>, Stat),
    /// From getACL.
    Acl(List<'a, Acl<'a>>, Stat),
    /// From getChildren and getEphemerals.
    Names(List<'a, Buffer<'a>>),
    /// From getChildren2.
    NamesAndStat(List<'a, Buffer<'a>>, Stat),
    /// From multi and multiRead.
    Multi(Multi<'a, Outcome<'a>>),
    /// From getAllChildrenNumber, and from addWatch, whose number is 0.
    Number(i32),
    /// From sasl.
    Token(Buffer<'a>),
    /// From whoAmI.
    Identities(List<'a, Id<'a>>),
}

impl<'a> Reply<'a> {
    /// Reads the body of a successful reply to a request with this opcode.
    #[inline]
    pub fn decode(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match opcode {
            OpCode::Create | OpCode::Sync => Self::Path(reader.read()?),
            OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                Self::PathAndStat(reader.read()?, reader.read()?)
            }
            OpCode::Exists | OpCode::SetData | OpCode::SetAcl => Self::Stat(reader.read()?),
            OpCode::GetData | OpCode::Reconfig => Self::Data(reader.read()?, reader.read()?),
            OpCode::GetAcl => Self::Acl(reader.read()?, reader.read()?),
            OpCode::GetChildren | OpCode::GetEphemerals => Self::Names(reader.read()?),
            OpCode::GetChildren2 => Self::NamesAndStat(reader.read()?, reader.read()?),
            OpCode::Multi | OpCode::MultiRead => Self::Multi(reader.read()?),
            OpCode::GetAllChildrenNumber | OpCode::AddWatch => Self::Number(reader.read()?),
            OpCode::Sasl => Self::Token(reader.read()?),
            OpCode::WhoAmI => Self::Identities(reader.read()?),
            OpCode::Delete
            | OpCode::Ping
            | OpCode::Check
            | OpCode::CheckWatches
            | OpCode::RemoveWatches
            | OpCode::Auth
            | OpCode::SetWatches
            | OpCode::SetWatches2
            | OpCode::CloseSession => Self::Empty,
        })
    }

    /// Appends the whole frame of a successful reply: length, header and body.
    #[inline]
    pub fn write_frame(&self, xid: i32, zxid: i64, out: &mut Vec<u8>) {
        write_frame(out, |out| {
            (
                ReplyHeader {
                    xid,
                    zxid,
                    error: 0,
                },
                self,
            )
                .encode(out)
        });
    }

    /// Appends the whole frame of a failed reply.
    #[inline]
    pub fn write_error_frame(error: ErrorCode, xid: i32, zxid: i64, out: &mut Vec<u8>) {
        write_frame(out, |out| {
            ReplyHeader {
                xid,
                zxid,
                error: error.code(),
            }
            .encode(out)
        });
    }
}

/// Writes the body alone.
impl Encode for Reply<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => {}
            Self::Path(bytes) | Self::Token(bytes) => bytes.encode(out),
            Self::PathAndStat(bytes, stat) | Self::Data(bytes, stat) => (bytes, stat).encode(out),
            Self::Stat(stat) => stat.encode(out),
            Self::Acl(acl, stat) => (acl, stat).encode(out),
            Self::Names(names) => names.encode(out),
            Self::NamesAndStat(names, stat) => (names, stat).encode(out),
            Self::Multi(outcomes) => outcomes.encode(out),
            Self::Number(number) => number.encode(out),
            Self::Identities(identities) => identities.encode(out),
        }
    }
}
