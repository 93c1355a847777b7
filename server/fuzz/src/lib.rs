//! What the fuzz targets share.

pub mod files;
mod leader;
mod samples;

use std::path::PathBuf;
use std::{env, fs};

pub use leader::Leader;
pub use samples::{sample_leader, sample_requests};

/// Writes `seeds` to the folder that `ZABRA_FUZZ_SEEDS` names, if it is set.
pub fn write_seeds(seeds: fn() -> Vec<Vec<u8>>) {
    if let Some(folder) = env::var_os("ZABRA_FUZZ_SEEDS").map(PathBuf::from) {
        fs::create_dir_all(&folder).unwrap();
        for (number, seed) in seeds().iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

/// The checksum of all our formats.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes) as u32
}

/// The little-endian number at `offset`, if it is whole.
pub fn field(bytes: &[u8], offset: usize) -> Option<u32> {
    let field = bytes.get(offset..)?.first_chunk()?;
    Some(u32::from_le_bytes(*field))
}

/// Puts the right value in a field that no fuzzer would guess. A field of all ones is left wrong,
/// so that refusals are reached too.
pub fn repair(bytes: &mut [u8], offset: usize, value: u32) -> Option<()> {
    if field(bytes, offset)? != u32::MAX {
        bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
    }
    Some(())
}
