//! Swapping a real ZooKeeper ensemble for Zabra in place, and back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use zabra_client::{Client, Options};
use zabra_harness::{Ensemble, Member, Plan, Process, Program, wait_for, zookeeper_class_path};
use zabra_jute::{Acl, CreateMode, List, Request, perms};

use crate::migration::{install, wait_for_line};
use crate::support::{BINARY, SUPER_HASH, assert_has, on_files, output};
use crate::znodes::{COUNTER, Writer, Znode, create, listing, writes_on};

const LOCK_HOLDER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/operations/LockHolder.java"
);

fn zookeeper() -> Result<Plan> {
    let program = Program::ZooKeeper {
        class_path: zookeeper_class_path(None)?,
        jvm_flags: vec!["-Xmx256m".into(), "-XX:TieredStopAtLevel=1".into()],
    };
    // ZooKeeper 3.4 starts with no snapshot.
    Ok(Plan::new(program, 3)
        .with_settings(&["maxSessionTimeout=120000", "snapshot.trust.empty=true"])
        .with_properties(&["zookeeper.preAllocSize=256", "zookeeper.snapCount=400"]))
}

fn zabra() -> Plan {
    Plan::new(Program::Zabra(BINARY.into()), 3).with_properties(&["zabra.silenceMs=5000"])
}

fn start_as(ensemble: &mut Ensemble, plan: &Plan) -> Result<usize> {
    ensemble.ids().for_each(|id| ensemble[id].run_as(plan));
    ensemble.start_all()?;
    ensemble.wait_for_leader()
}

/// Leaves each server at another place in the history, and returns the acknowledged writes.
fn kill_under_load(ensemble: &mut Ensemble) -> Result<i32> {
    let leader = ensemble.wait_for_leader()?;
    let writer = Writer::start(&ensemble[leader])?;
    ensemble[leader % 3 + 1].kill();
    writer.advance()?;
    ensemble.ids().for_each(|id| ensemble[id].kill());
    Ok(writer.finish().0)
}

/// All but the znode that takes the load, and the one to which an import from 3.4 adds `config`.
fn quiet_znodes(member: &Member) -> Result<BTreeMap<String, Znode>> {
    let mut nodes = listing(member)?;
    nodes.remove(COUNTER);
    nodes.remove("/zookeeper");
    Ok(nodes)
}

/// Makes znodes with ACLs of several schemes, one of them set afterwards. Anyone can list them.
fn create_guarded(client: &mut Client, parent: &str) -> Result<()> {
    let user = format!("super:{SUPER_HASH}");
    let acl = [
        Acl::new(perms::READ | perms::ADMIN, "world", "anyone"),
        Acl::new(perms::WRITE, "digest", &user),
        Acl::new(perms::CREATE, "ip", "10.1.2.3"),
    ];
    create(client, parent)?;
    let child = format!("{parent}/child");
    client.create_with_acl(&child, b"", CreateMode::Persistent, &acl)?;
    let request = Request::SetAcl {
        path: Some(parent.as_bytes()),
        acl: List::new(&acl[..2]),
        version: -1,
    };
    client.call(&request)?.reply()?;
    Ok(())
}

fn hold_curator_lock(ensemble: &Ensemble, scratch: &TempDir) -> Result<Process> {
    let printed = scratch.path().join("holder.log");
    let jars = "zookeeper curator-client curator-framework curator-recipes slf4j-nop".split(' ');
    let jars: Vec<_> = jars
        .map(|jar| format!("/usr/share/java/{jar}.jar"))
        .collect();
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &jars.join(":")])
        .args([LOCK_HOLDER, &ensemble.connect_string()])
        .stdin(Stdio::null())
        .stdout(File::create(&printed)?);
    let process = Process::spawn(java)?;
    wait_for("the lock", || {
        ensure!(fs::read_to_string(&printed)?.contains("held"));
        Ok(())
    })?;
    Ok(process)
}

