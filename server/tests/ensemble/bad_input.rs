//! Malformed or excessive input costs its own connection at most.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use zabra_client::{Client, Connection};
use zabra_harness::{Ensemble, PATIENCE};
use zabra_jute::{
    Create, CreateMode, DEFAULT_MAX_FRAME_BYTES, Encode, ErrorCode, Multi, OpCode, Reader,
    ReplyHeader, Request, RequestHeader, Step, write_frame,
};

use crate::load::Load;
use crate::support::*;

in_both_layouts!(
    garbage_on_every_port_disturbs_nobody,
    a_truncated_write_gets_an_error,
    an_oversized_frame_closes_its_connection_only,
    a_client_that_never_reads_holds_little_memory,
    ten_thousand_idle_connections_disturb_nobody,
);

/// Sends a request with any opcode and body, and returns the reply's error.
fn error_for(client: &mut Client, opcode: i32, body: &[u8]) -> Result<Option<ErrorCode>> {
    let mut frame = Vec::new();
    write_frame(&mut frame, |out| {
        RequestHeader { xid: 1, opcode }.encode(out);
        out.extend_from_slice(body);
    });
    client.connection().send(&frame, PATIENCE)?;
    let header: ReplyHeader = Reader::new(&client.connection().receive(PATIENCE)?).read()?;
    Ok(ErrorCode::from_code(header.error))
}

fn encoded(value: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

fn garbage_on_every_port_disturbs_nobody(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, ..]) = variant.launch_three(&[])?;
    let load = Load::start(&ensemble, &[1, 2, 3])?;
    let first_epoch = epoch(&ensemble[leader])?;
    let mut random = fastrand::Rng::with_seed(1);
    let openings: [&[u8]; 6] = [
        b"",
        &[0; 8],
        &[0xff; 8],
        &[0, 0, 0, 40],
        &[40, 0, 0, 0],
        b"GET / HTTP/1.1\r\n\r\n",
    ];
    let mut held_open = Vec::new();
    for member in ensemble.members() {
        for port in [
            member.client_address(),
            member.quorum_address(),
            member.election_address(),
        ] {
            for (opening, length) in openings
                .iter()
                .flat_map(|opening| [0, 3, 60, 70_000].map(|n| (opening, n)))
            {
                let mut garbage = opening.to_vec();
                garbage.extend((0..length).map(|_| random.u8(..)));
                let mut connection = Connection::open(port, PATIENCE)?;
                // The server may hang up before all of it is sent.
                let _ = connection.send(&garbage, PATIENCE);
                held_open.extend(random.bool().then_some(connection));
            }
        }
    }
    assert_eq!(load.finish(&ensemble)?, 0);
    assert_eq!(ensemble.wait_for_leader()?, leader);
    assert_eq!(epoch(&ensemble[leader])?, first_epoch);
    Ok(())
}

fn a_truncated_write_gets_an_error(variant: Variant) -> Result<()> {
    let (ensemble, [leader, follower, _]) = variant.launch_three(&[])?;
    let steps = [Step::Create(Create::new(
        b"/node",
        b"data",
        CreateMode::Persistent,
    ))];
    let multi = Request::Multi {
        steps: Multi::new(&steps),
    };
    for id in [leader, follower] {
        let mut client = connect(&ensemble[id])?;
        for request in [
            create_request("/node", b"data"),
            set_request("/", b"data"),
            multi,
        ] {
            let body = encoded(request);
            for length in 0..body.len() {
                let error = error_for(&mut client, request.opcode().code(), &body[..length])?;
                assert_eq!(
                    error,
                    Some(ErrorCode::MarshallingError),
                    "{length} bytes of {request:?}"
                );
            }
        }
        let endless_acl = encoded(("/node", "data", i32::MAX));
        assert_eq!(
            error_for(&mut client, OpCode::Create.code(), &endless_acl)?,
            Some(ErrorCode::MarshallingError)
        );
        assert_eq!(client.get_children("/", false)?, ["zookeeper"]);
        client.set_data("/", b"writes go on", -1)?;
    }
    Ok(())
}

#[test]
fn internal_opcodes_are_refused() -> Result<()> {
    const DELETE_CONTAINER: i32 = 20;
    const CREATE_SESSION: i32 = -10;
    const ERROR: i32 = -1;
    let ensemble = Ensemble::launch(&Variant::SINGLE.plan(1))?;
    create(&mut connect(&ensemble[1])?, "/node")?;
    for opcode in [
        DELETE_CONTAINER,
        CREATE_SESSION,
        ERROR,
        OpCode::Check.code(),
        0,
        i32::MAX,
    ] {
        let mut client = connect(&ensemble[1])?;
        assert_eq!(
            error_for(&mut client, opcode, &encoded(("/node", -1)))?,
            Some(ErrorCode::Unimplemented)
        );
        assert_lost(client.connection().receive(PATIENCE));
    }
    assert_eq!(children_on(&ensemble[1], "/")?, ["node", "zookeeper"]);
    Ok(())
}

#[test]
fn a_client_that_insists_on_absent_sasl_is_turned_away() -> Result<()> {
    let ensemble = Ensemble::launch(&Variant::SINGLE.plan(1))?;
    let mut client = connect(&ensemble[1])?;
    let sasl = Request::Sasl { token: Some(b"") };
    assert_eq!(client.call(&sasl)?.reply()?, zabra_jute::Reply::Token(None));
    create(&mut client, "/still-connected")?;
    assert_refused(client.call(&sasl)?.reply(), ErrorCode::AuthFailed);
    assert_lost(client.next_event(PATIENCE));
    Ok(())
}

