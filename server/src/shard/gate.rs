//! The limits on how many clients may be connected.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

/// Why a connection was not let in.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the address already has maxClientCnxns={0} connections")]
    Address(usize),
    #[error("the server already has maxCnxns={0} connections")]
    Server(usize),
}

#[derive(Default)]
struct Counts {
    by_address: HashMap<IpAddr, usize>,
    total: usize,
    tls: TlsCounts,
}

/// How clients stand to TLS.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TlsCounts {
    /// The handshakes under way.
    pub(crate) handshakes: usize,
    /// The connections without TLS so far, from loopback.
    pub(crate) plain_local: u64,
    /// The same from other addresses.
    pub(crate) plain_remote: u64,
}

/// Counts the connections of all shards.
pub(crate) struct Gate {
    counts: Mutex<Counts>,
    address_limit: usize,
    total_limit: usize,
}

/// One connection's place. Dropping it frees the place.
pub(crate) struct Permit {
    gate: Arc<Gate>,
    address: IpAddr,
    is_shaking_hands: bool,
}

impl Gate {
    /// A limit of zero is no limit.
    pub(crate) fn new(address_limit: u32, total_limit: u32) -> Arc<Gate> {
        let limit = |given: u32| {
            if given == 0 {
                usize::MAX
            } else {
                given as usize
            }
        };
        Arc::new(Gate {
            counts: Mutex::default(),
            address_limit: limit(address_limit),
            total_limit: limit(total_limit),
        })
    }

    pub(crate) fn admit(self: &Arc<Self>, address: IpAddr) -> Result<Permit, Refusal> {
        let mut counts = self.counts.lock();
        if counts.total >= self.total_limit {
            return Err(Refusal::Server(self.total_limit));
        }
        let from_address = counts.by_address.entry(address).or_default();
        if *from_address >= self.address_limit {
            return Err(Refusal::Address(self.address_limit));
        }
        *from_address += 1;
        counts.total += 1;
        Ok(Permit {
            gate: Arc::clone(self),
            address,
            is_shaking_hands: false,
        })
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.counts.lock().total
    }

    pub(crate) fn tls_counts(&self) -> TlsCounts {
        self.counts.lock().tls
    }
}

impl Permit {
    /// Counts the connection as one without TLS.
    pub(super) fn note_plain(&self) {
        let tls = &mut self.gate.counts.lock().tls;
        match self.address.to_canonical().is_loopback() {
            true => tls.plain_local += 1,
            false => tls.plain_remote += 1,
        }
    }

    pub(super) fn set_shaking_hands(&mut self, is_shaking_hands: bool) {
        let was = std::mem::replace(&mut self.is_shaking_hands, is_shaking_hands);
        let handshakes = &mut self.gate.counts.lock().tls.handshakes;
        *handshakes = *handshakes + usize::from(is_shaking_hands) - usize::from(was);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.gate.counts.lock();
        counts.total -= 1;
        counts.tls.handshakes -= usize::from(self.is_shaking_hands);
        let from_address = counts
            .by_address
            .get_mut(&self.address)
            .expect("a permit is counted");
        *from_address -= 1;
        if *from_address == 0 {
            counts.by_address.remove(&self.address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_limited_and_come_back() {
        let gate = Gate::new(1, 2);
        let admit = |host| gate.admit(IpAddr::from([127, 0, 0, host]));
        let first = admit(1).unwrap();
        assert_eq!(admit(1).err(), Some(Refusal::Address(1)));
        let _second = admit(2).unwrap();
        assert_eq!(admit(3).err(), Some(Refusal::Server(2)));
        drop(first);
        assert!(admit(1).is_ok());
        assert_eq!(gate.open_connections(), 1);
    }
}
