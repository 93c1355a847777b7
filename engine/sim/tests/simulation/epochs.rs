//! Establishing, using up and losing an epoch.

use zabra_sim::Shape;
use zabra_zab::{Control, Epoch, Message, Role};

use crate::script::*;

#[test]
fn scenario_01_nothing_is_proposed_until_a_quorum_has_stored_the_epoch() {
    let mut script = Script::three();
    script.run_for(MOMENT);
    script.blackout();
    script.start_all();
    script.set_disk_stalled(A, true);
    script.set_disk_stalled(B, true);
    script.write(C, 1);
    script.run_for(SECOND);
    assert_eq!(script.report(C).epochs.accepted, Epoch(2));
    assert_eq!(script.report(C).last_logged, zxid(1, 1));

    script.blackout();
    script.set_disk_stalled(A, false);
    script.set_disk_stalled(B, false);
    script.launch(&[A, B]);
    script.commit(B, 1);
    assert_eq!(script.committed(), zxid(2, 1));
    script.launch(&ALL);
    let stale = Message::AckEpoch { fresh: false };
    assert!(script.sent_by(C).any(|it| *it == stale));
}

#[test]
fn scenario_13_the_counter_rolls_over_into_a_new_epoch() {
    for voters in [1, 3] {
        let mut shape = Shape::new(voters, 0);
        shape.settings.max_counter = 5;
        let mut script = Script::serving(shape, 0);
        script.write(A, 11);
        script.until(|it| it.workload.answered == 12);
        assert_eq!(script.committed(), zxid(3, 2));
        assert!(script.time() < SECOND / 10, "no timer was waited for");
    }
}

#[test]
fn scenario_14_a_deposed_leader_confirms_nothing() {
    let mut script = Script::three();
    script.run_for(SECOND);
    script.isolate(&[C]);
    script.set_paused(C, true);
    script.until(|it| it.leader() == Some(B));
    script.commit(B, 1);
    script.set_paused(C, false);
    script.workload.confirm(C);
    script.wake(C);
    script.run_for(SECOND / 4);
    assert_eq!(script.report(C).status.role, Role::Leading);
    assert_eq!(script.workload.confirmed, 0);
    script.heal();
    script.until(|it| it.workload.confirmed == 1);
}

#[test]
fn scenario_23_a_leader_moves_past_a_joiners_higher_epoch() {
    let mut script = Script::three();
    script.run_for(MOMENT);
    script.blackout();
    for id in [A, B] {
        script.hold(C, id, |it| matches!(it, Message::NewEpoch(_)));
    }
    script.start(A);
    script.start(C);
    script.until(|it| it.inspect(C).epochs().unwrap().unwrap().accepted == Epoch(3));
    script.kill(C);
    script.launch(&[A, B]);
    assert_eq!(script.report(B).status.epoch, Epoch(2));
    script.heal();
    script.launch(&ALL);
    assert_eq!(script.report(C).status.epoch, Epoch(4));
}

#[test]
fn scenario_26_a_leader_whose_disk_hangs_is_replaced() {
    let mut script = Script::three();
    script.set_disk_stalled(C, true);
    let start = script.time();
    script.commit(A, 1);
    script.until(|it| it.leader() == Some(B));
    script.commit(A, 1);
    assert!(script.time() - start < script.shape.settings.sync_limit + SECOND);
}

#[test]
fn a_flush_stall_within_the_limit_causes_no_election() {
    let mut script = Script::three();
    ALL.iter().for_each(|id| script.set_disk_stalled(*id, true));
    script.write(A, 1);
    script.run_for(SECOND);
    ALL.iter()
        .for_each(|id| script.set_disk_stalled(*id, false));
    script.until(|it| it.workload.answered == 2);
    assert_eq!(script.committed(), zxid(1, 2));
}

#[test]
fn writes_in_flight_outlive_a_killed_or_leaving_leader() {
    for is_killed in [true, false] {
        let mut script = Script::three();
        script.workload.write(A, 10);
        script.wake(A);
        script.until_sent(C, is_proposal);
        let start = script.time();
        match is_killed {
            true => script.kill(C),
            false => script.control(C, Control::Leave),
        }
        script.until(|it| it.workload.answered == 11 && it.node(C).is_none());
        script.commit(A, 1);
        assert!(script.time() - start < MOMENT, "no timer was waited for");
    }
}
