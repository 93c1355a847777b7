//! Changing the membership of a running ensemble.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use zabra_client::Client;
use zabra_harness::{Ensemble, Member, PATIENCE, Plan, Role, wait_for};
use zabra_jute::{ErrorCode, EventType, Reply, Request};

use crate::load::Load;
use crate::support::{Variant, assert_refused, connect, create};

in_both_layouts!(
    servers_are_promoted_removed_and_added_under_load,
    a_change_is_refused_in_zookeepers_order,
    a_server_moves_to_new_ports,
);

const CONFIG: &str = "/zookeeper/config";
const ANY_VERSION: i64 = -1;
const ENABLED: &[&str] = &[
    "reconfigEnabled=true",
    // super:test
    "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=",
];

fn administrator(member: &Member) -> Result<Client> {
    let mut client = connect(member)?;
    client.add_auth("digest", b"super:test")?;
    Ok(client)
}

fn line(member: &Member, role: &str) -> String {
    let (quorum, election) = (member.quorum_address(), member.election_address().port());
    format!(
        "server.{}={quorum}:{election}:{role};{}",
        member.id(),
        member.client_address()
    )
}

/// Returns the new configuration and its version.
fn reconfig(
    client: &mut Client,
    joining: &str,
    leaving: &str,
    from_config: i64,
) -> zabra_client::Result<(String, i64)> {
    let (joining, leaving) = (Some(joining.as_bytes()), Some(leaving.as_bytes()));
    let response = client.call(&Request::Reconfig {
        joining,
        leaving,
        new_members: None,
        from_config,
    })?;
    let Reply::Data(Some(text), stat) = response.reply()? else {
        panic!("reconfig answers with data")
    };
    Ok((String::from_utf8_lossy(text).into_owned(), stat.mzxid))
}

fn wait_for_files(member: &Member, text: &str, version: i64) -> Result<()> {
    let file = fs::canonicalize(member.config_path())?;
    let dynamic = format!("{}.dynamic.{version:x}", file.display());
    let zoo_cfg = wait_for("zoo.cfg to name the new file", || {
        let zoo_cfg = fs::read_to_string(&file)?;
        ensure!(
            zoo_cfg.contains(&format!("dynamicConfigFile={dynamic}\n")),
            "{zoo_cfg}"
        );
        Ok(zoo_cfg)
    })?;
    assert!(
        zoo_cfg.contains("tickTime=") && !zoo_cfg.contains("server."),
        "{zoo_cfg}"
    );
    assert_eq!(
        format!("{}version={version:x}", fs::read_to_string(dynamic)?),
        text
    );
    assert!(fs::read_to_string(file.with_extension("cfg.bak"))?.contains("server.1="));
    Ok(())
}

fn servers_are_promoted_removed_and_added_under_load(variant: Variant) -> Result<()> {
    let mut ensemble = Ensemble::launch(&Plan {
        observers: 1,
        ..variant.plan(3).with_settings(ENABLED)
    })?;
    let leader = ensemble.wait_for_leader()?;
    let mut load = Load::start(&ensemble, &[1, 2, 3, 4])?;
    let (mut client, mut watcher) = (administrator(&ensemble[4])?, connect(&ensemble[1])?);
    watcher.sync()?;
    let first = watcher.get_data(CONFIG, true)?.1.mzxid;

    let promotion = line(&ensemble[4], "participant");
    let (text, version) = reconfig(&mut client, &promotion, "", first)?;
    assert!(
        text.contains(&promotion) && text.ends_with(&format!("version={version:x}")),
        "{text}"
    );
    let event = watcher.next_event(PATIENCE)?.expect("the watch fires");
    assert_eq!(
        (event.kind, event.path.as_str()),
        (EventType::DataChanged, CONFIG)
    );
    assert_eq!(watcher.get_data(CONFIG, false)?.0, text.as_bytes());
    ensemble[4].wait_for_role(Role::Follower)?;

    let (text, version) = reconfig(&mut client, "", &leader.to_string(), version)?;
    assert!(!text.contains(&format!("server.{leader}=")), "{text}");
    load.advance(100)?;
    assert_ne!(ensemble.wait_for_leader()?, leader);

    let (text, version) = reconfig(
        &mut client,
        &line(&ensemble[leader], "observer"),
        "",
        version,
    )?;
    assert_eq!(load.finish(&ensemble)?, 0, "disconnects");
    ensemble
        .members()
        .iter()
        .try_for_each(|member| wait_for_files(member, &text, version))?;

    // The promoted server and one other are now a quorum.
    ensemble.ids().for_each(|id| ensemble[id].kill());
    let other = leader % 3 + 1;
    [4, other]
        .into_iter()
        .try_for_each(|id| ensemble[id].start())?;
    let mut client = connect(&ensemble[4])?;
    assert_eq!(client.get_data(CONFIG, false)?.0, text.as_bytes());
    Ok(create(&mut client, "/after")?)
}

fn a_change_is_refused_in_zookeepers_order(variant: Variant) -> Result<()> {
    let (ensemble, _) = variant.launch_three(&ENABLED[1..])?;
    let outcome = reconfig(&mut administrator(&ensemble[1])?, "", "3", ANY_VERSION);
    assert_refused(outcome, ErrorCode::ReconfigDisabled);

    let (mut ensemble, [leader, follower, down]) = variant.launch_three(ENABLED)?;
    ensemble[down].kill();
    let mut client = connect(&ensemble[leader])?;
    assert_refused(
        reconfig(&mut client, "nonsense", "", 7),
        ErrorCode::BadVersion,
    );
    assert_refused(
        reconfig(&mut client, "nonsense", "", ANY_VERSION),
        ErrorCode::BadArguments,
    );
    assert_refused(
        reconfig(&mut client, "", "1,2", ANY_VERSION),
        ErrorCode::BadArguments,
    );
    wait_for("the leader to miss its follower", || {
        let code = reconfig(&mut client, "", &follower.to_string(), ANY_VERSION)
            .unwrap_err()
            .code();
        ensure!(code == Some(ErrorCode::NewConfigNoQuorum), "{code:?}");
        Ok(())
    })?;
    assert_refused(
        reconfig(&mut client, "", &down.to_string(), ANY_VERSION),
        ErrorCode::NoAuth,
    );
    Ok(())
}

fn a_server_moves_to_new_ports(variant: Variant) -> Result<()> {
    let (ensemble, [leader, mover, _]) = variant.launch_three(ENABLED)?;
    let host = ensemble[mover].client_address().ip();
    let moved = format!("server.{mover}={host}:12888:13888;{host}:12181");
    reconfig(
        &mut administrator(&ensemble[leader])?,
        &moved,
        "",
        ANY_VERSION,
    )?;
    let address = SocketAddr::new(host, 12181).to_string();
    let mut client = wait_for("the new client port", || Ok(Client::connect(&address)?))?;
    Ok(create(&mut client, "/moved")?)
}
