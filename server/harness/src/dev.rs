//! `zabra dev`, run as a user would run it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;

use crate::{Process, wait_for};

/// A running `zabra dev`. Its servers end with it.
#[derive(Debug)]
pub struct Dev {
    /// The `zabra dev` process itself.
    pub process: Process,
    /// The connect string that it printed.
    pub connect_string: String,
    /// The process ids of its servers, in the same order.
    pub server_pids: Vec<i32>,
    /// The directory that it was given for temporary files.
    pub scratch: TempDir,
}

impl Dev {
    /// Starts `binary dev` on free ports and waits for its connect string.
    pub fn launch(binary: &Path) -> Result<Self> {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(21000..32000)).take(100);
        let port = candidates
            .find(|&first| (first..first + 3).all(is_free))
            .context("no ports are free")?;

        let scratch = TempDir::new()?;
        let output = tempfile::NamedTempFile::new()?;
        let mut command = Command::new(binary);
        command
            .args(["dev", "--port", &port.to_string()])
            .env("TMPDIR", scratch.path());
        let log = File::options().append(true).open(&output)?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut process = Process::spawn(command)?;

        let expected = [0, 1, 2]
            .map(|offset| format!("127.0.0.1:{}", port + offset))
            .join(",");
        wait_for("the connect string", || {
            let printed = fs::read_to_string(&output)?;
            match process.exit_status()? {
                Some(status) => Ok(Err(anyhow!("zabra dev ended with {status}:\n{printed}"))),
                None if printed.contains(&expected) => Ok(Ok(())),
                None => Err(anyhow!("it printed:\n{printed}")),
            }
        })??;
        let printed = fs::read_to_string(&output)?;
        let pid = |line: &str| line.split_once(": pid ")?.1.split(',').next()?.parse().ok();
        Ok(Self {
            server_pids: printed.lines().filter_map(pid).collect(),
            process,
            connect_string: expected,
            scratch,
        })
    }
}
