//! The servers under test: a connect string, or an ensemble started for the run.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use zabra_client::{Client, ConnectString, four_letter_word};
use zabra_harness::{Ensemble, Member};

use crate::systems::{Installation, System};
use crate::tls::Keys;
use crate::tracking::history::Record;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Target")]
pub(crate) struct Choice {
    /// Drive running servers: host:port,host:port/chroot
    #[arg(long, value_name = "HOSTS", conflicts_with_all = ["start", "servers", "settings", "tls"])]
    connect: Option<String>,
    /// Start an ensemble on this machine, and stop it afterwards
    #[arg(long, value_name = "SYSTEM", default_value = "zabra")]
    start: System,
    /// The system's name in the history [default: the connect string, or what was started]
    #[arg(long)]
    system: Option<String>,
    #[command(flatten)]
    installation: Installation,
}

impl Choice {
    /// The target, and the ensemble behind it if one was started.
    pub(crate) fn open(&self) -> Result<(Target, Option<Ensemble>)> {
        let Some(connect_string) = &self.connect else {
            let ensemble = Ensemble::launch(&self.installation.plan(self.start)?)?;
            let target = Target {
                tls: self.installation.client_tls(),
                ..Target::of(&ensemble)
            };
            return Ok((target, Some(ensemble)));
        };
        let ConnectString { servers, chroot } = connect_string.parse()?;
        let servers = servers
            .iter()
            .map(|server| resolve(server))
            .collect::<Result<_>>()?;
        Ok((
            Target {
                servers,
                chroot,
                processes: Vec::new(),
                tls: None,
            },
            None,
        ))
    }

    /// Names the system in a record.
    pub(crate) fn describe(&self, record: &mut Record) {
        record.system = self
            .system
            .as_deref()
            .or(self.connect.as_deref())
            .unwrap_or(self.start.name())
            .to_owned();
        if self.connect.is_none() {
            self.installation.describe(&mut record.settings);
        }
    }
}

/// The first of a server's addresses that accepts a connection.
fn resolve(server: &str) -> Result<SocketAddr> {
    let connection = zabra_client::Connection::open(server, Duration::from_secs(5));
    connection
        .and_then(|connection| connection.peer())
        .with_context(|| format!("cannot connect to {server}"))
}

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) servers: Vec<SocketAddr>,
    pub(crate) chroot: String,
    /// The servers' process ids, if the tool started them.
    pub(crate) processes: Vec<u32>,
    /// The keys of the load's connections, if they use TLS.
    pub(crate) tls: Option<Arc<Keys>>,
}

impl Target {
    pub(crate) fn of(ensemble: &Ensemble) -> Self {
        Self {
            servers: ensemble
                .members()
                .iter()
                .map(Member::client_address)
                .collect(),
            chroot: String::new(),
            processes: ensemble.members().iter().filter_map(Member::pid).collect(),
            tls: None,
        }
    }

    /// A session on any of the servers, without the chroot.
    pub(crate) fn connect(&self) -> Result<Client> {
        let servers: Vec<String> = self.servers.iter().map(SocketAddr::to_string).collect();
        Ok(Client::connect(&servers.join(","))?)
    }

    pub(crate) fn leader(&self) -> Result<SocketAddr> {
        let leads = |server: &SocketAddr| {
            let answer =
                four_letter_word(server, "srvr", Duration::from_secs(5)).unwrap_or_default();
            answer
                .lines()
                .any(|line| line == "Mode: leader" || line == "Mode: standalone")
        };
        self.servers
            .iter()
            .copied()
            .find(leads)
            .context("no server says that it leads, when asked `srvr`")
    }
}
