//! Counted lists, read lazily.

use std::fmt;

use crate::codec::{NULL, wire_length};
use crate::frame::write_prefixed;
use crate::{Decode, DecodeError, Encode, Reader};

/// A Jute vector: null, a slice to be sent, or checked bytes of a frame.
///
/// Decoding checks every element, so iterating cannot fail. A null list iterates as empty.
#[derive(Clone, Copy)]
pub struct List<'a, T>(Source<'a, T>);

#[derive(Clone, Copy)]
enum Source<'a, T> {
    Null,
    Slice(&'a [T]),
    Wire { count: u32, bytes: &'a [u8] },
}

impl<'a, T> List<'a, T> {
    /// The null list.
    pub const NULL: Self = Self(Source::Null);

    /// A list of these elements.
    #[inline]
    pub const fn new(elements: &'a [T]) -> Self {
        Self(Source::Slice(elements))
    }

    /// Whether the list is null, as opposed to empty.
    #[inline]
    pub const fn is_null(&self) -> bool {
        matches!(self.0, Source::Null)
    }

    /// The number of elements.
    #[inline]
    pub const fn len(&self) -> usize {
        match self.0 {
            Source::Null => 0,
            Source::Slice(elements) => elements.len(),
            Source::Wire { count, .. } => count as usize,
        }
    }

    /// Whether the list is null or empty.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements in order.
    #[inline]
    pub fn iter(&self) -> ListIter<'a, T> {
        let (slice, bytes): (&[T], &[u8]) = match self.0 {
            Source::Null => (&[], &[]),
            Source::Slice(elements) => (elements, &[]),
            Source::Wire { bytes, .. } => (&[], bytes),
        };
        ListIter {
            slice: slice.iter(),
            wire: Reader::new(bytes),
            left: self.len(),
        }
    }
}

/// The empty list.
impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self::new(&[])
    }
}

/// The elements of a [`List`].
#[derive(Clone)]
pub struct ListIter<'a, T> {
    slice: std::slice::Iter<'a, T>,
    wire: Reader<'a>,
    left: usize,
}

impl<'a, T: Decode<'a> + Copy> Iterator for ListIter<'a, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        self.slice.next().copied().or_else(|| self.wire.read().ok())
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<'a, T: Decode<'a> + Copy> ExactSizeIterator for ListIter<'a, T> {}

impl<'a, T: Decode<'a>> Decode<'a> for List<'a, T> {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let declared: i32 = reader.read()?;
        if declared == NULL {
            return Ok(Self::NULL);
        }
        // ZooKeeper reads any other negative count as an empty list.
        let count = u32::try_from(declared).unwrap_or(0);
        if count as usize > reader.rest().len() {
            return Err(DecodeError::BadLength(declared));
        }
        let start = *reader;
        for _ in 0..count {
            reader.read::<T>()?;
        }
        Ok(Self(Source::Wire {
            count,
            bytes: reader.since(start),
        }))
    }
}

impl<T: Encode> Encode for List<'_, T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self.0 {
            Source::Null => NULL.encode(out),
            Source::Slice(elements) => write_list(out, elements),
            Source::Wire { bytes, .. } => {
                wire_length(self.len()).encode(out);
                out.extend_from_slice(bytes);
            }
        }
    }
}

impl<'a, T: Decode<'a> + Copy + PartialEq> PartialEq for List<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.is_null() == other.is_null() && self.iter().eq(other.iter())
    }
}

impl<'a, T: Decode<'a> + Copy + Eq> Eq for List<'a, T> {}

impl<'a, T: Decode<'a> + Copy + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null() {
            return formatter.write_str("null");
        }
        formatter.debug_list().entries(self.iter()).finish()
    }
}

/// Appends a list straight from an iterator, whose length need not be known.
#[inline]
pub fn write_list<T: Encode>(out: &mut Vec<u8>, elements: impl IntoIterator<Item = T>) {
    write_prefixed(out, |out| {
        elements.into_iter().fold(0, |count, element| {
            element.encode(out);
            count + 1
        })
    });
}
