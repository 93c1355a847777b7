//! `sslQuorum` and `quorum.auth.*`.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use zabra_harness::{Ensemble, Member, wait_for};
use zabra_jute::CreateMode::Persistent;

use crate::kdc::Kdc;
use crate::site::{DIGEST_MODULE, JAAS_KEY, Site, add_settings, configure, launch};

const SECRET: &[u8] = b"only for members";
const REQUIRE_SASL: &str = "quorum.auth.enableSasl=true\nquorum.auth.learnerRequireSasl=true\nquorum.auth.serverRequireSasl=true";

fn host(member: &Member) -> String {
    member.quorum_address().ip().to_string()
}

fn tls(site: &Site, keys: &Path) -> String {
    format!("sslQuorum=true\n{}", site.stores("ssl.quorum", keys))
}

/// On loopback every connection comes from 127.0.0.1, which the DNS calls localhost.
fn good_tls(site: &Site, member: &Member) -> Result<String> {
    Ok(tls(
        site,
        &site
            .authority
            .issue(&member.id().to_string(), &[&host(member), "localhost"])?,
    ))
}

fn sasl(site: &Site, member: &Member, server: &str, learner: &str) -> Result<String> {
    let sections = format!("QuorumServer {{ {server}; }}; QuorumLearner {{ {learner}; }};");
    Ok(format!(
        "{REQUIRE_SASL}\n{JAAS_KEY}={}",
        site.write(&member.id().to_string(), &sections)?.display()
    ))
}

fn digest(site: &Site, member: &Member, password: &str) -> Result<String> {
    sasl(
        site,
        member,
        &format!("{DIGEST_MODULE} user_peer={password}"),
        &format!("{DIGEST_MODULE} username=peer password={password}"),
    )
}

fn holds_secret(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds_secret(&entry.path())),
        Err(_) => fs::read(path)
            .is_ok_and(|bytes| bytes.windows(SECRET.len()).any(|window| window == SECRET)),
    }
}

/// Writes reach all, survive the leader, and fill a wiped server.
fn assert_replicates(mut ensemble: Ensemble) -> Result<()> {
    let data = vec![7; 900_000];
    ensemble[1].connect()?.create("/large", &data, Persistent)?;
    let leader = ensemble.wait_for_leader()?;
    ensemble[leader].wipe()?;
    ensemble.wait_for_leader()?;
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;
    for member in ensemble.members() {
        let mut client = member.connect()?;
        client.set_data("/", b"", -1)?;
        assert_eq!(client.get_data("/large", false)?.0, data);
    }
    Ok(())
}

/// Server 3, with each of these further settings in turn, gets no data and gives server 1 no quorum.
fn assert_shut_out(mut ensemble: Ensemble, outsiders: &[(String, &str)]) -> Result<()> {
    ensemble[1].start()?;
    ensemble[2].start()?;
    ensemble.wait_for_leader()?;
    ensemble[1]
        .connect()?
        .create("/secret", SECRET, Persistent)?;
    wait_for("the write on server 1's disk", || {
        ensure!(holds_secret(&ensemble[1].data_directory()));
        Ok(())
    })?;
    let clean = fs::read(ensemble[3].config_path())?;
    for (settings, cause) in outsiders {
        fs::write(ensemble[3].config_path(), &clean)?;
        add_settings(&ensemble[3], settings)?;
        ensemble[1].kill();
        ensemble.start_all()?;
        ensemble.wait_for_leader_among(&[1, 2])?;
        ensemble[2].kill();
        wait_for(&format!("{cause:?} in a log, and no quorum"), || {
            ensure!(
                (ensemble[1].log() + &ensemble[3].log()).contains(cause)
                    && ensemble[1].status().is_err()
            );
            Ok(())
        })?;
        // Two servers that can talk elect a leader in well under this.
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert!(
            ensemble[1].status().is_err() && ensemble[3].status().is_err(),
            "{cause}"
        );
        assert!(
            ensemble[3].exit_status()?.is_none() && !holds_secret(&ensemble[3].data_directory()),
            "{cause}"
        );
        ensemble[3].kill();
    }
    Ok(())
}

