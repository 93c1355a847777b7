//! How a server that is behind, or ahead, rejoins: DIFF, SNAP, TRUNC and TRUNC+DIFF.

use anyhow::Result;
use zabra_client::Client;
use zabra_harness::{Ensemble, Role};
use zabra_jute::CreateMode;

use crate::support::*;

in_every_variant!(
    a_follower_that_missed_ten_writes_gets_a_diff,
    a_wiped_follower_gets_a_snapshot,
    an_old_leader_drops_its_tail_and_gets_a_diff,
);
in_both_layouts!(
    an_old_leader_that_missed_nothing_only_drops_its_tail,
    a_tail_is_cut_from_the_middle_of_its_epoch,
    a_tail_that_is_its_whole_epoch_is_cut,
    a_follower_behind_the_retained_log_gets_a_snapshot,
    a_batch_that_is_slow_to_arrive_is_not_silence,
);

fn miss_writes(
    ensemble: &mut Ensemble,
    [leader, follower]: [usize; 2],
    count: usize,
) -> Result<()> {
    let mut client = connect(&ensemble[leader])?;
    create_all(
        &mut client,
        (0..count).map(|index| format!("/node-{index}")),
        CreateMode::Persistent,
    )?;
    ensemble[follower].start()?;
    // No sync: the very first read must be right.
    assert_eq!(
        connect(&ensemble[follower])?.get_children("/", false)?,
        client.get_children("/", false)?
    );
    Ok(())
}

fn a_follower_that_missed_ten_writes_gets_a_diff(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, follower, _]) = variant.launch_three(&[])?;
    create(&mut connect(&ensemble[follower])?, "/seen")?;
    ensemble[follower].kill();
    miss_writes(&mut ensemble, [leader, follower], 10)?;
    assert_eq!(catch_up_modes(&ensemble[follower]), ["DIFF"]);
    Ok(())
}

fn a_wiped_follower_gets_a_snapshot(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, follower, _]) = variant.launch_three(&[])?;
    create(&mut connect(&ensemble[follower])?, "/seen")?;
    ensemble[follower].wipe()?;
    miss_writes(&mut ensemble, [leader, follower], 1000)?;
    assert_eq!(catch_up_modes(&ensemble[follower]), ["SNAP"]);

    ensemble[follower].kill();
    ensemble[follower].start()?;
    assert_eq!(children_on(&ensemble[follower], "/")?.len(), 1002);
    assert_eq!(
        catch_up_modes(&ensemble[follower]),
        ["DIFF"],
        "the snapshot was durable"
    );
    Ok(())
}

fn a_follower_behind_the_retained_log_gets_a_snapshot(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, follower, _]) =
        variant.launch_three(crate::durability::TINY_LOG)?;
    create(&mut connect(&ensemble[follower])?, "/seen")?;
    ensemble[follower].kill();
    let mut client = connect(&ensemble[leader])?;
    // Far more than the history that the leader keeps in memory.
    for _ in 0..300 {
        client.set_data("/seen", &[1; 50_000], -1)?;
    }
    miss_writes(&mut ensemble, [leader, follower], 10)?;
    assert_eq!(catch_up_modes(&ensemble[follower]), ["SNAP"]);
    Ok(())
}

/// Cuts the leader off, has it log `count` creates, and waits for the others to elect a leader.
fn strand_writes(
    ensemble: &mut Ensemble,
    leader: usize,
    mut client: Client,
    count: usize,
) -> Result<usize> {
    ensemble.links().isolate(leader);
    for index in 0..count {
        client.send(&create_request(
            &format!("/extra-{index}"),
            b"never acknowledged",
        ));
    }
    assert_lost(client.receive());
    wait_until_logged(&ensemble[leader], b"never acknowledged")?;
    let others: Vec<_> = ensemble.ids().filter(|&id| id != leader).collect();
    ensemble.wait_for_leader_among(&others)
}

/// Heals, and checks how the old leader came back and what every server holds, before and after a restart.
fn heal(ensemble: &mut Ensemble, old_leader: usize, mode: &str, children: &[&str]) -> Result<()> {
    let earlier = catch_up_modes(&ensemble[old_leader]).len();
    ensemble.links().heal();
    ensemble[old_leader].wait_for_role(Role::Follower)?;
    assert_eq!(catch_up_modes(&ensemble[old_leader])[earlier], mode);
    for member in ensemble.members() {
        assert_eq!(
            children_on(member, "/")?,
            children,
            "on server {}",
            member.id()
        );
    }
    ensemble[old_leader].kill();
    ensemble[old_leader].start()?;
    assert_eq!(children_on(&ensemble[old_leader], "/")?, children);
    Ok(())
}

fn an_old_leader_drops_its_tail_and_gets_a_diff(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, ..]) = variant.launch_three_relayed()?;
    let client = connect(&ensemble[leader])?;
    let successor = strand_writes(&mut ensemble, leader, client, 1)?;
    create(&mut connect(&ensemble[successor])?, "/after")?;
    heal(&mut ensemble, leader, "TRUNC+DIFF", &["after", "zookeeper"])
}

fn an_old_leader_that_missed_nothing_only_drops_its_tail(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, ..]) = variant.launch_three_relayed()?;
    let client = connect(&ensemble[leader])?;
    strand_writes(&mut ensemble, leader, client, 1)?;
    heal(&mut ensemble, leader, "TRUNC", &["zookeeper"])
}

fn a_tail_is_cut_from_the_middle_of_its_epoch(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, lagging, _]) = variant.launch_three_relayed()?;
    let mut client = connect(&ensemble[leader])?;
    children_on(&ensemble[lagging], "/")?;
    ensemble.links().cut(leader, lagging);
    create(&mut client, "/kept")?;
    let successor = strand_writes(&mut ensemble, leader, client, 5)?;
    assert_ne!(successor, lagging);
    create(&mut connect(&ensemble[lagging])?, "/after")?;
    heal(
        &mut ensemble,
        leader,
        "TRUNC+DIFF",
        &["after", "kept", "zookeeper"],
    )
}

fn a_tail_that_is_its_whole_epoch_is_cut(variant: Variant) -> Result<()> {
    let (mut ensemble, [first_leader, ..]) = variant.launch_three_relayed()?;
    // Sessions opened now let the next leader take a write as the first entry of its epoch.
    let mut clients = ensemble
        .members()
        .iter()
        .map(connect)
        .collect::<Result<Vec<_>, _>>()?;
    ensemble[first_leader].kill();
    let leader = ensemble.wait_for_leader()?;
    ensemble[first_leader].start()?;
    assert_eq!(ensemble.wait_for_leader()?, leader);
    let successor = strand_writes(&mut ensemble, leader, clients.remove(leader - 1), 3)?;
    create(&mut connect(&ensemble[successor])?, "/after")?;
    heal(&mut ensemble, leader, "TRUNC+DIFF", &["after", "zookeeper"])
}

fn a_batch_that_is_slow_to_arrive_is_not_silence(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, follower, _]) = variant.launch_three_relayed()?;
    let mut client = connect(&ensemble[leader])?;
    create(&mut client, "/large")?;
    children_on(&ensemble[follower], "/")?;
    ensemble[follower].kill();
    client.set_data("/large", &vec![7; 1_000_000], -1)?;

    ensemble.links().throttle(400_000);
    ensemble[follower].start()?;
    ensemble[follower].wait_for_role(Role::Follower)?;
    assert_eq!(
        connect(&ensemble[follower])?
            .get_data("/large", false)?
            .0
            .len(),
        1_000_000
    );
    Ok(())
}
