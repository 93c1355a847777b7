//! The command line.

mod check;
mod configured;
mod dev;
mod serve;

use std::process::ExitCode;

use clap::Parser;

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
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Serve(serve) => return serve.run(),
            Command::Check(configured) => return check::run(&configured),
            Command::Dev(dev) => dev.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
