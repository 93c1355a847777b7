//! What an ACL hides stays hidden on every path, and the admin port can insist on certificates.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::Result;
use zabra_client::Client;
use zabra_harness::{Ensemble, wait_for};
use zabra_jute::{
    Acl, AddWatchMode, Create, CreateMode, ErrorCode, List, Multi, Outcome, Reply, Request,
    SetWatches, Step, WatcherType, perms,
};

use crate::site::{Site, launch};
use crate::tunnel;

const MINE: &[Acl] = &[Acl::new(perms::ALL, "auth", "")];
/// In the names, the data and the passwords that must not get out.
const SECRET: &str = "hush";
const ADMIN_PORT: u16 = 18080;

/// A server with an admin port.
fn launch_with(settings: &str) -> Result<(Ensemble, SocketAddr)> {
    let ensemble = launch(1, |member| {
        let host = member.client_address().ip();
        Ok(format!(
            "admin.enableServer=true\nadmin.serverAddress={host}\nadmin.serverPort={ADMIN_PORT}\n{settings}"
        ))
    })?;
    let admin = SocketAddr::new(ensemble[1].client_address().ip(), ADMIN_PORT);
    wait_for("the admin port", || Ok(TcpStream::connect(admin)?))?;
    Ok((ensemble, admin))
}

