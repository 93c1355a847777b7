//! Zabra's own commands, against servers that insist on TLS or a login.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Result, bail};
use serde_json::Value;
use zabra_client::{Client, Options, Session};
use zabra_jute::{Acl, CreateMode, perms};

use crate::secrecy::get;
use crate::site::{DIGEST_MODULE, Site, secure_address};

/// The command's output, or its complaint as the error.
fn zabra(server: SocketAddr, words: &str) -> Result<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zabra"));
    command.env_clear().env("ZABRA_SERVER", server.to_string());
    let output = command.args(words.split(' ')).output()?;
    if !output.status.success() {
        bail!(String::from_utf8([output.stdout, output.stderr].concat())?);
    }
    Ok(String::from_utf8(output.stdout)?)
}

#[track_caller]
fn assert_refused(outcome: Result<String>, cause: &str) {
    let complaint = outcome.unwrap_err().to_string();
    assert!(complaint.contains(cause), "{complaint}");
}

#[test]
fn commands_speak_tls_and_the_admin_port_tells_the_ports_apart() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site
        .tls_server("admin.enableServer=true\nadmin.serverAddress=127.0.0.1\nadmin.serverPort=0")?;
    let server = secure_address(&ensemble[1]);
    let (keys, options) = (site.client_named("alice")?, Options::default());
    let mut alice = Client::open(
        &server.to_string(),
        Some(&keys),
        &Session::default(),
        &options,
    )?;
    let (mine, data) = ([Acl::new(perms::ALL, "auth", "")], "x".repeat(900_000));
    alice.create_with_acl("/mine", data.as_bytes(), CreateMode::Persistent, &mine)?;

    let plain = ensemble[1].connect()?;
    let log = ensemble[1].whole_log();
    let admin = log
        .lines()
        .find_map(|it| it.split_once("the admin port is "));
    let answer = get(admin.unwrap().1.parse()?, "/commands/cons")?;
    let lists: Value = serde_json::from_str(&answer[answer.find('{').unwrap()..])?;
    for (list, client) in [("connections", &plain), ("secure_connections", &alice)] {
        let sessions = lists[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["session_id"]);
        assert_eq!(sessions.collect::<Vec<_>>(), [client.session().id]);
    }

    let run = |name, words| {
        let (keys, trust) = (
            site.authority.issue(name, &[])?,
            site.authority.trust_store(),
        );
        let (keys, trust) = (keys.display(), trust.display());
        zabra(
            server,
            &format!("{words} --key-store {keys} --trust-store {trust}"),
        )
    };
    assert_eq!(run("alice", "get /mine")?, data);
    assert_refused(run("bob", "get /mine"), "an ACL denies this");
    assert!(run("bob", "status")?.contains("standalone"));
    Ok(())
}

#[test]
fn commands_refuse_a_certificate_for_another_host() -> Result<()> {
    let site = Site::new()?;
    let stores = site.stores("ssl", &site.authority.issue("other", &["other.example"])?);
    let ensemble = site.tls_server(&format!("{stores}\nssl.clientAuth=none"))?;
    let words = format!(
        "status --trust-store {}",
        site.authority.trust_store().display()
    );
    assert_refused(zabra(secure_address(&ensemble[1]), &words), "certificate");
    Ok(())
}

#[test]
fn commands_log_in_by_sasl_and_by_digest() -> Result<()> {
    let site = Site::new()?;
    let required = "enforce.auth.enabled=true\nenforce.auth.schemes=sasl,digest";
    let ensemble = site.sasl_server(&format!("{DIGEST_MODULE} user_alice=secret"), required)?;
    let server = ensemble[1].client_address();
    let with_password = |password| {
        let section = format!("Client {{ {DIGEST_MODULE} username=alice password={password}; }};");
        let file = site.write("client.jaas", &section)?;
        zabra(server, &format!("ls / --jaas {}", file.display()))
    };
    assert_refused(zabra(server, "ls /"), "RequireAuth");
    assert_refused(with_password("wrong"), "cannot authenticate");
    assert_eq!(with_password("secret")?, "zookeeper\n");
    assert_eq!(zabra(server, "ls / --auth bob:any")?, "zookeeper\n");
    Ok(())
}
