//! A security setting works, or stops the server by name.

use anyhow::Result;

use crate::site::{DIGEST_MODULE, JAAS_KEY, Site, configure};

const PASSWORD: &str = "hunter2";

#[test]
fn what_cannot_be_honoured_stops_start_up_naming_the_key() -> Result<()> {
    let site = Site::new()?;
    let tls = format!(
        "client.portUnification=true\n{}",
        site.stores("ssl", &site.authority.issue("server", &[])?)
    );
    let jaas = |name, text: &str| {
        site.write(name, text)
            .map(|path| format!("{JAAS_KEY}={}", path.display()))
    };
    let kerberos = "com.sun.security.auth.module.Krb5LoginModule required keyTab=\"/nowhere\" principal=\"zk@HOME\"";
    let cases = [
        ("secureClientPort=12281".into(), "ssl.keyStore.location"),
        (
            format!("{tls}\nssl.keyStore.location=/nowhere\nssl.keyStore.password={PASSWORD}"),
            "ssl.keyStore.location",
        ),
        (
            format!("{tls}\nssl.keyStore.type=BCFKS"),
            "ssl.keyStore.type",
        ),
        (format!("{tls}\nssl.crl=true"), "ssl.crl"),
        (format!("{tls}\nssl.clientauth=none"), "ssl.clientauth"),
        (
            format!("{tls}\nssl.enabledProtocols=TLSv1.1"),
            "ssl.enabledProtocols",
        ),
        ("sslQuorum=true".into(), "ssl.quorum.trustStore.location"),
        ("zookeeper.sslQuorum=true".into(), "zookeeper.sslQuorum"),
        ("admin.needClientAuth=true".into(), "admin.needClientAuth"),
        (
            "sessionRequireClientSASLAuth=true".into(),
            "sessionRequireClientSASLAuth",
        ),
        (
            "enforce.auth.enabled=true\nenforce.auth.schemes=ldap".into(),
            "enforce.auth.schemes",
        ),
        (
            "quorum.auth.serverRequireSasl=true".into(),
            "quorum.auth.serverRequireSasl",
        ),
        ("quorum.auth.enableSasl=true".into(), "QuorumServer"),
        (
            "authProvider.1=com.example.Provider".into(),
            "authProvider.1",
        ),
        (
            "audit.enable=true\naudit.impl.class=com.example.Logger".into(),
            "audit.impl.class",
        ),
        (
            "audit.enable=true\nzabra.auditFile=/nowhere/audit.log".into(),
            "audit",
        ),
        (
            jaas(
                "broken",
                &format!("Server {{\n{DIGEST_MODULE} user_a=\"{PASSWORD}\"\n}};"),
            )?,
            "line 3",
        ),
        (
            jaas("keyless", &format!("Server {{ {kerberos}; }};"))?,
            "Kerberos",
        ),
    ];
    for (settings, named) in cases {
        let mut ensemble = configure(1, |_| Ok(settings.clone()))?;
        ensemble[1].start()?;
        assert!(!ensemble[1].wait_for_exit()?.success());
        let log = ensemble[1].log();
        assert!(log.contains(named) && !log.contains(PASSWORD), "{settings}");
    }
    Ok(())
}

#[test]
fn a_setting_in_java_env_is_honoured() -> Result<()> {
    let mut ensemble = configure(1, |_| Ok(String::new()))?;
    let flags = "SERVER_JVMFLAGS=\"-Dzookeeper.enforce.auth.enabled=true -Dzookeeper.enforce.auth.schemes=digest\"";
    std::fs::write(ensemble[1].config_path().with_file_name("java.env"), flags)?;
    ensemble.start_all()?;
    assert!(ensemble[1].connect()?.exists("/", false).is_err());
    Ok(())
}
