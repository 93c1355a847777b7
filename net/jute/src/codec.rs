//! The primitive types: big-endian integers, booleans and counted bytes.

/// A Jute buffer or string. `None` is null, which differs from empty.
pub type Buffer<'a> = Option<&'a [u8]>;

/// Why bytes could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The record needs more bytes than the frame holds.
    #[error("the record is cut short")]
    Truncated,
    /// A length or count is negative, or larger than the rest of the frame.
    #[error("the length {0} does not fit the frame")]
    BadLength(i32),
    /// A frame's length is negative or above the limit.
    #[error("the frame length {0} is negative or above jute.maxbuffer")]
    BadFrameLength(i32),
    /// A request's opcode is not one that clients may send.
    #[error("the opcode {0} is unknown")]
    UnknownOpCode(i32),
    /// A multi holds an entry of a type that it cannot hold.
    #[error("a multi cannot hold an entry of type {0}")]
    BadMultiEntry(i32),
}

/// A cursor over the payload of one frame.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Starts at the first of `bytes`.
    #[inline]
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not read yet.
    #[inline]
    pub const fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Reads the next value.
    #[inline]
    pub fn read<T: Decode<'a>>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    /// The bytes read since `earlier` was copied from this reader.
    #[inline]
    pub(crate) fn since(&self, earlier: Self) -> &'a [u8] {
        &earlier.rest[..earlier.rest.len() - self.rest.len()]
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (head, rest) = self
            .rest
            .split_first_chunk()
            .ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*head)
    }
}

/// A value that can be read from a frame, borrowing from it.
pub trait Decode<'a>: Sized {
    /// Reads one value and advances the reader.
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
}

/// A value that can be written to a frame. A tuple writes its fields in order.
pub trait Encode {
    /// Appends the value to `out`.
    fn encode(&self, out: &mut Vec<u8>);
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Decode<'_> for $integer {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                reader.array().map(Self::from_be_bytes)
            }
        }

        impl Encode for $integer {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_be_bytes());
            }
        }
    )*};
}
integers!(i32, i64);

impl Decode<'_> for bool {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.array().map(|[byte]| byte != 0)
    }
}

impl Encode for bool {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

/// The length or count that stands for null.
pub(crate) const NULL: i32 = -1;

/// Converts a length for the wire. Nothing that fits a frame can overflow it.
#[inline]
pub(crate) fn wire_length(length: usize) -> i32 {
    i32::try_from(length).expect("a Jute length fits 31 bits")
}

impl<'a> Decode<'a> for Buffer<'a> {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length: i32 = reader.read()?;
        if length == NULL {
            return Ok(None);
        }
        let (bytes, rest) = usize::try_from(length)
            .ok()
            .and_then(|length| reader.rest.split_at_checked(length))
            .ok_or(DecodeError::BadLength(length))?;
        reader.rest = rest;
        Ok(Some(bytes))
    }
}

impl Encode for [u8] {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        wire_length(self.len()).encode(out);
        out.extend_from_slice(self);
    }
}

impl Encode for str {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_bytes().encode(out);
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

impl Encode for Buffer<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Some(bytes) => bytes.encode(out),
            None => NULL.encode(out),
        }
    }
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),+))*) => {$(
        impl<$($name: Encode),+> Encode for ($($name,)+) {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $(self.$index.encode(out);)+
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// Declares a struct whose encoding is its fields in order.
macro_rules! record {
    (
        $(#[$meta:meta])*
        $name:ident $(<$life:lifetime>)? { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name $(<$life>)? { $($(#[$doc])* pub $field: $kind,)* }

        impl<'a> $crate::Decode<'a> for $name $(<$life>)? {
            #[inline]
            fn decode(reader: &mut $crate::Reader<'a>) -> Result<Self, $crate::DecodeError> {
                Ok(Self { $($field: reader.read()?,)* })
            }
        }

        impl $(<$life>)? $crate::Encode for $name $(<$life>)? {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $($crate::Encode::encode(&self.$field, out);)*
            }
        }
    };
}
pub(crate) use record;
