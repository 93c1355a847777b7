//! Reading all that a server has logged, committed or not.

use anyhow::{bail, ensure};
use zabra_config::Config;
use zabra_service::Service;
use zabra_tree::{Snapshot, Tree};
use zabra_tuning::Host;
use zabra_types::Replay;
use zabra_zab::{Credentials, Epoch, Membership, Recovery, StateMachine, Zxid};

use super::inspector;
use crate::serve::settings::service_settings;

/// A server with no state yet, which will get no clients.
pub(crate) fn empty_recovery(config: &Config) -> anyhow::Result<Recovery<Service>> {
    // It hands out no passwords, and so needs no entropy.
    let service = Service::new(
        service_settings(config, &Host::detect(), 1, getrandom::u64()?),
        Box::new(|_| {}),
    );
    let settings = config.engine.clone();
    Ok(Recovery::new(settings, service, 0, zabra_engine::now()))
}

/// The state that a server would serve if it were elected. That includes the end of its log, where
/// writes may have been acknowledged although no commit mark says so yet.
pub(crate) struct Stored {
    recovery: Recovery<Service>,
    /// What an election would rank it by.
    pub(crate) credentials: Credentials,
    damage: Option<String>,
}

impl Stored {
    pub(crate) fn of_stopped_server(config: &Config) -> anyhow::Result<Stored> {
        let stored = Stored::read(config)?;
        match &stored.damage {
            Some(damage) => bail!("{damage}"),
            None => Ok(stored),
        }
    }

    /// Writes that overtake a reading look like damage at the place where the log had ended. Real
    /// damage stops a second reading at the same place.
    pub(crate) fn of_any_server(config: &Config) -> anyhow::Result<Stored> {
        let first = Stored::read(config)?;
        if first.damage.is_none() {
            return Ok(first);
        }
        let reached = first.credentials.last;
        drop(first);
        let second = Stored::read(config)?;
        match &second.damage {
            Some(damage) if second.credentials.last <= reached => bail!("{damage}"),
            _ => Ok(second),
        }
    }

    fn read(config: &Config) -> anyhow::Result<Stored> {
        let (inspector, mut recovery) = (inspector(config), empty_recovery(config)?);
        let epochs = inspector.epochs()?.filter(|epochs| !epochs.blank);
        let recovered = inspector.replay(&mut recovery)?;
        for record in recovered.tail {
            recovery.apply(record)?;
        }
        let credentials = Credentials {
            epoch: epochs.map_or(Epoch(0), |epochs| epochs.current),
            last: recovery.applied(),
        };
        ensure!(
            epochs.is_some() && credentials != Credentials::default(),
            "{} holds no complete state of Zabra's",
            config.storage.data_dir.display()
        );
        Ok(Stored {
            recovery,
            credentials,
            damage: recovered.damage,
        })
    }

    pub(crate) fn membership(&self) -> &Membership {
        self.recovery.membership()
    }

    pub(crate) fn snapshot(&mut self) -> Snapshot {
        self.recovery.machine_mut().snapshot()
    }

    /// Ends the sessions that are closing in steps, and returns the zxid of the resulting state.
    pub(crate) fn end_closing_sessions(&mut self) -> Zxid {
        let (last, service) = (self.credentials.last, self.recovery.machine_mut());
        last.plus(service.end_closing_sessions(last.plus(1)).into())
    }

    pub(crate) fn tree(&self) -> &Tree {
        self.recovery.machine().tree()
    }
}
