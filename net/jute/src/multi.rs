//! The entries of multi and multiRead, in both directions.

use std::fmt;

use crate::codec::record;
use crate::{Buffer, Create, Decode, DecodeError, Encode, List, OpCode, Reader, Stat};

/// The entry type of a failed step, and the filler of unused header fields.
const NONE: i32 = -1;

record! {
    /// The start of each entry.
    MultiHeader {
        /// The entry's opcode, or -1 for a failed step.
        entry_type: i32,
        /// Whether this header ends the entries.
        done: bool,
        /// -1 in a request; the step's error, or 0, in a reply.
        error: i32,
    }
}

/// The header that ends the entries.
pub const MULTI_END: MultiHeader = MultiHeader {
    entry_type: NONE,
    done: true,
    error: NONE,
};

/// A [`Step`] or an [`Outcome`]. Encoding one writes its header too.
pub trait MultiEntry<'a>: Encode + Copy {
    /// Reads the body that follows a header with this entry type.
    fn decode_body(entry_type: i32, reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
}

/// One step of a multi or multiRead request. Decoding lets reads and writes mix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants mirror the documented opcodes")]
pub enum Step<'a> {
    Create(Create<'a>),
    Delete {
        path: Buffer<'a>,
        version: i32,
    },
    SetData {
        path: Buffer<'a>,
        data: Buffer<'a>,
        version: i32,
    },
    Check {
        path: Buffer<'a>,
        version: i32,
    },
    GetData {
        path: Buffer<'a>,
        watch: bool,
    },
    GetChildren {
        path: Buffer<'a>,
        watch: bool,
    },
}

impl Step<'_> {
    /// Whether the step belongs in a multiRead.
    #[inline]
    pub const fn is_read(&self) -> bool {
        matches!(self, Self::GetData { .. } | Self::GetChildren { .. })
    }
}

impl<'a> MultiEntry<'a> for Step<'a> {
    #[inline]
    fn decode_body(entry_type: i32, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        use OpCode::{Create2, CreateContainer, CreateTtl};
        Ok(match OpCode::from_code(entry_type) {
            Some(opcode @ (OpCode::Create | Create2 | CreateContainer | CreateTtl)) => {
                Self::Create(Create::decode(opcode, reader)?)
            }
            Some(OpCode::Delete) => Self::Delete {
                path: reader.read()?,
                version: reader.read()?,
            },
            Some(OpCode::SetData) => Self::SetData {
                path: reader.read()?,
                data: reader.read()?,
                version: reader.read()?,
            },
            Some(OpCode::Check) => Self::Check {
                path: reader.read()?,
                version: reader.read()?,
            },
            Some(OpCode::GetData) => Self::GetData {
                path: reader.read()?,
                watch: reader.read()?,
            },
            Some(OpCode::GetChildren) => Self::GetChildren {
                path: reader.read()?,
                watch: reader.read()?,
            },
            _ => return Err(DecodeError::BadMultiEntry(entry_type)),
        })
    }
}

impl Encode for Step<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        let header = |opcode: OpCode| MultiHeader {
            entry_type: opcode.code(),
            done: false,
            error: NONE,
        };
        match self {
            Self::Create(create) => (header(create.opcode), create).encode(out),
            Self::Delete { path, version } => (header(OpCode::Delete), path, version).encode(out),
            Self::SetData {
                path,
                data,
                version,
            } => (header(OpCode::SetData), path, data, version).encode(out),
            Self::Check { path, version } => (header(OpCode::Check), path, version).encode(out),
            Self::GetData { path, watch } => (header(OpCode::GetData), path, watch).encode(out),
            Self::GetChildren { path, watch } => {
                (header(OpCode::GetChildren), path, watch).encode(out)
            }
        }
    }
}

