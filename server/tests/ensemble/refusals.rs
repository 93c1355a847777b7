//! Directories and settings that a server must not start with.

use std::fs;

use anyhow::Result;
use zabra_harness::{Ensemble, Member};

use crate::support::*;

fn assert_does_not_start(member: &mut Member, reason: &str) -> Result<()> {
    member.start()?;
    let status = member.wait_for_exit()?;
    assert!(
        status.code().is_some_and(|code| code != 0 && code != 101),
        "it ended with {status}"
    );
    assert!(
        member.log().contains(reason),
        "the message does not mention {reason:?}"
    );
    Ok(())
}

#[test]
fn a_directory_in_use_is_refused() -> Result<()> {
    let first = Ensemble::launch(&Variant::SINGLE.plan(1))?;
    let mut client = connect(&first[1])?;
    create(&mut client, "/before")?;
    let same_directory = format!("dataDir={}", first[1].data_directory().display());
    let mut second = Ensemble::new(&Variant::SINGLE.plan(1).with_settings(&[&same_directory]))?;
    assert_does_not_start(&mut second[1], "in use")?;
    Ok(create(&mut client, "/after")?)
}

#[test]
fn a_security_setting_that_cannot_be_honoured_is_refused() -> Result<()> {
    for (setting, reason) in [
        ("secureClientPort=12281", "ssl.keyStore.location"),
        ("sslQuorum=true", "ssl.quorum.keyStore.location"),
        ("quorum.auth.enableSasl=true", "JAAS"),
        ("authProvider.1=com.example.Own", "authProvider.1"),
    ] {
        let mut ensemble = Ensemble::new(&Variant::SINGLE.plan(3).with_settings(&[setting]))?;
        assert_does_not_start(&mut ensemble[1], reason)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a kernel and a sandbox that allow io_uring"]
fn io_uring_runs_when_it_is_demanded() -> Result<()> {
    let (ensemble, [_, follower, _]) = Variant::SPLIT.launch_three(&["zabra.io=io_uring"])?;
    create(&mut connect(&ensemble[follower])?, "/node")?;
    let descriptors = fs::read_dir(format!(
        "/proc/{}/fd",
        ensemble[follower].pid().expect("it runs")
    ))?;
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    assert!(targets.any(|target| target.to_string_lossy().contains("io_uring")));
    Ok(())
}
