//! `zabra inspect`.

use std::fs;

use anyhow::{Context, Result};
use zabra_harness::Ensemble;
use zabra_jute::{Acl, CreateMode, List, Request, Step, perms};

use crate::snapshot::{SUPER_USER, snapshot};
use crate::support::{assert_has, failure, output, plan, zabra};
use crate::znodes::create;

#[test]
fn inspect_prints_the_state_and_finds_damage() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(1))?;
    let mut client = ensemble[1].connect()?;
    client.create(
        "/queue",
        b"a byte of this will flip",
        CreateMode::Persistent,
    )?;
    for _ in 0..3 {
        client.create("/queue/item-", b"", CreateMode::PersistentSequential)?;
    }
    client.close()?;
    ensemble[1].terminate()?;
    let mut inspect = zabra(&["inspect", "--znodes", "--batches"]);
    inspect.arg(ensemble[1].data_directory());
    let report = output(&mut inspect)?;
    assert_has(&report, "znode     /queue: 24 bytes, version 0");
    assert_has(&report, "the highest counter is 3, of /queue\n");

    let segment = report
        .lines()
        .find_map(|line| line.strip_prefix("segment   ")?.split_once(": "));
    let (path, _) = segment.context("a segment")?;
    let mut bytes = fs::read(path)?;
    let at = bytes
        .windows(4)
        .position(|window| window == b"flip")
        .context("the data")?;
    bytes[at] ^= 1;
    fs::write(path, bytes)?;
    assert_has(&failure(&mut inspect, 1)?, "DAMAGED");

    let empty = tempfile::tempdir()?;
    assert_has(
        &failure(zabra(&["inspect"]).arg(empty.path()), 1)?,
        "none of Zabra's files",
    );
    Ok(())
}

#[test]
fn inspect_prints_a_snapshot_and_each_entry_after_it() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(1))?;
    let mut client = ensemble[1].connect()?;
    create(&mut client, "/old")?;
    snapshot(&ensemble[1], "?streaming=false", SUPER_USER)?;
    client.create("/old/lock", b"hidden", CreateMode::Ephemeral)?;
    let (path, acl) = (
        Some(&b"/old"[..]),
        [Acl::new(perms::ALL, "ip", "127.0.0.0/8")],
    );
    client
        .call(&Request::SetAcl {
            path,
            acl: List::new(&acl),
            version: -1,
        })?
        .reply()?;
    client.delete("/old", -1).unwrap_err();
    let set = Step::SetData {
        path,
        data: None,
        version: -1,
    };
    client.multi(&[set, set])?;
    let session = client.session().id;
    client.close()?;
    ensemble[1].terminate()?;

    let mut inspect = zabra(&["inspect", "--entries"]);
    let report = output(inspect.arg(ensemble[1].data_directory()))?;
    let entries = report
        .lines()
        .filter_map(|line| line.strip_prefix("entry     0x10000000"));
    let told: Vec<_> = entries.filter_map(|line| line.split_once("Z ")).collect();
    assert!(told[0].0.starts_with("3 2"), "{report}");
    assert_eq!(
        told.iter().map(|it| it.1).collect::<Vec<_>>(),
        [
            "create /old/lock",
            "setACL /old",
            "failed with NotEmpty",
            "multi, setData /old, setData /old",
            &format!("closeSession {session:#x}, delete /old/lock"),
        ]
    );

    let line = report
        .lines()
        .find_map(|line| line.strip_prefix("snapshot  "));
    let path = line.and_then(|it| it.strip_suffix(": whole, at 0x100000002"));
    let path = path.context(report.clone())?;
    let alone = output(&mut zabra(&["inspect", "--znodes", path]))?;
    assert_has(&alone, "znode     /old: ");
    assert_has(&alone, "state     5 znodes, 1 sessions");
    let mut bytes = fs::read(path)?;
    let middle = bytes.len() - 20;
    bytes[middle] ^= 1;
    fs::write(path, bytes)?;
    assert_has(
        &failure(&mut zabra(&["inspect", path]), 1)?,
        "fails its checksum",
    );
    assert_has(&failure(&mut inspect, 1)?, "DAMAGED");
    Ok(())
}
