//! Certificates, JAAS files and servers that use them.

use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use zabra_certificates::Authority;
use zabra_client::Client;
use zabra_harness::{Ensemble, Member, Plan, Program, wait_for};
use zabra_jute::{Reply, Request};
use zabra_tls::{Context, Settings};

pub(crate) const DIGEST_MODULE: &str =
    "org.apache.zookeeper.server.auth.DigestLoginModule required";
pub(crate) const JAAS_KEY: &str = "java.security.auth.login.config";
const SECURE_PORT: u16 = 12281;

pub(crate) struct Site {
    directory: TempDir,
    pub(crate) authority: Authority,
}

impl Site {
    pub(crate) fn new() -> Result<Site> {
        let directory = TempDir::new()?;
        Ok(Site {
            authority: Authority::create(directory.path(), "home")?,
            directory,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// A key store from an authority that nobody here trusts.
    pub(crate) fn foreign_keys(&self, hosts: &[&str]) -> Result<PathBuf> {
        Ok(Authority::create(self.path(), "foreign")?.issue("guest", hosts)?)
    }

    /// The settings under `prefix` for these keys and our authority.
    pub(crate) fn stores(&self, prefix: &str, keys: &Path) -> String {
        let trust = self.authority.trust_store();
        format!(
            "{prefix}.keyStore.location={}\n{prefix}.trustStore.location={}",
            keys.display(),
            trust.display()
        )
    }

    pub(crate) fn client(&self, keys: Option<PathBuf>) -> Result<Context> {
        let trust_store = Some(self.authority.trust_store().into());
        Ok(Context::load(Settings {
            key_store: keys.map(Into::into),
            trust_store,
            ..Settings::default()
        })?)
    }

    pub(crate) fn client_named(&self, name: &str) -> Result<Context> {
        self.client(Some(self.authority.issue(name, &[])?))
    }

    /// A running server with a secure port.
    pub(crate) fn tls_server(&self, settings: &str) -> Result<Ensemble> {
        launch(1, |member| {
            let address = secure_address(member);
            let stores = self.stores(
                "ssl",
                &self
                    .authority
                    .issue("server", &[&address.ip().to_string()])?,
            );
            Ok(format!(
                "secureClientPortAddress={}\nsecureClientPort={}\n{stores}\n{settings}",
                address.ip(),
                address.port()
            ))
        })
    }

    /// A running server whose SASL section is this.
    pub(crate) fn sasl_server(&self, section: &str, settings: &str) -> Result<Ensemble> {
        let jaas = self.write("server.jaas", &format!("Server {{ {section}; }};"))?;
        let provider = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
        launch(1, |_| {
            Ok(format!(
                "{JAAS_KEY}={}\n{provider}\n{settings}",
                jaas.display()
            ))
        })
    }
}

pub(crate) fn secure_address(member: &Member) -> SocketAddr {
    SocketAddr::new(member.client_address().ip(), SECURE_PORT)
}

/// Servers that have not been started, each with further lines in its zoo.cfg.
pub(crate) fn configure(
    voters: usize,
    settings: impl Fn(&Member) -> Result<String>,
) -> Result<Ensemble> {
    let ensemble = Ensemble::new(&Plan::new(
        Program::Zabra(env!("CARGO_BIN_EXE_zabra").into()),
        voters,
    ))?;
    for member in ensemble.members() {
        add_settings(member, &settings(member)?)?;
    }
    Ok(ensemble)
}

pub(crate) fn add_settings(member: &Member, lines: &str) -> Result<()> {
    Ok(writeln!(
        fs::File::options()
            .append(true)
            .open(member.config_path())?,
        "{lines}"
    )?)
}

pub(crate) fn launch(
    voters: usize,
    settings: impl Fn(&Member) -> Result<String>,
) -> Result<Ensemble> {
    let mut ensemble = configure(voters, settings)?;
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;
    Ok(ensemble)
}

/// Repeats `attempt` until the member has logged `text`, since refusals are logged only now and then.
pub(crate) fn provoke_log(member: &Member, text: &str, mut attempt: impl FnMut()) -> Result<()> {
    wait_for(&format!("{text:?} in the log"), || {
        attempt();
        ensure!(member.log().contains(text));
        Ok(())
    })
}

/// The identities besides the address, as `scheme:id`.
pub(crate) fn identities(client: &mut Client) -> Result<Vec<String>> {
    let response = client.call(&Request::WhoAmI)?;
    let Reply::Identities(ids) = response.reply()? else {
        unreachable!("the reply to whoAmI")
    };
    let text =
        |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    Ok(ids
        .iter()
        .skip(1)
        .map(|id| format!("{}:{}", text(id.scheme), text(id.id)))
        .collect())
}
