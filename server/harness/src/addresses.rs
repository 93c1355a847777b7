//! Loopback addresses that no other ensemble on this machine uses.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

// All below the range that the kernel gives to outgoing connections.
const CLAIM_PORT: u16 = 12000;
pub(crate) const CLIENT_PORT: u16 = 12181;
pub(crate) const QUORUM_PORT: u16 = 12888;
pub(crate) const ELECTION_PORT: u16 = 13888;

/// The port of the relay that carries member `from`'s connections to `port` on the same host.
pub(crate) fn relay_port(port: u16, from: usize) -> u16 {
    port + u16::from(host_byte(from))
}

fn host_byte(id: usize) -> u8 {
    u8::try_from(id).expect("an ensemble has fewer than 255 members")
}

/// A block 127.a.b.0/24, claimed by listening on one of its addresses.
#[derive(Debug)]
pub(crate) struct Subnet {
    prefix: [u8; 2],
    _claim: TcpListener,
}

impl Subnet {
    pub(crate) fn claim() -> Result<Self> {
        let mut attempts = 0;
        loop {
            let prefix @ [a, b] = [fastrand::u8(128..255), fastrand::u8(..)];
            match TcpListener::bind((Ipv4Addr::new(127, a, b, 254), CLAIM_PORT)) {
                Err(error) if error.kind() == ErrorKind::AddrInUse && attempts < 100 => {
                    attempts += 1
                }
                claim => {
                    return Ok(Self {
                        prefix,
                        _claim: claim.context("cannot claim loopback addresses")?,
                    });
                }
            }
        }
    }

    pub(crate) fn host(&self, id: usize) -> IpAddr {
        Ipv4Addr::new(127, self.prefix[0], self.prefix[1], host_byte(id)).into()
    }
}
