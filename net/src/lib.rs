//! The bytes between servers: a greeting each way, then checksummed frames.

mod frame;
mod greeting;
mod guard;

pub use frame::{Frame, FrameReader, write_frame};
pub use greeting::{Channel, Greeting};
pub use guard::{Cipher, Guard, TimedSocket, Verdict};

/// Why a peer's bytes were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The connection does not start as ours do.
    #[error(
        "it is not a Zabra server; ZooKeeper and Zabra cannot share an ensemble, nor can secured and unsecured servers"
    )]
    Stranger,
    /// The two servers have no version of the protocol in common.
    #[error("it speaks versions {0} to {1} of the peer protocol, and this server none of them")]
    Version(u16, u16),
    /// It took this port for the other one.
    #[error("it has the quorum and election ports the other way round")]
    Channel,
    /// The bytes were changed on the way.
    #[error("a checksum does not match")]
    Checksum,
    /// A frame is larger than any that a server sends.
    #[error("a frame of {0} bytes is over the limit")]
    Oversized(u64),
}

fn checksum(parts: &[&[u8]]) -> u32 {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize() as u32
}
