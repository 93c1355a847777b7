//! The faults, and the repair that follows them.

use std::time::Duration;

use anyhow::{Result, bail};
use zabra_harness::{Ensemble, Role};

use super::network::Network;
use crate::interrupt;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Isolate,
    /// The victim hears nobody, but is heard.
    Deafen,
    /// The victim hears all, but is not heard.
    Mute,
    /// The victim loses one peer, and both keep the others.
    CutLink,
    KillAll,
}

const FAULTS: [Fault; 7] = [
    Fault::Kill,
    Fault::Pause,
    Fault::Isolate,
    Fault::Deafen,
    Fault::Mute,
    Fault::CutLink,
    Fault::KillAll,
];

pub(super) struct Nemesis<'a> {
    network: &'a Network,
    random: fastrand::Rng,
    /// Faults are dealt from a shuffled deck, so that even a short run meets every kind.
    deck: Vec<Fault>,
}

impl<'a> Nemesis<'a> {
    pub(super) fn new(network: &'a Network, seed: u64) -> Self {
        Self {
            network,
            random: fastrand::Rng::with_seed(seed),
            deck: Vec::new(),
        }
    }

    /// Strikes twice, the second time perhaps amid the recovery from the first, then repairs.
    /// Returns what it did.
    pub(super) fn disturb(&mut self, ensemble: &mut Ensemble) -> Result<String> {
        self.wait(100..500)?;
        let first = self.strike(ensemble)?;
        self.wait(10..2500)?;
        let repaired = self.random.bool();
        if repaired {
            self.repair(ensemble)?;
            self.wait(0..500)?;
        }
        let second = self.strike(ensemble)?;
        self.wait(10..2500)?;
        self.repair(ensemble)?;
        Ok(format!(
            "{first}, {}{second}",
            if repaired { "repair, " } else { "" }
        ))
    }

    fn wait(&mut self, millis: std::ops::Range<u64>) -> Result<()> {
        interrupt::sleep(Duration::from_millis(self.random.u64(millis)))
    }

    fn strike(&mut self, ensemble: &mut Ensemble) -> Result<String> {
        if self.deck.is_empty() {
            self.deck = FAULTS.into();
            self.random.shuffle(&mut self.deck);
        }
        let fault = self.deck.pop().expect("the deck was just filled");
        let leads = |&id: &usize| {
            ensemble[id].is_active()
                && ensemble[id]
                    .status()
                    .is_ok_and(|it| it.role == Role::Leader)
        };
        let leader = ensemble.ids().find(leads);
        let anyone = self.random.usize(ensemble.ids());
        let aims_at_leader = self.random.bool();
        let victim = leader.filter(|_| aims_at_leader).unwrap_or(anyone);
        let mut others: Vec<usize> = ensemble.ids().filter(|&id| id != victim).collect();
        self.random.shuffle(&mut others);
        let (inward, outward) = (
            others.iter().map(|&id| (id, victim)),
            others.iter().map(|&id| (victim, id)),
        );
        require_alive(ensemble)?;
        match fault {
            Fault::Kill => ensemble[victim].kill(),
            Fault::Pause if ensemble[victim].is_active() => ensemble[victim].pause()?,
            Fault::Pause => return Ok(format!("nothing ({victim} is down)")),
            Fault::Isolate => self.network.cut(inward.chain(outward))?,
            Fault::Deafen => self.network.cut(inward)?,
            Fault::Mute => self.network.cut(outward)?,
            Fault::CutLink => self.network.cut(inward.take(1).chain(outward.take(1)))?,
            Fault::KillAll => {
                ensemble.ids().for_each(|id| ensemble[id].kill());
                return Ok(format!("{fault:?}"));
            }
        }
        Ok(format!(
            "{fault:?} {victim}{}",
            if leader == Some(victim) {
                " (leader)"
            } else {
                ""
            }
        ))
    }

    fn repair(&self, ensemble: &mut Ensemble) -> Result<()> {
        require_alive(ensemble)?;
        self.network.heal()?;
        for id in ensemble.ids() {
            if ensemble[id].pid().is_some() && !ensemble[id].is_active() {
                ensemble[id].resume()?;
            }
        }
        ensemble.start_all()
    }
}

/// A crash must not be hidden by the kill or restart that follows it.
fn require_alive(ensemble: &mut Ensemble) -> Result<()> {
    for id in ensemble.ids() {
        if ensemble[id].pid().is_some()
            && let Some(status) = ensemble[id].exit_status()?
        {
            bail!("server {id} stopped by itself, with {status}");
        }
    }
    Ok(())
}
