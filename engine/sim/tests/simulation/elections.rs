//! Who leads, and who cannot unseat a leader.

use zabra_sim::{Delay, Port, Shape};
use zabra_zab::{Epoch, Notification, Role, Wire};

use crate::script::*;

#[test]
fn of_two_empty_servers_the_higher_leads_and_a_third_changes_nothing() {
    let mut script = Script::new(Shape::new(3, 0), 0);
    script.launch(&[A, B]);
    assert_eq!(script.leader(), Some(B));
    script.launch(&ALL);
    script.run_for(5 * SECOND);
    assert_eq!(script.leader(), Some(B));
    assert_eq!(script.report(C).status.role, Role::Following);
    assert_eq!(script.report(C).status.epoch, Epoch(1));
}

#[test]
fn the_longest_log_leads_and_then_the_highest_id() {
    let mut script = Script::serving(Shape::new(5, 0), 0);
    script.write(E, 2);
    for left_behind in [A, B, C] {
        script.hold(E, left_behind, is_proposal);
        script.write(E, 1);
    }
    let ends = [A, B, C, D, E].map(|id| script.report(id).durable.counter());
    assert_eq!(ends, [3, 4, 5, 6, 6]);
    script.blackout();
    script.heal();
    script.launch(&[C, D, E]);
    assert_eq!((script.leader(), script.committed()), (Some(E), zxid(1, 6)));

    script.launch(&[A, B]);
    script.kill(E);
    script.until(|it| it.leader() == Some(D));
    script.commit(A, 1);
    script.settle(&[A, B, C]);
    script.run_for(MOMENT);
    script.blackout();
    script.launch(&[A, B, E]);
    assert_eq!(script.leader(), Some(B));
}

#[test]
fn the_best_of_a_bare_quorum_leads_whoever_first_sees_that_quorum() {
    for seed in 0..50 {
        let mut shape = Shape::new(5, 0);
        shape.network = Delay::micros(100, 5000);
        shape.stage = Delay::micros(2000, 5000);
        let mut script = Script::new(shape, seed);
        for _ in ["blank", "with equal histories"] {
            for id in [C, D, E] {
                script.start(id);
                script.run_for(MOMENT / 2);
            }
            script.settle(&[C, D, E]);
            assert_eq!(script.leader(), Some(E));
            [C, D, E].into_iter().for_each(|id| script.kill(id));
        }
    }
}

#[test]
fn observers_serve_but_never_count() {
    let mut script = Script::serving(Shape::new(3, 2), 0);
    assert_eq!(script.report(E).status.role, Role::Observing);
    script.commit(E, 1);
    script.kill(A);
    script.kill(B);
    script.write(E, 1);
    script.run_for(5 * SECOND);
    assert_eq!((script.leader(), script.committed()), (None, zxid(1, 2)));
}

#[test]
fn scenario_21_a_half_connected_server_cannot_unseat_the_leader() {
    for cuts in [&[(A, C), (C, A)][..], &[(B, A), (C, A)], &[(A, B), (A, C)]] {
        let mut script = Script::three();
        for (from, to) in cuts {
            script.cut_one_way(*from, *to);
        }
        for _ in 0..10 {
            script.run_for(SECOND);
            script.commit(B, 1);
        }
        assert_eq!(script.committed(), zxid(1, 11));
    }
}

#[test]
fn scenario_22_a_winner_that_cannot_lead_withdraws() {
    for has_hung_disk in [false, true] {
        let mut script = Script::three();
        script.run_for(MOMENT);
        script.blackout();
        script.start_all();
        if has_hung_disk {
            script.set_disk_stalled(C, true);
        } else {
            script.cut_port(A, C, Port::Quorum);
            script.cut_port(B, C, Port::Quorum);
        }
        script.until(|it| it.node(C).unwrap().status().role == Role::Leading);
        script.commit(A, 1);
        assert_eq!(script.leader(), Some(B));
    }
}

#[test]
fn scenario_24_a_dead_peer_delays_no_vote_and_votes_are_sent_again() {
    let mut script = Script::new(Shape::new(3, 0), 0);
    script.power_loss(C);
    script.launch(&[A, B]);
    assert!(script.time() < script.shape.settings.election_wait + MOMENT);

    script.cut(A, B);
    script.run_for(60 * SECOND);
    script.heal();
    assert!(script.run_until(2 * SECOND, |it| it.in_step(&[A, B])));
    assert!(Notification::decode(&[0xff; 200], Default::default()).is_err());
}
