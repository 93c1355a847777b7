//! What the operator chooses.

use std::path::PathBuf;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

/// A PEM, PKCS12 or JKS file. Its content tells which.
#[derive(Clone, Default)]
pub struct Store {
    /// Where it is.
    pub path: PathBuf,
    /// Opens the store and its key.
    pub password: String,
    /// A file whose first line replaces `password`.
    pub password_path: Option<PathBuf>,
}

impl From<PathBuf> for Store {
    fn from(path: PathBuf) -> Store {
        Store {
            path,
            ..Store::default()
        }
    }
}

/// Whether the accepting side asks for a certificate. One that is shown is always verified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    /// It does not ask.
    None,
    /// It asks, and does without.
    Want,
    /// It insists.
    #[default]
    Need,
}

/// The keys and rules of one side.
#[derive(Clone, Default)]
pub struct Settings {
    /// Our own key and certificate chain. Needed for accepting.
    pub key_store: Option<Store>,
    /// Whom we trust. Without it no certificate is accepted.
    pub trust_store: Option<Store>,
    /// Whether connecting sides must show a certificate.
    pub client_auth: ClientAuth,
    /// Java's protocol names; empty for TLSv1.2 and TLSv1.3.
    pub protocols: Vec<String>,
    /// IANA's cipher suite names, best first; empty for all.
    pub cipher_suites: Vec<String>,
}

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {cause}")]
pub struct LoadError {
    /// The key at fault, without its `ssl.` or `ssl.quorum.` prefix.
    pub setting: &'static str,
    /// What is wrong with it.
    pub cause: String,
}

impl LoadError {
    pub(crate) fn new(setting: &'static str, cause: impl ToString) -> LoadError {
        LoadError {
            setting,
            cause: cause.to_string(),
        }
    }
}

impl Settings {
    /// The listed protocols that we have. Lists often carry older ones too.
    pub(crate) fn versions(&self) -> Result<Vec<&'static SupportedProtocolVersion>, LoadError> {
        let is_listed = |name: &str| {
            self.protocols.is_empty() || self.protocols.iter().any(|listed| listed == name)
        };
        let known = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];
        let versions: Vec<_> = known
            .into_iter()
            .filter(|(name, _)| is_listed(name))
            .map(|(_, version)| version)
            .collect();
        if versions.is_empty() {
            return Err(LoadError::new(
                "enabledProtocols",
                "only TLSv1.2 and TLSv1.3 are supported",
            ));
        }
        Ok(versions)
    }

    /// The listed cipher suites that we have.
    pub(crate) fn provider(&self) -> Result<CryptoProvider, LoadError> {
        let mut provider = aws_lc_rs::default_provider();
        if self.cipher_suites.is_empty() {
            return Ok(provider);
        }
        let all = std::mem::take(&mut provider.cipher_suites);
        let find = |name: &String| all.iter().find(|suite| iana_name(suite) == *name).copied();
        provider.cipher_suites = self.cipher_suites.iter().filter_map(find).collect();
        if provider.cipher_suites.is_empty() {
            let names: Vec<_> = all.iter().map(iana_name).collect();
            return Err(LoadError::new(
                "ciphersuites",
                format!("list at least one of {}", names.join(", ")),
            ));
        }
        Ok(provider)
    }
}

fn iana_name(suite: &SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}
