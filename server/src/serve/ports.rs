//! Binding the server's ports.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use socket2::SockRef;
use zabra_config::{ClientConfig, Config, Endpoint};

use super::Error;
use crate::shard::Port;

const RESOLVE_INTERVAL: Duration = Duration::from_millis(250);
const TEARDOWN_LIMIT: Duration = Duration::from_secs(2);
const TEARDOWN_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// The listeners. Connections wait on them while the server recovers.
pub(super) struct Ports {
    pub(super) clients: Vec<(Port, TcpListener)>,
    pub(super) quorum: Vec<TcpListener>,
    pub(super) election: Vec<TcpListener>,
}

impl Ports {
    pub(super) fn bind(config: &Config) -> Result<Ports, Error> {
        let own = config
            .engine
            .membership
            .member(config.engine.id)
            .expect("a server is a member");
        let mut clients = Vec::new();
        for (port, address) in [
            (Port::Ordinary, &config.clients.address),
            (Port::Secure, &config.security.secure_address),
        ] {
            if let Some(address) = address {
                let listener = bind_clients(address, &config.clients)
                    .map_err(|error| Error::ClientPort(address.to_string(), error))?;
                clients.push((port, listener));
            }
        }
        Ok(Ports {
            clients,
            quorum: bind_peers(&own.quorum_addresses, config)?,
            election: bind_peers(&own.election_addresses, config)?,
        })
    }
}

/// Binds the first address that the host has.
fn bind_first(candidates: Vec<SocketAddr>) -> io::Result<TcpListener> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for candidate in candidates {
        result = bind_once_free(candidate);
        if result
            .as_ref()
            .err()
            .is_none_or(|error| error.kind() == io::ErrorKind::AddrInUse)
        {
            break;
        }
    }
    result
}

/// The kernel takes a moment to tear down a killed server's rings, which hold its listeners.
fn bind_once_free(address: SocketAddr) -> io::Result<TcpListener> {
    let deadline = Instant::now() + TEARDOWN_LIMIT;
    loop {
        match zabra_reactor::bind(address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && Instant::now() < deadline => {
                thread::sleep(TEARDOWN_CHECK_INTERVAL);
            }
            outcome => return outcome,
        }
    }
}

fn bind_clients(address: &Endpoint, config: &ClientConfig) -> io::Result<TcpListener> {
    let listener = bind_first(address.bind_addresses()?)?;
    let socket = SockRef::from(&listener);
    // Accepted sockets inherit this.
    socket.set_keepalive(config.tcp_keep_alive)?;
    if let Some(backlog) = config.listen_backlog {
        socket.listen(i32::try_from(backlog).unwrap_or(i32::MAX))?;
    }
    Ok(listener)
}

fn bind_peers(addresses: &[String], config: &Config) -> Result<Vec<TcpListener>, Error> {
    let parse = |address: &String| address.parse().expect("the configuration was checked");
    let mut endpoints: Vec<Endpoint> = addresses.iter().map(parse).collect();
    if config.listen_on_all_addresses {
        endpoints
            .iter_mut()
            .for_each(|endpoint| endpoint.host = "0.0.0.0".into());
        endpoints.sort_by_key(|endpoint| endpoint.port);
        endpoints.dedup();
    }
    let bind = |endpoint: &Endpoint| {
        let addresses = resolve_patiently(endpoint, config.engine.init_limit);
        addresses
            .and_then(bind_first)
            .map_err(|error| Error::PeerPort(endpoint.to_string(), error))
    };
    endpoints.iter().map(bind).collect()
}

/// A container's own name may not resolve until a little after it has started.
fn resolve_patiently(endpoint: &Endpoint, limit: Duration) -> io::Result<Vec<SocketAddr>> {
    let deadline = Instant::now() + limit;
    let mut result = endpoint.bind_addresses();
    if let Err(error) = &result {
        tracing::warn!("waiting for this server's address {endpoint} to resolve: {error}");
    }
    while result.is_err() && Instant::now() < deadline {
        thread::sleep(RESOLVE_INTERVAL);
        result = endpoint.bind_addresses();
    }
    result
}
