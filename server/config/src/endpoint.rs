//! A host and a port, as configuration files write them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::{fmt, io};

/// The host that stands for every local address.
pub(crate) const ANY_HOST: &str = "0.0.0.0";

/// A name or IP address, and a port. Names are not resolved until they are used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The host, without the brackets of an IPv6 address.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl Endpoint {
    /// The addresses to try in order when listening. As in Java, the wildcard takes in IPv6 where
    /// the host has it. This may ask DNS.
    pub fn bind_addresses(&self) -> io::Result<Vec<SocketAddr>> {
        if self.is_wildcard() {
            let any = [
                IpAddr::from(Ipv6Addr::UNSPECIFIED),
                Ipv4Addr::UNSPECIFIED.into(),
            ];
            return Ok(any.map(|address| (address, self.port).into()).to_vec());
        }
        Ok((self.host.as_str(), self.port).to_socket_addrs()?.collect())
    }

    /// Whether the host stands for every local address.
    pub fn is_wildcard(&self) -> bool {
        self.host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_unspecified())
    }

    /// Whether the host can only mean this machine.
    pub fn is_local(&self) -> bool {
        self.is_wildcard()
            || self.host.eq_ignore_ascii_case("localhost")
            || self
                .host
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Endpoint, String> {
        match split_host(text)? {
            (host, Some(port)) => Ok(Endpoint {
                host,
                port: parse_port(port)?,
            }),
            (_, None) => Err("expected host:port".into()),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// Splits off the leading host, and returns what follows its colon.
pub(crate) fn split_host(text: &str) -> Result<(String, Option<&str>), String> {
    let text = text.trim();
    let bracketed = if text.starts_with('[') {
        text.find(']').unwrap_or(0)
    } else {
        0
    };
    match text[bracketed..].find(':').map(|colon| bracketed + colon) {
        Some(colon) => Ok((parse_host(&text[..colon])?, Some(&text[colon + 1..]))),
        None => Ok((parse_host(text)?, None)),
    }
}

/// A name or an IP address, which may be in brackets.
pub(crate) fn parse_host(text: &str) -> Result<String, String> {
    let text = text.trim();
    let inside = text.strip_circumfix('[', ']');
    let host = inside.unwrap_or(text);
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-._:%".contains(c);
    let without_zone = host.split('%').next().unwrap_or(host);
    let misplaced_colon = host.contains(':') && without_zone.parse::<Ipv6Addr>().is_err();
    if host.is_empty() || !host.chars().all(allowed) || misplaced_colon {
        return Err(format!("{text:?} is not a host name or address"));
    }
    Ok(host.to_owned())
}

pub(crate) fn parse_port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|&port| port != 0);
    port.ok_or_else(|| format!("{text:?} is not a port from 1 to 65535"))
}
