//! There and back, with files that a real ZooKeeper wrote under load.

use std::fs;

use fastrand::Rng;
use zabra_client::{Client, Options};
use zabra_harness::{Ensemble, Plan, Program, zookeeper_class_path};
use zabra_migrate::export;
use zabra_tree::SessionId;

use crate::files::{Listing, import_from_every_snapshot, imported, listing, portable};
use crate::load::{self, Release};

pub(crate) fn plan(voters: usize, properties: &[&str]) -> Plan {
    let class_path = zookeeper_class_path(None).unwrap();
    let jvm_flags = ["-Xmx256m", "-XX:TieredStopAtLevel=1"]
        .map(String::from)
        .into();
    let common = [
        "zookeeper.extendedTypesEnabled=true",
        "zookeeper.forceSync=no",
        "zookeeper.preAllocSize=256",
        "zookeeper.snapCount=1500",
        "znode.container.checkIntervalMs=3600000",
    ];
    Plan::new(
        Program::ZooKeeper {
            class_path,
            jvm_flags,
        },
        voters,
    )
    .with_properties(&common)
    .with_properties(properties)
}

fn assert_same(actual: Listing, expected: &Listing) {
    let (actual, expected) = (portable(actual), portable(expected.clone()));
    for (actual, expected) in actual.iter().zip(&expected) {
        assert_eq!(actual, expected);
    }
    assert_eq!(actual.len(), expected.len());
}

/// Several sessions make that many writes, and all but the returned one close.
pub(crate) fn fill(ensemble: &Ensemble, seed: u64, writes: usize) -> Client {
    let (mut random, release) = (Rng::with_seed(seed), Release::of(&ensemble[1]));
    let mut lasting = ensemble[1].connect().unwrap();
    for _ in 0..4 {
        let mut passing = ensemble[1].connect().unwrap();
        load::write(&mut lasting, &mut random, release, writes / 8);
        load::write(&mut passing, &mut random, release, writes / 8);
        passing.close().unwrap();
    }
    lasting
}

fn there_and_back(seed: u64, properties: &[&str]) {
    let mut ensemble = Ensemble::launch(&plan(1, properties)).unwrap();
    let directory = ensemble[1].data_directory();
    load::set_quota(&mut ensemble[1].connect().unwrap());
    let mut client = fill(&ensemble, seed, 8000);
    let expected = load::read_all(&mut client);
    assert!(expected.len() > 500, "{}", expected.len());
    assert_same(listing(&imported(&directory).tree), &expected);
    let has_digests = Release::of(&ensemble[1]).has_digests()
        && !properties.contains(&"zookeeper.digest.enabled=false");
    ensemble[1].kill();

    let imported = import_from_every_snapshot(&directory, has_digests);
    assert_same(listing(&imported.tree), &expected);
    let session = client.session();
    assert_eq!(
        imported
            .tree
            .session(SessionId(session.id))
            .unwrap()
            .password,
        session.password
    );

    fs::remove_dir_all(directory.join("version-2")).unwrap();
    export(&imported.tree, imported.last_zxid, &directory).unwrap();
    ensemble.start_all().unwrap();
    ensemble.wait_for_leader().unwrap();
    let mut resumed =
        Client::resume(&ensemble.connect_string(), session, &Options::default()).unwrap();
    assert_same(load::read_all(&mut resumed), &expected);
}

#[test]
#[ignore = "needs Java"]
fn plain_snapshots() {
    there_and_back(1, &["file.encoding=UTF-8"]);
}

#[test]
#[ignore = "needs Java"]
fn gzip_snapshots_in_the_form_of_3_5() {
    let properties = [
        "zookeeper.snapshot.compression.method=gz",
        "zookeeper.digest.enabled=false",
        "zookeeper.closeSessionTxn.enabled=false",
        "zookeeper.serializeLastProcessedZxid.enabled=false",
    ];
    there_and_back(2, &properties);
}

#[test]
#[ignore = "needs Java"]
fn snappy_snapshots_with_ascii_digests() {
    there_and_back(
        3,
        &[
            "zookeeper.snapshot.compression.method=snappy",
            "file.encoding=US-ASCII",
        ],
    );
}

#[test]
#[ignore = "needs Java"]
fn an_ensemble_killed_under_load_imports_every_acknowledged_write() {
    let mut ensemble = Ensemble::launch(&plan(3, &[])).unwrap();
    let mut client = fill(&ensemble, 4, 8000);
    let has_digests = Release::of(&ensemble[1]).has_digests();
    let acknowledged = client.session().last_zxid;
    let request = zabra_jute::Request::SetData {
        path: Some(b"/"),
        data: None,
        version: -1,
    };
    (0..2000).for_each(|_| client.send(&request));
    client.receive().unwrap();
    ensemble.ids().for_each(|id| ensemble[id].kill());

    let mut imports: Vec<_> = ensemble
        .members()
        .iter()
        .map(|member| imported(&member.data_directory()))
        .collect();
    assert!(
        imports
            .iter()
            .all(|import| import.digest_verified == has_digests && import.current_epoch.0 > 0)
    );
    imports.sort_by_key(|import| (import.current_epoch, import.last_zxid));
    assert!(imports[1].last_zxid.0 as i64 > acknowledged);

    let best = &imports[2];
    for directory in ensemble
        .members()
        .iter()
        .map(|member| member.data_directory())
    {
        fs::remove_dir_all(directory.join("version-2")).unwrap();
        export(&best.tree, best.last_zxid, &directory).unwrap();
    }
    ensemble.start_all().unwrap();
    ensemble.wait_for_leader().unwrap();
    assert_same(
        load::read_all(&mut ensemble[2].connect().unwrap()),
        &listing(&best.tree),
    );
}
