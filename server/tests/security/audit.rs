//! The audit log.

use std::fs;

use anyhow::Result;
use zabra_jute::{Acl, Create, CreateMode, List, Request, Step, perms};

use crate::site::{Site, launch};

/// Runs `work` against a server, and returns the lines without their prefix and their users.
fn audit(work: impl FnOnce(&zabra_harness::Member) -> Result<()>) -> Result<Vec<String>> {
    let site = Site::new()?;
    let mut ensemble = launch(1, |_| {
        Ok(format!(
            "audit.enable=true\nlog.dir={}",
            site.path().display()
        ))
    })?;
    work(&ensemble[1])?;
    ensemble[1].terminate()?;
    let text = fs::read_to_string(site.path().join("zookeeper_audit.log"))?;
    let mut lines = Vec::new();
    for line in text.lines() {
        let (prefix, fields) = line.split_once(" audit.Slf4jAuditLogger: ").unwrap();
        let level = if fields.ends_with("\tresult=failure") {
            " ERROR"
        } else {
            " INFO"
        };
        assert_eq!(
            prefix.replace(|letter: char| letter.is_ascii_digit(), "0"),
            format!("0000-00-00 00:00:00,000{level}")
        );
        lines.push(fields.to_owned());
    }
    assert!(
        lines
            .remove(0)
            .ends_with("\toperation=serverStart\tresult=success")
    );
    assert!(
        lines
            .pop()
            .unwrap()
            .ends_with("\toperation=serverStop\tresult=invoked")
    );
    Ok(lines)
}

#[test]
fn each_write_is_one_line_and_no_name_forges_another() -> Result<()> {
    let mut session = 0;
    let lines = audit(|server| {
        let mut client = server.connect()?;
        session = client.session().id;
        client.add_auth("digest", b"eve\tip=1\nuser=\\\xff:password")?;
        client.create("/a", b"", CreateMode::Persistent)?;
        client.get_data("/a", false)?;
        assert!(client.delete("/a\tresult=success\r\n\u{2028}", -1).is_err());
        let acl = [
            Acl::new(perms::ALL, "world", "anyone"),
            Acl::new(perms::READ, "ip", "10.0.0.1"),
        ];
        client.call(&Request::SetAcl {
            path: Some(b"/a"),
            acl: List::new(&acl),
            version: -1,
        })?;
        let check = |version| Step::Check {
            path: Some(b"/a"),
            version,
        };
        let create = Step::Create(Create::new(b"/a/e", b"", CreateMode::EphemeralSequential));
        client.multi(&[
            check(0),
            create,
            Step::SetData {
                path: Some(b"/a"),
                data: None,
                version: 0,
            },
        ])?;
        assert!(client.multi(&[create, check(0)]).is_err());
        Ok(client.close()?)
    })?;
    let actor = format!(
        "session={session:#x}\tuser=127.0.0.1,eve\\tip=1\\nuser=\\\\\\xff\tip=127.0.0.1\toperation="
    );
    let expected = [
        "create\tznode=/a\tznode_type=persistent\tresult=success",
        "delete\tznode=/a\\tresult=success\\r\\n\\u{2028}\tresult=failure",
        "setAcl\tznode=/a\tacl=world:anyone:cdrwaip:10.0.0.1:r\tresult=success",
        "create\tznode=/a/e0000000000\tznode_type=ephemeral_sequential\tresult=success",
        "setData\tznode=/a\tresult=success",
        "multiOperation\tresult=failure",
    ];
    let (cleanup, writes) = lines.split_last().unwrap();
    assert_eq!(writes, expected.map(|rest| format!("{actor}{rest}")));
    assert!(cleanup.starts_with(&format!("session={session:#x}\tuser=")));
    assert!(cleanup.ends_with("\toperation=ephemeralZNodeDeletionOnSessionCloseOrExpire\tznode=/a/e0000000000\tresult=success"));
    Ok(())
}

#[test]
fn no_write_escapes_the_log_by_hanging_up() -> Result<()> {
    let mut version = 0;
    let lines = audit(|server| {
        for _ in 0..10 {
            let mut client = server.connect()?;
            (0..2000).for_each(|_| {
                client.send(&Request::SetData {
                    path: Some(b"/"),
                    data: None,
                    version: -1,
                })
            });
            client.receive()?;
        }
        // Nothing of a closed connection starts after the server has seen it close.
        zabra_harness::wait_for("the connections to go", || {
            anyhow::ensure!(server.ask("srvr")?.contains("Connections: 1\n"));
            Ok(())
        })?;
        version = server.connect()?.set_data("/", b"", -1)?.version;
        Ok(())
    })?;
    assert_eq!(lines.len(), version as usize);
    Ok(())
}
