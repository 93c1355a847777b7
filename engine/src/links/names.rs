//! Peers' host names. The last answer for each is kept, so that a failover does not wait for DNS.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};

use parking_lot::Mutex;

#[derive(Default)]
struct Host {
    addresses: Vec<SocketAddr>,
    is_refreshing: bool,
}

/// Shared by both peer ports, since a leader's quorum port is first dialled at the failover.
static HOSTS: Mutex<BTreeMap<String, Host>> = Mutex::new(BTreeMap::new());

fn with_host<T>(name: &str, work: impl FnOnce(&mut Host) -> T) -> T {
    let host = name.rsplit_once(':').map_or(name, |(host, _)| host);
    work(HOSTS.lock().entry(host.to_owned()).or_default())
}

/// Looks up `host:port`, blocking. A name that does not resolve has no addresses.
pub(super) fn resolve(name: &str) -> Vec<SocketAddr> {
    let found: Vec<_> = name.to_socket_addrs().into_iter().flatten().collect();
    if !found.is_empty() {
        with_host(name, |host| host.addresses.clone_from(&found));
    }
    found
}

/// Where `host:port` was when its host last resolved.
pub(super) fn remembered(name: &str) -> Vec<SocketAddr> {
    let Some(port) = name.rsplit(':').next().and_then(|port| port.parse().ok()) else {
        return Vec::new();
    };
    let mut addresses = with_host(name, |host| host.addresses.clone());
    addresses
        .iter_mut()
        .for_each(|address| address.set_port(port));
    addresses
}

/// Looks the name up again in the background, for a later dial.
pub(super) fn refresh(name: &str) {
    if with_host(name, |host| {
        std::mem::replace(&mut host.is_refreshing, true)
    }) {
        return;
    }
    let wanted = name.to_owned();
    let thread = zabra_tuning::spawn_background("resolver", move || {
        resolve(&wanted);
        with_host(&wanted, |host| host.is_refreshing = false);
    });
    if thread.is_err() {
        with_host(name, |host| host.is_refreshing = false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_for_one_port_serves_the_other() {
        let resolved = resolve("localhost:3888");
        let other_port = resolved
            .iter()
            .map(|address| SocketAddr::new(address.ip(), 2888));
        assert!(!resolved.is_empty());
        assert_eq!(remembered("localhost:2888"), other_port.collect::<Vec<_>>());
    }
}
