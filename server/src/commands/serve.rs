//! `zabra serve`.

use std::process::ExitCode;

use clap::Args;
use tracing::{error, info, warn};
use zabra_config::Severity;

use super::configured::Configured;
use crate::{logging, process, serve};

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    configured: Configured,
    /// Stop when the parent process, which has this id, ends
    #[arg(long, hide = true)]
    parent: Option<i32>,
}

impl Serve {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(parent) = self.parent {
            process::stop_with_parent(parent)?;
        }
        self.configured.with_config(|config| {
            logging::start(&config);
            for notice in &config.notices {
                match notice.severity {
                    Severity::Note => info!("{notice}"),
                    _ => warn!("{notice}"),
                }
            }
            if let Err(cause) = process::raise_open_file_limit() {
                warn!("cannot raise the limit on open files: {cause}");
            }
            Ok(match serve::run(config) {
                Ok(()) => ExitCode::SUCCESS,
                Err(failure) => {
                    error!("{failure}");
                    failure.exit_status().into()
                }
            })
        })
    }
}
