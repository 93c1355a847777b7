//! What the binary says and does before it serves.

use std::fs;
use std::net::TcpListener;

use anyhow::{Context, Result};
use serde_json::Value;
use zabra_harness::Ensemble;

use crate::support::{assert_has, failure, output, plan, zabra};

#[test]
fn check_and_serve_refuse_a_bad_file_with_status_2() -> Result<()> {
    let directory = tempfile::tempdir()?;
    fs::write(
        directory.path().join("zoo.cfg"),
        "dataDir=data\nclientPort=x\nticktime=9\n",
    )?;
    for command in ["check", "serve"] {
        let mut command = zabra(&[command, "zoo.cfg"]);
        let text = failure(
            command
                .current_dir(&directory)
                .env("JVMFLAGS", "-Xmx1g -Dzookeeper.maxCnxns=y"),
            2,
        )?;
        assert_has(&text, "error: zoo.cfg:2: clientPort: cannot use \"x\"");
        assert_has(
            &text,
            "warning: zoo.cfg:3: ticktime: unknown and ignored; did you mean tickTime?",
        );
        assert_has(&text, "error: JVMFLAGS: zookeeper.maxCnxns: ");
    }
    assert!(!directory.path().join("data").exists());
    Ok(())
}

#[test]
fn a_taken_admin_port_stops_only_a_standalone_server() -> Result<()> {
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let setting = format!("admin.serverPort={}", taken.local_addr()?.port());
    let mut alone = Ensemble::new(&plan(1).with_settings(&[&setting]))?;
    alone[1].start()?;
    assert_eq!(alone[1].wait_for_exit()?.code(), Some(4));
    let ensemble = Ensemble::launch(&plan(2).with_settings(&[&setting]))?;
    assert_has(&ensemble[1].log(), "carrying on without it");
    Ok(())
}

#[test]
fn json_logs_have_one_object_per_line() -> Result<()> {
    let mut ensemble =
        Ensemble::launch(&plan(1).with_settings(&["zabra.logFormat=json", "snapCount=9"]))?;
    ensemble[1].terminate()?;
    let mut notices = 0;
    for line in ensemble[1].log().lines() {
        let event: Value = serde_json::from_str(line)?;
        assert!(
            event["time"].is_string() && event["level"].is_string(),
            "{line}"
        );
        notices += usize::from(
            event["message"]
                .as_str()
                .context("a message")?
                .contains("snapCount: superseded"),
        );
    }
    assert_eq!(notices, 1);
    Ok(())
}

#[test]
fn doctor_times_the_disk_and_leaves_nothing_behind() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let report = output(zabra(&["doctor", "-Dzabra.layout=split"]).current_dir(&directory))?;
    for part in [
        "\nio_uring ",
        "\nflush       median ",
        "\nthread      shard-1 on CPU ",
        "\nadvice ",
    ] {
        assert_has(&report, part);
    }
    assert_eq!(fs::read_dir(&directory)?.count(), 0);
    Ok(())
}

#[test]
fn completions_name_the_commands() -> Result<()> {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &output(&mut zabra(&["completions", shell]))?,
            "transfer-leadership",
        );
    }
    Ok(())
}
