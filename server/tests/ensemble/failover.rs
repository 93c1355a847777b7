//! Clients of the other servers do not notice a change of leader.

use anyhow::Result;
use zabra_harness::{Ensemble, PATIENCE, Signal};
use zabra_jute::{CreateMode, EventType};

use crate::load::Load;
use crate::support::*;

in_every_variant!(a_killed_leader_goes_unnoticed);
in_both_layouts!(
    a_frozen_leader_goes_unnoticed,
    a_leader_that_is_cut_off_goes_unnoticed,
    a_rolling_restart_goes_unnoticed,
    watches_and_ephemerals_outlive_the_leader,
    the_zxid_rolls_over_unnoticed,
);

fn a_killed_leader_goes_unnoticed(variant: Variant) -> Result<()> {
    let (mut ensemble, _) = variant.launch_three(&[])?;
    for _ in 0..3 {
        let [leader, followers @ ..] = leader_and_followers(&mut ensemble)?;
        let load = Load::start(&ensemble, &followers)?;
        ensemble[leader].kill();
        assert_eq!(load.finish(&ensemble)?, 0);
        ensemble[leader].start()?;
    }
    Ok(())
}

fn a_frozen_leader_goes_unnoticed(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, followers @ ..]) = variant.launch_three(QUICK_DETECTION)?;
    let mut load = Load::start(&ensemble, &followers)?;
    ensemble[leader].pause()?;
    let successor = ensemble.wait_for_leader()?;
    load.advance(200)?;
    ensemble[leader].resume()?;
    assert_eq!(ensemble.wait_for_leader()?, successor);
    assert_eq!(load.finish(&ensemble)?, 0);
    Ok(())
}

fn a_leader_that_is_cut_off_goes_unnoticed(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, followers @ ..]) = variant.launch_three_relayed()?;
    let mut load = Load::start(&ensemble, &followers)?;
    ensemble.links().isolate(leader);
    let successor = ensemble.wait_for_leader_among(&followers)?;
    load.advance(200)?;
    ensemble.links().heal();
    assert_eq!(ensemble.wait_for_leader()?, successor);
    assert_eq!(load.finish(&ensemble)?, 0);
    Ok(())
}

fn a_rolling_restart_goes_unnoticed(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, first, second]) = variant.launch_three(&[])?;
    for id in [first, leader, second] {
        let others: Vec<_> = ensemble.ids().filter(|&other| other != id).collect();
        let mut load = Load::start(&ensemble, &others)?;
        stop_with_writes_in_flight(&mut ensemble, id)?;
        load.advance(100)?;
        ensemble[id].start()?;
        ensemble.wait_for_leader()?;
        assert_eq!(load.finish(&ensemble)?, 0);
    }
    Ok(())
}

/// Checks that a server that gets SIGTERM exits cleanly, having answered every write that it passed on.
fn stop_with_writes_in_flight(ensemble: &mut Ensemble, id: usize) -> Result<()> {
    let mut client = connect(&ensemble[id])?;
    let path = client.create("/in-flight-", b"", CreateMode::PersistentSequential)?;
    (0..500).for_each(|_| client.send(&set_request(&path, b"value")));
    client.flush()?;
    ensemble[id].signal(Signal::TERM)?;
    let mut answered = 0;
    while let Ok(response) = client.receive() {
        response.reply()?;
        answered += 1;
    }
    assert!(ensemble[id].wait_for_exit()?.success());
    let mut client = resume(ensemble[id % 3 + 1].client_address(), client.session())?;
    assert_eq!(client.get_data(&path, false)?.1.version, answered);
    Ok(())
}

fn watches_and_ephemerals_outlive_the_leader(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, first, second]) = variant.launch_three(&[])?;
    let mut watcher = connect(&ensemble[first])?;
    watcher.create("/held", b"", CreateMode::Ephemeral)?;
    watcher.get_data("/held", true)?;
    ensemble[leader].kill();

    let stat = connect(&ensemble[second])?.set_data("/held", b"changed", 0)?;
    assert_eq!(stat.ephemeral_owner, watcher.session().id);
    let event = watcher.next_event(PATIENCE)?.expect("the watch fires");
    assert_eq!(
        (event.kind, &event.path[..], event.zxid),
        (EventType::DataChanged, "/held", stat.mzxid)
    );
    Ok(())
}

fn the_zxid_rolls_over_unnoticed(variant: Variant) -> Result<()> {
    for voters in [1, 3] {
        let ensemble = Ensemble::launch(
            &variant
                .plan(voters)
                .with_settings(&["zabra.maxZxidCounter=500"]),
        )?;
        let mut load = Load::start(&ensemble, &[1, voters, voters.div_ceil(2)])?;
        load.advance(1000)?;
        assert_eq!(load.finish(&ensemble)?, 0);
        let zxid = connect(&ensemble[1])?.set_data("/", b"", -1)?.mzxid;
        assert!(
            zxid >> 32 > 6 && zxid as u32 <= 500,
            "the last zxid is {zxid:#x}"
        );
    }
    Ok(())
}
