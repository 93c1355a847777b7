//! `zabra check`.

use std::io::{self, Write};
use std::process::ExitCode;

use zabra_config::{Config, Endpoint, membership_text};
use zabra_tuning::{Host, Layout};

use super::configured::{BAD_CONFIGURATION, Configured, label};
use crate::logging::one_line;

pub(super) fn run(configured: &Configured) -> anyhow::Result<ExitCode> {
    configured.with_config(|config| {
        for notice in &config.notices {
            eprintln!("{}: {notice}", label(notice.severity));
        }
        match Layout::plan(&Host::detect(), &config.tuning) {
            Ok(layout) => describe(&config, &layout, &mut io::stdout())?,
            Err(cause) => {
                eprintln!("error: {cause}");
                return Ok(BAD_CONFIGURATION.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn describe(config: &Config, layout: &Layout, out: &mut impl Write) -> io::Result<()> {
    let (engine, clients) = (&config.engine, &config.clients);
    let or_off =
        |address: &Option<Endpoint>| address.as_ref().map_or("off".into(), Endpoint::to_string);
    if config.standalone {
        writeln!(out, "server    standalone")?;
    } else {
        writeln!(
            out,
            "server    {} of {}",
            engine.id,
            engine.membership.members.len()
        )?;
        writeln!(
            out,
            "timers    silence {:?}, syncLimit {:?}, initLimit {:?}",
            engine.silence, engine.sync_limit, engine.init_limit
        )?;
    }
    writeln!(out, "clients   {}", or_off(&clients.address))?;
    writeln!(out, "secure    {}", or_off(&config.security.secure_address))?;
    writeln!(
        out,
        "sessions  {:?} to {:?}",
        clients.min_session_timeout, clients.max_session_timeout
    )?;
    writeln!(
        out,
        "admin     {}",
        or_off(&config.monitoring.admin_address)
    )?;
    writeln!(
        out,
        "metrics   {}",
        or_off(&config.monitoring.metrics_address)
    )?;
    writeln!(
        out,
        "data      {}",
        one_line(&config.storage.data_dir.to_string_lossy())
    )?;
    writeln!(
        out,
        "log       {}",
        one_line(&config.storage.log_dir.to_string_lossy())
    )?;
    writeln!(out, "layout    {layout}")?;
    for line in membership_text(&engine.membership)
        .lines()
        .filter(|line| !line.starts_with("version"))
    {
        writeln!(out, "member    {line}")?;
    }
    let is_membership = |name: &str| {
        ["server.", "group.", "weight."]
            .iter()
            .any(|start| name.starts_with(start))
    };
    for (name, value) in config.given.iter().filter(|(name, _)| !is_membership(name)) {
        writeln!(out, "honoured  {}", one_line(&format!("{name}={value}")))?;
    }
    Ok(())
}
