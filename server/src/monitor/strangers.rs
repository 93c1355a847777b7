//! What an asker that has proved nothing may learn of paths: no more than it could as a client.

use std::net::IpAddr;

use zabra_config::Config;
use zabra_tree::Identities;

use super::http::Request;

/// The identities by which paths are shown to one who has reached a client port, if any are.
pub(super) fn at_client_port(config: &Config, peer: IpAddr) -> Option<Identities> {
    let is_admitted = peer.is_loopback() || config.security.required_schemes.is_empty();
    is_admitted.then(|| Identities::new(peer))
}

/// The same for the metrics port, which may be open where no plain client port is.
pub(super) fn at_metrics_port(config: &Config, request: &Request) -> Option<Identities> {
    let reaches_client_port = if request.peer.is_loopback() {
        request.is_direct_and_local()
    } else {
        let clients = config.clients.address.as_ref()?;
        let metrics = config.monitoring.metrics_address.as_ref()?;
        clients.is_wildcard() || clients.host == metrics.host
    };
    at_client_port(config, request.peer).filter(|_| reaches_client_port)
}
