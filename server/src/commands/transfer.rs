//! The commands that move a whole state: backup, restore, import and export.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use zabra_config::Config;
use zabra_zab::{Membership, ServerId};

use super::configured::Configured;
use crate::data::{self, Stored, backup, describe, import};
use crate::logging::one_line;

#[derive(Subcommand)]
pub(crate) enum TransferCommand {
    /// Copy the state from a running or stopped server's directories into a new private file
    Backup {
        /// The file to write
        #[arg(long, value_name = "FILE")]
        to: PathBuf,
        #[command(flatten)]
        configured: Configured,
    },
    /// Prepare a server's empty directories from a backup, as part of a new ensemble
    Restore {
        /// The backup
        #[arg(long, value_name = "FILE")]
        from: PathBuf,
        /// An epoch above any that clients have seen. By default, the backup's plus 65536
        #[arg(long)]
        epoch: Option<u32>,
        #[command(flatten)]
        configured: Configured,
    },
    /// Rehearse the import of ZooKeeper's files that `serve` makes at its first start
    Import {
        /// Change nothing. ZooKeeper may be running
        #[arg(long, required = true)]
        check: bool,
        #[command(flatten)]
        configured: Configured,
    },
    /// Write a dataDir for ZooKeeper from the most complete of a quorum of stopped servers
    Export(Export),
}

#[derive(Args)]
pub(crate) struct Export {
    /// Where to put `version-2`, of which every ZooKeeper server needs a copy
    #[arg(long, value_name = "DIRECTORY")]
    to: PathBuf,
    /// A copy of another stopped voter's directories, with its myid
    #[arg(long = "peer", value_name = "DATA_DIR[,LOG_DIR]")]
    peers: Vec<String>,
    /// Go on although the servers are no quorum; acknowledged writes may be missing
    #[arg(long)]
    without_quorum: bool,
    #[command(flatten)]
    configured: Configured,
}

impl TransferCommand {
    pub(super) fn run(&self) -> anyhow::Result<ExitCode> {
        let (TransferCommand::Backup { configured, .. }
        | TransferCommand::Restore { configured, .. }
        | TransferCommand::Import { configured, .. }
        | TransferCommand::Export(Export { configured, .. })) = self;
        configured.with_config(|config| {
            let outcome = match self {
                TransferCommand::Backup { to, .. } => back_up(&config, to)?,
                TransferCommand::Restore { from, epoch, .. } => {
                    format!("restored {}", backup::restore(&config, from, *epoch)?)
                }
                TransferCommand::Import { .. } => rehearse(&config)?,
                TransferCommand::Export(export) => export.run(&config)?,
            };
            println!("{outcome}");
            Ok(ExitCode::SUCCESS)
        })
    }
}

fn back_up(config: &Config, file: &Path) -> anyhow::Result<String> {
    ensure!(!file.exists(), "{} exists already", file.display());
    let mut stored = Stored::of_any_server(config)?;
    let (snapshot, tree, zxid) = (stored.snapshot(), stored.tree(), stored.credentials.last);
    backup::write(snapshot, zxid, file)
        .with_context(|| format!("cannot write {}", file.display()))?;
    let epoch = stored.credentials.epoch;
    Ok(format!("saved {}, in epoch {epoch}", describe(tree, zxid)))
}

fn rehearse(config: &Config) -> anyhow::Result<String> {
    let source = import::source(config)?;
    ensure!(
        source.has_files()?,
        "{} holds none of ZooKeeper's data",
        config.storage.data_dir.display()
    );
    let imported = import::read(config, &source, &mut |step| eprintln!("{step}"))?;
    for warning in &imported.warnings {
        eprintln!("warning: {}", one_line(warning));
    }
    Ok(format!("would import {}", import::summary(&imported)))
}

impl Export {
    fn run(&self, config: &Config) -> anyhow::Result<String> {
        let mut servers = vec![config.clone()];
        for peer in &self.peers {
            servers.push(peer_config(config, peer)?);
        }
        self.check_quorum(&servers, &config.engine.membership)?;
        let locks = servers.iter().map(data::open_store);
        let _locks = locks.collect::<Result<Vec<_>, _>>()?;
        let mut best: Option<Stored> = None;
        for server in &servers {
            let stored = Stored::of_stopped_server(server)?;
            let (id, rank) = (server.engine.id, stored.credentials);
            eprintln!("server {id}: epoch {}, zxid {}", rank.epoch, rank.last);
            if best.as_ref().is_none_or(|best| rank > best.credentials) {
                best = Some(stored);
            }
        }
        let mut best = best.expect("this server is among them");
        // This server's files may be older than the last change of membership.
        self.check_quorum(&servers, best.membership())?;
        // ZooKeeper would let a client resume such a session, with some of its znodes missing.
        let zxid = best.end_closing_sessions();
        let tree = best.tree();
        let file = zabra_migrate::export(tree, zxid, &self.to)?;
        let state = describe(tree, zxid);
        Ok(format!("exported {state} to {}", file.display()))
    }

    fn check_quorum(&self, servers: &[Config], membership: &Membership) -> anyhow::Result<()> {
        let is_given = |id| servers.iter().any(|server| server.engine.id == id);
        ensure!(
            self.without_quorum || membership.is_quorum(is_given),
            "these servers are no quorum, so another may hold acknowledged writes that they lack; \
             name copies of more voters' directories with --peer"
        );
        Ok(())
    }
}

/// This server's settings, with another's directories and id.
fn peer_config(config: &Config, directories: &str) -> anyhow::Result<Config> {
    let (data_dir, log_dir) = (directories.split_once(',')).unwrap_or((directories, directories));
    let mut peer = config.clone();
    (peer.storage.data_dir, peer.storage.log_dir) = (data_dir.into(), log_dir.into());
    peer.storage.create_directories = false;
    let myid = peer.storage.data_dir.join("myid");
    let read_id = || {
        let text = fs::read_to_string(&myid)?;
        anyhow::Ok(text.trim_start_matches('\u{feff}').trim().parse()?)
    };
    peer.engine.id = ServerId(read_id().with_context(|| format!("{}", myid.display()))?);
    Ok(peer)
}
