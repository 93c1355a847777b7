//! Telling an operator from anybody else who can reach the admin port.

use zabra_config::Config;
use zabra_service::{digest_id, is_super_user};
use zabra_tree::{Identities, Scheme};

use super::Audience;
use crate::monitor::http::Request;

const FAILED: Refusal = (401, "Authentication failed");
const NOT_AN_OPERATOR: &str = "This command needs a direct request from this host, \
    or the header `Authorization: digest USER:PASSWORD` of the superDigest user";

/// An HTTP status, and the reason for it.
pub(super) type Refusal = (u16, &'static str);

/// The asker's identities, if it belongs to the audience.
pub(super) fn admit(
    config: &Config,
    request: &Request,
    audience: Audience,
) -> Result<Identities, Refusal> {
    if audience == Audience::Anyone {
        return Ok(Identities::new(request.peer));
    }
    let asker = operator(config, request)?;
    if audience == Audience::OperatorByPost && request.method != "POST" {
        return Err((405, "This command needs POST"));
    }
    Ok(asker)
}

/// The asker's identities, if it is an operator.
pub(super) fn operator(config: &Config, request: &Request) -> Result<Identities, Refusal> {
    match claimed(config, request)? {
        Some(asker) if is_super(&asker) => Ok(asker),
        Some(asker) if asker.iter().next().is_some() => Err(FAILED),
        _ if request.is_direct_and_local() => Ok(Identities::new(request.peer)),
        _ => Err((401, NOT_AN_OPERATOR)),
    }
}

/// The identities that the `Authorization` header proves, if it has one of ZooKeeper's schemes.
pub(super) fn claimed(config: &Config, request: &Request) -> Result<Option<Identities>, Refusal> {
    let header = request.header("Authorization").unwrap_or_default();
    let (scheme, id, is_super) = match (header.strip_prefix(b"digest "), header) {
        (Some(_), _) if !config.access.digest_enabled => return Err(FAILED),
        (Some(credential), _) => {
            let known = config.access.super_digest.as_ref();
            let is_super = known.is_some_and(|known| is_super_user(known.expose(), credential));
            (Scheme::Digest, digest_id(credential), is_super)
        }
        (None, b"x509") => {
            let subject = request.certificate.clone().ok_or(FAILED)?;
            let is_super = config.security.x509_super_user.as_ref() == Some(&subject);
            (Scheme::X509, subject.into_bytes(), is_super)
        }
        (None, b"ip") => return Ok(Some(Identities::new(request.peer))),
        _ => return Ok(None),
    };
    let mut asker = Identities::new(request.peer);
    let fits = asker.add(scheme, &id) && (!is_super || asker.add(Scheme::Super, b""));
    fits.then_some(Some(asker)).ok_or(FAILED)
}

pub(super) fn is_super(asker: &Identities) -> bool {
    asker.iter().any(|(scheme, _)| scheme == Scheme::Super)
}

#[cfg(test)]
mod tests {
    use zabra_config::Sources;

    use super::*;

    fn status(peer: &str, header: &str, audience: Audience) -> u16 {
        let digest =
            "zookeeper.DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
        let config = Config::load(&Sources {
            properties: vec![digest.into()],
            ..Sources::default()
        })
        .unwrap();
        let head = format!("GET / HTTP/1.1\r\n{header}\r\n\r\n");
        let request = Request::parse(head.as_bytes(), peer.parse().unwrap())
            .unwrap()
            .unwrap();
        admit(&config, &request, audience).map_or_else(|(status, _)| status, |_| 200)
    }

    #[test]
    fn another_host_needs_the_super_users_password() {
        assert_eq!(
            status("192.0.2.1", "Host: localhost", Audience::Anyone),
            200
        );
        assert_eq!(
            status("192.0.2.1", "Host: localhost", Audience::Operator),
            401
        );
        assert_eq!(
            status(
                "192.0.2.1",
                "Authorization: digest super:guess",
                Audience::Operator
            ),
            401
        );
        assert_eq!(
            status(
                "192.0.2.1",
                "Authorization: digest super:test",
                Audience::Operator
            ),
            200
        );
    }

    #[test]
    fn loopback_is_trusted_unless_a_page_or_proxy_is_behind_it() {
        for header in [
            "Host: localhost:8080",
            "Host: [::1]",
            "Host: 127.0.0.1",
            "Sec-Fetch-Site: none",
        ] {
            assert_eq!(
                status("127.0.0.1", header, Audience::Operator),
                200,
                "{header}"
            );
        }
        for header in [
            "Host: localhost.example:8080",
            "Origin: null",
            "Sec-Fetch-Site: cross-site",
            "x-forwarded-for: 192.0.2.1",
        ] {
            assert_eq!(status("::1", header, Audience::Operator), 401, "{header}");
        }
    }
}
