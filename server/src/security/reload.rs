//! Taking up renewed certificates without a restart.

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use zabra_config::{SecurityConfig, Tls};

/// The files are compared, not watched, which also notices a swapped link or mount.
const INTERVAL: Duration = Duration::from_secs(1);

/// Starts a thread for each port whose stores are to be reloaded.
pub(crate) fn watch_stores(config: &SecurityConfig) -> io::Result<()> {
    let ports = [&config.client_tls, &config.peer_tls, &config.admin_tls];
    for tls in ports
        .into_iter()
        .flatten()
        .filter(|tls| tls.reloads)
        .map(Arc::clone)
    {
        zabra_tuning::spawn_background("stores", move || watch(&tls))?;
    }
    Ok(())
}

fn watch(tls: &Tls) {
    let mut reported = None;
    loop {
        thread::sleep(INTERVAL);
        let outcome = tls.context.reload().map_err(|error| error.to_string());
        match &outcome {
            Ok(true) => tracing::info!("reloaded the {}* stores", tls.prefix),
            Err(error) if reported.as_ref() != Some(error) => {
                tracing::warn!("keeping the old keys: {}{error}", tls.prefix)
            }
            Ok(false) | Err(_) => {}
        }
        reported = outcome.err();
    }
}
