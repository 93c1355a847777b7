//! Reading keys and certificates from files.

mod jks;
mod pem_file;
mod pkcs12;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Store;

/// Far more than every public authority takes.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// The tag that a PKCS12 file starts with.
const SEQUENCE: u8 = 0x30;

/// A private key, and the chain that starts with its certificate.
pub(crate) struct Identity {
    pub(crate) key: PrivateKeyDer<'static>,
    pub(crate) chain: Vec<CertificateDer<'static>>,
}

/// A store's bytes and password as they were at one moment.
#[derive(PartialEq, Eq)]
pub(crate) struct StoreFile {
    bytes: Vec<u8>,
    password: String,
}

impl StoreFile {
    pub(crate) fn read(store: &Store) -> Result<StoreFile, String> {
        let password = match &store.password_path {
            Some(path) => {
                let text = String::from_utf8_lossy_owned(read_file(path)?);
                text.trim_start_matches('\u{feff}')
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .to_owned()
            }
            None => store.password.clone(),
        };
        Ok(StoreFile {
            bytes: read_file(&store.path)?,
            password,
        })
    }

    /// The first key. The format goes by content, since keytool writes PKCS12 into `.jks` files.
    pub(crate) fn identity(&self) -> Result<Identity, String> {
        let identity = match self.bytes.as_slice() {
            bytes if bytes.starts_with(&jks::MAGIC) => jks::identity(bytes, &self.password),
            bytes @ [SEQUENCE, ..] => pkcs12::identity(bytes, &self.password),
            bytes => pem_file::identity(bytes, &self.password),
        }?;
        let identity = identity.filter(|identity| !identity.chain.is_empty());
        identity.ok_or_else(|| {
            "it holds no private key with a certificate, as PEM, PKCS12 or JKS".into()
        })
    }

    /// The certificates to trust. Of a key's chain that is only the first, as in Java.
    pub(crate) fn trusted(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let certificates = match self.bytes.as_slice() {
            bytes if bytes.starts_with(&jks::MAGIC) => jks::trusted(bytes, &self.password),
            bytes @ [SEQUENCE, ..] => pkcs12::trusted(bytes, &self.password),
            bytes => pem_file::certificates(bytes),
        }?;
        if certificates.is_empty() {
            return Err("it holds no certificate, as PEM, PKCS12 or JKS".into());
        }
        Ok(certificates)
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {path:?}: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{path:?} is larger than {MAX_FILE_BYTES} bytes"));
    }
    Ok(bytes)
}

fn pkcs8_key(der: &[u8]) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(der.to_vec().into())
}
