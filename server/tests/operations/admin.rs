//! The admin and metrics ports.

use std::io::Read;
use std::net::TcpStream;

use anyhow::{Context, Result};
use serde_json::json;
use zabra_harness::{Ensemble, PATIENCE};
use zabra_jute::CreateMode;

use crate::support::{SUPER_HASH, admin, assert_has, get, http, plan, port};

#[test]
fn every_listed_command_answers_and_none_shows_a_secret() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3))?;
    let leader = ensemble.wait_for_leader()?;
    let server = &ensemble[leader];
    let mut client = server.connect()?;
    client.create("/a\"<b>", b"", CreateMode::Ephemeral)?;
    let address = port(server, "admin")?;

    let mut open_to_all = Vec::new();
    for link in get(address, "/commands")?.lines() {
        let name = link.split(['>', '<']).nth(2).context("a link")?;
        let head = format!("GET /commands/{name}?traceMask=1 HTTP/1.1\r\nHost: ");
        if http(address, &format!("{head}elsewhere.example"))?.0 == 200 {
            open_to_all.push(name.to_owned());
        }
        let (status, body) = http(address, &format!("{head}localhost"))?;
        assert!(!body.contains(SUPER_HASH), "{body}");
        match name {
            "transfer_leadership" | "override_blank_wait" => assert_eq!(status, 405),
            "snapshot" => assert_eq!(status, 401),
            "restore" => assert!(status == 501 && body.contains("zabra restore"), "{body}"),
            _ => assert_has(&body, "\"error\": null"),
        }
    }
    let health = [
        "ruok",
        "monitor",
        "server_stats",
        "is_read_only",
        "dirs",
        "watch_summary",
        "last_snapshot",
    ];
    assert_eq!(open_to_all, health);
    assert!(!server.whole_log().contains(SUPER_HASH));

    let session = client.session().id.to_string();
    assert_eq!(
        admin(server, "dump")?["session_id_to_ephemeral_paths"][session],
        json!(["/a\"<b>"])
    );
    assert_eq!(admin(server, "lead")?["leader_id"], leader);
    assert_eq!(admin(server, "zabstate")?["zabstate"], "broadcast");
    assert_eq!(admin(server, "mntr")?["znode_count"], 6);
    assert_eq!(
        admin(server, "nothing")?["error"],
        "Unknown command: nothing"
    );
    Ok(())
}

#[test]
fn metrics_are_served_without_a_quorum() -> Result<()> {
    let mut ensemble = Ensemble::new(&plan(3))?;
    ensemble[1].start()?;
    let text = get(port(&ensemble[1], "metrics")?, "/metrics")?;
    assert_has(&text, "# TYPE zabra_serving gauge\nzabra_serving 0\n");
    assert_has(&text, "\nzabra_catch_ups_taken{key=\"snap\"} 0\n");
    assert_has(
        &text,
        "# TYPE fsynctime summary\nfsynctime{quantile=\"0.5\"} NaN\n",
    );
    let not_serving = "This ZooKeeper instance is not currently serving requests";
    assert_eq!(admin(&ensemble[1], "ruok")?["error"], not_serving);
    Ok(())
}

#[test]
fn bad_and_silent_requests_do_not_hold_up_the_port() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let address = port(&ensemble[1], "admin")?;
    let mut silent = TcpStream::connect(address)?;
    assert_eq!(http(address, "\u{1}nonsense")?.0, 400);
    assert_eq!(http(address, "DELETE /commands/ruok HTTP/1.1")?.0, 405);
    assert_eq!(
        http(address, &format!("GET /{} HTTP/1.1", "a".repeat(20_000)))?.0,
        431
    );
    assert_eq!(
        admin(&ensemble[1], "ruok")?,
        json!({ "command": "ruok", "error": null })
    );
    silent.set_read_timeout(Some(PATIENCE))?;
    assert_eq!(silent.read(&mut [0])?, 0);
    Ok(())
}
