//! Sessions: expiry, moving between servers, and local sessions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use zabra_client::{Client, Error, Options, Session};
use zabra_harness::{Ensemble, PATIENCE};
use zabra_jute::{CreateMode, ErrorCode, EventType};

use crate::support::*;

in_both_layouts!(
    a_silent_session_expires_and_a_pinging_one_does_not,
    a_session_expires_when_its_server_dies,
    a_session_moves_to_another_server,
    a_wrong_password_disturbs_nobody,
    a_local_session_lives_on_one_server,
    sessions_expire_however_short_the_minimum_timeout,
);

const SHORT: Duration = Duration::from_secs(3);

/// Gives `owner` an ephemeral node, and returns a client that watches it.
fn watch_ephemeral(owner: &mut Client, ensemble: &Ensemble, id: usize) -> Result<Client> {
    let mut watcher = connect(&ensemble[id])?;
    owner.create("/held", b"", CreateMode::Ephemeral)?;
    watcher.sync()?;
    assert!(watcher.exists("/held", true)?.is_some());
    Ok(watcher)
}

fn expect_deletion(watcher: &mut Client) -> Result<()> {
    let event = watcher.next_event(PATIENCE)?.expect("the node is deleted");
    assert_eq!((event.kind, &event.path[..]), (EventType::Deleted, "/held"));
    Ok(())
}

fn a_silent_session_expires_and_a_pinging_one_does_not(variant: Variant) -> Result<()> {
    let (ensemble, [leader, first, second]) = variant.launch_three(&[])?;
    let mut owner = connect_for(&ensemble[first], SHORT)?;
    let mut watcher = watch_ephemeral(&mut owner, &ensemble, second)?;
    assert_eq!(owner.next_event(SHORT * 3 / 2)?, None);

    let last_request = Instant::now();
    assert!(owner.exists("/held", false)?.is_some());
    expect_deletion(&mut watcher)?;
    assert!(last_request.elapsed() >= SHORT, "the session expired early");
    assert_lost(owner.next_event(PATIENCE));
    assert_expired(resume(ensemble[leader].client_address(), owner.session()));
    Ok(())
}

fn a_session_expires_when_its_server_dies(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, follower, _]) = variant.launch_three(&[])?;
    let mut owner = connect_for(&ensemble[leader], SHORT)?;
    let mut watcher = watch_ephemeral(&mut owner, &ensemble, follower)?;
    ensemble[leader].kill();
    expect_deletion(&mut watcher)?;
    assert_expired(resume(ensemble[follower].client_address(), owner.session()));
    Ok(())
}

fn a_session_moves_to_another_server(variant: Variant) -> Result<()> {
    let (ensemble, [leader, first, second]) = variant.launch_three(&[])?;
    let mut old = connect(&ensemble[first])?;
    let mut watcher = watch_ephemeral(&mut old, &ensemble, leader)?;
    let mut moved = resume(ensemble[second].client_address(), old.session())?;
    assert_eq!(moved.session().id, old.session().id);
    assert_eq!(
        moved.get_data("/held", false)?.1.ephemeral_owner,
        old.session().id
    );

    assert_lost(create(&mut old, "/from-the-old-connection"));
    moved.close()?;
    expect_deletion(&mut watcher)?;
    assert_eq!(watcher.get_children("/", false)?, ["zookeeper"]);
    assert_expired(resume(ensemble[first].client_address(), old.session()));
    Ok(())
}

fn a_wrong_password_disturbs_nobody(variant: Variant) -> Result<()> {
    let (ensemble, [_, follower, _]) = variant.launch_three(&[])?;
    let mut owner = connect(&ensemble[follower])?;
    let mut wrong = owner.session().clone();
    wrong.password[15] ^= 1;
    for member in ensemble.members() {
        assert_expired(resume(member.client_address(), &wrong));
    }
    Ok(create(&mut owner, "/still-connected")?)
}

fn a_local_session_lives_on_one_server(variant: Variant) -> Result<()> {
    let (ensemble, [leader, first, second]) =
        variant.launch_three(&["localSessionsEnabled=true"])?;
    create(&mut connect(&ensemble[leader])?, "/first")?;
    let before = ensemble[leader].status()?.zxid;
    let mut client = connect(&ensemble[first])?;
    client.sync()?;
    assert_eq!(
        ensemble[leader].status()?.zxid,
        before,
        "a local session takes no zxid"
    );

    create(&mut client, "/persistent")?;
    assert_refused(
        client.create("/held", b"", CreateMode::Ephemeral),
        ErrorCode::EphemeralOnLocalSession,
    );
    assert_expired(resume(ensemble[second].client_address(), client.session()));
    Ok(create(
        &mut resume(ensemble[first].client_address(), client.session())?,
        "/resumed",
    )?)
}

