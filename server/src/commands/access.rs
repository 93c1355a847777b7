//! The options by which a command reaches servers and proves who runs it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, bail};
use clap::Args;
use zabra_auth::{Audience, Initiator, Jaas};
use zabra_client::{Client, Options, Session};
use zabra_jute::{Reply, Request};
use zabra_tls::{ClientAuth, Context, Settings, Store};

#[derive(Args)]
pub(crate) struct Servers {
    /// The servers, as `host:port[,host:port...][/chroot]`
    #[arg(
        short = 's',
        long = "server",
        value_name = "SERVERS",
        env = "ZABRA_SERVER",
        default_value = "127.0.0.1:2181"
    )]
    pub(super) connect_string: String,
    /// Speak TLS, and trust the authorities in this PEM, PKCS12 or JKS file
    #[arg(long, value_name = "FILE", env = "ZABRA_TRUST_STORE")]
    trust_store: Option<PathBuf>,
    /// The trust store's password
    #[arg(
        long,
        value_name = "PASSWORD",
        env = "ZABRA_TRUST_STORE_PASSWORD",
        hide_env_values = true
    )]
    trust_store_password: Option<String>,
    /// Show the certificate in this file, which holds its key too
    #[arg(
        long,
        value_name = "FILE",
        env = "ZABRA_KEY_STORE",
        requires = "trust_store"
    )]
    key_store: Option<PathBuf>,
    /// The key store's password
    #[arg(
        long,
        value_name = "PASSWORD",
        env = "ZABRA_KEY_STORE_PASSWORD",
        hide_env_values = true
    )]
    key_store_password: Option<String>,
}

impl Servers {
    /// The keys, if TLS is asked for.
    pub(super) fn tls(&self) -> anyhow::Result<Option<Context>> {
        let store = |path: &Option<PathBuf>, password: &Option<String>| {
            Some(Store {
                password: password.clone().unwrap_or_default(),
                ..path.clone()?.into()
            })
        };
        let settings = store(&self.trust_store, &self.trust_store_password).map(|trust| Settings {
            trust_store: Some(trust),
            key_store: store(&self.key_store, &self.key_store_password),
            client_auth: ClientAuth::None,
            ..Settings::default()
        });
        Ok(settings.map(Context::load).transpose()?)
    }

    pub(super) fn connect(&self, options: &Options) -> anyhow::Result<Client> {
        let (tls, session) = (self.tls()?, Session::default());
        Ok(Client::open(
            &self.connect_string,
            tls.as_ref(),
            &session,
            options,
        )?)
    }
}

#[derive(Args)]
pub(crate) struct Credential {
    /// A digest identity. Unlike the option, the variable does not show in process listings
    #[arg(
        long,
        value_name = "USER:PASSWORD",
        env = "ZABRA_AUTH",
        hide_env_values = true
    )]
    pub(super) auth: Option<String>,
}

#[derive(Args)]
pub(crate) struct Login {
    #[command(flatten)]
    credential: Credential,
    /// Log in by SASL DIGEST-MD5, as the `Client` section of this JAAS file says
    #[arg(long, value_name = "FILE", env = "ZABRA_JAAS")]
    jaas: Option<PathBuf>,
}

impl Login {
    pub(super) fn prove(&self, client: &mut Client) -> anyhow::Result<()> {
        if let Some(file) = &self.jaas {
            let read = || anyhow::Ok(Jaas::parse(&fs::read_to_string(file)?)?);
            log_in(client, &read().with_context(|| file.display().to_string())?)?;
        }
        if let Some(credential) = &self.credential.auth {
            client.add_auth("digest", credential.as_bytes())?;
        }
        Ok(())
    }
}

fn log_in(client: &mut Client, jaas: &Jaas) -> anyhow::Result<()> {
    let section = jaas
        .section("Client")
        .context("the JAAS file has no section Client")?;
    let initiator = Initiator::new(section, Audience::Clients)?;
    if initiator.is_kerberos() {
        bail!("this command does not speak Kerberos");
    }
    let mut ask = |ours: Vec<u8>| match client
        .call(&Request::Sasl { token: Some(&ours) })?
        .reply()?
    {
        Reply::Token(Some(theirs)) => Ok(theirs.to_vec()),
        _ => bail!("the server has no SASL, or rejects the password"),
    };
    let mut exchange = initiator.begin("");
    let challenge = ask(exchange.respond(b"")?)?;
    let proof = ask(exchange.respond(&challenge)?)?;
    Ok(exchange.finish(&proof)?)
}
