//! Disks and memory that run out.

use std::fs;

use anyhow::{Result, bail};
use zabra_client::{Client, Error};
use zabra_harness::{Ensemble, Member};
use zabra_jute::{CreateMode, ErrorCode};

use crate::load::Load;
use crate::support::*;
use crate::volume::Volume;

static VALUE: [u8; 1 << 16] = [b'v'; 1 << 16];
const VOLUME_BYTES: u64 = 64 << 20;
const BALLAST_BYTES: usize = 40 << 20;

/// Creates nodes under `/full` until that fails. Returns how many were acknowledged, and the error.
fn fill(client: &mut Client) -> Result<(usize, Error)> {
    create(client, "/full")?;
    for count in 0..VOLUME_BYTES as usize / VALUE.len() {
        if let Err(error) = client.create(&format!("/full/{count}"), &VALUE, CreateMode::Persistent)
        {
            return Ok((count, error));
        }
    }
    bail!("nothing ran out")
}

/// Fills the member's volume, and checks that it stops cleanly. Returns the acknowledged creates.
fn fill_disk(member: &mut Member) -> Result<usize> {
    let (acknowledged, error) = fill(&mut connect(member)?)?;
    assert_lost::<()>(Err(error));
    std::assert_matches!(member.wait_for_exit()?.code(), Some(1 | 10));
    let (log, directory) = (member.log(), member.data_directory());
    let names_the_cause =
        |line: &str| line.contains("No space left") && line.contains(&*directory.to_string_lossy());
    assert!(log.lines().any(names_the_cause) && !log.contains("panicked"));
    Ok(acknowledged)
}

fn assert_serves_all(member: &Member, acknowledged: usize) -> Result<()> {
    let held = children_on(member, "/full")?.len();
    assert!(
        (acknowledged..=acknowledged + 1).contains(&held),
        "{held} of {acknowledged}"
    );
    let mut client = connect(member)?;
    for _ in 0..40 {
        client.set_data("/full", &VALUE, -1)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_full_disk_stops_a_single_server_until_space_is_freed() -> Result<()> {
    // With frequent snapshots, one of those may be what fails.
    let snapshots: &[&str] = &["zabra.snapshotLogBytes=1048576"];
    for (variant, settings) in [
        (Variant::SINGLE, &[][..]),
        (Variant::SPLIT_ON_EPOLL, snapshots),
    ] {
        let mut ensemble = Ensemble::new(&variant.plan(1).with_settings(settings))?;
        let volume = Volume::mount(&ensemble[1], VOLUME_BYTES)?;
        let ballast = volume.add_ballast(BALLAST_BYTES)?;
        ensemble[1].start()?;
        let acknowledged = fill_disk(&mut ensemble[1])?;
        fs::remove_file(ballast)?;
        ensemble[1].start()?;
        assert_serves_all(&ensemble[1], acknowledged)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_leader_with_a_full_disk_leaves_unnoticed_and_returns() -> Result<()> {
    let mut ensemble = Ensemble::new(&Variant::SPLIT.plan(3))?;
    let volumes = ensemble
        .members()
        .iter()
        .map(|member| Volume::mount(member, VOLUME_BYTES));
    let volumes = volumes.collect::<Result<Vec<_>>>()?;
    ensemble.start_all()?;
    let [leader, followers @ ..] = leader_and_followers(&mut ensemble)?;
    let ballast = volumes[leader - 1].add_ballast(BALLAST_BYTES)?;
    let mut load = Load::start(&ensemble, &followers)?;
    let acknowledged = fill_disk(&mut ensemble[leader])?;
    load.advance(200)?;
    fs::remove_file(ballast)?;
    ensemble[leader].start()?;
    assert_serves_all(&ensemble[leader], acknowledged)?;
    assert_eq!(load.finish(&ensemble)?, 0);
    Ok(())
}

#[test]
fn the_memory_ceiling_refuses_growth_and_allows_deletes() -> Result<()> {
    let ceiling = format!("zabra.memoryLimitBytes={}", 16 * VALUE.len());
    let (mut ensemble, [leader, follower, _]) = Variant::SINGLE.launch_three(&[&ceiling])?;
    let mut client = connect(&ensemble[follower])?;
    let (held, error) = fill(&mut client)?;
    assert_eq!(held, 15);
    assert_refused::<()>(Err(error), ErrorCode::QuotaExceeded);

    // The next leader refuses the same, and new sessions can still come to make room.
    ensemble[leader].kill();
    let mut client = connect(&ensemble[follower])?;
    assert_refused(
        client.set_data("/full", &VALUE, -1),
        ErrorCode::QuotaExceeded,
    );
    client.set_data("/full/0", &VALUE, -1)?;
    client.delete("/full/1", -1)?;
    client.set_data("/full", &VALUE, -1)?;
    Ok(())
}
