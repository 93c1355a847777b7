//! The layouts of larger hosts, oversubscribed, and the profile that spins.

use std::fs;

use anyhow::{Context, Result, ensure};
use zabra_harness::{Ensemble, Member, wait_for};

use crate::load::Load;
use crate::support::*;

/// The name of each thread, and the CPUs that it may run on.
fn threads(member: &Member) -> Result<Vec<(String, String)>> {
    let tasks = format!("/proc/{}/task", member.pid().context("it runs")?);
    let describe = |task: fs::DirEntry| {
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let field = |name| {
            Some(
                status
                    .lines()
                    .find_map(|line| line.strip_prefix(name))?
                    .trim()
                    .to_owned(),
            )
        };
        field("Name:").zip(field("Cpus_allowed_list:"))
    };
    Ok(fs::read_dir(tasks)?
        .flatten()
        .filter_map(describe)
        .collect())
}

fn shard_threads(member: &Member) -> Result<usize> {
    let threads = threads(member)?;
    Ok(threads
        .iter()
        .filter(|it| it.0.starts_with("shard"))
        .count())
}

/// Connections are dealt to shards in turn, so this many reach every one.
fn keeps_every_write_through_a_failover(settings: &[&str], shards: usize) -> Result<()> {
    let (mut ensemble, [leader, first, second]) = Variant::SINGLE.launch_three(settings)?;
    wait_for("every shard's thread", || {
        ensure!(shard_threads(&ensemble[first])? == shards);
        Ok(())
    })?;
    let mut load = Load::start(&ensemble, &[vec![first; shards], vec![second]].concat())?;
    ensemble[leader].kill();
    load.advance(200)?;
    ensemble[leader].start()?;
    ensemble.wait_for_leader()?;
    assert_eq!(load.finish(&ensemble)?, 0);
    Ok(())
}

#[test]
fn for_four_cpus() -> Result<()> {
    keeps_every_write_through_a_failover(&["zabra.layout=4"], 2)
}

#[test]
fn for_six_cpus() -> Result<()> {
    keeps_every_write_through_a_failover(&["zabra.layout=6"], 3)
}

#[test]
fn for_ten_cpus() -> Result<()> {
    keeps_every_write_through_a_failover(&["zabra.layout=10"], 6)
}

#[test]
fn for_sixty_four_cpus() -> Result<()> {
    keeps_every_write_through_a_failover(&["zabra.layout=64"], 32)
}

#[test]
fn busy_polling() -> Result<()> {
    keeps_every_write_through_a_failover(&["zabra.profile=busy-poll"], 0)
}

#[test]
fn no_helper_thread_inherits_the_pin_of_a_loop() -> Result<()> {
    let cpus = zabra_tuning::Host::detect().cpus;
    let [first, last] = [0, cpus.len() - 1].map(|index| cpus[index].id.to_string());
    let pollers = format!("zabra.pin.pollers={first}");
    for io in ["zabra.io=auto", "zabra.io=epoll"] {
        let settings = [io, "zabra.profile=busy-poll", &pollers];
        let mut ensemble = Ensemble::launch(&Variant::SINGLE.plan(1).with_settings(&settings))?;
        let leader = ensemble.wait_for_leader()?;
        ensemble[leader].connect()?.close()?;
        let threads = threads(&ensemble[leader])?;
        let everywhere = &threads[0].1;
        for (name, allowed) in &threads {
            let expected = match name.as_str() {
                "broadcast" => &last,
                name if name.starts_with("iou-sqp") => &first,
                _ => everywhere,
            };
            assert_eq!(allowed, expected, "{name} with {io}");
        }
    }
    Ok(())
}
