//! Other people's tools, pointed at our servers.

use std::fs;
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::Value;
use zabra_harness::{Ensemble, Process, wait_for};

use crate::support::{assert_has, get, output, plan, port};

#[test]
#[ignore = "needs Debian's zookeeper"]
fn zk_server_status_reports_the_mode() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3))?;
    let leader = ensemble.wait_for_leader()?;
    for (id, mode) in [(leader, "Mode: leader"), (leader % 3 + 1, "Mode: follower")] {
        let mut script = Command::new("/usr/share/zookeeper/bin/zkServer.sh");
        assert_has(
            &output(script.arg("status").arg(ensemble[id].config_path()))?,
            mode,
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs Debian's prometheus"]
fn prometheus_scrapes_every_server() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(3))?;
    let targets = ensemble
        .members()
        .iter()
        .map(|member| Ok(port(member, "metrics")?.to_string()));
    let targets = targets.collect::<Result<Vec<_>>>()?;
    let directory = tempfile::tempdir()?;
    let jobs = format!(
        "[{{job_name: zabra, scrape_interval: 1s, static_configs: [{{targets: {targets:?}}}]}}]"
    );
    fs::write(
        directory.path().join("prometheus.yml"),
        format!("scrape_configs: {jobs}\n"),
    )?;
    // The first server's loopback address is this test's alone.
    let address = SocketAddr::new(ensemble[1].client_address().ip(), 19090);
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command
        .arg(format!("--web.listen-address={address}"))
        .current_dir(&directory)
        .stderr(Stdio::null());
    let _prometheus = Process::spawn(command)?;

    let expected = [
        ("sum(up)", "3"),
        ("sum(znode_count)", "15"),
        ("synced_followers", "2"),
        ("count(fsynctime_sum)", "3"),
        ("count(updatelatency)", "9"),
    ];
    for (query, value) in expected {
        wait_for(query, || {
            let answer: Value =
                serde_json::from_str(&get(address, &format!("/api/v1/query?query={query}"))?)?;
            ensure!(answer["data"]["result"][0]["value"][1] == value, "{answer}");
            Ok(())
        })?;
    }
    Ok(())
}
