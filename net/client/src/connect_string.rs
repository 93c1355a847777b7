//! The list of servers that a client is given.

use std::str::FromStr;

use crate::Error;

const DEFAULT_PORT: u16 = 2181;

/// A parsed `host1:2181,host2:2181/chroot`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectString {
    /// Each server as `host:port`. There is at least one.
    pub servers: Vec<String>,
    /// The prefix of every path: empty, or a path with no trailing slash.
    pub chroot: String,
}

impl FromStr for ConnectString {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (servers, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
        let servers = servers.split(',').map(with_port).collect::<Option<_>>();
        Ok(Self {
            servers: servers.ok_or_else(|| Error::BadConnectString(text.to_owned()))?,
            chroot: chroot.trim_end().trim_end_matches('/').to_owned(),
        })
    }
}

fn with_port(server: &str) -> Option<String> {
    let server = server.trim();
    let (host, port) = match server.rsplit_once(':') {
        Some((host, port)) if !server.ends_with(']') => (host, port.parse().ok()?),
        _ => (server, DEFAULT_PORT),
    };
    (!host.is_empty()).then(|| format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_ports_and_splits_off_the_chroot() {
        let parsed: ConnectString = "a, b:1 ,[::1],[::2]:3/app/x/ ".parse().unwrap();
        assert_eq!(parsed.servers, ["a:2181", "b:1", "[::1]:2181", "[::2]:3"]);
        assert_eq!(parsed.chroot, "/app/x");
        assert_eq!("a/".parse::<ConnectString>().unwrap().chroot, "");
    }

    #[test]
    fn refuses_missing_hosts_and_bad_ports() {
        for text in ["", "/app", "a,,b", ":2181", "a:port", "a:65536"] {
            assert!(text.parse::<ConnectString>().is_err(), "{text:?}");
        }
    }
}