#[test]
fn an_ensemble_runs_on_tls_and_sasl_in_either_layout() -> Result<()> {
    let site = Site::new()?;
    for layout in ["single", "split"] {
        let settings = |member: &Member| {
            Ok([
                good_tls(&site, member)?,
                digest(&site, member, "secret")?,
                format!("zabra.layout={layout}"),
            ]
            .join("\n"))
        };
        assert_replicates(launch(3, settings)?)?;
    }
    Ok(())
}

#[test]
fn the_steps_of_a_rolling_upgrade_work_together() -> Result<()> {
    let site = Site::new()?;
    assert_replicates(launch(3, |member| {
        let is_ahead = member.id() > 1;
        let step = format!(
            "portUnification=true\nsslQuorum={is_ahead}\nquorum.auth.learnerRequireSasl={is_ahead}\nquorum.auth.serverRequireSasl=false"
        );
        Ok([
            good_tls(&site, member)?,
            digest(&site, member, "secret")?,
            step,
        ]
        .join("\n"))
    })?)
}

#[test]
fn an_authenticated_stranger_may_sync_but_never_counts() -> Result<()> {
    let site = Site::new()?;
    let mut ensemble = configure(4, |member| good_tls(&site, member))?;
    for id in 1..=3 {
        let text = fs::read_to_string(ensemble[id].config_path())?;
        fs::write(ensemble[id].config_path(), text.replace("server.4=", "#"))?;
        ensemble[id].start()?;
    }
    let leader = ensemble.wait_for_leader()?;
    let mut client = ensemble[leader].connect()?;
    client.create("/secret", SECRET, Persistent)?;
    ensemble[4].start()?;
    assert_eq!(ensemble[4].connect()?.get_data("/secret", false)?.0, SECRET);
    (1..=3)
        .filter(|&id| id != leader)
        .for_each(|id| ensemble[id].kill());
    assert!(client.set_data("/secret", b"", -1).is_err());
    Ok(())
}

#[test]
fn a_peer_without_a_good_certificate_gets_nothing() -> Result<()> {
    let site = Site::new()?;
    let ensemble = configure(3, |member| good_tls(&site, member))?;
    let hosts = [&host(&ensemble[3]), "localhost"];
    let outsiders = [
        (tls(&site, &site.foreign_keys(&hosts)?), "UnknownIssuer"),
        (
            tls(&site, &site.authority.issue_expired("old", &hosts)?),
            "Expired",
        ),
        (
            tls(&site, &site.authority.issue("far", &["far.example.com"])?),
            "far.example.com",
        ),
        ("sslQuorum=false".into(), "does not use TLS"),
    ];
    assert_shut_out(ensemble, &outsiders)
}

#[test]
fn a_peer_without_the_password_gets_nothing() -> Result<()> {
    let site = Site::new()?;
    let ensemble = configure(3, |member| digest(&site, member, "secret"))?;
    let outsiders = [
        (
            digest(&site, &ensemble[3], "guess")?,
            "the password is wrong",
        ),
        (REQUIRE_SASL.replace("true", "false"), "does not use SASL"),
    ];
    assert_shut_out(ensemble, &outsiders)
}

#[test]
#[ignore = "needs the MIT KDC"]
fn kerberos_admits_only_the_principals_of_members_hosts() -> Result<()> {
    let (site, kdc) = (Site::new()?, Kdc::start()?);
    let kerberos = |member: &Member, learner: Option<&str>| {
        let own = kdc.enrol(&format!("zkquorum/{}", host(member)))?;
        let principal = "quorum.auth.kerberos.servicePrincipal=zkquorum/_HOST";
        Ok(format!(
            "{}\n{}\n{principal}",
            sasl(&site, member, &own, learner.unwrap_or(&own))?,
            kdc.property()
        ))
    };
    assert_replicates(launch(3, |member| kerberos(member, None))?)?;
    let ensemble = configure(3, |member| kerberos(member, None))?;
    let stranger = kerberos(&ensemble[3], Some(&kdc.enrol("zkquorum/far.example.com")?))?;
    assert_shut_out(ensemble, &[(stranger, "is not for the host of a member")])
}
