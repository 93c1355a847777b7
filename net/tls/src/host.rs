//! Whether a certificate belongs to the host at the other end.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

use crate::subject;

/// The host that a certificate must name.
#[derive(Clone, Copy, Debug)]
pub struct HostCheck<'a> {
    /// The address at the other end of the socket.
    pub address: IpAddr,
    /// The name that was dialled, if we connected.
    pub name: Option<&'a str>,
    /// Whether, with no dialled name, the address's name in the DNS will do. Asking blocks.
    pub reverse_lookup: bool,
}

impl HostCheck<'_> {
    pub(crate) fn verify(self, certificate: &X509Certificate<'_>) -> io::Result<()> {
        let address = self.address.to_canonical();
        let (names, addresses) = listed_hosts(certificate);
        if addresses.contains(&address) {
            return Ok(());
        }
        let dialled = self
            .name
            .filter(|name| name.parse::<IpAddr>().is_err())
            .map(str::to_owned);
        let name = dialled.or_else(|| {
            self.reverse_lookup
                .then(|| confirmed_name(address))
                .flatten()
        });
        if name
            .as_ref()
            .is_some_and(|name| names.iter().any(|pattern| matches(pattern, name)))
        {
            return Ok(());
        }
        let host = name.map_or(address.to_string(), |name| format!("{name:?} or {address}"));
        let message = format!(
            "the certificate is for the host names {names:?} and addresses {addresses:?}, not for {host}"
        );
        Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
    }
}

/// The alternative names or, if there is none, the common name, as keytool's certificates need.
fn listed_hosts(certificate: &X509Certificate<'_>) -> (Vec<String>, Vec<IpAddr>) {
    let (mut names, mut addresses) = (Vec::new(), Vec::new());
    let Ok(extension) = certificate.subject_alternative_name() else {
        return (names, addresses);
    };
    for entry in extension
        .iter()
        .flat_map(|extension| &extension.value.general_names)
    {
        match *entry {
            GeneralName::DNSName(name) => names.push(name.to_owned()),
            GeneralName::IPAddress(octets) => {
                addresses.extend(<[u8; 4]>::try_from(octets).map(IpAddr::from));
                addresses.extend(<[u8; 16]>::try_from(octets).map(IpAddr::from));
            }
            _ => {}
        }
    }
    if names.is_empty() && addresses.is_empty() {
        let common = certificate.subject().iter_common_name().last();
        names.extend(common.and_then(|name| subject::text(name.attr_value())));
    }
    (names, addresses)
}

/// The address's name, if that name leads back to it: anybody can claim a name for their address.
fn confirmed_name(address: IpAddr) -> Option<String> {
    let name = dns_lookup::lookup_addr(&address).ok()?;
    let mut found = (name.as_str(), 0).to_socket_addrs().ok()?;
    found.any(|found| found.ip() == address).then_some(name)
}

/// A `*` stands for all or part of the first label.
fn matches(pattern: &str, name: &str) -> bool {
    let [pattern, name] =
        [pattern, name].map(|text| text.trim_end_matches('.').to_ascii_lowercase());
    let wildcard = || {
        let ((first_pattern, domain), (first, rest)) =
            (pattern.split_once('.')?, name.split_once('.')?);
        let (prefix, suffix) = first_pattern.split_once('*')?;
        Some(domain == rest && first.strip_prefix(prefix)?.ends_with(suffix))
    };
    pattern == name || wildcard() == Some(true)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(matches("ZK1.example.com", "zk1.example.com."));
        assert!(matches("*.example.com", "zk1.example.com"));
        assert!(matches("zk*.example.com", "zk1.example.com"));
        assert!(!matches("zk*.example.com", "db1.example.com"));
        assert!(!matches("*.example.com", "a.zk1.example.com"));
        assert!(!matches("*.example.com", "example.com"));
        assert!(!matches("zk1.*.com", "zk1.example.com"));
        assert!(!matches("*", "localhost"));
    }
}
