//! The four-letter words.

use std::thread;

use anyhow::{Result, ensure};
use zabra_harness::{Ensemble, wait_for};
use zabra_jute::{Acl, Create, CreateMode, Id, Request, perms};

use crate::support::{assert_has, metric, plan};

#[test]
fn words_describe_what_a_client_did() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let server = &ensemble[1];
    assert_has(&server.ask("srvr")?, "Mode: standalone\nNode count: 5\n");
    assert_has(&server.ask("srvr")?, ", built on 2");
    let mut client = server.connect()?;
    client.create("/lock", b"held", CreateMode::Ephemeral)?;
    client.get_data("/lock", true)?;
    let session = format!("{:#x}", client.session().id);

    assert_eq!(server.ask("ruok")?, "imok");
    assert_eq!(server.ask("isro")?, "rw");
    assert_eq!(
        server.ask("wchs")?,
        "1 connections watching 1 paths\nTotal watches:1\n"
    );
    assert_eq!(server.ask("wchc")?, format!("{session}\n\t/lock\n\n"));
    assert_eq!(server.ask("wchp")?, format!("/lock\n\t{session}\n\n"));
    assert_has(
        &server.ask("dump")?,
        &format!("Sessions with Ephemerals (1):\n{session}:\n\t/lock\n"),
    );
    assert_has(
        &server.ask("cons")?,
        &format!("recved=3,sent=3,sid={session},lop=GETD,"),
    );
    assert_has(
        &server.ask("stat")?,
        "[0](queued=0,recved=1,sent=0)\n\nLatency min/avg/max: ",
    );
    assert_has(
        &server.ask("conf")?,
        "tickTime=2000\nmaxClientCnxns=0\nminSessionTimeout=4000\n",
    );
    assert_has(&server.ask("envi")?, "Environment:\nzookeeper.version=3.9.");
    assert_has(&server.ask("dirs")?, "\nlogdir_size: ");
    assert_has(
        &server.ask("hash")?,
        &format!("{:x}: ", server.status()?.zxid),
    );
    assert_eq!(server.ask("stmk\0\0\0\0\0\0\0\x07")?, "7");
    assert_eq!(server.ask("gtmk")?, "7");
    for (name, value) in [
        ("znode_count", 6),
        ("ephemerals_count", 1),
        ("watch_count", 1),
        ("packets_received", 3),
    ] {
        assert_eq!(metric(server, name)?, f64::from(value), "{name}");
    }
    assert!(metric(server, "cnt_fsynctime")? >= 2.0);

    assert_eq!(server.ask("srst")?, "Server stats reset.\n");
    assert_eq!(metric(server, "packets_received")?, 0.0);
    assert_eq!(server.ask("crst")?, "Connection stats reset.\n");
    assert_has(&server.ask("cons")?, "recved=0,sent=0,sid=");
    Ok(())
}

#[test]
fn long_listings_are_whole_although_their_tables_grow_meanwhile() -> Result<()> {
    const COUNT: usize = 20_000;
    let ensemble = Ensemble::launch(&plan(1))?;
    let server = &ensemble[1];
    let mut client = server.connect()?;
    let mut add = |prefix: &str, count: usize| {
        for number in 0..count {
            let path = format!("/{prefix}-{number}").into_bytes();
            client.send(&Request::Create(Create::new(
                &path,
                b"",
                CreateMode::Ephemeral,
            )));
            client.send(&Request::Exists {
                path: Some(&path),
                watch: true,
            });
        }
        (0..2 * count).try_for_each(|_| client.receive()?.reply().map(drop))
    };
    add("old", COUNT)?;
    assert_eq!(
        server.ask("wchs")?,
        format!("1 connections watching {COUNT} paths\nTotal watches:{COUNT}\n")
    );
    thread::scope(|scope| {
        let growing = scope.spawn(|| add("new", 2 * COUNT));
        for word in ["wchc", "wchp", "dump"].repeat(2) {
            assert_eq!(server.ask(word)?.matches("/old-").count(), COUNT, "{word}");
        }
        Ok(growing.join().expect("it does not panic")?)
    })
}

#[test]
fn without_a_quorum_only_the_probes_answer_and_the_whitelist_holds() -> Result<()> {
    let mut ensemble =
        Ensemble::new(&plan(3).with_settings(&["4lw.commands.whitelist=ruok, isro"]))?;
    ensemble[1].start()?;
    let server = &ensemble[1];
    assert_eq!(wait_for("an answer", || server.ask("ruok"))?, "imok");
    assert_eq!(server.ask("isro")?, "null");
    assert_eq!(
        server.ask("srvr")?,
        "This ZooKeeper instance is not currently serving requests\n"
    );
    assert_eq!(
        server.ask("mntr")?,
        "mntr is not executed because it is not in the whitelist.\n"
    );
    Ok(())
}

#[test]
fn words_leave_out_paths_that_an_acl_hides() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let mut client = ensemble[1].connect()?;
    client.add_auth("digest", b"owner:password")?;
    let owner_only = [Acl {
        perms: perms::ALL,
        id: Id {
            scheme: Some(b"auth"),
            id: Some(b""),
        },
    }];
    client.create_with_acl("/vault", b"", CreateMode::Persistent, &owner_only)?;
    for path in ["/vault/key", "/open"] {
        client.create(path, b"", CreateMode::Ephemeral)?;
        client.exists(path, true)?;
    }
    client.exists("/vault/not/yet", true)?;
    for word in ["dump", "wchc", "wchp"] {
        let answer = ensemble[1].ask(word)?;
        assert!(
            answer.contains("/open") && !answer.contains("/vault"),
            "{answer}"
        );
    }
    Ok(())
}

#[test]
fn a_leader_counts_its_learners_and_their_lag() -> Result<()> {
    let mut plan = plan(3);
    plan.observers = 1;
    let mut ensemble = Ensemble::launch(&plan)?;
    let leader = ensemble.wait_for_leader()?;
    wait_for("every learner", || {
        let synced = |name| metric(&ensemble[leader], name);
        ensure!((synced("synced_followers")?, synced("synced_observers")?) == (2.0, 1.0));
        Ok(())
    })?;
    assert_has(
        &ensemble[4].ask("mntr")?,
        "zk_peer_state\tobserving - broadcast\n",
    );
    assert_has(
        &ensemble[4].ask("conf")?,
        "peerType=1\nmembership: \nserver.1=",
    );

    assert_eq!(metric(&ensemble[4], "observer_master_id")?, leader as f64);

    ensemble[4].pause()?;
    let mut client = ensemble[leader].connect()?;
    let lag = || metric(&ensemble[leader], "4_zabra_follower_lag");
    // A signal takes a moment to stop every thread.
    wait_for("the observer to fall behind", || {
        client.set_data("/", b"", -1)?;
        ensure!(lag()? >= 10.0);
        Ok(())
    })?;
    let before = lag()?;
    client.set_data("/", b"", -1)?;
    assert_eq!(lag()?, before + 1.0);
    Ok(())
}
