//! Who leads.

use anyhow::{Result, ensure};
use zabra_harness::{Ensemble, Member, Plan, Role, wait_for};

use crate::support::*;

in_every_variant!(the_higher_id_leads_and_a_latecomer_follows);
in_both_layouts!(
    of_equal_histories_the_highest_id_leads,
    a_longer_history_beats_a_higher_id,
    observers_serve_clients_but_never_count,
);

fn the_higher_id_leads_and_a_latecomer_follows(variant: Variant) -> Result<()> {
    let mut ensemble = Ensemble::new(&variant.plan(3))?;
    ensemble[1].start()?;
    ensemble[2].start()?;
    assert_eq!(ensemble.wait_for_leader()?, 2);
    let mut client = connect(&ensemble[1])?;
    create(&mut client, "/before")?;
    let first_epoch = epoch(&ensemble[2])?;

    ensemble[3].start()?;
    assert_eq!(ensemble.wait_for_leader()?, 2);
    ensemble[3].wait_for_role(Role::Follower)?;
    create(&mut client, "/after")?;
    assert_eq!(epoch(&ensemble[2])?, first_epoch);
    assert_eq!(
        children_on(&ensemble[3], "/")?,
        ["after", "before", "zookeeper"]
    );
    assert_eq!(ensemble[3].ask("ruok")?, "imok");
    Ok(())
}

fn wait_for_counter(member: &Member, counter: u32) -> Result<()> {
    wait_for("a zxid", || {
        let zxid = member.status()?.zxid;
        ensure!(
            zxid as u32 == counter,
            "server {} is at {zxid:#x}",
            member.id()
        );
        Ok(())
    })
}

/// Five servers end at zxids 3, 4, 5, 6 and 6, and the first two are lost.
fn of_equal_histories_the_highest_id_leads(variant: Variant) -> Result<()> {
    let mut ensemble = Ensemble::new(&variant.plan(5))?;
    (3..=5).try_for_each(|id| ensemble[id].start())?;
    assert_eq!(ensemble.wait_for_leader()?, 5);
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;

    // Opening the session takes a zxid too.
    let mut client = connect(&ensemble[5])?;
    for (id, counter) in [(1, 3), (2, 4), (3, 5)] {
        while (ensemble[5].status()?.zxid as u32) < counter {
            client.set_data("/", b"committed", -1)?;
        }
        wait_for_counter(&ensemble[id], counter)?;
        ensemble[id].pause()?;
    }
    let sixth = b"logged by two of five";
    client.send(&set_request("/", sixth));
    client.flush()?;
    wait_until_logged(&ensemble[4], sixth)?;
    wait_until_logged(&ensemble[5], sixth)?;

    ensemble.ids().for_each(|id| ensemble[id].kill());
    (3..=5).try_for_each(|id| ensemble[id].start())?;
    assert_eq!(ensemble.wait_for_leader()?, 5);
    let (data, stat) = connect(&ensemble[3])?.get_data("/", false)?;
    assert_eq!((&data[..], stat.mzxid as u32), (&sixth[..], 6));
    Ok(())
}

fn a_longer_history_beats_a_higher_id(variant: Variant) -> Result<()> {
    let (mut ensemble, _) = variant.launch_three(&[])?;
    children_on(&ensemble[3], "/")?;
    ensemble[3].kill();
    create(&mut connect(&ensemble[1])?, "/missed")?;
    ensemble[1].kill();
    ensemble[2].kill();

    ensemble[3].start()?;
    ensemble[1].start()?;
    assert_eq!(ensemble.wait_for_leader()?, 1);
    assert_eq!(children_on(&ensemble[3], "/")?, ["missed", "zookeeper"]);
    Ok(())
}

fn observers_serve_clients_but_never_count(variant: Variant) -> Result<()> {
    let mut ensemble = Ensemble::launch(&Plan {
        observers: 2,
        ..variant.plan(3)
    })?;
    let [leader, first, second] = leader_and_followers(&mut ensemble)?;
    ensemble[4].wait_for_role(Role::Observer)?;
    let mut client = connect(&ensemble[4])?;
    create(&mut client, "/forwarded")?;
    assert_eq!(children_on(&ensemble[5], "/")?, ["forwarded", "zookeeper"]);

    // Three of five servers remain, but only one of three voters.
    ensemble[first].kill();
    ensemble[second].kill();
    assert_lost(create(&mut client, "/without-quorum"));

    // Two of five servers remain, and they are a quorum.
    for id in [leader, 4, 5] {
        ensemble[id].kill();
    }
    ensemble[first].start()?;
    ensemble[second].start()?;
    assert_eq!(
        children_on(&ensemble[first], "/")?,
        ["forwarded", "zookeeper"]
    );
    Ok(())
}
