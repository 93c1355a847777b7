//! What every file starts with: magic (8), version (4), word count (4), words (8 each) and a
//! checksum of all that (4). Every version keeps this frame, so that damage and a newer format
//! can be told apart.

use std::path::Path;

use bytes::{Buf, BufMut};

use super::checksum;
use crate::Error;

/// One version of the header of one kind of file.
pub(super) struct Header<const WORDS: usize> {
    pub(super) magic: [u8; 8],
    pub(super) version: u32,
}

impl<const WORDS: usize> Header<WORDS> {
    pub(super) const fn size(&self) -> usize {
        20 + 8 * WORDS
    }

    pub(super) fn encode(&self, words: [u64; WORDS]) -> Vec<u8> {
        let mut bytes = self.magic.to_vec();
        bytes.put_u32_le(self.version);
        bytes.put_u32_le(WORDS as u32);
        words.iter().for_each(|word| bytes.put_u64_le(*word));
        bytes.put_u32_le(checksum(&bytes));
        bytes
    }

    pub(super) fn decode(&self, bytes: &[u8], path: &Path) -> Result<[u64; WORDS], Error> {
        match self.open_frame(bytes) {
            Some((found, _)) if found != self.version => Err(Error::UnknownVersion {
                path: path.to_owned(),
                found,
                known: self.version,
            }),
            Some((_, mut words)) if words.len() == 8 * WORDS => {
                Ok(std::array::from_fn(|_| words.get_u64_le()))
            }
            _ => Err(Error::damage(path, 0, "the file's header is damaged")),
        }
    }

    fn open_frame<'a>(&self, bytes: &'a [u8]) -> Option<(u32, &'a [u8])> {
        let mut rest = bytes.strip_prefix(&self.magic)?;
        let version = rest.try_get_u32_le().ok()?;
        let count = rest.try_get_u32_le().ok()? as usize;
        let (words, mut rest) = rest.split_at_checked(count.checked_mul(8)?)?;
        let covered = &bytes[..bytes.len() - rest.len()];
        (rest.try_get_u32_le().ok()? == checksum(covered)).then_some((version, words))
    }
}
