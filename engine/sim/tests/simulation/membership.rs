//! Changes of membership.

use zabra_sim::{Port, Shape};
use zabra_zab::{MemberRole, Message, Role, ServerId};

use crate::script::*;

const FIVE: [ServerId; 5] = [A, B, C, D, E];

/// `A`, `B` and `C` vote, `C` leads, and `D` and `E` observe.
fn reconfigurable(seed: u64) -> Script {
    let mut shape = Shape::new(3, 2);
    shape.settings.reconfig_enabled = true;
    let mut script = Script::serving(shape, seed);
    script.run_for(MOMENT);
    script
}

fn reconfigure(script: &mut Script, voters: &[ServerId]) {
    let leader = script.leader().unwrap();
    script.workload.reconfigure(leader, voters);
    script.write(leader, 0);
}

fn voters(script: &Script, id: ServerId) -> Vec<ServerId> {
    let membership = script.report(id).status.membership;
    membership.voters().map(|voter| voter.id).collect()
}

#[test]
fn scenario_37_a_pending_change_needs_both_quorums_and_outlives_its_leader() {
    for silent in [[A, B], [D, E]] {
        let mut script = reconfigurable(0);
        for id in silent {
            script.hold(id, C, |it| matches!(it, Message::Ack(_)));
        }
        reconfigure(&mut script, &[C, D, E]);
        script.write(C, 1);
        assert_eq!(script.committed(), zxid(1, 1));
        script.until(|it| it.node(C).unwrap().status().role != Role::Leading);
        script.kill(C);
        script.heal();
        script.settle(&[A, B, D, E]);
        assert_eq!(voters(&script, A), [C, D, E]);
        assert_eq!(script.committed(), zxid(1, 3));
    }
}

#[test]
fn scenario_38_a_change_reaches_a_joiner_between_newleader_and_uptodate() {
    let mut script = reconfigurable(0);
    script.kill(A);
    script.forget_messages();
    script.hold(A, C, |it| *it == Message::AckNewLeader);
    script.start(A);
    script.until_sent(A, |it| *it == Message::AckNewLeader);
    reconfigure(&mut script, &[A, C, D]);
    assert!(!script.report(A).status.is_serving());
    assert_eq!(voters(&script, A), [A, C, D]);
    script.heal();
    script.settle(&FIVE);
    script.restart_alone(A);
    assert_eq!(voters(&script, A), [A, C, D]);
}

#[test]
fn scenario_39_empty_joiners_do_not_form_their_own_ensemble() {
    let mut script = Script::serving(Shape::new(1, 2), 0);
    script.wipe(B);
    script.wipe(C);
    script.shape.settings.membership = Shape::new(3, 0).settings.membership;
    script.launch(&ALL);
    assert_eq!((script.leader(), script.committed()), (Some(A), zxid(1, 1)));
}

#[test]
fn scenario_40_a_voter_is_added_by_editing_files_one_server_at_a_time() {
    let mut script = Script::serving(Shape::new(3, 1), 0);
    script.shape.settings.membership.members[3].role = MemberRole::Participant;
    for id in [D, A, B, C] {
        script.kill(id);
        script.launch(&[A, B, C, D]);
        script.commit(id, 1);
        script.run_for(MOMENT);
    }
    assert_eq!(script.leader(), Some(D));
    assert_eq!(voters(&script, A), [A, B, C, D]);
}

#[test]
fn a_server_that_missed_a_change_finds_a_leader_it_never_knew_as_a_voter() {
    let mut script = reconfigurable(0);
    script.kill(A);
    reconfigure(&mut script, &[D, E]);
    script.until(|it| it.leader() >= Some(D));
    script.launch(&FIVE);
    assert_eq!(voters(&script, A), [D, E]);
}

#[test]
fn a_server_that_missed_its_promotion_still_votes() {
    let mut script = reconfigurable(0);
    script.hold(C, E, is_proposal);
    reconfigure(&mut script, &[C, D, E]);
    ALL.iter().for_each(|id| script.kill(*id));
    script.reset_links(E, 1.0);
    script.run_for(SECOND);
    script.settle(&[D, E]);
    assert_eq!(script.leader(), Some(D));
}

#[test]
fn new_voters_learn_of_the_commit_from_those_that_have_left() {
    let mut script = reconfigurable(0);
    script.workload.reconfigure(C, &[D, E]);
    script.wake(C);
    script.until(|it| it.committed() == zxid(1, 2));
    script.kill(A);
    script.kill(B);
    assert_eq!(voters(&script, C), [D, E]);
    assert_eq!(voters(&script, D), ALL);
    script.settle(&[C, D, E]);
    script.commit(C, 1);
}

