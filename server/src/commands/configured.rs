//! The arguments of every command that reads a server's configuration.

use std::process::ExitCode;

use clap::Args;
use zabra_config::{Config, Severity, Sources};

/// ZooKeeper's exit status for a bad configuration.
pub(super) const BAD_CONFIGURATION: u8 = 2;

#[derive(Args)]
pub(crate) struct Configured {
    /// A system property, as ZooKeeper takes it; also read from JVMFLAGS and SERVER_JVMFLAGS
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
    /// The path of zoo.cfg, or `port dataDir [tickTime [maxClientCnxns]]`
    #[arg(value_name = "ZOO_CFG", value_hint = clap::ValueHint::FilePath)]
    arguments: Vec<String>,
}

impl Configured {
    /// Runs `work` on the configuration, or prints what is wrong with it.
    pub(super) fn with_config(
        &self,
        work: impl FnOnce(Config) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        let sources = Sources::with_environment(self.arguments.clone(), self.properties.clone());
        match Config::load(&sources) {
            Ok(config) => work(config),
            Err(error) => {
                for finding in &error.0 {
                    eprintln!("{}: {finding}", label(finding.severity));
                }
                Ok(BAD_CONFIGURATION.into())
            }
        }
    }
}

pub(super) fn label(severity: Severity) -> &'static str {
    match severity {
        Severity::Note => "note",
        Severity::Warning => "warning",
        Severity::Error => "error",
    }
}
