//! From a JAAS section to a mechanism.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::digest::{DigestClient, DigestServer, Passwords};
use crate::kerberos::{KerberosClient, KerberosServer, Keytab};
use crate::{ClientExchange, Failure, Module, ServerExchange};

const KERBEROS_CLASSES: [&str; 2] = [
    "com.sun.security.auth.module.Krb5LoginModule",
    "com.ibm.security.auth.module.Krb5LoginModule",
];
/// Kafka's module only carries options, and guides to securing Kafka put it in ZooKeeper's file.
const PASSWORD_CLASSES: [&str; 2] = [
    "org.apache.zookeeper.server.auth.DigestLoginModule",
    "org.apache.kafka.common.security.plain.PlainLoginModule",
];

/// Whom a port serves. DIGEST-MD5 hashes this, so a proof for one port is useless on the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// ZooKeeper clients.
    Clients,
    /// Other servers.
    Peers,
}

enum Mechanism<P> {
    Digest(P),
    Kerberos(Arc<Keytab>),
}

/// The section's Kerberos module, which wins over any passwords.
fn kerberos_module(section: &[Module]) -> Result<Option<&Module>, Failure> {
    let is_in = |classes: [&str; 2], module: &Module| classes.contains(&module.class.as_str());
    match section
        .iter()
        .find(|module| !is_in(KERBEROS_CLASSES, module) && !is_in(PASSWORD_CLASSES, module))
    {
        Some(module) => Err(Failure::new(format!(
            "the login module {:?} is not implemented",
            module.class
        ))),
        None => Ok(section
            .iter()
            .find(|module| is_in(KERBEROS_CLASSES, module))),
    }
}

/// Checks who others are.
pub struct Acceptor {
    mechanism: Mechanism<Arc<Passwords>>,
    audience: Audience,
}

impl Acceptor {
    /// Sets up a section's mechanism, and checks its keytab. `super_password` is that of the
    /// DIGEST-MD5 user `super`, whatever the section says.
    pub fn new(
        section: &[Module],
        audience: Audience,
        super_password: Option<&str>,
    ) -> Result<Acceptor, Failure> {
        if let Some(module) = kerberos_module(section)? {
            let keytab = Keytab::of(module)?;
            keytab.check()?;
            return Ok(Acceptor {
                mechanism: Mechanism::Kerberos(Arc::new(keytab)),
                audience,
            });
        }
        let options = section.iter().flat_map(|module| &module.options);
        let users = options
            .filter_map(|(name, password)| Some((name.strip_prefix("user_")?, password.as_str())));
        let users = users.chain(super_password.map(|password| ("super", password)));
        let passwords: BTreeMap<_, _> = users
            .map(|(user, password)| (user.to_owned(), password.to_owned()))
            .collect();
        Ok(Acceptor {
            mechanism: Mechanism::Digest(Arc::new(passwords)),
            audience,
        })
    }

    /// Whether names come from Kerberos.
    pub fn is_kerberos(&self) -> bool {
        matches!(self.mechanism, Mechanism::Kerberos(_))
    }

    /// Starts one authentication.
    pub fn begin(&self) -> Box<dyn ServerExchange> {
        match &self.mechanism {
            Mechanism::Digest(passwords) => {
                Box::new(DigestServer::new(self.audience, Arc::clone(passwords)))
            }
            Mechanism::Kerberos(keytab) => Box::new(KerberosServer::new(Arc::clone(keytab))),
        }
    }
}

/// Proves who we are.
pub struct Initiator {
    mechanism: Mechanism<(String, String)>,
    audience: Audience,
}

impl Initiator {
    /// Sets up a section's mechanism, and checks its keytab. The KDC is not asked yet.
    pub fn new(section: &[Module], audience: Audience) -> Result<Initiator, Failure> {
        if let Some(module) = kerberos_module(section)? {
            let keytab = Keytab::of(module)?;
            keytab.check()?;
            return Ok(Initiator {
                mechanism: Mechanism::Kerberos(Arc::new(keytab)),
                audience,
            });
        }
        let login = |module: &Module| {
            Some((
                module.options.get("username")?.clone(),
                module.options.get("password")?.clone(),
            ))
        };
        let login = section
            .iter()
            .find_map(login)
            .ok_or_else(|| Failure::new("it needs the options username and password"))?;
        Ok(Initiator {
            mechanism: Mechanism::Digest(login),
            audience,
        })
    }

    /// Whether it logs in by Kerberos.
    pub fn is_kerberos(&self) -> bool {
        matches!(self.mechanism, Mechanism::Kerberos(_))
    }

    /// Starts one authentication. Only Kerberos heeds the server's principal.
    pub fn begin(&self, server_principal: &str) -> Box<dyn ClientExchange> {
        match &self.mechanism {
            Mechanism::Digest((user, password)) => {
                Box::new(DigestClient::new(self.audience, user, password))
            }
            Mechanism::Kerberos(keytab) => {
                Box::new(KerberosClient::new(Arc::clone(keytab), server_principal))
            }
        }
    }
}
