//! The commands that act on a server through its admin port.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::Value;
use zabra_config::Endpoint;

use super::access::Credential;
use crate::logging::one_line;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_RESPONSE_BYTES: u64 = 64 << 10;

#[derive(Subcommand)]
pub(crate) enum ControlCommand {
    /// Have the leader hand over to a follower; clients stay connected
    TransferLeadership {
        /// The follower's id. By default, the one that is furthest on
        #[arg(long, value_name = "ID")]
        to: Option<u64>,
        #[command(flatten)]
        admin: AdminPort,
    },
    /// Let a blank server vote without hearing every voter; writes that only the missing ones hold are lost
    OverrideBlankWait(AdminPort),
}

#[derive(Args)]
pub(crate) struct AdminPort {
    /// The server's admin port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    admin: Endpoint,
    /// The server's admin.commandURL
    #[arg(long, value_name = "PATH", default_value = "/commands")]
    command_url: String,
    #[command(flatten)]
    credential: Credential,
}

impl ControlCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self {
            ControlCommand::TransferLeadership { to, admin } => {
                let query = to.map_or(String::new(), |id| format!("?to={id}"));
                let fields = admin.post(&format!("transfer_leadership{query}"))?;
                println!("server {} leads", fields["leader_id"]);
            }
            ControlCommand::OverrideBlankWait(admin) => {
                admin.post("override_blank_wait")?;
                println!("the server no longer waits for the missing voters");
            }
        }
        Ok(())
    }
}

impl AdminPort {
    fn post(&self, command: &str) -> anyhow::Result<Value> {
        let address = &self.admin;
        let mut lines = vec![
            format!(
                "POST {}/{command} HTTP/1.1",
                self.command_url.trim_end_matches('/')
            ),
            format!("Host: {address}"),
            "Content-Length: 0".into(),
            "Connection: close".into(),
        ];
        lines.extend(
            self.credential
                .auth
                .iter()
                .map(|auth| format!("Authorization: digest {auth}")),
        );
        ensure!(
            !lines.concat().contains(char::is_control),
            "an option holds a control character"
        );
        let exchange = || {
            let mut stream = TcpStream::connect((address.host.as_str(), address.port))?;
            stream.set_read_timeout(Some(PATIENCE))?;
            stream.write_all((lines.join("\r\n") + "\r\n\r\n").as_bytes())?;
            let mut response = String::new();
            stream
                .take(MAX_RESPONSE_BYTES)
                .read_to_string(&mut response)
                .map(|_| response)
        };
        let response =
            exchange().with_context(|| format!("no answer from the admin port {address}"))?;
        let fields = response
            .split_once("\r\n\r\n")
            .and_then(|(_, body)| serde_json::from_str(body).ok());
        let fields: Value = (fields.filter(|fields: &Value| fields["command"].is_string()))
            .with_context(|| {
                format!(
                    "{address}{} does not serve admin commands",
                    self.command_url
                )
            })?;
        match fields["error"].as_str() {
            Some(error) => bail!(one_line(error)),
            None => Ok(fields),
        }
    }
}
