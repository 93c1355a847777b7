//! TLS, SASL and enforced authentication on the client ports.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, io, thread};

use anyhow::{Result, ensure};
use zabra_auth::{Audience, Initiator, Jaas};
use zabra_client::{Client, Error, four_letter_word};
use zabra_harness::{PATIENCE, wait_for};
use zabra_jute::{Acl, CreateMode::Persistent, ErrorCode, Reply, Request, perms};

use crate::site::{DIGEST_MODULE, Site, identities, launch, provoke_log, secure_address};
use crate::tunnel;

const MINE: &[Acl] = &[Acl::new(perms::ALL, "auth", "")];
const REQUIRED: Option<ErrorCode> = Some(ErrorCode::SessionClosedRequireAuth);

fn users() -> String {
    format!("{DIGEST_MODULE} user_alice=secret user_bob=other user_root=boss")
}

/// Runs DIGEST-MD5, and returns the server's last token.
fn log_in(
    client: &mut Client,
    user: &str,
    password: &str,
) -> zabra_client::Result<Option<Vec<u8>>> {
    let jaas = Jaas::parse(&format!(
        "C {{ {DIGEST_MODULE} username={user} password={password}; }};"
    ))
    .unwrap();
    let mut exchange = Initiator::new(jaas.section("C").unwrap(), Audience::Clients)
        .unwrap()
        .begin("");
    let mut token = None::<Vec<u8>>;
    for _ in 0..2 {
        let ours = exchange.respond(&token.unwrap_or_default()).unwrap();
        let response = client.call(&Request::Sasl { token: Some(&ours) })?;
        let Reply::Token(theirs) = response.reply()? else {
            unreachable!("the reply to sasl")
        };
        token = theirs.map(<[u8]>::to_vec);
    }
    Ok(token.inspect(|token| exchange.finish(token).unwrap()))
}

fn read_error(client: &mut Client, path: &str) -> Option<ErrorCode> {
    client
        .get_data(path, false)
        .err()
        .map(|error| error.code().expect("an answer"))
}

#[test]
fn a_certificate_is_an_identity_and_one_is_the_super_user() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.tls_server("X509AuthenticationProvider.superUser=CN=root")?;
    let connect = |name| tunnel::connect(&site.client_named(name)?, secure_address(&ensemble[1]));
    let (mut alice, data) = (connect("alice")?, vec![7; 900_000]);
    alice.add_auth("x509", b"")?;
    assert_eq!(identities(&mut alice)?, ["x509:CN=alice"]);
    alice.create_with_acl("/mine", &data, Persistent, MINE)?;
    assert_eq!(alice.get_data("/mine", false)?.0, data);
    assert_eq!(
        read_error(&mut connect("bob")?, "/mine"),
        Some(ErrorCode::NoAuth)
    );
    assert_eq!(read_error(&mut connect("root")?, "/mine"), None);
    let mut plain = ensemble[1].connect()?;
    assert_eq!(read_error(&mut plain, "/mine"), Some(ErrorCode::NoAuth));
    assert_eq!(
        plain.add_auth("x509", b"CN=alice").unwrap_err().code(),
        Some(ErrorCode::AuthFailed)
    );
    Ok(())
}

#[test]
fn the_secure_port_answers_words_only_inside_tls() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.tls_server("")?;
    let (address, context) = (secure_address(&ensemble[1]), site.client_named("probe")?);
    assert_eq!(tunnel::ask(&context, address, "ruok\n")?, "imok");
    let mut hasty = tunnel::dial(&context, address)?;
    hasty.write_all(b"ruok")?;
    let (session, socket) = hasty.into_parts();
    socket.shutdown(Shutdown::Write)?;
    assert_eq!(
        io::read_to_string(zabra_tls::Stream::open(session, socket)?)?,
        "imok"
    );
    assert!(
        !four_letter_word(address, "ruok\n", PATIENCE)
            .unwrap_or_default()
            .contains("imok")
    );
    assert!(tunnel::ask(&site.client(None)?, address, "ruok").is_err());
    assert!(tunnel::ask(&context, ensemble[1].client_address(), "ruok").is_err());
    Ok(())
}

