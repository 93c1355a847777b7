use std::fs;

use zabra_engine::tuning::{IoChoice, LayoutChoice, Profile, Tuning};
use zabra_engine::{Engine, Role};

use crate::ensemble::{add, seats, start, stop, wait_until};
use crate::machine::Counter;

fn tuning(layout: LayoutChoice, io: IoChoice) -> Tuning {
    Tuning {
        layout,
        io,
        ..Tuning::default()
    }
}

fn expect_total(servers: &[Engine<Counter>], total: u64) {
    for server in servers {
        wait_until(server, move |node| node.machine().total == total);
    }
}

/// Writes through each server, loses the leader, brings it back wiped, and restarts them all.
fn survives_its_leader(tuning: &Tuning) {
    let (root, seats) = (tempfile::tempdir().unwrap(), seats(3).unwrap());
    let launch = |index: usize| start(&seats[index], root.path(), tuning).unwrap();
    let mut servers: Vec<_> = (0..3).map(launch).collect();
    for amount in 1..=30 {
        add(&servers[amount % 3], amount as u64);
    }
    expect_total(&servers, 465);
    let metrics = servers[0].handle().metrics();
    assert_eq!(metrics.backend.unwrap().to_string(), tuning.io.to_string());

    let leads = |server: &Engine<Counter>| {
        server.handle().query(|node| node.status().role) == Some(Role::Leading)
    };
    let leader = servers.iter().position(leads).unwrap();
    stop(servers.remove(leader)).unwrap();
    add(&servers[0], 35);
    expect_total(&servers, 500);

    fs::remove_dir_all(root.path().join(seats[leader].settings.id.to_string())).unwrap();
    servers.push(launch(leader));
    add(&servers[2], 1);
    expect_total(&servers, 501);

    servers.into_iter().try_for_each(stop).unwrap();
    let servers: Vec<_> = (0..3).map(launch).collect();
    expect_total(&servers, 501);
    servers.into_iter().try_for_each(stop).unwrap();
}

#[test]
fn one_loop_on_io_uring() {
    survives_its_leader(&tuning(LayoutChoice::Single, IoChoice::IoUring));
}

#[test]
fn one_loop_on_epoll() {
    survives_its_leader(&tuning(LayoutChoice::Single, IoChoice::Epoll));
}

#[test]
fn separate_threads_on_io_uring() {
    survives_its_leader(&tuning(LayoutChoice::Split, IoChoice::IoUring));
}

#[test]
fn separate_threads_on_epoll() {
    survives_its_leader(&tuning(LayoutChoice::Split, IoChoice::Epoll));
}

#[test]
fn a_lone_busy_polling_server_applies_its_writes_before_it_stops() {
    let (root, seats) = (tempfile::tempdir().unwrap(), seats(1).unwrap());
    let tuning = Tuning {
        profile: Profile::BusyPoll,
        ..tuning(LayoutChoice::Single, IoChoice::Auto)
    };
    let server = start(&seats[0], root.path(), &tuning).unwrap();
    add(&server, 7);
    let handle = server.handle();
    stop(server).unwrap();
    assert_eq!(handle.query(|node| node.machine().total), None);

    let servers = [start(&seats[0], root.path(), &Tuning::default()).unwrap()];
    expect_total(&servers, 7);
    servers.into_iter().try_for_each(stop).unwrap();
}

#[test]
fn peers_are_reached_by_name_and_at_whichever_address_answers() {
    let (root, mut seats) = (tempfile::tempdir().unwrap(), seats(2).unwrap());
    // Bound but not listening, so that it refuses and no other test can take the port.
    let refusing =
        socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    refusing
        .bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let refused = refusing
        .local_addr()
        .unwrap()
        .as_socket()
        .unwrap()
        .to_string();
    for member in seats
        .iter_mut()
        .flat_map(|seat| &mut seat.settings.membership.members)
    {
        for addresses in [&mut member.quorum_addresses, &mut member.election_addresses] {
            let named = addresses[0].replace("127.0.0.1", "localhost");
            *addresses = vec![refused.clone(), "no port".into(), named];
        }
    }
    let launch = |seat| start(seat, root.path(), &Tuning::default()).unwrap();
    let servers: Vec<_> = seats.iter().map(launch).collect();
    add(&servers[0], 5);
    expect_total(&servers, 5);
    servers.into_iter().try_for_each(stop).unwrap();
}
