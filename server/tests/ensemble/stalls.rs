//! Slow disks and scarce processors cause no election, with the default failure detection.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, process, thread};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use zabra_harness::{Ensemble, Process};

use crate::load::Load;
use crate::support::*;
use crate::volume::Volume;

const STALL: Duration = Duration::from_secs(2);
const VARIANTS: [Variant; 2] = [Variant::SINGLE, Variant::SPLIT_ON_EPOLL];

/// Tests that load the machine take turns, so that each hardship is of a known size.
pub(crate) static TURN: Mutex<()> = Mutex::new(());

fn three_with_default_detection(variant: Variant) -> Result<Ensemble> {
    let mut plan = variant.plan(3);
    plan.settings
        .retain(|line| !line.starts_with("zabra.silenceMs"));
    Ensemble::new(&plan)
}

/// Runs `hardship`, which is given the leader and the followers, while every server has a writer.
fn assert_unnoticed(
    ensemble: &mut Ensemble,
    hardship: impl FnOnce(&Ensemble, &mut Load, [usize; 3]) -> Result<()>,
) -> Result<()> {
    ensemble.start_all()?;
    let roles = leader_and_followers(ensemble)?;
    let ensemble = &*ensemble;
    let mut load = Load::start(ensemble, &roles)?;
    let joins = || {
        ensemble
            .members()
            .iter()
            .map(catch_up_modes)
            .collect::<Vec<_>>()
    };
    let before = (epoch(&ensemble[roles[0]])?, joins());
    hardship(ensemble, &mut load, roles)?;
    assert_eq!(load.finish(ensemble)?, 0, "clients were disconnected");
    assert_eq!((epoch(&ensemble[roles[0]])?, joins()), before);
    Ok(())
}

fn start_hog() -> Result<Process> {
    let mut command = Command::new("sh");
    command.args(["-c", "while :; do :; done"]);
    Process::spawn(command)
}

#[test]
#[ignore = "needs root and loop devices"]
fn flush_stalls_on_one_or_all_servers_go_unnoticed() -> Result<()> {
    let _turn = TURN.lock();
    for variant in VARIANTS {
        let mut ensemble = three_with_default_detection(variant)?;
        let volumes = ensemble
            .members()
            .iter()
            .map(|member| Volume::mount(member, 128 << 20));
        let volumes = volumes.collect::<Result<Vec<_>>>()?;
        assert_unnoticed(&mut ensemble, |ensemble, load, roles| {
            for stalled in [&roles[1..2], &roles[..1], &roles] {
                stalled.iter().try_for_each(|id| volumes[id - 1].freeze())?;
                let [early, late] = [(); 2].map(|()| {
                    thread::sleep(STALL / 2);
                    ensemble[roles[2]].status()
                });
                // Writes go on exactly if a majority can flush.
                assert_eq!(late?.zxid > early?.zxid, stalled.len() == 1, "{stalled:?}");
                stalled.iter().try_for_each(|id| volumes[id - 1].thaw())?;
                load.advance(200)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs every core for itself"]
fn cpu_hogs_go_unnoticed() -> Result<()> {
    let _turn = TURN.lock();
    let count = 8 * thread::available_parallelism()?.get().min(16);
    for variant in VARIANTS {
        assert_unnoticed(&mut three_with_default_detection(variant)?, |_, load, _| {
            let _hogs = (0..count)
                .map(|_| start_hog())
                .collect::<Result<Vec<_>>>()?;
            thread::sleep(2 * STALL);
            load.advance(200)
        })?;
    }
    Ok(())
}

/// A control group whose processes share a tenth of a core. Drop it after they have ended.
struct Throttle(PathBuf);

impl Throttle {
    fn new(id: usize) -> Result<Throttle> {
        let (hierarchy, file, quota) = match Path::new("/sys/fs/cgroup/cpu").exists() {
            true => ("/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "10000"),
            false => ("/sys/fs/cgroup", "cpu.max", "10000 100000"),
        };
        let group = Path::new(hierarchy).join(format!("zabra-test-{}-{id}", process::id()));
        fs::create_dir(&group).with_context(|| format!("cannot make {}", group.display()))?;
        let throttle = Throttle(group);
        fs::write(throttle.0.join(file), quota)?;
        Ok(throttle)
    }

    fn add(&self, pid: u32) -> Result<()> {
        Ok(fs::write(self.0.join("cgroup.procs"), pid.to_string())?)
    }

    fn throttled_periods(&self) -> Result<u32> {
        let figures = fs::read_to_string(self.0.join("cpu.stat"))?;
        let count = figures
            .lines()
            .find_map(|line| line.strip_prefix("nr_throttled "));
        Ok(count
            .context("the kernel does not count throttling")?
            .parse()?)
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}

#[test]
#[ignore = "needs root and the cpu controller of cgroups"]
fn throttling_of_the_leader_and_then_of_all_goes_unnoticed() -> Result<()> {
    let _turn = TURN.lock();
    for variant in VARIANTS {
        let throttles = (1..=3).map(Throttle::new).collect::<Result<Vec<_>>>()?;
        let mut ensemble = three_with_default_detection(variant)?;
        assert_unnoticed(&mut ensemble, |ensemble, load, roles| {
            // A hog beside each server spends the quota early in every period.
            let mut hogs = Vec::new();
            for (throttle, id) in throttles.iter().zip(roles) {
                let hog = start_hog()?;
                throttle.add(hog.id())?;
                throttle.add(ensemble[id].pid().context("it has stopped")?)?;
                hogs.push(hog);
                thread::sleep(STALL);
                load.advance(100)?;
                assert!(throttle.throttled_periods()? >= 5);
            }
            Ok(())
        })?;
    }
    Ok(())
}
