//! A throwaway certificate authority for tests and benchmarks. It writes PEM stores, which both
//! Zabra and ZooKeeper read.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
    date_time_ymd,
};

/// Issues certificates into one directory.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: PathBuf,
    name: String,
}

impl Authority {
    /// Creates an authority called `name`, and writes its trust store.
    pub fn create(directory: &Path, name: &str) -> io::Result<Authority> {
        let mut parameters = parameters(name, &[])?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = KeyPair::generate()
            .and_then(|key| CertifiedIssuer::self_signed(parameters, key))
            .map_err(io::Error::other)?;
        let authority = Authority {
            issuer,
            directory: directory.to_owned(),
            name: name.to_owned(),
        };
        fs::write(authority.trust_store(), authority.issuer.pem())?;
        Ok(authority)
    }

    /// The file that holds the authority's own certificate.
    pub fn trust_store(&self) -> PathBuf {
        self.directory.join(format!("{}.pem", self.name))
    }

    /// Writes a key store for the subject `CN=name`, valid for these host names and addresses.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> io::Result<PathBuf> {
        self.sign(name, &parameters(name, hosts)?)
    }

    /// Like [`issue`](Self::issue), but the certificate ran out long ago.
    pub fn issue_expired(&self, name: &str, hosts: &[&str]) -> io::Result<PathBuf> {
        let mut parameters = parameters(name, hosts)?;
        parameters.not_after = date_time_ymd(2001, 1, 1);
        self.sign(name, &parameters)
    }

    fn sign(&self, name: &str, parameters: &CertificateParams) -> io::Result<PathBuf> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = parameters
            .signed_by(&key, &self.issuer)
            .map_err(io::Error::other)?;
        let path = self.directory.join(format!("{}-{name}.pem", self.name));
        fs::write(&path, key.serialize_pem() + &certificate.pem())?;
        Ok(path)
    }
}

fn parameters(name: &str, hosts: &[&str]) -> io::Result<CertificateParams> {
    let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
    let mut parameters = CertificateParams::new(hosts).map_err(io::Error::other)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    Ok(parameters)
}
