//! Disks that fail, tear, rot and fill.

use std::path::Path;

use zabra_sim::Shape;
use zabra_zab::{Message, ServerId, SyncMode};

use crate::script::*;

const FIRST_SEGMENT: &str = "/log/zabra/log-0000000000000001";

fn single(seed: u64) -> Script {
    Script::serving(Shape::new(1, 0), seed)
}

/// Flips a bit in the second write of a server's log, and returns that write's offset.
fn rot_second_write(script: &mut Script, id: ServerId) -> u64 {
    let mut reader = script.inspect(id).read_segment(1).unwrap();
    reader.next_envelope().unwrap();
    let extent = reader.next_envelope().unwrap().unwrap().extent;
    script.rot(id, Path::new(FIRST_SEGMENT), extent.end - 1);
    extent.start
}

/// Crashes a single server at each disk operation of `work`. All it has applied must come back.
fn single_server_survives(work: impl Fn(&mut Script)) {
    crash_at_each_operation(single, work, |script| {
        let committed = script.committed();
        script.power_loss(A);
        script.launch(&[A]);
        assert!(script.report(A).status.applied >= committed);
    });
}

#[test]
fn scenario_27_a_failed_flush_stops_the_server_and_its_bytes_are_not_believed() {
    let mut script = Script::three();
    script.run_for(SECOND);
    script.faulty_disk(A).fail_next_flush();
    script.write(C, 1);
    assert!(script.stop_reason(A).unwrap().contains("flush failed"));
    script.start(A);
    assert_eq!(script.report(A).last_logged, zxid(1, 1));
    script.settle(&ALL);
    script.commit(A, 1);
    script.run_for(MOMENT);
    assert_eq!(script.restart_alone(A).last_logged, zxid(1, 3));
}

#[test]
fn scenario_28_the_durable_position_is_a_prefix_across_new_files() {
    single_server_survives(|script| (0..20).for_each(|_| script.write(A, 3)));
}

#[test]
fn scenario_29_all_servers_lose_power_in_the_middle_of_a_batch() {
    for seed in 0..60 {
        let mut script = Script::serving(Shape::new(3, 0), seed);
        for round in 1..4 {
            let leader = script.leader().unwrap();
            script.workload.write(leader, 20);
            script.wake(leader);
            script.run_for(MOMENT / 2000 * (seed as u32 + round));
            let committed = script.committed();
            script.blackout();
            script.launch(&ALL);
            assert!(script.report(A).status.applied >= committed);
        }
    }
}

#[test]
fn scenario_30_a_server_with_a_rotten_record_does_not_vote_on_a_shorter_log() {
    let mut script = Script::three();
    script.run_for(MOMENT);
    script.kill(A);
    script.commit(C, 4);
    script.run_for(MOMENT);
    script.blackout();
    rot_second_write(&mut script, B);
    script.start(A);
    script.start(B);
    assert!(!script.run_until(10 * SECOND, |it| it.leader().is_some()));
    script.launch(&ALL);
    std::assert_matches!(script.syncs(B)[..], [(SyncMode::Snap, _)]);
    assert_eq!(script.report(B).status.applied, zxid(1, 5));
}

#[test]
fn scenario_30_a_single_server_stops_and_names_the_place() {
    let mut script = single(0);
    script.commit(A, 4);
    script.kill(A);
    let offset = rot_second_write(&mut script, A);
    script.start(A);
    let reason = script.stop_reason(A).unwrap();
    assert!(reason.starts_with(&format!("{FIRST_SEGMENT} at offset {offset}")));
}

#[test]
fn a_leader_that_cannot_read_its_log_sends_a_snapshot() {
    let mut shape = Shape::new(3, 0);
    shape.settings.cache_bytes = 0;
    let mut script = Script::serving(shape, 0);
    script.run_for(MOMENT);
    script.kill(A);
    script.commit(C, 4);
    rot_second_write(&mut script, C);
    script.launch(&ALL);
    assert_eq!(script.syncs(A).last(), Some(&(SyncMode::Snap, zxid(1, 5))));
}

#[test]
fn scenario_31_freeing_space_is_enough_to_restart() {
    for fills_with_snapshot in [true, false] {
        let mut script = single(0);
        script.snapshot(A);
        script.commit(A, 1);
        script.faulty_disk(A).set_capacity(0);
        match fills_with_snapshot {
            true => script.snapshot(A),
            false => (0..20).for_each(|_| script.write(A, 1)),
        }
        assert!(script.node(A).is_none());
        assert!(script.stop_reason(A).unwrap().contains("space"));
        assert_eq!(script.inspect(A).snapshots().unwrap(), [zxid(1, 1)]);
        let committed = script.committed();
        script.faulty_disk(A).set_capacity(u64::MAX);
        script.launch(&[A]);
        script.commit(A, 1);
        assert!(script.committed() > committed);
    }
}

#[test]
fn scenario_35_a_state_and_its_position_are_stored_together() {
    single_server_survives(|script| {
        for _ in 0..5 {
            script.workload.write(A, 8);
            script.snapshot(A);
        }
    });
}

#[test]
fn scenario_36_a_single_server_answers_only_after_its_flush() {
    let mut script = single(0);
    script.set_disk_stalled(A, true);
    script.write(A, 1);
    script.run_for(SECOND);
    assert_eq!(
        (script.workload.answered, script.committed()),
        (1, zxid(1, 1))
    );
    assert_eq!(script.restart_alone(A).last_logged, zxid(1, 1));
}

#[test]
fn a_leaders_own_copy_counts_only_once_flushed() {
    let mut script = Script::three();
    script.kill(A);
    script.set_disk_stalled(C, true);
    script.write(C, 1);
    assert!(script.sent_by(B).any(|it| *it == Message::Ack(zxid(1, 2))));
    assert_eq!(script.committed(), zxid(1, 1));
}
