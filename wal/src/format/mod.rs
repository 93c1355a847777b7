//! The bytes of each kind of file. Numbers are little-endian and checksums are CRC32C.

pub(crate) mod envelope;
pub(crate) mod epochs;
mod header;
pub(crate) mod segment;
pub(crate) mod snapshot;

pub(crate) use crc_fast::crc32_iscsi as checksum;
