use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use zabra_engine::Bytes;
use zabra_engine::tuning::Tuning;
use zabra_net::{Channel, Greeting, write_frame};

use crate::ensemble::{add, seats, start, stop, wait_until};

fn bad_openings(channel: Channel, other: Channel) -> Vec<Vec<u8>> {
    let greeting = |channel| Greeting { channel, server: 9 }.encode();
    let mut undecodable = greeting(channel);
    write_frame(&mut undecodable, |head| {
        head.push(0xff);
        Bytes::new()
    });
    vec![
        Vec::new(),
        greeting(channel)[..10].to_vec(),
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        greeting(other),
        [greeting(channel), vec![0xff; 12]].concat(),
        [greeting(channel), vec![0; 12]].concat(),
        undecodable,
    ]
}

#[test]
fn silence_or_garbage_on_a_peer_port_costs_only_that_connection() {
    let (root, seats) = (tempfile::tempdir().unwrap(), seats(2).unwrap());
    let launch = |seat| start(seat, root.path(), &Tuning::default()).unwrap();
    let servers: Vec<_> = seats.iter().map(launch).collect();
    add(&servers[0], 1);

    let channels = [
        (Channel::Quorum, Channel::Election),
        (Channel::Election, Channel::Quorum),
    ];
    let mut streams = Vec::new();
    for (port, (channel, other)) in seats[1].ports.iter().zip(channels) {
        for opening in bad_openings(channel, other) {
            let mut stream = TcpStream::connect(port.local_addr().unwrap()).unwrap();
            stream.write_all(&opening).unwrap();
            streams.push((stream, opening));
        }
    }
    for (mut stream, opening) in streams {
        stream
            .set_read_timeout(Some(Duration::from_secs(10)))
            .unwrap();
        if let Err(error) = stream.read_to_end(&mut Vec::new()) {
            assert_eq!(
                error.kind(),
                ErrorKind::ConnectionReset,
                "after {opening:?}"
            );
        }
    }

    add(&servers[0], 1);
    wait_until(&servers[1], |node| node.machine().total == 2);
    servers.into_iter().try_for_each(stop).unwrap();
}
