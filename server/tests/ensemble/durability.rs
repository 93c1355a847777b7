//! Acknowledged writes survive kills, snapshots and purges.

use anyhow::{Result, ensure};
use zabra_harness::{Ensemble, wait_for};
use zabra_jute::CreateMode;

use crate::load::Load;
use crate::support::*;

/// Settings under which snapshots and purges happen all the time.
pub(crate) const TINY_LOG: &[&str] = &[
    "zabra.segmentBytes=65536",
    "zabra.snapshotLogBytes=65536",
    "zabra.logRetainBytes=0",
];

in_every_variant!(killing_one_two_or_all_servers_loses_no_write);
in_both_layouts!(
    killing_a_standalone_server_loses_no_write,
    snapshots_and_purges_under_load_lose_nothing
);

fn crash_and_restart(ensemble: &mut Ensemble, victims: &[usize]) -> Result<()> {
    // Freezing them first makes the deaths simultaneous.
    victims.iter().try_for_each(|&id| ensemble[id].pause())?;
    victims.iter().for_each(|&id| ensemble[id].kill());
    ensemble.start_all()?;
    ensemble.wait_for_leader().map(drop)
}

fn killing_one_two_or_all_servers_loses_no_write(variant: Variant) -> Result<()> {
    let (mut ensemble, _) = variant.launch_three(&[])?;
    let mut load = Load::start(&ensemble, &[1, 2, 3])?;
    // Positions among the leader and its two followers.
    for victims in [1..2, 0..1, 0..2, 1..3, 0..3, 0..3] {
        let roles = leader_and_followers(&mut ensemble)?;
        crash_and_restart(&mut ensemble, &roles[victims])?;
        load.advance(200)?;
    }
    assert!(
        load.finish(&ensemble)? >= 12,
        "each kill disconnects that server's writer"
    );
    Ok(())
}

fn killing_a_standalone_server_loses_no_write(variant: Variant) -> Result<()> {
    let mut ensemble = Ensemble::launch(&variant.plan(1))?;
    let mut load = Load::start(&ensemble, &[1, 1])?;
    for _ in 0..3 {
        crash_and_restart(&mut ensemble, &[1])?;
        load.advance(200)?;
    }
    assert_eq!(load.finish(&ensemble)?, 6);
    Ok(())
}

fn snapshots_and_purges_under_load_lose_nothing(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, ..]) = variant.launch_three(TINY_LOG)?;
    let mut client = connect(&ensemble[leader])?;
    create_all(
        &mut client,
        (0..200).map(|index| format!("/early-{index}")),
        CreateMode::Ephemeral,
    )?;
    let early = client.get_data("/early-7", false)?;
    let mut load = Load::start(&ensemble, &[1, 2, 3])?;

    for member in ensemble.members() {
        for kind in ["snapshot-", "log-"] {
            let files = || files_named(&member.data_directory(), kind);
            let oldest = wait_for("a first file", || {
                Ok(anyhow::Context::context(files()?.first(), kind)?.clone())
            })?;
            wait_for("a purge", || {
                ensure!(
                    !files()?.contains(&oldest),
                    "{} is still there",
                    oldest.display()
                );
                Ok(())
            })?;
        }
    }
    for _ in 0..3 {
        crash_and_restart(&mut ensemble, &[1, 2, 3])?;
        load.advance(1000)?;
    }
    load.finish(&ensemble)?;

    // The log that made these nodes and their session is long gone.
    for member in ensemble.members() {
        client = resume(member.client_address(), client.session())?;
        assert_eq!(client.get_data("/early-7", false)?, early);
        assert_eq!(client.get_children("/", false)?.len(), 204);
    }
    client.close()?;
    assert_eq!(children_on(&ensemble[leader], "/")?.len(), 4);
    Ok(())
}
