//! A server's whole state, as it is moved into and out of its directories.

pub(crate) mod backup;
pub(crate) mod import;
mod marker;
mod stored;

use std::sync::Arc;

use anyhow::ensure;
use zabra_config::Config;
use zabra_tree::Tree;
use zabra_types::EpochRecord;
use zabra_wal::{Inspector, RealDisk, Store};
use zabra_zab::{Base, Zxid, imported_snapshot};

use crate::serve::settings::store_options;
pub(crate) use stored::{Stored, empty_recovery};

pub(crate) fn inspector(config: &Config) -> Inspector {
    Inspector::new(Arc::new(RealDisk), &store_options(config))
}

/// Locks the server's directories.
pub(crate) fn open_store(config: &Config) -> Result<Store, zabra_wal::Error> {
    Store::open(Arc::new(RealDisk), store_options(config))
}

/// The promises on disk. Data without them is refused, since it must not pass for none.
fn stored_epochs(config: &Config) -> anyhow::Result<EpochRecord> {
    let inspector = inspector(config);
    let epochs = inspector.epochs()?;
    ensure!(
        epochs.is_some() || (inspector.snapshots()?.is_empty() && inspector.segments()?.is_empty()),
        "{} holds Zabra's data, but no epoch record",
        config.storage.data_dir.display()
    );
    Ok(epochs.unwrap_or(EpochRecord::BLANK))
}

/// Makes `tree` the provisional state, from which a new ensemble starts.
fn seed(store: &Store, tree: &mut Tree, zxid: Zxid, epochs: EpochRecord) -> std::io::Result<()> {
    let digest = tree.digest();
    let chunks = imported_snapshot(Base { zxid, digest }, tree.snapshot());
    store.seed(zxid, chunks, epochs)
}

/// What a state holds, for the operator.
pub(crate) fn describe(tree: &Tree, zxid: Zxid) -> String {
    let counters = tree.counters();
    format!(
        "{} znodes and {} sessions at zxid {zxid}",
        counters.nodes, counters.sessions
    )
}