fn request(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

pub(crate) fn get(admin: SocketAddr, path: &str) -> io::Result<String> {
    let mut socket = TcpStream::connect(admin)?;
    socket.write_all(request(path).as_bytes())?;
    io::read_to_string(socket)
}

/// The owner of /vault, which nobody else may read or list, with a child that it watches.
fn owner(ensemble: &Ensemble) -> Result<Client> {
    let mut owner = ensemble[1].connect()?;
    owner.add_auth("digest", format!("owner:{SECRET}").as_bytes())?;
    owner.create_with_acl("/vault", SECRET.as_bytes(), CreateMode::Persistent, MINE)?;
    let child = format!("/vault/{SECRET}");
    owner.create_with_acl(&child, SECRET.as_bytes(), CreateMode::Ephemeral, MINE)?;
    owner.get_data(&child, true)?;
    Ok(owner)
}

#[test]
fn no_watch_tells_of_a_node_that_may_not_be_read() -> Result<()> {
    let (ensemble, _) = launch_with("")?;
    let (mut owner, mut stranger) = (owner(&ensemble)?, ensemble[1].connect()?);
    stranger.add_watch("/", AddWatchMode::Recursive)?;
    stranger.exists("/vault/later", true)?;
    assert!(
        stranger.get_data("/vault", true).is_err()
            && stranger.get_children("/vault", true).is_err()
    );
    let vault = [Some(&b"/vault"[..])];
    let (vault, none) = (List::new(&vault), List::new(&[]));
    // One restores watches as if it had missed every change, the other as if it had missed none.
    for relative_zxid in [0, i64::MAX] {
        let watches = SetWatches {
            relative_zxid,
            data: vault,
            exist: none,
            child: vault,
        };
        stranger.call(&Request::SetWatches2 {
            watches,
            persistent: vault,
            recursive: vault,
        })?;
    }
    let check = Request::CheckWatches {
        path: Some(b"/vault"),
        watcher_type: WatcherType::Data.code(),
    };
    assert_eq!(
        stranger.call(&check)?.header.error,
        ErrorCode::NoWatcher.code()
    );
    owner.set_data("/vault", b"changed", -1)?;
    owner.create_with_acl("/vault/later", b"", CreateMode::Persistent, MINE)?;
    owner.delete("/vault/later", -1)?;
    owner.create("/public", b"", CreateMode::Persistent)?;
    owner.close()?;
    stranger.sync()?;
    let paths: Vec<_> = stranger
        .take_events()
        .into_iter()
        .map(|event| event.path)
        .collect();
    assert_eq!(paths, ["/public"]);
    Ok(())
}

#[test]
fn no_multi_reads_or_probes_a_node_that_may_not_be_read() -> Result<()> {
    let (ensemble, _) = launch_with("")?;
    let (_owner, mut stranger) = (owner(&ensemble)?, ensemble[1].connect()?);
    let path = Some(&b"/vault"[..]);
    let reads = [
        Step::GetData { path, watch: false },
        Step::GetChildren { path, watch: false },
    ];
    let response = stranger.call(&Request::MultiRead {
        steps: Multi::new(&reads),
    })?;
    let Reply::Multi(outcomes) = response.reply()? else {
        unreachable!("the reply to multiRead")
    };
    assert_eq!(
        outcomes.iter().collect::<Vec<_>>(),
        [Outcome::Error(ErrorCode::NoAuth.code()); 2]
    );

    // Each pair would get different answers from a server that looked before it checked.
    let (present, absent) = (format!("/vault/{SECRET}"), "/vault/absent".to_owned());
    let create = |path| Step::Create(Create::new(path, b"", CreateMode::Persistent));
    let probes = [0, 1].into_iter().flat_map(|version| {
        [
            Step::Check { path, version },
            Step::SetData {
                path,
                data: None,
                version,
            },
        ]
    });
    for step in probes.chain([&present, &absent].map(|path| create(path.as_bytes()))) {
        assert_eq!(
            stranger.multi(&[step]).unwrap_err().code(),
            Some(ErrorCode::NoAuth),
            "{step:?}"
        );
    }
    assert_eq!(
        stranger.count_descendants("/vault").unwrap_err().code(),
        Some(ErrorCode::NoAuth)
    );
    Ok(())
}

#[test]
fn no_word_or_admin_command_shows_a_hidden_path_or_a_password() -> Result<()> {
    const WORDS: &str =
        "conf cons crst dirs dump envi gtmk hash isro mntr ruok srst srvr stat wchc wchp wchs";
    let site = Site::new()?;
    let stores = site.stores("ssl", &site.authority.issue("server", &[])?);
    let passwords = [
        "ssl.keyStore.password",
        "ssl.quorum.trustStore.password",
        "SASLAuthenticationProvider.superPassword",
    ];
    let passwords = passwords.map(|key| format!("{key}={SECRET}")).join("\n");
    let (ensemble, admin) = launch_with(&format!(
        "client.portUnification=true\n{stores}\n{passwords}"
    ))?;
    let mut owner = owner(&ensemble)?;
    owner.create("/public", b"", CreateMode::Ephemeral)?;
    owner.get_data("/public", true)?;

    let index = get(admin, "/commands")?;
    let paths = index
        .split('"')
        .filter(|part| part.starts_with('/'))
        .chain(["/metrics"]);
    let mut answers = vec![ensemble[1].log()];
    for path in paths {
        answers.push(get(admin, path)?);
    }
    for word in WORDS.split(' ') {
        answers.push(ensemble[1].ask(word)?);
    }
    assert_eq!(answers.iter().find(|answer| answer.contains(SECRET)), None);
    // dump, wchc and wchp, each in both forms, do show what anyone may read.
    assert_eq!(
        answers
            .iter()
            .filter(|answer| answer.contains("/public"))
            .count(),
        6
    );
    Ok(())
}

#[test]
fn the_admin_port_speaks_https() -> Result<()> {
    let site = Site::new()?;
    let stores = site.stores("ssl.quorum", &site.authority.issue("server", &[])?);
    let is_ok = |answer: io::Result<String>| {
        answer.is_ok_and(|answer| answer.contains(r#""command": "ruok""#))
    };
    let clients = [
        site.client_named("alice")?,
        site.client(None)?,
        site.client(Some(site.foreign_keys(&[])?))?,
    ];
    let cases = [
        ("admin.portUnification=true", true, [true; 3]),
        (
            "admin.forceHttps=true\nadmin.needClientAuth=true",
            false,
            [true, false, false],
        ),
    ];
    for (settings, serves_plain, serves) in cases {
        let (_ensemble, admin) = launch_with(&format!("{settings}\n{stores}"))?;
        assert_eq!(is_ok(get(admin, "/commands/ruok")), serves_plain);
        assert_eq!(
            clients.each_ref().map(|client| is_ok(tunnel::ask(
                client,
                admin,
                &request("/commands/ruok")
            ))),
            serves
        );
    }
    Ok(())
}
