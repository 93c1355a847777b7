//! The JAAS file, and the keys that say how its sections are used.

use std::path::Path;
use std::sync::Arc;

use zabra_auth::{Acceptor, Audience, Failure, Initiator, Jaas, Module, NameMapping};

use crate::Severity;
use crate::reader::Reader;
use crate::sources::read_text;

const JAAS_FILE: &str = "java.security.auth.login.config";
const KRB5_FILE: &str = "java.security.krb5.conf";

/// SASL for clients.
pub struct ClientSasl {
    /// The mechanism.
    pub acceptor: Acceptor,
    /// Turns an authenticated name into an identity.
    pub names: NameMapping,
    /// The identities that pass every ACL.
    pub super_users: Vec<String>,
}

/// SASL between servers.
pub struct PeerSasl {
    /// Checks servers that connect to this one.
    pub acceptor: Acceptor,
    /// `quorum.auth.serverRequireSasl`: whether they must pass.
    pub is_required: bool,
    /// With `quorum.auth.learnerRequireSasl`, proves this server to those it connects to.
    pub initiator: Option<Initiator>,
    /// Their Kerberos principal, in which `_HOST` stands for the host.
    pub service_principal: String,
}

/// An empty file if there is none. Also points Kerberos at its configuration.
pub(super) fn read_jaas(reader: &mut Reader) -> Jaas {
    if let Some(Err(failure)) = reader
        .path(KRB5_FILE)
        .map(|path| zabra_auth::use_krb5_conf(&path))
    {
        reader.report(Severity::Error, KRB5_FILE, failure);
    }
    let jaas = reader.get(JAAS_FILE, |location| {
        // Java takes a URL too, and a leading = to rule out its default files.
        let path = location.trim_start_matches('=');
        let text = read_text(Path::new(path.strip_prefix("file:").unwrap_or(path)))
            .map_err(|finding| finding.message)?;
        Jaas::parse(&text).map_err(|error| error.to_string())
    });
    jaas.unwrap_or_default()
}

/// Sets up the section that `key` names, or else the `default` one.
fn log_in<T>(
    reader: &mut Reader,
    jaas: &Jaas,
    (key, default): (&str, &str),
    set_up: impl FnOnce(&[Module]) -> Result<T, Failure>,
) -> Option<T> {
    let name = reader.parsed(key).unwrap_or(default.to_owned());
    let problem = match jaas.section(&name).map(set_up) {
        Some(Ok(login)) => return Some(login),
        Some(Err(failure)) => format!("section {name:?}: {failure}"),
        None => format!("must name a JAAS file with the section {name:?}; see {key}"),
    };
    reader.report(Severity::Error, JAAS_FILE, problem);
    None
}

pub(super) fn for_clients(reader: &mut Reader, jaas: &Jaas) -> Option<Arc<ClientSasl>> {
    const SECTION: (&str, &str) = ("sasl.serverconfig", "Server");
    if reader.glance(SECTION.0).is_none() && jaas.section(SECTION.1).is_none() {
        if reader.glance(JAAS_FILE).is_some() && !reader.has_errors() {
            reader.report(
                Severity::Note,
                JAAS_FILE,
                "the file has no Server section, so clients get no SASL",
            );
        }
        return None;
    }
    let super_password: Option<String> = reader.parsed("SASLAuthenticationProvider.superPassword");
    let (acceptor, default_realm) = log_in(reader, jaas, SECTION, |section| {
        let acceptor = Acceptor::new(section, Audience::Clients, super_password.as_deref())?;
        let realm = acceptor
            .is_kerberos()
            .then(zabra_auth::default_realm)
            .transpose()?;
        Ok((acceptor, realm))
    })?;
    let names = NameMapping {
        rules: reader.parsed("security.auth_to_local").unwrap_or_default(),
        default_realm,
        remove_host: reader.flag("kerberos.removeHostFromPrincipal", false),
        remove_realm: reader.flag("kerberos.removeRealmFromPrincipal", false),
    };
    let super_users = reader
        .names_under("superUser")
        .iter()
        .filter_map(|key| reader.parsed(key))
        .collect();
    Some(Arc::new(ClientSasl {
        acceptor,
        names,
        super_users,
    }))
}

pub(super) fn for_peers(reader: &mut Reader, jaas: &Jaas) -> Option<Arc<PeerSasl>> {
    const STAGES: [&str; 3] = [
        "quorum.auth.enableSasl",
        "quorum.auth.learnerRequireSasl",
        "quorum.auth.serverRequireSasl",
    ];
    const SERVER: (&str, &str) = ("quorum.auth.server.saslLoginContext", "QuorumServer");
    const LEARNER: (&str, &str) = ("quorum.auth.learner.saslLoginContext", "QuorumLearner");
    let stages @ [is_enabled, initiates, is_required] = STAGES.map(|key| reader.flag(key, false));
    for stage in (1..STAGES.len()).filter(|&stage| stages[stage] && !stages[stage - 1]) {
        reader.report(
            Severity::Error,
            STAGES[stage],
            format!("needs {}=true", STAGES[stage - 1]),
        );
    }
    if !is_enabled {
        return None;
    }
    if !is_required {
        reader.report(
            Severity::Warning,
            STAGES[0],
            format!("any peer is accepted until {}=true", STAGES[2]),
        );
    }
    let initiator = initiates.then(|| {
        log_in(reader, jaas, LEARNER, |section| {
            Initiator::new(section, Audience::Peers)
        })
    });
    Some(Arc::new(PeerSasl {
        acceptor: log_in(reader, jaas, SERVER, |section| {
            Acceptor::new(section, Audience::Peers, None)
        })?,
        is_required,
        initiator: initiator.flatten(),
        service_principal: reader
            .parsed("quorum.auth.kerberos.servicePrincipal")
            .unwrap_or("zkquorum/localhost".into()),
    }))
}
