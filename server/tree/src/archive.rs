//! The layout that batches and snapshot chunks share: a version byte, a payload of names, data and
//! ACLs, then an rkyv archive whose records use up the payload in order.
//!
//! The payload is thus copied once, straight to its place.

use rkyv::api::high::{HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Error;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Portable, Serialize};
use zabra_jute::Buffer;
use zabra_zab::Malformed;

const VERSION: u8 = 1;

/// A buffer that is ready for its payload.
pub(crate) fn begin(capacity: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(capacity);
    out.push(VERSION);
    out
}

/// Appends `data`, and returns the length that [`Payload::data`] takes.
#[inline]
pub(crate) fn put_data(out: &mut Vec<u8>, data: Buffer<'_>) -> i32 {
    data.map_or(-1, |bytes| put(out, bytes) as i32)
}

/// Appends `bytes`, and returns their length.
#[inline]
pub(crate) fn put(out: &mut Vec<u8>, bytes: &[u8]) -> u32 {
    out.extend_from_slice(bytes);
    bytes.len() as u32
}

/// Ends the payload with the archive of `root`.
pub(crate) fn finish<T>(out: Vec<u8>, root: &T) -> Vec<u8>
where
    T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Error>>,
{
    rkyv::api::high::to_bytes_in::<_, Error>(root, out).expect("an archive stays below 2 GiB")
}

/// Checks the version and the archive.
pub(crate) fn open<T>(bytes: &[u8]) -> Result<(&T, Payload<'_>), Malformed>
where
    T: Portable + for<'a> CheckBytes<HighValidator<'a, Error>>,
{
    match bytes {
        [VERSION, payload @ ..] => {
            let root = rkyv::access::<T, Error>(bytes).map_err(Malformed::new)?;
            Ok((root, Payload(payload)))
        }
        [version, ..] => Err(Malformed(format!("the tree format {version} is unknown"))),
        [] => Err(Malformed::new("a tree record is empty")),
    }
}

/// The unread part of a payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload<'a>(&'a [u8]);

impl<'a> Payload<'a> {
    /// The next `length` bytes.
    #[inline]
    pub(crate) fn bytes(&mut self, length: impl Into<u32>) -> Result<&'a [u8], Malformed> {
        self.0
            .split_off(..length.into() as usize)
            .ok_or_else(cut_short)
    }

    /// The next node data, which is null if `length` is negative.
    #[inline]
    pub(crate) fn data(&mut self, length: impl Into<i32>) -> Result<Buffer<'a>, Malformed> {
        u32::try_from(length.into())
            .ok()
            .map(|length| self.bytes(length))
            .transpose()
    }
}

#[cold]
fn cut_short() -> Malformed {
    Malformed::new("a tree record's payload is cut short")
}

/// The plain value of an archived record that holds no pointers.
#[inline]
pub(crate) fn plain<T, A>(archived: &A) -> T
where
    A: rkyv::Deserialize<T, rkyv::api::low::LowDeserializer<rkyv::rancor::Infallible>>,
{
    rkyv::rancor::ResultExt::always_ok(rkyv::api::low::deserialize(archived))
}