/// The result of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome<'a> {
    /// The path that a plain create made.
    Create(Buffer<'a>),
    /// The path and stat that any other create made.
    Create2(Buffer<'a>, Stat),
    /// The node was deleted.
    Delete,
    /// The node's stat after this step.
    SetData(Stat),
    /// The version matched.
    Check,
    /// The node's data and stat.
    GetData(Buffer<'a>, Stat),
    /// The names of the node's children.
    GetChildren(List<'a, Buffer<'a>>),
    /// An error code, or 0 for a step before the one that failed a multi.
    Error(i32),
}

impl<'a> MultiEntry<'a> for Outcome<'a> {
    #[inline]
    fn decode_body(entry_type: i32, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match OpCode::from_code(entry_type) {
            Some(OpCode::Create) => Self::Create(reader.read()?),
            Some(OpCode::Create2) => Self::Create2(reader.read()?, reader.read()?),
            Some(OpCode::Delete) => Self::Delete,
            Some(OpCode::SetData) => Self::SetData(reader.read()?),
            Some(OpCode::Check) => Self::Check,
            Some(OpCode::GetData) => Self::GetData(reader.read()?, reader.read()?),
            Some(OpCode::GetChildren) => Self::GetChildren(reader.read()?),
            None if entry_type == NONE => Self::Error(reader.read()?),
            _ => return Err(DecodeError::BadMultiEntry(entry_type)),
        })
    }
}

impl Encode for Outcome<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        let header = |opcode: OpCode| MultiHeader {
            entry_type: opcode.code(),
            done: false,
            error: 0,
        };
        match *self {
            Self::Create(path) => (header(OpCode::Create), path).encode(out),
            Self::Create2(path, stat) => (header(OpCode::Create2), path, stat).encode(out),
            Self::Delete => header(OpCode::Delete).encode(out),
            Self::SetData(stat) => (header(OpCode::SetData), stat).encode(out),
            Self::Check => header(OpCode::Check).encode(out),
            Self::GetData(data, stat) => (header(OpCode::GetData), data, stat).encode(out),
            Self::GetChildren(names) => (header(OpCode::GetChildren), names).encode(out),
            Self::Error(error) => (
                MultiHeader {
                    entry_type: NONE,
                    done: false,
                    error,
                },
                error,
            )
                .encode(out),
        }
    }
}

/// The entries of a multi: a slice to be sent, or checked bytes of a frame.
///
/// To write entries one at a time instead, encode each and then [`MULTI_END`].
#[derive(Clone, Copy)]
pub struct Multi<'a, T> {
    slice: &'a [T],
    wire: &'a [u8],
}

impl<'a, T: MultiEntry<'a>> Multi<'a, T> {
    /// A multi of these entries.
    #[inline]
    pub const fn new(entries: &'a [T]) -> Self {
        Self {
            slice: entries,
            wire: &[],
        }
    }

    /// The entries in order.
    #[inline]
    pub fn iter(&self) -> MultiIter<'a, T> {
        MultiIter {
            slice: self.slice.iter(),
            wire: Reader::new(self.wire),
        }
    }
}

/// The entries of a [`Multi`].
#[derive(Clone)]
pub struct MultiIter<'a, T> {
    slice: std::slice::Iter<'a, T>,
    wire: Reader<'a>,
}

impl<'a, T: MultiEntry<'a>> Iterator for MultiIter<'a, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.slice
            .next()
            .copied()
            .or_else(|| read_entry(&mut self.wire).ok()?)
    }
}

#[inline]
fn read_entry<'a, T: MultiEntry<'a>>(reader: &mut Reader<'a>) -> Result<Option<T>, DecodeError> {
    let header: MultiHeader = reader.read()?;
    if header.done {
        return Ok(None);
    }
    T::decode_body(header.entry_type, reader).map(Some)
}

impl<'a, T: MultiEntry<'a>> Decode<'a> for Multi<'a, T> {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let start = *reader;
        while read_entry::<T>(reader)?.is_some() {}
        Ok(Self {
            slice: &[],
            wire: reader.since(start),
        })
    }
}

impl<'a, T: MultiEntry<'a>> Encode for Multi<'a, T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|entry| entry.encode(out));
        MULTI_END.encode(out);
    }
}

impl<'a, T: MultiEntry<'a> + PartialEq> PartialEq for Multi<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<'a, T: MultiEntry<'a> + Eq> Eq for Multi<'a, T> {}

impl<'a, T: MultiEntry<'a> + fmt::Debug> fmt::Debug for Multi<'a, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}
