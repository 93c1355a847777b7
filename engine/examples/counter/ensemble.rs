//! Servers of the counter, in this process.

use std::error::Error;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use zabra_engine::tuning::{Host, Layout, Tuning};
use zabra_engine::wal::{Options, RealDisk, Store};
use zabra_engine::{Engine, Loops, Member, Membership, Node, Parts, ServerId, Settings, Zxid, now};

use crate::machine::Counter;

/// A server's settings, and its quorum and election ports.
pub(crate) struct Seat {
    pub(crate) settings: Settings,
    pub(crate) ports: [TcpListener; 2],
}

/// Binds loopback ports for `count` voters.
pub(crate) fn seats(count: u64) -> io::Result<Vec<Seat>> {
    let (mut members, mut all_ports) = (Vec::new(), Vec::new());
    for id in 1..=count {
        let ports = [
            TcpListener::bind("127.0.0.1:0")?,
            TcpListener::bind("127.0.0.1:0")?,
        ];
        members.push(Member {
            quorum_addresses: vec![ports[0].local_addr()?.to_string()],
            election_addresses: vec![ports[1].local_addr()?.to_string()],
            ..Member::participant(ServerId(id))
        });
        all_ports.push((ServerId(id), ports));
    }
    let membership = Membership {
        version: Zxid::ZERO,
        members,
    };
    let seat = |(id, ports)| Seat {
        settings: Settings::new(id, membership.clone()),
        ports,
    };
    Ok(all_ports.into_iter().map(seat).collect())
}

/// Starts a server, which keeps its data in a folder of `root`.
pub(crate) fn start(
    seat: &Seat,
    root: &Path,
    tuning: &Tuning,
) -> Result<Engine<Counter>, Box<dyn Error>> {
    let folder = root.join(seat.settings.id.to_string());
    let parts = Parts {
        settings: seat.settings.clone(),
        machine: Counter::default(),
        store: Store::open(Arc::new(RealDisk), Options::new(&folder, &folder))?,
        quorum_listeners: vec![seat.ports[0].try_clone()?],
        election_listeners: vec![seat.ports[1].try_clone()?],
        guard: None,
        max_entry_bytes: 8,
    };
    let loops = Loops::new(Layout::plan(&Host::detect(), tuning)?, tuning)?;
    Ok(zabra_engine::start(parts, (), loops)?)
}

/// Submits an addition through `server`, once that is serving.
pub(crate) fn add(server: &Engine<Counter>, amount: u64) {
    wait_until(server, |node| node.status().is_serving());
    let submit = move |node: &mut Node<Counter>| {
        node.enter(now())
            .1
            .submit(|request| request.extend(amount.to_le_bytes()));
    };
    server.handle().query(submit).expect("the server runs");
}

pub(crate) fn wait_until(
    server: &Engine<Counter>,
    holds: impl Fn(&mut Node<Counter>) -> bool + Copy + Send + 'static,
) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !server.handle().query(holds).expect("the server runs") {
        assert!(
            Instant::now() < deadline,
            "the server did not get there in time"
        );
        thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) fn stop(server: Engine<Counter>) -> Result<(), zabra_engine::Error> {
    server.handle().stop();
    server.wait()
}
