//! Request bodies.

use crate::{
    Acl, Buffer, DecodeError, Encode, List, Multi, OpCode, Reader, RequestHeader, Step, write_frame,
};

/// The body of the four create opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Create<'a> {
    /// Create, Create2, CreateContainer or CreateTtl.
    pub opcode: OpCode,
    /// The node's path, before any sequential suffix.
    pub path: Buffer<'a>,
    /// The node's data.
    pub data: Buffer<'a>,
    /// The node's ACL.
    pub acl: List<'a, Acl<'a>>,
    /// A [`CreateMode`](crate::CreateMode), unless the client is wrong.
    pub flags: i32,
    /// The time to live. Only CreateTtl carries it; the others read as [`Create::NO_TTL`].
    pub ttl_ms: i64,
}

impl<'a> Create<'a> {
    /// The time to live of a create that has none.
    pub const NO_TTL: i64 = -1;

    /// A plain create with the open ACL.
    #[inline]
    pub const fn new(path: &'a [u8], data: &'a [u8], mode: crate::CreateMode) -> Self {
        Self {
            opcode: OpCode::Create,
            path: Some(path),
            data: Some(data),
            acl: List::new(Acl::OPEN),
            flags: mode.code(),
            ttl_ms: Self::NO_TTL,
        }
    }

    #[inline]
    pub(crate) fn decode(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            opcode,
            path: reader.read()?,
            data: reader.read()?,
            acl: reader.read()?,
            flags: reader.read()?,
            ttl_ms: if opcode == OpCode::CreateTtl {
                reader.read()?
            } else {
                Self::NO_TTL
            },
        })
    }
}

impl Encode for Create<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        (self.path, self.data, self.acl, self.flags).encode(out);
        if self.opcode == OpCode::CreateTtl {
            self.ttl_ms.encode(out);
        }
    }
}

crate::codec::record! {
    /// The one-shot watches that a client restores after a reconnect.
    SetWatches<'a> {
        /// The last zxid that the client saw. Later changes fire at once.
        relative_zxid: i64,
        /// Paths watched for data.
        data: List<'a, Buffer<'a>>,
        /// Paths watched for creation.
        exist: List<'a, Buffer<'a>>,
        /// Paths watched for children.
        child: List<'a, Buffer<'a>>,
    }
}

/// Declares [`Request`]. A variant is named as its opcode and encoded as its fields in order.
macro_rules! requests {
    ($($name:ident $({ $($field:ident: $kind:ty),* })?,)*) => {
        /// A request body, borrowed from its frame. [`OpCode`] describes each variant.
        ///
        /// Only the encoding is checked: paths may be null, and flags and modes out of range.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "the variants mirror the documented opcodes")]
        pub enum Request<'a> {
            Create(Create<'a>),
            $($name $({ $($field: $kind),* })?,)*
        }

        impl<'a> Request<'a> {
            /// Reads the body that follows a header with this opcode. Surplus bytes stay unread.
            #[inline]
            pub fn decode(opcode: i32, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
                let known = OpCode::from_code(opcode).ok_or(DecodeError::UnknownOpCode(opcode))?;
                Ok(match known {
                    OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                        Self::Create(Create::decode(known, reader)?)
                    }
                    OpCode::Check => return Err(DecodeError::UnknownOpCode(opcode)),
                    $(OpCode::$name => Self::$name $({ $($field: reader.read()?),* })?,)*
                })
            }

            /// The opcode that goes in the header.
            #[inline]
            pub const fn opcode(&self) -> OpCode {
                match self {
                    Self::Create(create) => create.opcode,
                    $(Self::$name { .. } => OpCode::$name,)*
                }
            }
        }

        /// Writes the body alone.
        impl Encode for Request<'_> {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    Self::Create(create) => create.encode(out),
                    $(Self::$name $({ $($field),* })? => { $($($field.encode(out);)*)? })*
                }
            }
        }
    };
}

requests! {
    Delete { path: Buffer<'a>, version: i32 },
    Exists { path: Buffer<'a>, watch: bool },
    GetData { path: Buffer<'a>, watch: bool },
    SetData { path: Buffer<'a>, data: Buffer<'a>, version: i32 },
    GetAcl { path: Buffer<'a> },
    SetAcl { path: Buffer<'a>, acl: List<'a, Acl<'a>>, version: i32 },
    GetChildren { path: Buffer<'a>, watch: bool },
    Sync { path: Buffer<'a> },
    Ping,
    GetChildren2 { path: Buffer<'a>, watch: bool },
    Multi { steps: Multi<'a, Step<'a>> },
    Reconfig { joining: Buffer<'a>, leaving: Buffer<'a>, new_members: Buffer<'a>, from_config: i64 },
    CheckWatches { path: Buffer<'a>, watcher_type: i32 },
    RemoveWatches { path: Buffer<'a>, watcher_type: i32 },
    MultiRead { steps: Multi<'a, Step<'a>> },
    Auth { auth_type: i32, scheme: Buffer<'a>, credential: Buffer<'a> },
    SetWatches { watches: SetWatches<'a> },
    Sasl { token: Buffer<'a> },
    GetEphemerals { prefix: Buffer<'a> },
    GetAllChildrenNumber { path: Buffer<'a> },
    SetWatches2 {
        watches: SetWatches<'a>,
        persistent: List<'a, Buffer<'a>>,
        recursive: List<'a, Buffer<'a>>
    },
    AddWatch { path: Buffer<'a>, mode: i32 },
    WhoAmI,
    CloseSession,
}

impl Request<'_> {
    /// Appends the whole frame: length, header and body.
    #[inline]
    pub fn write_frame(&self, xid: i32, out: &mut Vec<u8>) {
        let header = RequestHeader {
            xid,
            opcode: self.opcode().code(),
        };
        write_frame(out, |out| (header, self).encode(out));
    }
}