fn an_oversized_frame_closes_its_connection_only(variant: Variant) -> Result<()> {
    let (ensemble, [leader, follower, _]) = variant.launch_three(&[])?;
    let overhead = encoded((RequestHeader::default(), set_request("/", b""))).len();
    let largest = vec![7; DEFAULT_MAX_FRAME_BYTES - overhead];
    let mut client = connect(&ensemble[follower])?;
    client.set_data("/", &largest, -1)?;
    for length in [DEFAULT_MAX_FRAME_BYTES as i32 + 1, i32::MAX, -1] {
        client.connection().send(&encoded(length), PATIENCE)?;
        assert_lost(client.connection().receive(PATIENCE));
        client = resume(ensemble[follower].client_address(), client.session())?;
    }
    assert!(connect(&ensemble[leader])?.get_data("/", false)?.0 == largest);
    Ok(())
}

fn a_client_that_never_reads_holds_little_memory(variant: Variant) -> Result<()> {
    let ensemble = Ensemble::launch(&variant.plan(1))?;
    let mut load = Load::start(&ensemble, &[1])?;
    let steps = [Step::GetData {
        path: Some(b"/large"),
        watch: false,
    }];
    connect(&ensemble[1])?.create("/large", &vec![7; 1_000_000], CreateMode::Persistent)?;
    let mut clients = Vec::new();
    // Each asks for a gigabyte of replies, in so few bytes that sending never has to wait or read.
    for request in [
        get_request("/large"),
        Request::MultiRead {
            steps: Multi::new(&steps),
        },
    ] {
        let mut client = connect(&ensemble[1])?;
        (0..1000).for_each(|_| client.send(&request));
        client.flush()?;
        clients.push(client);
    }
    load.advance(2000)?;
    assert_eq!(load.finish(&ensemble)?, 0);
    for client in &mut clients {
        for _ in 0..20 {
            assert!(
                client.receive()?.body.len() > 1_000_000,
                "a late reader still gets its replies"
            );
        }
    }
    let peak = peak_memory_bytes(&ensemble[1])?;
    assert!(peak < 256 << 20, "the server grew to {peak} bytes");
    Ok(())
}

fn ten_thousand_idle_connections_disturb_nobody(variant: Variant) -> Result<()> {
    // Two sets of connections at once could pass this process's limit on open files.
    static ALONE: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = ALONE.lock();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?;

    let ensemble = Ensemble::launch(
        &variant
            .plan(1)
            .with_settings(&["localSessionsEnabled=true"]),
    )?;
    let load = Load::start(&ensemble, &[1])?;
    let mut handshake = Vec::new();
    let hello = zabra_jute::ConnectRequest {
        timeout_ms: 600_000,
        ..Default::default()
    };
    write_frame(&mut handshake, |out| hello.encode(out));
    let mut idle = Vec::new();
    for _ in 0..10_000 {
        let mut stream = TcpStream::connect(ensemble[1].client_address())?;
        stream.write_all(&handshake)?;
        idle.push(stream);
    }
    for stream in &idle {
        stream.set_read_timeout(Some(PATIENCE))?;
        assert_eq!(
            stream.peek(&mut [0; 4])?,
            4,
            "every connection gets a session"
        );
    }
    assert_eq!(load.finish(&ensemble)?, 0);
    let peak = peak_memory_bytes(&ensemble[1])?;
    assert!(peak < 256 << 20, "the server grew to {peak} bytes");
    Ok(())
}

#[test]
fn a_connection_that_never_shakes_hands_is_dropped() -> Result<()> {
    let ensemble = Ensemble::launch(&Variant::SINGLE.plan(1))?;
    let mut connection = Connection::open(ensemble[1].client_address(), Duration::from_secs(10))?;
    connection.send(&[0, 0, 0, 44, 0], PATIENCE)?;
    assert_lost(connection.receive(PATIENCE));
    Ok(())
}

/// Building all 100,000 levels would send 10 GB of paths, so the tree is built to a depth at which
/// ZooKeeper's snapshots overflow its stack, and the rest of the path is missing.
#[test]
fn very_deep_paths_survive_snapshots_and_restarts() -> Result<()> {
    const BUILT: usize = 5000;
    let (mut ensemble, [leader, follower, _]) =
        Variant::SINGLE.launch_three(&["zabra.snapshotLogBytes=4000000"])?;
    let mut client = connect(&ensemble[leader])?;
    create_all(
        &mut client,
        (1..=BUILT).map(|depth| "/a".repeat(depth)),
        CreateMode::Persistent,
    )?;
    let deepest = "/a".repeat(100_000);
    assert_eq!(client.exists(&deepest, true)?, None);
    client.add_watch(&deepest, zabra_jute::AddWatchMode::Recursive)?;
    assert_refused(create(&mut client, &deepest), ErrorCode::NoNode);
    assert_refused(client.delete(&deepest, -1), ErrorCode::NoNode);

    ensemble[follower].wipe()?;
    for _ in 0..2 {
        ensemble[follower].start()?;
        assert_eq!(
            connect(&ensemble[follower])?.count_descendants("/a")?,
            BUILT as i32 - 1
        );
        ensemble[follower].kill();
    }
    Ok(())
}
