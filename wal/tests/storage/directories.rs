//! The real file system.

use std::sync::Arc;

use zabra_types::{Archive, LogOp};
use zabra_wal::{Error, Inspector, Options, RealDisk, Store};

use crate::rig::{Applied, Rig, epochs, zxid};

#[test]
fn a_real_directory_survives_restarts() {
    for force_sync in [true, false] {
        let root = tempfile::tempdir().unwrap();
        let options = Options {
            segment_bytes: 64 << 10,
            log_floor_bytes: 0,
            force_sync,
            ..Options::new(root.path().join("a/data"), root.path().join("b/log"))
        };
        let mut history = Vec::new();
        for epoch in 1..4 {
            let mut rig = Rig::open(RealDisk, options.clone()).unwrap();
            assert_eq!(rig.history, history);
            rig.run(LogOp::SaveEpochs(epochs(epoch))).unwrap();
            rig.commit(60);
            rig.snapshot();
            rig.append(zxid(9, 9), rig.last());
            rig.history.pop();
            rig.run(LogOp::TruncateAfter(rig.last())).unwrap();
            rig.commit(5);
            let start = rig.store.purge(None).unwrap();
            assert!(rig.history.ends_with(&rig.read_back(start)));

            let mut seen = Applied::default();
            let inspector = Inspector::new(Arc::new(RealDisk), &options);
            assert_eq!(inspector.replay(&mut seen).unwrap().epochs, epochs(epoch));
            history = rig.history;
            assert_eq!(seen.history, history);
        }
    }
}

#[test]
fn a_directory_in_use_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let open = |data, log| {
        let options = Options::new(root.path().join(data), root.path().join(log));
        Rig::open(RealDisk, options)
    };
    let first = open("a", "a").unwrap();
    assert!(matches!(open("a", "b"), Err(Error::InUse(_))));
    assert!(matches!(open("b", "a"), Err(Error::InUse(_))));
    drop(first);
    open("a", "a").unwrap();
}

#[test]
fn a_seed_replaces_a_longer_history() {
    let root = tempfile::tempdir().unwrap();
    let options = Options::new(root.path(), root.path());
    let mut rig = Rig::open(RealDisk, options.clone()).unwrap();
    rig.run(LogOp::SaveEpochs(epochs(1))).unwrap();
    rig.commit(5);
    rig.snapshot();
    let inspector = Inspector::new(Arc::new(RealDisk), &options);
    let (early, history) = (rig.last(), rig.history.clone());
    let mut reader = inspector.read_snapshot(early).unwrap();
    let next_chunk = || reader.next_chunk().unwrap().map(<[u8]>::to_vec);
    let chunks: Vec<_> = std::iter::from_fn(next_chunk).collect();
    rig.commit(5);
    rig.snapshot();
    drop(rig);

    let store = Store::open(Arc::new(RealDisk), options.clone()).unwrap();
    store.seed(early, chunks.into_iter(), epochs(7)).unwrap();
    drop(store);
    assert_eq!(inspector.epochs().unwrap(), Some(epochs(7)));
    assert_eq!(Rig::open(RealDisk, options).unwrap().history, history);
}

#[test]
fn a_missing_directory_is_created_only_if_allowed() {
    let root = tempfile::tempdir().unwrap();
    let options = Options {
        create_dirs: false,
        ..Options::new(root.path(), root.path().join("absent"))
    };
    let result = Rig::open(RealDisk, options);
    assert!(matches!(result, Err(Error::MissingDirectory(_))));
}

#[test]
fn opening_waits_for_the_writes_of_a_dead_server() {
    use std::sync::atomic::{AtomicBool, Ordering};
    use zabra_wal::{Disk, Mode, Store};

    let root = tempfile::tempdir().unwrap();
    let options = Options::new(root.path(), root.path());
    let mut rig = Rig::open(RealDisk, options.clone()).unwrap();
    rig.run(LogOp::SaveEpochs(epochs(1))).unwrap();
    drop(rig);
    let folder = root.path().join("zabra");
    let segment = RealDisk
        .list(&folder)
        .unwrap()
        .into_iter()
        .find(|name| name.starts_with("log-"));
    let on_a_ring = RealDisk
        .open(&folder.join(segment.unwrap()), Mode::WriteDurable)
        .unwrap();
    let has_landed = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            has_landed.store(true, Ordering::SeqCst);
            drop(on_a_ring);
        });
        Store::open(Arc::new(RealDisk), options).unwrap();
        assert!(has_landed.load(Ordering::SeqCst));
    });
}
