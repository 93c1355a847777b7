//! Loaded keys, from which sessions are made.

use std::io;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};

use crate::store::StoreFile;
use crate::trust::{self, Trust};
use crate::{LoadError, Session, Settings, Store};

const KEY_STORE: &str = "keyStore.location";
const TRUST_STORE: &str = "trustStore.location";

/// The keys and rules of one side, which can be reloaded while sessions run.
pub struct Context {
    settings: Settings,
    loaded: RwLock<Loaded>,
}

#[derive(PartialEq, Eq)]
struct Files {
    key_store: Option<StoreFile>,
    trust_store: Option<StoreFile>,
}

struct Loaded {
    files: Files,
    server: Option<Arc<ServerConfig>>,
    client: Arc<ClientConfig>,
}

impl Context {
    /// Reads the stores.
    pub fn load(settings: Settings) -> Result<Context, LoadError> {
        let loaded = RwLock::new(Loaded::new(&settings, Files::read(&settings)?)?);
        Ok(Context { settings, loaded })
    }

    /// Reads the stores again, and tells whether they had changed. New sessions use the new keys.
    /// After an error the old keys stay.
    pub fn reload(&self) -> Result<bool, LoadError> {
        let files = Files::read(&self.settings)?;
        if files == self.loaded.read().files {
            return Ok(false);
        }
        let loaded = Loaded::new(&self.settings, files)?;
        *self.loaded.write() = loaded;
        Ok(true)
    }

    /// A session for a connection that we accepted.
    pub fn accept(&self) -> io::Result<Session> {
        let config = self.loaded.read().server.clone();
        let config = config.ok_or_else(|| io::Error::other("accepting TLS needs a key store"))?;
        Ok(Session::new(
            ServerConnection::new(config)
                .map_err(io::Error::other)?
                .into(),
        ))
    }

    /// A session for a connection that we made to `host`. The handshake checks only that the
    /// certificate is trusted: call [`Session::check_host`] before sending anything.
    pub fn connect(&self, host: &str) -> io::Result<Session> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let config = Arc::clone(&self.loaded.read().client);
        Ok(Session::new(
            ClientConnection::new(config, name)
                .map_err(io::Error::other)?
                .into(),
        ))
    }
}

impl Files {
    fn read(settings: &Settings) -> Result<Files, LoadError> {
        let read = |setting, store: &Option<Store>| {
            store
                .as_ref()
                .map(StoreFile::read)
                .transpose()
                .map_err(|cause| LoadError::new(setting, cause))
        };
        Ok(Files {
            key_store: read(KEY_STORE, &settings.key_store)?,
            trust_store: read(TRUST_STORE, &settings.trust_store)?,
        })
    }
}

impl Loaded {
    /// Sessions are never resumed, so that each connection's certificate is judged afresh.
    fn new(settings: &Settings, files: Files) -> Result<Loaded, LoadError> {
        let (provider, versions) = (Arc::new(settings.provider()?), settings.versions()?);
        let trust = load_trust(files.trust_store.as_ref(), &provider, settings)
            .map_err(|cause| LoadError::new(TRUST_STORE, cause))?;
        let key = (files
            .key_store
            .as_ref()
            .map(|file| load_key(file, &provider))
            .transpose())
        .map_err(|cause| LoadError::new(KEY_STORE, cause))?;
        let mismatch = |_| {
            LoadError::new(
                "ciphersuites",
                "none of them belongs to an enabled protocol",
            )
        };

        let client = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions)
            .map_err(mismatch)?
            .dangerous()
            .with_custom_certificate_verifier(trust.clone());
        let mut client = match key.clone() {
            Some(key) => client.with_client_cert_resolver(key),
            None => client.with_no_client_auth(),
        };
        client.resumption = Resumption::disabled();

        let server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(mismatch)?;
        let server = key.map(|key| {
            let mut server = server
                .with_client_cert_verifier(trust)
                .with_cert_resolver(key);
            server.session_storage = Arc::new(NoServerSessionStorage {});
            server.send_tls13_tickets = 0;
            Arc::new(server)
        });
        Ok(Loaded {
            files,
            server,
            client: Arc::new(client),
        })
    }
}

fn load_trust(
    file: Option<&StoreFile>,
    provider: &CryptoProvider,
    settings: &Settings,
) -> Result<Arc<Trust>, String> {
    let certificates = file
        .map(StoreFile::trusted)
        .transpose()?
        .unwrap_or_default();
    let trust = Trust::new(
        certificates,
        provider.signature_verification_algorithms,
        settings.client_auth,
    );
    trust.map(Arc::new).map_err(|error| error.to_string())
}

fn load_key(file: &StoreFile, provider: &CryptoProvider) -> Result<Arc<SingleCertAndKey>, String> {
    let mut identity = file.identity()?;
    let key = (provider.key_provider.load_private_key(identity.key))
        .map_err(|_| "the key is not RSA of 2048 bits or more, ECDSA or Ed25519")?;
    let public = key.public_key().ok_or("the key has no public half")?;
    let own = (identity.chain.iter())
        .position(|der| {
            trust::parse(der)
                .is_ok_and(|certificate| certificate.public_key().raw == public.as_ref())
        })
        .ok_or("none of its certificates belongs to its private key")?;
    identity.chain[..=own].rotate_right(1);
    Ok(Arc::new(CertifiedKey::new(identity.chain, key).into()))
}
