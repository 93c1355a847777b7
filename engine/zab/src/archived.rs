//! rkyv for the protocol's small values.

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::BoxedError;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

use crate::Malformed;

/// Appends the archive of `value`. Its pointers are relative, so it can be read as a slice.
pub(crate) fn append<T>(value: &T, bytes: &mut Vec<u8>)
where
    T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, BoxedError>>,
{
    *bytes = rkyv::api::high::to_bytes_in(value, std::mem::take(bytes))
        .expect("an archive is smaller than 2 GiB");
}

pub(crate) fn read<T: Archive>(bytes: &[u8]) -> Result<T, Malformed>
where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, BoxedError>>
        + Deserialize<T, HighDeserializer<BoxedError>>,
{
    rkyv::from_bytes::<T, BoxedError>(bytes).map_err(Malformed::new)
}
