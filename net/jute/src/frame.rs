//! Frames: a length, then that many bytes.

use crate::DecodeError;
use crate::codec::wire_length;

/// The default of `jute.maxbuffer`: the largest payload that a server accepts.
pub const DEFAULT_MAX_FRAME_BYTES: usize = 0xf_ffff;

/// A frame's payload, and the bytes after the frame.
type PayloadAndRest<'a> = (&'a [u8], &'a [u8]);

/// Splits `input` into its first frame's payload and the rest, or `None` until that frame is whole.
///
/// A bad length is reported as soon as its four bytes are there.
#[inline]
pub fn split_frame(
    input: &[u8],
    max_payload_bytes: usize,
) -> Result<Option<PayloadAndRest<'_>>, DecodeError> {
    let Some((prefix, rest)) = input.split_first_chunk() else {
        return Ok(None);
    };
    let declared = i32::from_be_bytes(*prefix);
    match usize::try_from(declared) {
        Ok(length) if length <= max_payload_bytes => Ok(rest.split_at_checked(length)),
        _ => Err(DecodeError::BadFrameLength(declared)),
    }
}

/// Appends one frame, whose payload is what `write_payload` appends.
#[inline]
pub fn write_frame(out: &mut Vec<u8>, write_payload: impl FnOnce(&mut Vec<u8>)) {
    write_prefixed(out, |out| {
        let start = out.len();
        write_payload(out);
        out.len() - start
    });
}

/// Appends a number followed by what `write` appends. `write` returns the number.
#[inline]
pub(crate) fn write_prefixed(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> usize) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let prefix = wire_length(write(out));
    out[start..start + 4].copy_from_slice(&prefix.to_be_bytes());
}
