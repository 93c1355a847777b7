//! The commands that talk to a server or read its files.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use zabra_harness::{Ensemble, Member, Process, Role, wait_for};
use zabra_jute::CreateMode;

use crate::support::{assert_has, failure, output, plan, port, zabra};

fn on(server: &Member, words: &str) -> Command {
    let mut command = zabra(&words.split(' ').collect::<Vec<_>>());
    command.env("ZABRA_SERVER", server.client_address().to_string());
    command
}

fn on_admin(server: &Member, words: &str) -> Result<Command> {
    Ok(on(
        server,
        &format!("{words} --admin {}", port(server, "admin")?),
    ))
}

#[test]
fn znodes_can_be_made_read_changed_and_deleted() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let run = |words| output(&mut on(&ensemble[1], words));
    let refusal = |words| failure(&mut on(&ensemble[1], words), 1);
    assert_has(&refusal("create /app/jobs")?, "/app/jobs: no such znode");
    assert_eq!(
        run("create -p --sequential /app/jobs/job- one")?,
        "/app/jobs/job-0000000000\n"
    );
    assert_eq!(run("ls /")?, "app\nzookeeper\n");
    assert_eq!(run("ls -r /app")?, "/app/jobs\n/app/jobs/job-0000000000\n");
    run("set /app é --if-version 0")?;
    assert_has(&refusal("set /app x --if-version 0")?, "another version");
    assert_eq!(run("get /app")?, "é");
    assert_has(&run("get --stat /app")?, "dataVersion = 1\n");
    assert_has(&refusal("delete /app")?, "has children");
    assert_has(&refusal("delete -r /")?, "nothing below it was");
    run("delete -r /app")?;
    assert_eq!(run("ls /")?, "zookeeper\n");
    Ok(())
}

#[test]
fn watch_prints_each_change() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let printed = tempfile::NamedTempFile::new()?;
    let mut command = on(&ensemble[1], "watch -r /a");
    command
        .stdout(printed.as_file().try_clone()?)
        .stderr(printed.as_file().try_clone()?);
    let _watching = Process::spawn(command)?;
    let wait_for_text = |text: &str| {
        wait_for("the output", || {
            let found = fs::read_to_string(&printed)?;
            ensure!(found == text, "it is {found:?}");
            Ok(())
        })
    };
    wait_for_text("watching /a\n")?;
    output(&mut on(&ensemble[1], "create -p /a/b"))?;
    output(&mut on(&ensemble[1], "set /a/b new"))?;
    wait_for_text("watching /a\ncreated /a\ncreated /a/b\nchanged /a/b\n")
}

#[test]
fn leadership_moves_on_request_and_status_shows_it() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3))?;
    let old = ensemble.wait_for_leader()?;
    let new = old % 3 + 1;
    let mut client = ensemble[old].connect()?;
    let refusal = failure(&mut on_admin(&ensemble[new], "transfer-leadership")?, 1)?;
    assert_has(&refusal, &format!("ask server {old}"));
    let moved = output(&mut on_admin(
        &ensemble[old],
        &format!("transfer-leadership --to {new}"),
    )?)?;
    assert_eq!(moved, format!("server {new} leads\n"));
    client.create("/same-connection", b"", CreateMode::Persistent)?;

    ensemble.wait_for_leader()?;
    let servers = ensemble.connect_string();
    let table = output(&mut zabra(&["status", "-s", &servers]))?;
    assert_has(table.lines().nth(new).context("a row")?, " leader ");
    ensemble[old].kill();
    let table = failure(&mut zabra(&["status", "-s", &servers]), 1)?;
    assert_has(table.lines().nth(old).context("a row")?, "unreachable");
    Ok(())
}

#[test]
fn an_override_lets_a_blank_server_complete_a_quorum() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3).with_settings(&["zabra.silenceMs=600"]))?;
    ensemble[1]
        .connect()?
        .create("/kept", b"", CreateMode::Persistent)?;
    assert_has(
        &failure(&mut on_admin(&ensemble[1], "override-blank-wait")?, 1)?,
        "not blank",
    );
    ensemble[3].kill();
    ensemble[2].wipe()?;
    ensemble[2].start()?;
    port(&ensemble[2], "admin")?;
    assert!(ensemble[2].status().is_err());
    output(&mut on_admin(&ensemble[2], "override-blank-wait")?)?;
    ensemble[2].wait_for_role(Role::Follower)?;
    assert!(ensemble[2].connect()?.exists("/kept", false)?.is_some());
    Ok(())
}
