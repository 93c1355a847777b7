//! `zabra status`: the ensemble at a glance. It needs only `srvr`, so ZooKeeper answers it too.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use zabra_client::{Client, ConnectString, Connection, Options};
use zabra_config::{Endpoint, parse_member};
use zabra_zab::{ServerId, Zxid};

use super::access::Servers;
use crate::logging::one_line;
use crate::monitor::entries_behind;

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    servers: Servers,
}

/// What one server says of itself.
struct Standing {
    mode: String,
    zxid: Zxid,
    nodes: u64,
    connections: u64,
}

impl Status {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut servers = self
            .servers
            .connect_string
            .parse::<ConnectString>()?
            .servers;
        let tls = self.servers.tls()?;
        // The membership names no secure ports.
        if let ([only], None) = (&servers[..], &tls) {
            servers = members_known_to(only).unwrap_or(servers);
        }
        let standings: Vec<_> = thread::scope(|scope| {
            let asking: Vec<_> = servers
                .iter()
                .map(|server| scope.spawn(|| ask(server, tls.as_ref())))
                .collect();
            asking
                .into_iter()
                .map(|thread| thread.join().expect("a panic aborts"))
                .collect()
        });
        let head = standings
            .iter()
            .flatten()
            .map(|standing| standing.zxid)
            .max()
            .unwrap_or_default();
        let width = servers.iter().map(String::len).max().unwrap_or(0);
        let out = &mut io::stdout();
        writeln!(
            out,
            "{:width$}  {:10}  {:>14}  {:>8}  {:>10}  CONNECTIONS",
            "SERVER", "ROLE", "ZXID", "LAG", "ZNODES"
        )?;
        for (server, standing) in servers.iter().zip(&standings) {
            match standing {
                Ok(Standing {
                    mode,
                    zxid,
                    nodes,
                    connections,
                }) => {
                    let lag = entries_behind(*zxid, head);
                    writeln!(
                        out,
                        "{server:width$}  {mode:10}  {:>#14x}  {lag:>8}  {nodes:>10}  {connections:>11}",
                        zxid.0
                    )?;
                }
                Err(cause) => writeln!(out, "{server:width$}  {cause:#}")?,
            }
        }
        let serving = standings
            .iter()
            .flatten()
            .filter(|standing| standing.mode != "read-only")
            .count();
        ensure!(
            serving == servers.len(),
            "{serving} of {} servers are serving",
            servers.len()
        );
        Ok(())
    }
}

/// The client addresses in `/zookeeper/config`, if it gives one for every member.
fn members_known_to(server: &str) -> Option<Vec<String>> {
    let options = Options {
        connect_timeout: Duration::ZERO,
        reply_timeout: PATIENCE,
        ..Options::default()
    };
    let mut client = Client::connect_with(server, &options).ok()?;
    let config = client.get_data("/zookeeper/config", false);
    client.close().ok()?;
    let text = String::from_utf8(config.ok()?.0).ok()?;
    let client_address = |line: &str| {
        let (id, value) = line.split_once('=')?;
        let member = parse_member(ServerId(id.parse().ok()?), value).ok()?;
        let mut address: Endpoint = member.client_address?.parse().ok()?;
        if address.is_wildcard() {
            address.host = member.quorum_addresses[0].parse::<Endpoint>().ok()?.host;
        }
        Some(address.to_string())
    };
    let lines = text.lines().filter_map(|line| line.strip_prefix("server."));
    lines
        .map(client_address)
        .collect::<Option<Vec<_>>>()
        .filter(|members| !members.is_empty())
}

fn ask(server: &str, tls: Option<&zabra_tls::Context>) -> anyhow::Result<Standing> {
    let answer = Connection::open_with(server, tls, PATIENCE)
        .and_then(|it| it.ask("srvr", PATIENCE))
        .context("unreachable")?;
    let field = |name: &str| {
        answer
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .context("not serving")
    };
    Ok(Standing {
        mode: one_line(field("Mode: ")?),
        zxid: Zxid(u64::from_str_radix(field("Zxid: 0x")?, 16)?),
        nodes: field("Node count: ")?.parse()?,
        connections: field("Connections: ")?.parse()?,
    })
}
