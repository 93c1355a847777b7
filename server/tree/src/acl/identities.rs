//! Who a connection is, kept in the encoding that travels with each of its writes.

use std::net::IpAddr;

use super::Scheme;

/// A connection's address and the identities it has proved.
///
/// Encoded as the address's length and bytes, then each identity's scheme, 16-bit length and id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identities(Vec<u8>);

impl Identities {
    /// The most that the identities of one connection may take.
    pub const MAX_BYTES: usize = u16::MAX as usize;

    /// Those of a new connection from `address`.
    pub fn new(address: IpAddr) -> Identities {
        let encode = |octets: &[u8]| [&[octets.len() as u8], octets].concat();
        Identities(match address.to_canonical() {
            IpAddr::V4(address) => encode(&address.octets()),
            IpAddr::V6(address) => encode(&address.octets()),
        })
    }

    /// Adds an identity unless it is there. False if it would exceed [`Self::MAX_BYTES`].
    #[must_use]
    pub fn add(&mut self, scheme: Scheme, id: &[u8]) -> bool {
        if self.iter().any(|held| held == (scheme, id)) {
            return true;
        }
        let [low, high] = (id.len() as u16).to_le_bytes();
        let header = [scheme as u8, low, high];
        let fits = self.0.len() + header.len() + id.len() <= Identities::MAX_BYTES;
        if fits {
            self.0.extend(header.iter().chain(id));
        }
        fits
    }

    /// The connection's address.
    pub fn address(&self) -> IpAddr {
        self.claims().address().expect("it was encoded here")
    }

    /// The identities besides the address, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Scheme, &[u8])> {
        self.claims().iter()
    }

    #[inline]
    pub(crate) fn claims(&self) -> Claims<'_> {
        Claims(&self.0)
    }
}

/// Encoded identities. They are read only when an ACL is not open; what cannot be read grants
/// nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claims<'a>(pub(crate) &'a [u8]);

impl<'a> Claims<'a> {
    fn split(self) -> Option<(&'a [u8], &'a [u8])> {
        let (&length, rest) = self.0.split_first()?;
        rest.split_at_checked(length.into())
    }

    pub(super) fn address(self) -> Option<IpAddr> {
        let (octets, _) = self.split()?;
        let ipv4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
        ipv4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
            .ok()
    }

    pub(super) fn iter(self) -> impl Iterator<Item = (Scheme, &'a [u8])> {
        let (_, mut rest) = self.split().unwrap_or_default();
        std::iter::from_fn(move || {
            let (&[scheme, low, high], tail) = rest.split_first_chunk()?;
            let id;
            (id, rest) = tail.split_at_checked(u16::from_le_bytes([low, high]).into())?;
            Some((*Scheme::ALL.get(usize::from(scheme))?, id))
        })
    }
}
