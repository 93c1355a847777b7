//! ZooKeeper's own client, by mutual TLS, DIGEST-MD5 and Kerberos.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use zabra_harness::{Member, zookeeper_class_path};

use crate::kdc::{Kdc, REALM};
use crate::site::{DIGEST_MODULE, JAAS_KEY, Site, provoke_log, secure_address};

/// Debian's ZooKeeper jar does not name these, which its TLS client needs.
const NETTY: &str = "/usr/share/java/netty-resolver.jar:/usr/share/java/netty-codec.jar:/usr/share/java/netty-transport-native-unix-common.jar";

/// The compiled Probe.java.
struct Probe {
    class_path: String,
}

impl Probe {
    fn compile(site: &Site) -> Result<Probe> {
        let class_path = format!(
            "{}:{NETTY}:{}",
            zookeeper_class_path(None)?,
            site.path().display()
        );
        let source = site.write("Probe.java", include_str!("Probe.java"))?;
        run(Command::new("javac")
            .args(["-proc:none", "-cp", &class_path])
            .arg(source));
        Ok(Probe { class_path })
    }

    fn run(&self, server: SocketAddr, properties: &[String]) -> String {
        let mut java = Command::new("java");
        java.args([
            "-XX:TieredStopAtLevel=1",
            "-Dzookeeper.fips-mode=false",
            "-cp",
            &self.class_path,
        ]);
        run(java
            .args(properties.iter().map(|property| format!("-D{property}")))
            .args(["Probe", &server.to_string()]))
    }

    fn with_tls(&self, site: &Site, member: &Member, keys: Option<&Path>) -> String {
        let stores = site.stores("zookeeper.ssl", keys.unwrap_or(Path::new("")));
        let switches = "zookeeper.client.secure=true\nzookeeper.ssl.enabledProtocols=TLSv1.3,TLSv1.2\n\
            zookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty";
        let properties: Vec<_> = stores
            .lines()
            .chain(switches.lines())
            .map(String::from)
            .collect();
        self.run(secure_address(member), &properties)
    }

    fn with_sasl(
        &self,
        site: &Site,
        member: &Member,
        section: &str,
        properties: &[String],
    ) -> String {
        let jaas = site
            .write("client.jaas", &format!("Client {{ {section}; }};"))
            .unwrap();
        self.run(
            member.client_address(),
            &[properties, &[format!("{JAAS_KEY}={}", jaas.display())]].concat(),
        )
    }
}

fn run(command: &mut Command) -> String {
    let output = command.output().expect("install default-jdk-headless");
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
    // Some class paths log to standard output.
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .last()
        .unwrap_or_default()
        .to_owned()
}

/// Which of these a refused client sees depends on whether the close overtakes the reply.
#[track_caller]
fn assert_refused(outcome: &str) {
    assert!(
        [
            "AUTHFAILED",
            "CONNECTIONLOSS",
            "SESSIONCLOSEDREQUIRESASLAUTH"
        ]
        .contains(&outcome),
        "{outcome}"
    );
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn mutual_tls_admits_only_good_certificates() -> Result<()> {
    let site = Site::new()?;
    let (probe, ensemble) = (
        Probe::compile(&site)?,
        site.tls_server("ssl.clientHostnameVerification=true")?,
    );
    let (server, here) = (&ensemble[1], &["127.0.0.1"]);
    assert_eq!(
        probe.with_tls(&site, server, Some(&site.authority.issue("alice", here)?)),
        "x509:CN=alice"
    );
    // Java shows only a certificate whose issuer's name the server asks for.
    let impostor = Site::new()?;
    let refusals: [(Option<PathBuf>, &str); 4] = [
        (Some(site.authority.issue_expired("old", here)?), "Expired"),
        (
            Some(impostor.authority.issue("alice", here)?),
            "invalid peer certificate: Other",
        ),
        (
            Some(site.authority.issue("far", &["far.example.com"])?),
            "far.example.com",
        ),
        (None, "no certificates"),
    ];
    for (keys, cause) in refusals {
        provoke_log(server, cause, || {
            assert_eq!(
                probe.with_tls(&site, server, keys.as_deref()),
                "CONNECTIONLOSS"
            )
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn java_speaks_tls_1_2_and_refuses_a_server_with_the_wrong_name() -> Result<()> {
    let site = Site::new()?;
    let (probe, keys) = (Probe::compile(&site)?, site.authority.issue("alice", &[])?);
    let older = site.tls_server("ssl.protocol=TLSv1.2")?;
    assert_eq!(
        probe.with_tls(&site, &older[1], Some(&keys)),
        "x509:CN=alice"
    );
    let misnamed =
        site.tls_server(&site.stores("ssl", &site.authority.issue("far", &["far.example.com"])?))?;
    assert_eq!(
        probe.with_tls(&site, &misnamed[1], Some(&keys)),
        "CONNECTIONLOSS"
    );
    Ok(())
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn digest_md5_admits_only_the_right_password() -> Result<()> {
    let site = Site::new()?;
    let ensemble = site.sasl_server(
        &format!("{DIGEST_MODULE} user_alice=secret"),
        "sessionRequireClientSASLAuth=true",
    )?;
    let (probe, server) = (Probe::compile(&site)?, &ensemble[1]);
    let log_in = |password| {
        probe.with_sasl(
            &site,
            server,
            &format!("{DIGEST_MODULE} username=alice password={password}"),
            &[],
        )
    };
    assert_eq!(log_in("secret"), "sasl:alice");
    assert_refused(&log_in("guess"));
    assert!(server.log().contains("the password is wrong"));
    assert_eq!(
        probe.run(server.client_address(), &[]),
        "SESSIONCLOSEDREQUIRESASLAUTH"
    );
    Ok(())
}

#[test]
#[ignore = "needs Java, ZooKeeper and the MIT KDC"]
fn kerberos_admits_only_a_ticket_for_this_server() -> Result<()> {
    let (site, kdc) = (Site::new()?, Kdc::start()?);
    let rules = r"security.auth_to_local=RULE:[2:$1](app)s/app/service/ DEFAULT";
    let settings = format!(
        "{}\n{rules}\nkerberos.removeHostFromPrincipal=true\nsessionRequireClientSASLAuth=true",
        kdc.property()
    );
    let ensemble = site.sasl_server(&kdc.enrol("zookeeper/localhost")?, &settings)?;
    let (probe, server) = (Probe::compile(&site)?, &ensemble[1]);
    let log_in = |section: &str, host: &str| {
        let principal = format!("zookeeper.server.principal=zookeeper/{host}@{REALM}");
        probe.with_sasl(&site, server, section, &[kdc.property(), principal])
    };
    let (spoiled, app) = (kdc.enrol("app/node1")?, kdc.enrol("app/node1")?);
    assert_eq!(log_in(&app, "localhost"), format!("sasl:service@{REALM}"));
    assert_refused(&log_in(&spoiled, "localhost"));
    kdc.enrol("zookeeper/elsewhere")?;
    assert_refused(&log_in(&app, "elsewhere"));
    assert!(server.log().contains("failed SASL: Kerberos"));
    assert_refused(&log_in(
        &format!("{DIGEST_MODULE} username=app password=any"),
        "localhost",
    ));
    assert!(server.log().contains("does not use Kerberos"));
    assert_eq!(
        probe.run(server.client_address(), &[]),
        "SESSIONCLOSEDREQUIRESASLAUTH"
    );
    Ok(())
}
