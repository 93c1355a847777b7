//! The command line.

mod access;
mod check;
mod configured;
mod control;
mod dev;
mod doctor;
mod entries;
mod inspect;
mod serve;
mod status;
mod transfer;
mod znodes;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A drop-in replacement for the Apache ZooKeeper server.
#[derive(Parser)]
#[command(name = "zabra", version)]
pub(crate) enum Command {
    /// Run one server; with no file, standalone on 127.0.0.1:2181
    Serve(serve::Serve),
    /// Run a three-server ensemble on loopback until Ctrl-C
    Dev(dev::Dev),
    /// Say what would be made of a configuration, without starting
    Check(configured::Configured),
    /// Show what the host offers, time its disk, and say what to change
    Doctor(configured::Configured),
    /// Show each server's role, zxid and lag
    Status(status::Status),
    /// Work on znodes
    #[command(flatten)]
    Znode(znodes::ZnodeCommand),
    /// Verify a server's snapshots and log, and print what they hold
    Inspect(inspect::Inspect),
    /// Move a whole state
    #[command(flatten)]
    Transfer(transfer::TransferCommand),
    /// Act on a server through its admin port
    #[command(flatten)]
    Control(control::ControlCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Serve(serve) => return serve.run(),
            Command::Check(configured) => return check::run(&configured),
            Command::Doctor(configured) => return doctor::run(&configured),
            Command::Transfer(command) => return command.run(),
            Command::Dev(dev) => dev.run()?,
            Command::Status(status) => status.run()?,
            Command::Znode(command) => command.run()?,
            Command::Inspect(inspect) => inspect.run()?,
            Command::Control(command) => command.run()?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Command::command(), "zabra", &mut script);
                io::stdout().write_all(&script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
