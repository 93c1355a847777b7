//! TLS, SASL and the audit log. Stores, the JAAS file and keytabs are opened here, so that a
//! mistake in any of them is found by `zabra check`.

mod sasl;
mod tls;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub use sasl::{ClientSasl, PeerSasl};
pub use tls::Tls;

use crate::endpoint::{ANY_HOST, parse_host, parse_port};
use crate::reader::Reader;
use crate::{Endpoint, Severity};

/// How clients, peers and the admin port prove who they are.
#[derive(Clone)]
pub struct SecurityConfig {
    /// `secureClientPort` and its address.
    pub secure_address: Option<Endpoint>,
    /// TLS for clients. Its `accepts_plain` is `client.portUnification`, and concerns `clientPort`.
    pub client_tls: Option<Arc<Tls>>,
    /// The certificate subject that passes every ACL.
    pub x509_super_user: Option<String>,
    /// SASL for clients.
    pub client_sasl: Option<Arc<ClientSasl>>,
    /// `allowSaslFailedClients`: a client that fails SASL may go on as if it had not tried.
    pub allow_failed_sasl: bool,
    /// Whether ACLs may use the `sasl` scheme.
    pub sasl_scheme: bool,
    /// Whether ACLs may use the `x509` scheme.
    pub x509_scheme: bool,
    /// A client is served only once it has an identity in one of these, unless there is none.
    pub required_schemes: Vec<&'static str>,
    /// TLS between servers.
    pub peer_tls: Option<Arc<Tls>>,
    /// `sslQuorum`: whether this server uses TLS when it connects to another.
    pub dials_with_tls: bool,
    /// SASL between servers.
    pub peer_sasl: Option<Arc<PeerSasl>>,
    /// HTTPS on the admin port.
    pub admin_tls: Option<Arc<Tls>>,
    /// Where the audit log goes, if it is on.
    pub audit_file: Option<PathBuf>,
}

impl fmt::Debug for SecurityConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecurityConfig").finish_non_exhaustive()
    }
}

impl SecurityConfig {
    pub(crate) fn read(reader: &mut Reader, providers: &[&str]) -> SecurityConfig {
        let secure_address = secure_address(reader);
        let wants_client_tls =
            secure_address.is_some() || reader.flag("client.portUnification", false);
        let dials_with_tls = reader.flag("sslQuorum", false);
        let jaas = sasl::read_jaas(reader);
        let mut security = SecurityConfig {
            secure_address,
            client_tls: wants_client_tls.then(|| tls::for_clients(reader)).flatten(),
            x509_super_user: reader.parsed("X509AuthenticationProvider.superUser"),
            client_sasl: sasl::for_clients(reader, &jaas),
            allow_failed_sasl: reader.flag("allowSaslFailedClients", false),
            sasl_scheme: providers.contains(&"SASL"),
            x509_scheme: wants_client_tls || providers.contains(&"X509"),
            required_schemes: required_schemes(reader),
            peer_tls: tls::for_peers(reader, dials_with_tls),
            dials_with_tls,
            peer_sasl: sasl::for_peers(reader, &jaas),
            admin_tls: tls::for_admin(reader),
            audit_file: audit_file(reader),
        };
        security
            .x509_super_user
            .take_if(|subject| subject.is_empty());
        if !reader.has_errors() {
            security.check_required_schemes(reader);
            security.report_idle_stores(reader);
        }
        security
    }

    fn check_required_schemes(&self, reader: &mut Reader) {
        let key = match reader.flag("sessionRequireClientSASLAuth", false) {
            true => "sessionRequireClientSASLAuth",
            false => "enforce.auth.schemes",
        };
        if self.required_schemes.contains(&"sasl") && self.client_sasl.is_none() {
            let message = "no client could pass: java.security.auth.login.config names no file with a Server section";
            reader.report(Severity::Error, key, message);
        }
        if self.required_schemes.contains(&"x509") && self.client_tls.is_none() {
            reader.report(
                Severity::Error,
                key,
                "x509 needs secureClientPort or client.portUnification",
            );
        }
    }

    /// Stores without the switch that uses them suggest a port that is wrongly thought secure.
    fn report_idle_stores(&self, reader: &mut Reader) {
        if self.client_tls.is_none() && reader.path("ssl.keyStore.location").is_some() {
            let message =
                "clients get no TLS until secureClientPort or client.portUnification is set";
            reader.report(Severity::Warning, "ssl.keyStore.location", message);
        }
        if self.peer_tls.is_none()
            && self.admin_tls.is_none()
            && reader.path("ssl.quorum.keyStore.location").is_some()
        {
            reader.report(
                Severity::Warning,
                "ssl.quorum.keyStore.location",
                "peers get no TLS until sslQuorum=true",
            );
        }
    }
}

fn secure_address(reader: &mut Reader) -> Option<Endpoint> {
    let host = reader.get("secureClientPortAddress", parse_host);
    if host.is_some() {
        reader.require(
            "secureClientPort",
            "missing; secureClientPortAddress needs it",
        );
    }
    let port = reader.get("secureClientPort", parse_port)?;
    Some(Endpoint {
        host: host.unwrap_or(ANY_HOST.into()),
        port,
    })
}

fn required_schemes(reader: &mut Reader) -> Vec<&'static str> {
    const KEY: &str = "enforce.auth.schemes";
    if reader.flag("sessionRequireClientSASLAuth", false) {
        return vec!["sasl"];
    }
    let schemes = reader.get(KEY, |text| {
        let known = |name: &str| {
            ["digest", "sasl", "x509", "ip"]
                .into_iter()
                .find(|scheme| *scheme == name.trim())
        };
        let schemes: Option<Vec<_>> = text.split(',').map(known).collect();
        schemes.ok_or("expected digest, sasl, x509 or ip, separated by commas")
    });
    if !reader.flag("enforce.auth.enabled", false) {
        if schemes.is_some() {
            reader.report(
                Severity::Warning,
                KEY,
                "nothing is enforced until enforce.auth.enabled=true",
            );
        }
        return Vec::new();
    }
    reader.require(KEY, "missing; enforce.auth.enabled needs it");
    let schemes = schemes.unwrap_or_default();
    if schemes.contains(&"ip") {
        reader.report(
            Severity::Warning,
            KEY,
            "nothing is enforced: every client has an ip identity",
        );
        return Vec::new();
    }
    schemes
}

fn audit_file(reader: &mut Reader) -> Option<PathBuf> {
    let file = reader.path("zabra.auditFile");
    let file = file.unwrap_or_else(|| {
        reader
            .glance("log.dir")
            .map_or_else(PathBuf::new, PathBuf::from)
            .join("zookeeper_audit.log")
    });
    reader.flag("audit.enable", false).then_some(file)
}