#[test]
fn a_unified_port_serves_both_and_can_insist_on_certificates() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.tls_server("client.portUnification=true\nssl.clientAuth=want\nenforce.auth.enabled=true\nenforce.auth.schemes=x509")?;
    let address = ensemble[1].client_address();
    assert_eq!(
        read_error(
            &mut tunnel::connect(&site.client_named("alice")?, address)?,
            "/"
        ),
        None
    );
    assert_eq!(
        read_error(&mut tunnel::connect(&site.client(None)?, address)?, "/"),
        REQUIRED
    );
    assert_eq!(read_error(&mut ensemble[1].connect()?, "/"), REQUIRED);
    assert!(tunnel::connect(&site.client(Some(site.foreign_keys(&[])?))?, address).is_err());
    Ok(())
}

#[test]
fn plain_connections_and_unfinished_handshakes_are_counted() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.tls_server("client.portUnification=true")?;
    let address = ensemble[1].client_address();
    let metric = |name: &str| -> Result<u64> {
        let report = ensemble[1].ask("mntr")?;
        let value = report.lines().find_map(|line| line.strip_prefix(name));
        Ok(value.unwrap_or_default().trim().parse()?)
    };
    let await_handshakes = |count| {
        wait_for("the count of handshakes", || {
            ensure!(metric("zk_outstanding_tls_handshake")? == count);
            Ok(())
        })
    };
    let before = metric("zk_non_mtls_local_conn_count")?;
    let _secure = tunnel::connect(&site.client_named("alice")?, address)?;
    let _plain = ensemble[1].connect()?;
    // The question itself is a plain connection too.
    assert_eq!(metric("zk_non_mtls_local_conn_count")?, before + 2);
    assert_eq!(metric("zk_non_mtls_remote_conn_count")?, 0);
    await_handshakes(0)?;
    let mut dawdler = std::net::TcpStream::connect(address)?;
    io::Write::write_all(&mut dawdler, &[0x16, 3, 1])?;
    await_handshakes(1)?;
    drop(dawdler);
    await_handshakes(0)
}

#[test]
fn renewed_keys_are_used_without_a_restart() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.tls_server("client.certReload=true")?;
    let (address, context) = (secure_address(&ensemble[1]), site.client_named("alice")?);
    let mut earlier = tunnel::connect(&context, address)?;
    let subject = || Ok::<_, io::Error>(tunnel::dial(&context, address)?.session().peer_subject());
    let keys = site.write("home-server.pem", "half written")?;
    provoke_log(&ensemble[1], "ssl.keyStore.location", || {})?;
    assert_eq!(subject()?.as_deref(), Some("CN=server"));
    fs::rename(site.authority.issue("renewed", &[])?, keys)?;
    wait_for("the new certificate", || {
        ensure!(subject()?.as_deref() == Some("CN=renewed"));
        Ok(())
    })?;
    assert_eq!(read_error(&mut earlier, "/"), None);
    Ok(())
}

#[test]
fn a_session_is_served_throughout_a_storm_of_handshakes() -> Result<()> {
    const CALLERS: usize = 16;
    let site = Site::new()?;
    let ensemble = site.tls_server("")?;
    let (address, context) = (secure_address(&ensemble[1]), site.client_named("alice")?);
    let mut client = tunnel::connect(&context, address)?;
    let stall = |_| {
        let mut socket = TcpStream::connect(address)?;
        socket
            .write_all(&context.connect("localhost")?.take_output())
            .map(|()| socket)
    };
    let _stalled = (0..300).map(stall).collect::<io::Result<Vec<_>>>()?;
    let finished = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..CALLERS {
            scope.spawn(|| {
                let answers: Vec<_> = (0..30)
                    .map(|_| tunnel::ask(&context, address, "ruok"))
                    .collect();
                finished.fetch_add(1, Relaxed);
                assert!(answers.into_iter().all(|answer| answer.unwrap() == "imok"));
            });
        }
        while finished.load(Relaxed) < CALLERS {
            client.set_data("/", b"alive", -1)?;
        }
        Ok(())
    })
}

