use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use socket2::{Domain, Type};
use zabra_reactor::Options;

use crate::rig::{OWNER, PATIENCE, Rig, Seen, pattern};

/// More than the kernel's socket buffers and the ring's hold together.
const FLOOD_BYTES: usize = 24 << 20;
const MOMENT: Duration = Duration::from_millis(50);

on_each_backend!(
    a_flood_arrives_whole_and_in_order,
    a_refused_connection_fails,
    a_half_closed_peer_gets_its_answer,
    a_reset_is_reported,
    pausing_pushes_back_and_loses_nothing,
    closing_after_a_flush_does_not_reset_a_talkative_peer,
    closing_gives_up_on_a_peer_that_never_reads,
    a_closed_handle_cannot_touch_its_successor,
    more_senders_than_buffers_are_all_heard,
    dropping_releases_work_in_flight,
    an_idle_loop_sleeps,
);
on_each_backend!(@one busy_poll, Uring, true, a_flood_arrives_whole_and_in_order, dropping_releases_work_in_flight);

fn read_all(mut stream: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

fn a_flood_arrives_whole_and_in_order(options: Options) {
    let (mut rig, sent) = (Rig::new(options), Bytes::from(pattern(FLOOD_BYTES)));
    let near = rig.reactor.connect(OWNER, rig.address).unwrap();
    let (small, large) = (sent.slice(..30_000), sent.slice(30_000..));
    small
        .chunks(7)
        .for_each(|piece| rig.reactor.send(near, piece.to_vec()));
    rig.reactor.send(near, Vec::new());
    large
        .chunks(5_000_001)
        .for_each(|piece| rig.reactor.send(near, large.slice_ref(piece)));
    rig.reactor.notify_drained(near);
    assert_eq!(rig.reactor.queued_bytes(near), FLOOD_BYTES);

    rig.until(|rig| {
        rig.seen.len() == 2
            && rig
                .accepted
                .first()
                .is_some_and(|far| rig.bytes(*far).len() >= FLOOD_BYTES)
    });
    assert!(rig.bytes(rig.accepted[0]) == sent);
    assert_eq!(rig.seen, [(near, Seen::Connected), (near, Seen::Drained)]);
    assert_eq!(rig.reactor.queued_bytes(near), 0);

    rig.reactor.notify_drained(near);
    rig.until(|rig| rig.seen.len() == 3);
    assert_eq!(rig.seen[2], (near, Seen::Drained));
}

fn a_refused_connection_fails(options: Options) {
    let mut rig = Rig::new(options);
    let deaf = socket2::Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    deaf.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let socket = rig
        .reactor
        .connect(OWNER, deaf.local_addr().unwrap().as_socket().unwrap())
        .unwrap();
    rig.until(|rig| !rig.seen.is_empty());
    assert_eq!(
        rig.seen,
        [(socket, Seen::Failed(ErrorKind::ConnectionRefused))]
    );
}

fn a_half_closed_peer_gets_its_answer(options: Options) {
    let mut rig = Rig::new(options);
    let (mut client, socket) = rig.client();
    client.write_all(b"ruok").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    rig.until(|rig| !rig.seen.is_empty());
    assert_eq!(
        (rig.bytes(socket), &rig.seen[..]),
        (&b"ruok"[..], &[(socket, Seen::Ended)][..])
    );
    rig.reactor.send(socket, b"imok".to_vec());
    rig.reactor.close_after_flush(socket, PATIENCE);
    assert_eq!(rig.beside(|| read_all(client)), b"imok");
}

fn a_reset_is_reported(options: Options) {
    let mut rig = Rig::new(options);
    let (client, socket) = rig.client();
    socket2::Socket::from(client)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
    rig.until(|rig| !rig.seen.is_empty());
    assert_eq!(
        rig.seen,
        [(socket, Seen::Failed(ErrorKind::ConnectionReset))]
    );
}

fn pausing_pushes_back_and_loses_nothing(options: Options) {
    let mut rig = Rig::new(options);
    let (mut client, socket) = rig.client();
    rig.idle(MOMENT);
    rig.reactor.pause(socket);
    rig.idle(MOMENT);
    let writer = thread::spawn(move || client.write_all(&pattern(FLOOD_BYTES)));
    rig.idle(4 * MOMENT);
    assert!(rig.bytes(socket).is_empty() && !writer.is_finished());

    while rig.seen.is_empty() {
        rig.reactor.resume(socket);
        let before = rig.bytes(socket).len();
        rig.until(|rig| rig.bytes(socket).len() > before || !rig.seen.is_empty());
        rig.reactor.pause(socket);
        rig.turn(Duration::ZERO);
    }
    assert!(rig.bytes(socket) == pattern(FLOOD_BYTES));
    assert_eq!(rig.seen, [(socket, Seen::Ended)]);
}

fn closing_after_a_flush_does_not_reset_a_talkative_peer(options: Options) {
    let mut rig = Rig::new(options);
    let (mut client, socket) = rig.client();
    rig.reactor.pause(socket);
    rig.reactor.send(socket, pattern(FLOOD_BYTES));
    rig.reactor.close_after_flush(socket, PATIENCE);
    let answer = rig.beside(move || {
        client.write_all(&vec![0; FLOOD_BYTES]).unwrap();
        read_all(client)
    });
    assert!(answer == pattern(FLOOD_BYTES));
    assert!(rig.received.is_empty() && rig.seen.is_empty());
}

/// Bytes whose release can be watched.
fn tracked_flood() -> (Arc<[u8]>, Bytes) {
    let owner: Arc<[u8]> = vec![0; FLOOD_BYTES].into();
    (owner.clone(), Bytes::from_owner(owner))
}

fn closing_gives_up_on_a_peer_that_never_reads(options: Options) {
    let (mut rig, (owner, flood)) = (Rig::new(options), tracked_flood());
    let (client, socket) = rig.client();
    rig.reactor.send(socket, flood);
    rig.reactor.close_after_flush(socket, MOMENT);
    rig.idle(2 * MOMENT);
    assert!(rig.beside(|| read_all(client)).len() < FLOOD_BYTES);
    assert_eq!(Arc::strong_count(&owner), 1);
}

fn a_closed_handle_cannot_touch_its_successor(options: Options) {
    let mut rig = Rig::new(options);
    let (mut old_client, old) = rig.client();
    rig.idle(MOMENT);
    old_client.write_all(b"late").unwrap();
    rig.reactor.close(old);
    let (mut client, new) = rig.client();
    assert_eq!(old.index(), new.index());
    rig.reactor.send(old, b"stray".to_vec());
    rig.reactor.pause(old);
    rig.reactor.close(old);
    client.write_all(b"fresh").unwrap();
    rig.until(|rig| !rig.received.is_empty());
    assert_eq!((rig.bytes(old), rig.bytes(new)), (&b""[..], &b"fresh"[..]));
    rig.reactor.close(new);
    assert_eq!(rig.beside(|| read_all(client)), b"");
}

fn more_senders_than_buffers_are_all_heard(options: Options) {
    crate::hosts::raise_descriptor_limit();
    let (mut rig, sent) = (Rig::new(options), pattern(40_000));
    let mut clients: Vec<_> = (0..700).map(|_| rig.client()).collect();
    for (client, _) in &mut clients {
        client.write_all(&sent).unwrap();
    }
    rig.until(|rig| {
        clients
            .iter()
            .all(|(_, socket)| rig.bytes(*socket).len() >= sent.len())
    });
    assert!(clients.iter().all(|(_, socket)| rig.bytes(*socket) == sent));

    // More sends in one turn than the submission queue holds.
    clients
        .iter()
        .for_each(|(_, socket)| rig.reactor.send(*socket, vec![1]));
    rig.beside(move || {
        clients
            .iter_mut()
            .for_each(|(client, _)| client.read_exact(&mut [0]).unwrap())
    });
}

fn dropping_releases_work_in_flight(options: Options) {
    let (mut rig, (owner, flood)) = (Rig::new(options), tracked_flood());
    let (client, socket) = rig.client();
    rig.reactor.send(socket, flood);
    rig.idle(MOMENT);
    rig.reactor.connect(OWNER, rig.address).unwrap();
    drop(rig);
    assert_eq!(Arc::strong_count(&owner), 1);
    assert!(read_all(client).len() < FLOOD_BYTES);
}

fn an_idle_loop_sleeps(options: Options) {
    let mut rig = Rig::new(options);
    let _client = rig.client();
    rig.waker.wake();
    rig.idle(MOMENT);
    let before = rig.reactor.system_calls();
    let turns = rig.idle(2 * MOMENT) as u64;
    assert!(turns <= 3, "{turns} turns");
    assert!(rig.reactor.system_calls() - before <= turns);
}
