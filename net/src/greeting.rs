//! The first bytes that each side of a peer connection sends.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut};

use crate::{Error, checksum};

const MAGIC: [u8; 8] = *b"ZABRAPER";
/// The versions of the frames and messages that this build speaks.
const VERSIONS: RangeInclusive<u16> = 1..=1;

/// Which of a server's two peer ports a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Votes.
    Election = 1,
    /// A leader and a learner.
    Quorum = 2,
}

/// Names a server and the versions it speaks. Its own layout never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The port.
    pub channel: Channel,
    /// The sender's id.
    pub server: u64,
}

impl Greeting {
    /// Its size.
    pub const BYTES: usize = 25;

    /// Its bytes.
    pub fn encode(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.put_u16_le(*VERSIONS.start());
        bytes.put_u16_le(*VERSIONS.end());
        bytes.put_u8(self.channel as u8);
        bytes.put_u64_le(self.server);
        bytes.put_u32_le(checksum(&[&bytes]));
        bytes
    }

    /// Reads the greeting that starts `bytes`, on a connection for `channel`. `None` asks for more.
    pub(crate) fn decode(bytes: &[u8], channel: Channel) -> Result<Option<Greeting>, Error> {
        if !MAGIC
            .iter()
            .zip(bytes)
            .all(|(expected, byte)| expected == byte)
        {
            return Err(Error::Stranger);
        }
        let Some((covered, mut sum)) = bytes
            .get(..Self::BYTES)
            .map(|it| it.split_at(Self::BYTES - 4))
        else {
            return Ok(None);
        };
        if sum.get_u32_le() != checksum(&[covered]) {
            return Err(Error::Checksum);
        }
        let mut fields = &covered[MAGIC.len()..];
        let (oldest, newest) = (fields.get_u16_le(), fields.get_u16_le());
        if oldest > *VERSIONS.end() || newest < *VERSIONS.start() {
            return Err(Error::Version(oldest, newest));
        }
        if fields.get_u8() != channel as u8 {
            return Err(Error::Channel);
        }
        Ok(Some(Greeting {
            channel,
            server: fields.get_u64_le(),
        }))
    }
}
