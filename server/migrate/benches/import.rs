//! The time to import a snapshot of a million 100-byte znodes.

use std::time::Duration;

use criterion::Criterion;
use zabra_jute::Encode;
use zabra_migrate::{Settings, Source, export, import};
use zabra_tree::{Builder, Options, StoredStat, Tree};
use zabra_zab::Zxid;

const NODES: usize = 1_000_000;

/// Creation order is unrelated to file order, as in ZooKeeper's own snapshots.
fn large_tree() -> Tree {
    let (initial, mut builder) = (
        Tree::new(Options::default()),
        Builder::new(Options::default(), NODES),
    );
    let copied = initial.walk(|path, node| {
        builder.add_node(path, node.data(), node.stored_stat(), node.acl().encoded())
    });
    copied.unwrap();
    let acl = initial.node(b"/").unwrap().acl().encoded();
    for number in 0..NODES {
        let czxid = (number * 7919 % NODES) as i64;
        let stat = StoredStat {
            czxid,
            pzxid: czxid,
            ..StoredStat::default()
        };
        builder
            .add_node(
                format!("/n{number:010}").as_bytes(),
                Some(&[7; 100]),
                stat,
                acl,
            )
            .unwrap();
    }
    builder.finish().unwrap()
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    export(&large_tree(), Zxid::ZERO, directory.path()).unwrap();
    // An export has no digest. A wrong one in a log makes the import compute its own.
    let mut log = b"ZKLG\0\0\0\x02\0\0\0\0\0\0\0\0".to_vec();
    let mut payload = Vec::new();
    ((1_i64, 0, 1_i64, 0_i64), -10, 4000, (2, 0_i64)).encode(&mut payload);
    let checksum = i64::from(simd_adler32::adler32(&&payload[..]));
    (checksum, &payload[..]).encode(&mut log);
    log.push(b'B');
    std::fs::write(directory.path().join("version-2/log.1"), log).unwrap();

    let source = Source::new(directory.path(), None);
    let settings = Settings {
        ignore_digest: true,
        ..Settings::default()
    };
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(1));
    criterion
        .configure_from_args()
        .bench_function("import/million", |bencher| {
            bencher.iter(|| import(&source, &settings, &mut |_| ()).unwrap());
        });
}
