//! Each way for a learner to catch up, and each way to interrupt one.

use zabra_sim::Shape;
use zabra_zab::{Control, Epoch, Message, SyncMode, Zxid};

use crate::script::*;

/// `A` is down, and has missed `count` entries.
fn lagging(seed: u64, count: u64) -> Script {
    let mut shape = Shape::new(3, 0);
    shape.settings.cache_bytes = 0;
    let mut script = Script::serving(shape, seed);
    script.run_for(MOMENT);
    script.kill(A);
    script.commit(C, count);
    script
}

/// `A` is down, and behind what the leader's log retains.
fn out_of_reach(seed: u64) -> Script {
    let mut script = lagging(seed, 40);
    script.snapshot(C);
    script
}

/// `A` has started, and its leader `C` has just begun its catch-up in a new epoch.
fn joining(mut script: Script) -> Script {
    script.kill(B);
    script.start(A);
    script.until_sent(C, is_sync);
    script
}

#[test]
fn a_follower_that_missed_ten_writes_takes_a_diff() {
    let mut script = lagging(0, 10);
    script.launch(&ALL);
    assert_eq!(script.syncs(A), [(SyncMode::Diff, zxid(1, 1))]);
}

#[test]
fn a_wiped_follower_takes_a_snap() {
    let mut script = lagging(0, 100);
    script.wipe(A);
    script.launch(&ALL);
    assert_eq!(script.syncs(A), [(SyncMode::Snap, script.committed())]);
}

#[test]
fn an_old_leader_with_a_stranded_write_takes_a_trunc() {
    let mut script = Script::three();
    script.strand_a_write();
    script.kill(C);
    script.settle(&[A, B]);
    script.heal();
    script.launch(&ALL);
    assert_eq!(script.syncs(C), [(SyncMode::Trunc, zxid(1, 1))]);
    assert_eq!(script.committed(), zxid(1, 1));
}

#[test]
fn a_tail_is_cut_in_the_middle_of_its_epoch() {
    let mut script = Script::serving(Shape::new(5, 0), 0);
    script.isolate(&[D, E]);
    script.write(E, 1);
    script.isolate(&[E]);
    script.write(E, 1);
    script.kill(E);
    script.kill(A);
    script.heal_among(&[B, C, D]);
    script.until(|it| it.leader() == Some(D));
    script.heal();
    script.launch(&[E]);
    assert_eq!(script.syncs(E), [(SyncMode::Trunc, zxid(1, 2))]);
    assert_eq!(script.committed(), zxid(1, 2));
}

#[test]
fn scenario_02_newleader_is_acknowledged_once_the_history_is_durable() {
    let mut script = joining(lagging(0, 5));
    script.set_disk_stalled(A, true);
    script.run_for(SECOND);
    assert!(script.sent_by(C).any(|it| *it == Message::NewLeader));
    assert!(!script.sent_by(A).any(|it| *it == Message::AckNewLeader));
    assert_eq!(script.leader(), None);

    script.set_disk_stalled(A, false);
    script.until_sent(A, |it| *it == Message::AckNewLeader);
    script.blackout();
    script.launch(&[A, B]);
    assert_eq!(script.report(A).status.applied, zxid(1, 6));
}

#[test]
fn scenario_03_the_history_is_stored_before_the_epoch() {
    let check = |script: &mut Script| {
        script.blackout();
        let found = script.restart_alone(A);
        assert!(found.epochs.current == Epoch(1) || found.last_logged == zxid(1, 6));
        script.heal();
        script.launch(&[A, B]);
        assert_eq!(script.report(A).status.applied, zxid(1, 6));
    };
    crash_at_each_operation(
        |seed| joining(lagging(seed, 5)),
        |it| it.run_for(SECOND),
        check,
    );
}

#[test]
fn scenario_04_every_crash_point_leaves_a_bootable_directory() {
    let prepare = |seed| {
        let mut script = lagging(seed, 1);
        script.kill(B);
        script.launch(&[B, C]);
        script.commit(C, 3);
        script.start(A);
        script
    };
    let mut was_ahead_of_its_epoch = false;
    let check = |script: &mut Script| {
        let found = script.restart_alone(A);
        was_ahead_of_its_epoch |= found.last_logged.epoch() > found.epochs.current;
        script.heal();
        script.settle(&ALL);
    };
    crash_at_each_operation(prepare, |it| it.run_for(SECOND), check);
    assert!(was_ahead_of_its_epoch);
}

#[test]
fn scenario_05_a_follower_joins_during_writes() {
    for seed in 0..20 {
        let mut script = lagging(seed, 3);
        script.start(A);
        script.commit(B, 30);
        script.settle(&ALL);
        assert_eq!(script.syncs(A).len(), 1);
        let acks = script.sent_by(A).filter_map(|it| match it {
            Message::Ack(zxid) => Some(*zxid),
            _ => None,
        });
        assert!(acks.is_sorted());
        assert_eq!(script.report(A).counters.elections, 1);
    }
}