#[test]
fn an_ephemeral_upgrades_a_local_session() -> Result<()> {
    let settings = [
        "localSessionsEnabled=true",
        "localSessionsUpgradingEnabled=true",
    ];
    let (ensemble, [leader, first, second]) = Variant::SINGLE.launch_three(&settings)?;
    let mut owner = connect(&ensemble[first])?;
    let mut watcher = watch_ephemeral(&mut owner, &ensemble, leader)?;
    resume(ensemble[second].client_address(), owner.session())?.close()?;
    expect_deletion(&mut watcher)
}

#[test]
fn a_server_refuses_a_client_that_has_seen_more() -> Result<()> {
    let ensemble = Ensemble::launch(&Variant::SINGLE.plan(1))?;
    let ahead = Session {
        last_zxid: 1 << 40,
        ..connect(&ensemble[1])?.session().clone()
    };
    let once = Options {
        connect_timeout: Duration::ZERO,
        ..patient()
    };
    match Client::resume(&ensemble.connect_string(), &ahead, &once) {
        Err(Error::Unreachable { cause, .. }) => assert_lost::<()>(Err(*cause)),
        other => panic!("expected a closed connection, got {other:?}"),
    }
    Ok(())
}

#[test]
fn timeouts_are_clamped_to_the_configured_range() -> Result<()> {
    let plan = Variant::SINGLE
        .plan(1)
        .with_settings(&["minSessionTimeout=5000", "maxSessionTimeout=9000"]);
    let ensemble = Ensemble::launch(&plan)?;
    for (asked, granted) in [(1, 5), (7, 7), (60, 9)] {
        let client = connect_for(&ensemble[1], Duration::from_secs(asked))?;
        assert_eq!(client.session().timeout, Duration::from_secs(granted));
    }
    Ok(())
}

/// The password that ZooKeeper derives from a session id, with `java.util.Random`.
fn derived_password(id: i64) -> Vec<u8> {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    let mut state = id as u64 ^ 0xB341_5C00 ^ MULTIPLIER;
    let mut next = || {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        ((state >> 16) as u32).to_le_bytes()
    };
    (0..4).flat_map(|_| next()).collect()
}

#[test]
fn passwords_cannot_be_derived_from_ids() -> Result<()> {
    assert_eq!(
        derived_password(0x0100_0000_0000_0001)[..4],
        [0x05, 0x4c, 0xc7, 0x4a]
    );
    let mut ensemble = Ensemble::new(&Variant::SINGLE.plan(1))?;
    let mut passwords = BTreeSet::new();
    for _ in 0..2 {
        ensemble[1].start()?;
        for _ in 0..10 {
            let session = connect(&ensemble[1])?.session().clone();
            assert_ne!(session.password[..], derived_password(session.id));
            assert!(
                passwords.insert(session.password),
                "a password was used twice"
            );
        }
        ensemble[1].wipe()?;
    }
    Ok(())
}

#[test]
fn a_session_with_megabytes_of_ephemeral_paths_closes() -> Result<()> {
    let (mut ensemble, [leader, first, second]) = Variant::SINGLE.launch_three(&[])?;
    let mut owner = connect(&ensemble[first])?;
    create_all(
        &mut owner,
        (0..4000).map(|index| format!("/{index:01000}")),
        CreateMode::Ephemeral,
    )?;
    owner.close()?;
    ensemble[second].kill();
    ensemble[second].start()?;
    for id in [leader, second] {
        assert_eq!(children_on(&ensemble[id], "/")?, ["zookeeper"]);
    }
    Ok(())
}

fn sessions_expire_however_short_the_minimum_timeout(variant: Variant) -> Result<()> {
    let ensemble = Ensemble::launch(&variant.plan(1).with_settings(&["minSessionTimeout=20"]))?;
    let mut owner = connect_for(&ensemble[1], SHORT)?;
    expect_deletion(&mut watch_ephemeral(&mut owner, &ensemble, 1)?)
}