#[test]
#[ignore = "needs a JDK, ZooKeeper 3.5 or later, and libcurator-recipes-java"]
fn a_curator_lock_is_held_across_the_swap() -> Result<()> {
    let mut ensemble = Ensemble::launch(&zookeeper()?)?;
    let scratch = TempDir::new()?;
    let mut holder = hold_curator_lock(&ensemble, &scratch)?;
    kill_under_load(&mut ensemble)?;
    start_as(&mut ensemble, &zabra())?;
    create(&mut ensemble[1].connect()?, "/swapped")?;
    assert!(holder.wait()?.success());
    Ok(())
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn an_ensemble_killed_under_load_moves_in_and_back() -> Result<()> {
    let mut ensemble = Ensemble::launch(&zookeeper()?)?;
    let mut client = ensemble[1].connect()?;
    client.create("/ephemeral", b"", CreateMode::Ephemeral)?;
    create_guarded(&mut client, "/theirs")?;
    create(&mut client, COUNTER)?;
    let before = quiet_znodes(&ensemble[1])?;
    let rehearsal = output(&mut on_files(&ensemble[1], &["import", "--check"]))?;
    // ZooKeeper keeps digests since 3.6, and reports on them.
    let has_digests = ensemble[1].ask("mntr")?.contains("digest_mismatches");
    assert_eq!(rehearsal.contains("the digest matches"), has_digests);
    let acknowledged = kill_under_load(&mut ensemble)?;

    start_as(&mut ensemble, &zabra())?;
    let servers = ensemble.connect_string();
    let mut client = Client::resume(&servers, client.session(), &Options::default())?;
    assert!(client.exists("/ephemeral", false)?.is_some());
    assert_eq!(quiet_znodes(&ensemble[1])?, before);
    create_guarded(&mut client, "/ours")?;
    client.close()?;
    assert!(writes_on(&ensemble[1])? >= acknowledged);
    let expected = quiet_znodes(&ensemble[1])?;
    for id in [2, 3] {
        assert_eq!(listing(&ensemble[id])?, listing(&ensemble[1])?);
    }

    let acknowledged = kill_under_load(&mut ensemble)?;
    ensemble[1].run_as(&zookeeper()?);
    ensemble[1].start()?;
    assert!(!ensemble[1].wait_for_exit()?.success());

    let scratch = TempDir::new()?;
    let mut export = on_files(&ensemble[1], &["export", "--to"]);
    export.arg(scratch.path());
    output(export.arg("--peer").arg(ensemble[2].data_directory()))?;
    for id in ensemble.ids() {
        ensemble[id].wipe()?;
        install(scratch.path(), &ensemble[id].data_directory())?;
    }
    start_as(&mut ensemble, &zookeeper()?)?;
    assert!(writes_on(&ensemble[3])? >= acknowledged);
    assert_eq!(quiet_znodes(&ensemble[3])?, expected);
    Ok(())
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn beside_zookeeper_peers_it_serves_nothing_and_can_be_taken_back() -> Result<()> {
    let mut ensemble = Ensemble::launch(&zookeeper()?)?;
    create(&mut ensemble[1].connect()?, "/before")?;
    ensemble[1].kill();
    ensemble[1].run_as(&zabra());
    ensemble[1].start()?;
    wait_for_line(&ensemble[1], "ZooKeeper and Zabra cannot share an ensemble")?;
    ensemble.wait_for_leader_among(&[2, 3])?;
    create(&mut ensemble[2].connect()?, "/meanwhile")?;
    assert!(ensemble[1].status().is_err());
    ensemble[1].terminate()?;

    ensemble[1].run_as(&zookeeper()?);
    ensemble[1].start()?;
    let expected = quiet_znodes(&ensemble[1])?;
    assert!(expected.contains_key("/meanwhile"));

    // The first import is stale by now, and must be made again.
    ensemble.ids().for_each(|id| ensemble[id].kill());
    start_as(&mut ensemble, &zabra())?;
    assert_has(&ensemble[1].log(), "imported in");
    assert_eq!(quiet_znodes(&ensemble[1])?, expected);
    Ok(())
}