#[test]
fn scenario_39_the_first_leaders_membership_outranks_an_edited_file() {
    let mut script = reconfigurable(0);
    script.run_for(SECOND);
    assert_eq!(script.report(A).status.membership.version, zxid(1, 0));
    script.shape.settings.membership.members[0].role = MemberRole::Observer;
    script.restart_alone(A);
    assert_eq!(voters(&script, A), ALL);
}

#[test]
fn a_commit_that_one_server_heard_of_and_its_leader_forgot_is_passed_on() {
    let mut script = reconfigurable(0);
    script.hold(A, C, |it| matches!(it, Message::Ack(_)));
    reconfigure(&mut script, &[A, B]);
    script.set_disk_stalled(C, true);
    script.cut_port(C, B, Port::Election);
    script.cut(A, B);
    script.heal_among(&[A, C]);
    script.run_for(SECOND);
    assert_eq!(script.committed(), zxid(1, 2));
    script.power_loss(C);
    script.set_disk_stalled(C, false);
    script.start(C);
    assert_eq!(voters(&script, C), ALL);
    script.heal();
    script.settle(&FIVE);
}

#[test]
fn a_wiped_server_with_an_old_file_waits_for_the_voters_that_its_peers_name() {
    let mut script = reconfigurable(0);
    reconfigure(&mut script, &[C, D, E]);
    [A, B, E].iter().for_each(|id| script.kill(*id));
    script.commit(C, 1);
    script.kill(D);
    script.wipe(C);
    [A, B, C, E].iter().for_each(|id| script.start(*id));
    assert_eq!(voters(&script, C), ALL);
    assert!(!script.run_until(10 * SECOND, |it| it.leader().is_some()));
    script.launch(&FIVE);
    assert_eq!(script.report(C).status.applied, zxid(1, 3));
}

#[test]
fn the_longer_log_of_a_removed_leader_does_not_stop_a_wiped_voter() {
    let mut script = reconfigurable(0);
    script.set_disk_stalled(A, true);
    reconfigure(&mut script, &[A, B]);
    script.cut_port(C, A, Port::Quorum);
    script.cut_port(C, B, Port::Quorum);
    script.write(C, 1);
    script.set_disk_stalled(A, false);
    script.until(|it| it.committed() == zxid(1, 2));
    script.wipe(B);
    script.reset_links(C, 1.0);
    script.run_for(SECOND);
    assert!(script.report(C).last_logged > script.report(A).last_logged);
    script.heal();
    script.launch(&FIVE);
    assert_eq!(script.leader(), Some(A));
}

#[test]
fn a_founder_whose_log_is_damaged_before_the_ensemble_grew_is_refilled() {
    let mut shape = Shape::new(1, 2);
    shape.settings.reconfig_enabled = true;
    let mut script = Script::serving(shape, 0);
    script.commit(A, 3);
    reconfigure(&mut script, &ALL);
    script.kill(A);
    script.edit_file(A, Shape::new(3, 0).settings.membership);
    let mut reader = script.inspect(A).read_segment(1).unwrap();
    let mut writes = std::iter::from_fn(|| reader.next_envelope().unwrap());
    let fourth = writes.find(|it| it.records.iter().any(|record| record.last == zxid(1, 4)));
    script.rot(A, reader.path(), fourth.unwrap().extent.end - 1);
    script.start(A);
    assert_eq!(voters(&script, A), [A]);
    script.settle(&ALL);
    assert_eq!(voters(&script, A), ALL);
}

/// A fourth voter comes and the first goes, while any server may lead and lose its power.
#[test]
fn scenario_40_files_are_edited_in_any_order_while_leaders_fail() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut script = Script::serving(Shape::new(3, 1), seed);
        let four = Shape::new(4, 0).settings.membership;
        let mut three = four.clone();
        three.members.remove(0);
        for (file, ids) in [(four, &[A, B, C, D][..]), (three, &[B, C, D])] {
            if ids[0] != A {
                script.kill(A);
            }
            let mut order = ids.to_vec();
            rng.shuffle(&mut order);
            // The new server comes first.
            order.sort_by_key(|id| *id != D || ids[0] != A);
            for id in order {
                let leader = script.leader().unwrap_or(id);
                script.power_loss(leader);
                script.kill(id);
                script.edit_file(id, file.clone());
                ids.iter().for_each(|id| script.start(*id));
                script.until(|it| it.leader().is_some());
                let leader = script.leader().unwrap();
                script.commit(leader, 1);
            }
            script.settle(ids);
        }
        assert_eq!(script.workload.answered, 8);
        script.kill(B);
        script.settle(&[C, D]);
        script.commit(D, 1);
    }
}
