//! Cutting a client's bytes into whole frames.

use zabra_jute::{DecodeError, split_frame};

const PREFIX_BYTES: usize = size_of::<i32>();

/// Holds the start of a frame until the rest arrives. Memory follows the bytes received, never
/// the length that a frame claims.
#[derive(Debug, Default)]
pub(super) struct Framer {
    partial: Vec<u8>,
}

impl Framer {
    /// The bytes that are not yet a whole frame, or that were found not to be one.
    pub(super) fn partial(&self) -> &[u8] {
        &self.partial
    }

    /// Takes the next bytes, and passes each run of whole frames to `deliver`.
    #[inline]
    pub(super) fn feed(
        &mut self,
        mut bytes: &[u8],
        limit: usize,
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<(), DecodeError> {
        while !self.partial.is_empty() && !bytes.is_empty() {
            let (wanted, rest) = bytes.split_at(self.missing().min(bytes.len()));
            self.partial.extend_from_slice(wanted);
            bytes = rest;
            match split_frame(&self.partial, limit) {
                Ok(Some(_)) => deliver(&std::mem::take(&mut self.partial)),
                Ok(None) => {}
                Err(error) => {
                    self.partial.extend_from_slice(bytes);
                    return Err(error);
                }
            }
        }
        let mut rest = bytes;
        let verdict = loop {
            match split_frame(rest, limit) {
                Ok(Some((_, after))) => rest = after,
                other => break other.map(drop),
            }
        };
        if rest.len() < bytes.len() {
            deliver(&bytes[..bytes.len() - rest.len()]);
        }
        self.partial.extend_from_slice(rest);
        verdict
    }

    /// How many more bytes complete the length prefix or, once that is known, the frame.
    fn missing(&self) -> usize {
        let payload = self
            .partial
            .first_chunk()
            .map_or(0, |prefix| u32::from_be_bytes(*prefix));
        (PREFIX_BYTES + payload as usize).saturating_sub(self.partial.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let stream = b"\0\0\0\x03abc\0\0\0\0\0\0\0\x05hello\0\0\0\x01!";
        for size in 1..=stream.len() {
            let (mut framer, mut whole) = (Framer::default(), Vec::new());
            for piece in stream.chunks(size) {
                framer
                    .feed(piece, 5, |frames| whole.extend_from_slice(frames))
                    .unwrap();
                assert!([0, 7, 11, 20, 25].contains(&whole.len()));
            }
            assert_eq!(whole, stream);
        }
    }

    #[test]
    fn a_bad_length_is_refused_at_once_and_its_bytes_are_kept() {
        for size in 1..=6 {
            let mut framer = Framer::default();
            let failed = b"ruok\r\n"
                .chunks(size)
                .any(|piece| framer.feed(piece, 1 << 20, |_| panic!()).is_err());
            assert!(failed);
            assert!(framer.partial().starts_with(b"ruok"));
        }
    }
}
