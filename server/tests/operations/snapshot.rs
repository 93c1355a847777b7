//! The admin port's `snapshot` command.

use std::fs;

use anyhow::{Context, Result};
use zabra_client::{Client, Error, Options};
use zabra_harness::{Ensemble, Member};
use zabra_jute::{Acl, CreateMode, List, Request, perms};

use crate::backup::restore;
use crate::support::{admin, assert_has, exchange, output, plan, port, zabra};
use crate::znodes::{Writer, writes_on};

pub(crate) const SUPER_USER: &str = "digest super:test";

pub(crate) fn snapshot(member: &Member, query: &str, who: &str) -> Result<(u16, String, Vec<u8>)> {
    let head = format!("GET /commands/snapshot{query} HTTP/1.0\r\nAuthorization: {who}");
    exchange(port(member, "admin")?, &head)
}

#[test]
fn a_snapshot_streamed_under_load_restores_an_ensemble() -> Result<()> {
    let settings = ["admin.rateLimiterIntervalInMS=300000"];
    let mut ensemble = Ensemble::launch(&plan(3).with_settings(&settings))?;
    let mut holder = ensemble[1].connect()?;
    let large = vec![7; 900_000];
    holder.create("/large", &large, CreateMode::Persistent)?;
    let writer = Writer::start(&ensemble[1])?;
    let before = writer.advance()?;
    let (status, head, body) = snapshot(&ensemble[1], "?streaming=true", SUPER_USER)?;
    assert_eq!(status, 200);
    assert_has(&head, &format!("\r\nsnapshot_size: {}\r\n", body.len()));
    assert_eq!(snapshot(&ensemble[1], "", SUPER_USER)?.0, 429);
    assert!(writer.finish().1, "the writer was disturbed");
    let password = holder.session().password;
    assert!(!body.windows(password.len()).any(|it| it == password));
    assert!(!ensemble[1].data_directory().join("zabra-outgoing").exists());
    holder.set_data("/large", b"later", -1)?;

    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, body)?;
    let zxid = head.lines().find_map(|it| it.strip_prefix("last_zxid: "));
    let report = output(zabra(&["inspect"]).arg(file.path()))?;
    assert!(report.starts_with("backup "), "{report}");
    assert_has(
        &report,
        &format!("whole, at {}\n", zxid.context("no zxid")?),
    );

    ensemble.ids().for_each(|id| ensemble[id].kill());
    (ensemble.ids()).try_for_each(|id| restore(&mut ensemble[id], file.path()))?;
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;
    assert!(writes_on(&ensemble[2])? >= before);
    assert_eq!(ensemble[3].connect()?.get_data("/large", false)?.0, large);
    let servers = ensemble.connect_string();
    let resumed = Client::resume(&servers, holder.session(), &Options::default());
    assert!(matches!(resumed, Err(Error::SessionExpired)), "{resumed:?}");
    Ok(())
}

#[test]
fn the_owner_of_the_root_may_take_one_only_if_that_is_enabled() -> Result<()> {
    let cases = [
        ("", 403, 200),
        ("admin.snapshot.enabled=True", 200, 200),
        ("admin.snapshot.enabled=false", 403, 503),
    ];
    for (setting, for_owner, for_super_user) in cases {
        let settings = [setting, "admin.rateLimiterIntervalInMS=0"];
        let ensemble = Ensemble::launch(&plan(1).with_settings(&settings))?;
        let status = |who| anyhow::Ok(snapshot(&ensemble[1], "", who)?.0);
        assert_eq!(status("digest owner:right")?, 403, "the root is open");
        let mut owner = ensemble[1].connect()?;
        owner.add_auth("digest", b"owner:right")?;
        let acl = [
            Acl::new(perms::ALL, "auth", ""),
            Acl::new(perms::READ, "world", "anyone"),
        ];
        let close = Request::SetAcl {
            path: Some(b"/"),
            acl: List::new(&acl),
            version: -1,
        };
        owner.call(&close)?.reply()?;
        for (who, expected) in [
            ("digest owner:right", for_owner),
            (SUPER_USER, for_super_user),
            ("digest owner:wrong", 403),
            ("ip", 403),
            ("x509", 401),
            ("unknown", 401),
        ] {
            assert_eq!(status(who)?, expected, "{who} with {setting:?}");
        }
    }
    Ok(())
}

#[test]
fn without_streaming_the_server_stores_a_snapshot() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let mut client = ensemble[1].connect()?;
    let zxid = client.set_data("/", b"", -1)?.mzxid;
    let (_, head, body) = snapshot(&ensemble[1], "?streaming=false", SUPER_USER)?;
    assert_has(&String::from_utf8(body)?, "\"error\": null");
    assert_has(&head, &format!("\r\nlast_zxid: {zxid:#x}\r\n"));
    assert_eq!(admin(&ensemble[1], "lsnp")?["zxid"], format!("{zxid:x}"));
    let size = &admin(&ensemble[1], "dirs")?["datadir_size"];
    assert_has(&head, &format!("\r\nsnapshot_size: {size}\r\n"));
    Ok(())
}
