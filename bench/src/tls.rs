//! The same TLS for every system, on the client port and between the servers.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;
use zabra_certificates::Authority;
use zabra_tls::{Context, Settings};

/// The client port takes plain connections too, for the tool's probes and its set-up of nodes.
/// One certificate serves all, so host names cannot be checked; that costs only in handshakes.
const SETTINGS: [&str; 5] = [
    "authProvider.x509=org.apache.zookeeper.server.auth.X509AuthenticationProvider",
    "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
    "client.portUnification=true",
    "sslQuorum=true",
    "ssl.quorum.hostnameVerification=false",
];

/// Throwaway certificates, removed when this is dropped.
pub(crate) struct Keys {
    key_store: PathBuf,
    trust_store: PathBuf,
    pub(crate) client: Context,
    _directory: TempDir,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

impl Keys {
    pub(crate) fn create() -> Result<Keys> {
        let directory = TempDir::with_prefix("zabra-bench-keys-")?;
        let authority = Authority::create(directory.path(), "authority")?;
        let (key_store, trust_store) = (authority.issue("bench", &[])?, authority.trust_store());
        let client = Context::load(Settings {
            key_store: Some(key_store.clone().into()),
            trust_store: Some(trust_store.clone().into()),
            ..Settings::default()
        })?;
        Ok(Keys {
            key_store,
            trust_store,
            client,
            _directory: directory,
        })
    }

    /// The lines of zoo.cfg.
    pub(crate) fn settings(&self) -> Vec<String> {
        let mut lines = SETTINGS.map(String::from).to_vec();
        for prefix in ["ssl", "ssl.quorum"] {
            lines.extend([
                format!("{prefix}.keyStore.location={}", self.key_store.display()),
                format!(
                    "{prefix}.trustStore.location={}",
                    self.trust_store.display()
                ),
                format!("{prefix}.enabledProtocols=TLSv1.3"),
                format!("{prefix}.ciphersuites=TLS_AES_128_GCM_SHA256"),
            ]);
        }
        lines
    }
}