#[test]
fn scenario_06_a_diff_without_its_body_moves_no_position() {
    let mut script = lagging(0, 5);
    script.hold(C, A, is_proposal);
    script.start(A);
    script.until_sent(C, is_sync);
    script.run_for(MOMENT);
    assert_eq!(script.report(A).counters.syncs_taken(SyncMode::Diff), 1);
    script.until(|it| it.node(A).unwrap().status().leader.is_none());
    script.heal();
    script.settle(&ALL);
    assert_eq!(script.syncs(A), [(SyncMode::Diff, zxid(1, 1)); 2]);
}

#[test]
fn scenario_07_an_interrupted_snap_leaves_the_old_state_or_the_new() {
    let mut found = Vec::new();
    let check = |script: &mut Script| {
        assert_eq!(script.syncs(A), [(SyncMode::Snap, script.committed())]);
        let last = script.restart_alone(A).last_logged;
        assert!([zxid(1, 1), script.committed()].contains(&last));
        found.push(last == script.committed());
        script.kill(C);
        script.heal();
        script.launch(&[A, B]);
    };
    crash_at_each_operation(
        |seed| joining(out_of_reach(seed)),
        |it| it.run_for(SECOND),
        check,
    );
    assert!(found.contains(&false) && found.contains(&true));
}

#[test]
fn scenario_08_an_uncommitted_tail_reaches_neither_state_nor_snapshot() {
    let mut script = Script::three();
    script.strand_a_write();
    let found = script.restart_alone(C);
    assert_eq!(
        (found.status.applied, found.last_logged),
        (zxid(1, 1), zxid(1, 2))
    );
    script.snapshot(C);
    assert_eq!(script.inspect(C).snapshots().unwrap(), [zxid(1, 1)]);
    script.settle(&[A, B]);
    script.heal();
    script.settle(&ALL);
    assert_eq!(script.report(C).last_logged, zxid(1, 1));
}

#[test]
fn scenario_09_an_old_leader_takes_trunc_and_diff() {
    for restarts in [false, true] {
        let mut script = Script::three();
        script.strand_a_write();
        script.until(|it| it.leader() == Some(B));
        script.commit(B, 1);
        if restarts {
            script.restart_alone(C);
        }
        script.heal();
        script.settle(&ALL);
        assert_eq!(script.syncs(C), [(SyncMode::TruncDiff, zxid(1, 1))]);
        script.run_for(SECOND);
        // A server that lives on submits its client's write again.
        let end = zxid(2, if restarts { 1 } else { 2 });
        assert_eq!(script.restart_alone(C).status.applied, end);
    }
}

#[test]
fn scenario_10_entries_from_a_sync_are_passed_on_and_a_gap_forces_snap() {
    for cache_bytes in [0, 1 << 20] {
        let mut shape = Shape::new(3, 1);
        shape.settings.cache_bytes = cache_bytes;
        let mut script = Script::serving(shape, 0);
        script.run_for(MOMENT);
        script.kill(A);
        script.kill(D);
        script.commit(C, 10);
        script.launch(&ALL);
        script.control(C, Control::TransferLeadership(Some(A)));
        script.until(|it| it.leader() == Some(A));
        script.commit(A, 1);
        script.launch(&[D]);
        assert_eq!(script.syncs(D), [(SyncMode::Diff, zxid(1, 1))]);
    }
    let mut script = out_of_reach(0);
    script.launch(&ALL);
    assert_eq!(script.syncs(A), [(SyncMode::Snap, script.committed())]);
}

#[test]
fn scenario_11_outstanding_writes_finish_before_a_server_votes() {
    let mut script = Script::three();
    script.run_for(MOMENT);
    script.set_disk_stalled(A, true);
    script.forget_messages();
    script.commit(A, 3);
    script.kill(C);
    script.run_for(SECOND);
    let report = script.report(A);
    assert_eq!(
        (report.status.applied, report.durable),
        (zxid(1, 4), zxid(1, 1))
    );
    assert_eq!(script.leader(), None);

    script.set_disk_stalled(A, false);
    script.settle(&[A, B]);
    assert!(!script.sent_by(A).any(|it| matches!(it, Message::Ack(_))));
}

#[test]
fn scenario_25_a_follower_stuck_in_a_snapshot_holds_nobody_up() {
    let mut script = lagging(0, 40);
    script.wipe(A);
    script.start(A);
    script.until_sent(C, is_sync);
    script.set_disk_stalled(A, true);
    let start = script.time();
    script.commit(C, 100);
    assert!(script.time() - start < SECOND);
    script.until(|it| it.node(C).unwrap().report().learners.len() == 1);
    assert!(script.time() - start < script.shape.settings.init_limit + SECOND);
    assert_eq!(script.report(C).status.epoch, Epoch(1));
    assert_eq!(script.report(A).durable, Zxid::ZERO);
}
