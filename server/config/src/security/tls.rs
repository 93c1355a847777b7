//! The `ssl.*` and `ssl.quorum.*` keys.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use zabra_tls::{ClientAuth, Context, HostCheck, Session, Settings, Store};

use crate::Severity;
use crate::reader::Reader;

const CLIENTS: &str = "ssl.";
const PEERS: &str = "ssl.quorum.";

/// The keys and rules of one port.
pub struct Tls {
    /// Makes its sessions.
    pub context: Context,
    /// What its settings' names start with.
    pub prefix: &'static str,
    /// Port unification: connections without TLS are served too.
    pub accepts_plain: bool,
    /// Whether the stores are read again when they change.
    pub reloads: bool,
    checks_servers: bool,
    checks_clients: bool,
    reverse_lookup: bool,
}

impl Tls {
    /// Checks the host of a certificate, if the settings ask for that. `dialled` is the name that
    /// we connected to, unless the other side connected. This may ask the DNS.
    pub fn check_host(
        &self,
        session: &Session,
        address: IpAddr,
        dialled: Option<&str>,
    ) -> io::Result<()> {
        let is_wanted = if dialled.is_some() {
            self.checks_servers
        } else {
            self.checks_clients
        };
        let host = HostCheck {
            address,
            name: dialled,
            reverse_lookup: self.reverse_lookup,
        };
        if is_wanted {
            session.check_host(host)
        } else {
            Ok(())
        }
    }
}

pub(super) fn for_clients(reader: &mut Reader) -> Option<Arc<Tls>> {
    let client_auth = client_auth(reader, CLIENTS);
    let tls = Tls {
        accepts_plain: reader.flag("client.portUnification", false),
        reloads: reader.flag("client.certReload", false),
        ..load(
            reader,
            CLIENTS,
            client_auth,
            client_auth != ClientAuth::None,
        )?
    };
    Some(Arc::new(tls))
}

pub(super) fn for_peers(reader: &mut Reader, dials_with_tls: bool) -> Option<Arc<Tls>> {
    let accepts_plain = reader.flag("portUnification", false);
    if !dials_with_tls && !accepts_plain {
        return None;
    }
    let client_auth = client_auth(reader, PEERS);
    for (key, is_open) in [
        ("portUnification", accepts_plain),
        ("ssl.quorum.clientAuth", client_auth != ClientAuth::Need),
    ] {
        if is_open {
            reader.report(
                Severity::Warning,
                key,
                "a peer without a certificate is accepted",
            );
        }
    }
    Some(Arc::new(Tls {
        accepts_plain,
        ..load(reader, PEERS, client_auth, true)?
    }))
}

/// The admin port uses the peers' stores, as in ZooKeeper.
pub(super) fn for_admin(reader: &mut Reader) -> Option<Arc<Tls>> {
    let is_forced = reader.flag("admin.forceHttps", false);
    let needs_certificate = reader.flag("admin.needClientAuth", false);
    if !is_forced && !reader.flag("admin.portUnification", false) {
        if needs_certificate {
            reader.report(
                Severity::Error,
                "admin.needClientAuth",
                "needs admin.forceHttps=true",
            );
        }
        return None;
    }
    let client_auth = if needs_certificate {
        ClientAuth::Need
    } else {
        ClientAuth::None
    };
    let tls = load(reader, PEERS, client_auth, needs_certificate)?;
    Some(Arc::new(Tls {
        accepts_plain: !is_forced,
        ..tls
    }))
}

fn client_auth(reader: &mut Reader, prefix: &str) -> ClientAuth {
    match reader.word(&format!("{prefix}clientAuth"), &["none", "want", "need"]) {
        Some("none") => ClientAuth::None,
        Some("want") => ClientAuth::Want,
        _ => ClientAuth::Need,
    }
}

fn load(
    reader: &mut Reader,
    prefix: &'static str,
    client_auth: ClientAuth,
    needs_trust: bool,
) -> Option<Tls> {
    let key = |name: &str| format!("{prefix}{name}");
    reader.require(
        &key("keyStore.location"),
        "missing; TLS needs a key and its certificate",
    );
    if needs_trust {
        reader.require(
            &key("trustStore.location"),
            "missing; it says whose certificates are accepted",
        );
    }
    let protocol = reader
        .word(&key("protocol"), &["TLS", "TLSv1.2", "TLSv1.3"])
        .filter(|name| *name != "TLS");
    let mut protocols = reader.list(&key("enabledProtocols"));
    if protocols.is_empty() {
        protocols.extend(protocol.map(String::from));
    }
    let settings = Settings {
        key_store: store(reader, &key("keyStore")),
        trust_store: store(reader, &key("trustStore")),
        client_auth,
        protocols,
        cipher_suites: reader.list(&key("ciphersuites")),
    };
    let context = Context::load(settings)
        .map_err(|error| reader.report(Severity::Error, &key(error.setting), error.cause));
    let (checks_servers, is_for_peers) = (
        reader.flag(&key("hostnameVerification"), true),
        prefix == PEERS,
    );
    Some(Tls {
        context: context.ok()?,
        prefix,
        accepts_plain: false,
        reloads: is_for_peers && reader.flag("sslQuorumReloadCertFiles", false),
        checks_servers,
        checks_clients: reader.flag(&key("clientHostnameVerification"), is_for_peers)
            && checks_servers,
        reverse_lookup: reader.flag(&key("allowReverseDnsLookup"), is_for_peers),
    })
}

fn store(reader: &mut Reader, name: &str) -> Option<Store> {
    let key = |part: &str| format!("{name}.{part}");
    // The content tells the format, so this only refuses the ones that we cannot read.
    reader.word(&key("type"), &["JKS", "PKCS12", "PEM", ""]);
    let password_path = reader
        .parsed::<String>(&key("passwordPath"))
        .filter(|path| !path.is_empty());
    Some(Store {
        path: reader.path(&key("location"))?,
        password: reader.parsed(&key("password")).unwrap_or_default(),
        password_path: password_path.map(Into::into),
    })
}
