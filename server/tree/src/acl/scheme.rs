//! The authentication schemes, and the ids that each accepts in an ACL.

use std::net::{IpAddr, Ipv4Addr};

use crate::Options;

/// The scheme of an identity that a connection has proved. Its address is kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// `user:` and the hash of a credential.
    Digest = 0,
    /// The name from a SASL exchange.
    Sasl = 1,
    /// The subject of a client certificate.
    X509 = 2,
    /// Passes every check. No ACL can name it.
    Super = 3,
}

impl Scheme {
    pub(super) const ALL: [Scheme; 4] = [Scheme::Digest, Scheme::Sasl, Scheme::X509, Scheme::Super];

    /// Its name in the protocol.
    pub const fn name(self) -> &'static str {
        match self {
            Scheme::Digest => "digest",
            Scheme::Sasl => "sasl",
            Scheme::X509 => "x509",
            Scheme::Super => "super",
        }
    }

    /// The scheme of this name, if ACLs may use it.
    pub(super) fn registered(name: &[u8], options: &Options) -> Option<Scheme> {
        let named = Scheme::ALL
            .into_iter()
            .find(|scheme| scheme.name().as_bytes() == name);
        named.filter(|scheme| scheme.is_registered(options))
    }

    pub(super) fn is_registered(self, options: &Options) -> bool {
        match self {
            Scheme::Digest => true,
            Scheme::Sasl => options.sasl_scheme,
            Scheme::X509 => options.x509_scheme,
            Scheme::Super => false,
        }
    }

    pub(super) fn accepts(self, id: &[u8]) -> bool {
        let id = String::from_utf8_lossy(id);
        match self {
            Scheme::Digest => id.trim_end_matches(':').matches(':').count() == 1,
            Scheme::Sasl => id.split_once('@').is_none_or(|(name, realm)| {
                name.matches('/').count() <= 1 && !realm.contains(['/', '@'])
            }),
            Scheme::X509 => id.is_empty() || is_distinguished_name(&id),
            Scheme::Super => false,
        }
    }

    pub(super) fn matches(self, identity: &[u8], acl_id: &[u8]) -> bool {
        identity == acl_id || (self == Scheme::Sasl && identity == b"super")
    }
}

/// Whether `name` is a list of `attribute=value`, minding quotes and backslashes.
fn is_distinguished_name(name: &str) -> bool {
    const KEYWORDS: &str = "CN C L S ST O OU T IP STREET DC DNQUALIFIER DNQ SURNAME GIVENNAME \
                            INITIALS GENERATION EMAIL EMAILADDRESS UID SERIALNUMBER";
    let is_attribute = |text: &str| {
        let text = text.trim().to_ascii_uppercase();
        let number = text.strip_prefix("OID.").unwrap_or(&text);
        KEYWORDS.split(' ').any(|keyword| keyword == text)
            || (number.contains('.') && number.split('.').all(|arc| arc.parse::<u64>().is_ok()))
    };
    let (mut quoted, mut escaped) = (false, false);
    let is_separator = |character| {
        let literal = std::mem::take(&mut escaped);
        escaped = !literal && character == '\\';
        quoted ^= !literal && character == '"';
        !literal && !quoted && matches!(character, ',' | ';' | '+')
    };
    let parts_are_valid = name.split(is_separator).all(|part| {
        part.split_once('=')
            .is_some_and(|(attribute, _)| is_attribute(attribute))
    });
    parts_are_valid && !quoted && !escaped
}

/// The id of an `ip` entry: an address, and how many leading bits of it count.
pub(super) struct Network {
    address: IpAddr,
    bits: u32,
}

impl Network {
    pub(super) fn parse(id: &[u8]) -> Option<Network> {
        let id = str::from_utf8(id).ok()?;
        let (address, bits) = id
            .split_once('/')
            .map_or((id, None), |(text, bits)| (text, Some(bits)));
        let (address, width) = if address.contains('.') {
            (IpAddr::V4(parse_lenient_ipv4(address)?), Ipv4Addr::BITS)
        } else {
            (IpAddr::V6(address.parse().ok()?), u128::BITS)
        };
        let bits = bits.map_or(Ok(width), str::parse).ok()?;
        (bits <= width).then_some(Network { address, bits })
    }

    pub(super) fn contains(&self, peer: IpAddr) -> bool {
        let common_bits = match (self.address, peer) {
            (IpAddr::V4(own), IpAddr::V4(peer)) => (own.to_bits() ^ peer.to_bits()).leading_zeros(),
            (IpAddr::V6(own), IpAddr::V6(peer)) => (own.to_bits() ^ peer.to_bits()).leading_zeros(),
            _ => return false,
        };
        common_bits >= self.bits
    }
}

/// Unlike the standard library, ZooKeeper accepts leading zeros.
fn parse_lenient_ipv4(text: &str) -> Option<Ipv4Addr> {
    let mut parts = text.split('.');
    let mut octets = [0; 4];
    for octet in &mut octets {
        *octet = parts.next()?.parse().ok()?;
    }
    parts.next().is_none().then_some(octets.into())
}

#[cfg(test)]
mod tests {
    use super::{Network, Scheme};

    #[test]
    fn each_scheme_accepts_only_its_own_ids() {
        let cases: [(Scheme, &[&str], &[&str]); 3] = [
            (
                Scheme::Digest,
                &["a:b", ":b", "a:b::"],
                &["", "a", "a:", "a:b:c", "a::b"],
            ),
            (
                Scheme::Sasl,
                &["a", "a/b/c", "a@R", "a/h@R"],
                &["a@b@c", "a/b/c@R", "a@R/x"],
            ),
            (
                Scheme::X509,
                &["CN=a", "cn=a\\,b, O=\"x,y\"", "2.5.4.3=a+OU=b"],
                &["a", "CN=a,b", "COLOUR=a", "CN=\"a"],
            ),
        ];
        for (scheme, valid, invalid) in cases {
            valid
                .iter()
                .for_each(|id| assert!(scheme.accepts(id.as_bytes()), "{id}"));
            invalid
                .iter()
                .for_each(|id| assert!(!scheme.accepts(id.as_bytes()), "{id}"));
        }
    }

    #[test]
    fn networks_match_by_prefix_within_a_family() {
        let contains = |id: &str, peer: &str| {
            Network::parse(id.as_bytes()).map(|network| network.contains(peer.parse().unwrap()))
        };
        assert_eq!(contains("010.1.0.0/15", "10.0.9.9"), Some(true));
        assert_eq!(contains("10.1.0.0/16", "10.0.9.9"), Some(false));
        assert_eq!(contains("10.0.0.1", "10.0.0.1"), Some(true));
        assert_eq!(contains("0.0.0.0/0", "::1"), Some(false));
        assert_eq!(contains("fe80::/10", "fe81::7"), Some(true));
        for id in [
            "",
            "host",
            "1.2.3",
            "1.2.3.4.5",
            "1.2.3.256",
            "1.2.3.4/33",
            "::/129",
            "::/",
        ] {
            assert_eq!(contains(id, "::1"), None, "{id}");
        }
    }
}