#[test]
fn a_password_is_an_identity_and_a_wrong_one_ends_the_connection() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.sasl_server(&users(), "superUser.1=root")?;
    let connect = |user, password| {
        let mut client = ensemble[1].connect()?;
        ensure!(log_in(&mut client, user, password)?.is_some());
        Ok(client)
    };
    connect("alice", "secret")?.create_with_acl(
        "/mine",
        b"",
        Persistent,
        &[Acl::new(perms::ALL, "sasl", "alice")],
    )?;
    assert_eq!(read_error(&mut connect("alice", "secret")?, "/mine"), None);
    assert_eq!(
        read_error(&mut connect("bob", "other")?, "/mine"),
        Some(ErrorCode::NoAuth)
    );
    assert_eq!(read_error(&mut connect("root", "boss")?, "/mine"), None);
    let mut guesser = ensemble[1].connect()?;
    assert_eq!(
        log_in(&mut guesser, "alice", "guess").unwrap_err().code(),
        Some(ErrorCode::AuthFailed)
    );
    std::assert_matches!(guesser.get_data("/", false), Err(Error::ConnectionLost));
    Ok(())
}

#[test]
fn requests_behind_a_sasl_step_keep_their_order() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.sasl_server(&users(), "")?;
    let mut client = ensemble[1].connect()?;
    let write = Request::SetData {
        path: Some(b"/"),
        data: None,
        version: -1,
    };
    let requests = [write, Request::Sasl { token: None }, Request::WhoAmI, write];
    requests.iter().for_each(|request| client.send(request));
    for request in requests {
        let response = client.receive()?;
        assert_eq!(
            (response.opcode, response.header.error),
            (request.opcode(), 0)
        );
    }
    Ok(())
}

#[test]
fn a_failed_client_may_stay_only_if_allowed_and_sasl_is_not_required() -> Result<()> {
    let site = Site::new()?;
    let lenient = site.sasl_server(&users(), "allowSaslFailedClients=true")?;
    let mut client = lenient[1].connect()?;
    assert_eq!(log_in(&mut client, "alice", "guess")?, None);
    assert!(identities(&mut client)?.is_empty());

    let strict = site.sasl_server(
        &users(),
        "allowSaslFailedClients=true\nsessionRequireClientSASLAuth=true",
    )?;
    assert_eq!(
        log_in(&mut strict[1].connect()?, "alice", "guess")
            .unwrap_err()
            .code(),
        REQUIRED
    );
    let mut halfway = strict[1].connect()?;
    halfway.add_auth("digest", b"alice:secret")?;
    halfway.call(&Request::Sasl { token: None })?.reply()?;
    assert_eq!(
        halfway.create("/a", b"", Persistent).unwrap_err().code(),
        REQUIRED
    );
    let mut alice = strict[1].connect()?;
    log_in(&mut alice, "alice", "secret")?;
    assert_eq!(read_error(&mut alice, "/a"), Some(ErrorCode::NoNode));
    Ok(())
}

#[test]
fn an_enforced_scheme_gates_every_request() -> Result<()> {
    let ensemble = launch(1, |_| {
        Ok("enforce.auth.enabled=true\nenforce.auth.schemes=digest".into())
    })?;
    for request in [
        Request::Ping,
        Request::WhoAmI,
        Request::AddWatch {
            path: Some(b"/"),
            mode: 1,
        },
    ] {
        let mut stranger = ensemble[1].connect()?;
        assert_eq!(
            stranger.call(&request)?.reply().unwrap_err().code(),
            REQUIRED
        );
        std::assert_matches!(stranger.sync(), Err(Error::ConnectionLost));
    }
    let mut known = ensemble[1].connect()?;
    known.add_auth("digest", b"alice:secret")?;
    assert_eq!(read_error(&mut known, "/"), None);
    Ok(())
}
