//! First boots and lost disks.

use zabra_sim::{Delay, Shape};
use zabra_zab::{Control, Message, SyncMode, Zxid};

use crate::script::*;

/// `B` and `C` have committed an entry that `A` lacks; then `B` loses its disk and `C` is down.
fn only_copy_down(mut script: Script) -> Script {
    script.run_for(MOMENT);
    script.kill(A);
    script.commit(C, 1);
    script.kill(C);
    script.wipe(B);
    script.start(A);
    script.start(B);
    script.run_for(10 * SECOND);
    assert_eq!(script.leader(), None);
    script
}

#[test]
fn scenario_32_a_wiped_server_does_not_vote_for_a_lagging_one() {
    let mut script = only_copy_down(Script::three());
    script.launch(&ALL);
    assert_eq!(script.report(B).status.applied, zxid(1, 2));
}

#[test]
fn a_peer_with_an_empty_log_is_no_sign_of_a_first_boot() {
    let mut script = Script::new(Shape::new(3, 0), 0);
    script.launch(&ALL);
    let mut script = only_copy_down(script);
    assert_eq!(script.report(A).last_logged, Zxid::ZERO);
    script.launch(&ALL);
    assert_eq!(script.report(A).status.applied, zxid(1, 1));
}

#[test]
fn a_wiped_server_does_not_help_a_candidate_it_has_not_voted_for() {
    let mut script = Script::three();
    script.run_for(MOMENT);
    script.blackout();
    script.hold(A, B, |it| matches!(it, Message::Hello(_)));
    script.start(A);
    script.start(B);
    script.until_sent(A, |it| matches!(it, Message::Hello(_)));
    script.wipe(C);
    script.kill(A);
    script.start(C);
    script.run_for(10 * SECOND);
    assert_eq!(script.leader(), None);
    assert!(script.report(C).epochs.blank);
}

#[test]
fn an_operator_can_end_a_blank_servers_wait() {
    let mut script = Script::three();
    script.run_for(MOMENT);
    script.kill(C);
    script.wipe(B);
    script.start(B);
    assert!(!script.run_until(5 * SECOND, |it| it.leader().is_some()));
    script.control(B, Control::OverrideBlankWait);
    script.settle(&[A, B]);
    assert_eq!(script.leader(), Some(A));
}

#[test]
fn no_crash_deadlocks_two_founders() {
    let prepare = |seed| {
        let mut script = Script::new(Shape::new(3, 0), seed);
        script.start(A);
        script.start(B);
        script
    };
    let check = |script: &mut Script| {
        script.blackout();
        script.launch(&[A, B]);
        script.commit(A, 1);
    };
    let work = |script: &mut Script| {
        script.write(B, 1);
        script.run_for(SECOND);
    };
    crash_at_each_operation(prepare, work, check);
}

#[test]
fn without_autocreate_blank_servers_found_nothing() {
    let mut shape = Shape::new(3, 0);
    shape.settings.autocreate = false;
    let mut script = Script::new(shape, 0);
    script.start_all();
    assert!(!script.run_until(10 * SECOND, |it| it.leader().is_some()));
}

#[test]
fn the_best_import_of_the_first_quorum_becomes_the_base() {
    let mut script = Script::new(Shape::new(3, 0), 0);
    for (id, counter) in [(A, 6), (B, 5), (C, 7)] {
        script.import(id, zxid(4, counter));
    }
    script.launch(&[A, B]);
    assert_eq!((script.leader(), script.committed()), (Some(A), zxid(4, 6)));
    script.launch(&ALL);
    assert_eq!(script.syncs(C), [(SyncMode::Snap, zxid(4, 6))]);
    script.commit(C, 1);
    assert_eq!(script.committed(), zxid(5, 1));
}

#[test]
fn two_blank_servers_join_the_one_with_data_at_its_first_attempt() {
    for seed in 0..100 {
        let mut shape = Shape::new(3, 0);
        // Each blank server may hear that the other follows before it hears of the leader.
        shape.network = Delay::micros(15_000, 60_000);
        for voter in &mut shape.settings.membership.members {
            // Each group is needed, and so is each server.
            voter.group = Some(u64::from(voter.id == A));
        }
        let mut script = Script::serving(shape, seed);
        script.commit(A, 1);
        script.blackout();
        script.wipe(B);
        script.wipe(C);
        script.launch(&ALL);
        assert_eq!(script.report(A).counters.elections, 1, "seed {seed}");
    }
}
