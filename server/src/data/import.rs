//! Taking over ZooKeeper's directories.
//!
//! Until a server has entered an epoch of Zabra's it has acknowledged nothing, so ZooKeeper's files
//! are the truth and every start imports them anew. That covers a crash in mid-import, and
//! ZooKeeper having run in between. After that, they must be the files that were imported.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use tracing::{error, info, warn};
use zabra_config::Config;
use zabra_migrate::{Imported, Progress, Settings, Source};
use zabra_tree::Tree;
use zabra_tuning::Host;
use zabra_types::EpochRecord;
use zabra_wal::Store;
use zabra_zab::{Epoch, Zxid};

use super::marker::Marker;
use super::{describe, inspector, seed, stored_epochs};
use crate::logging::one_line;
use crate::serve::settings::tree_options;

/// ZooKeeper's directories, which stay usable until the ensemble has adopted an import.
pub(crate) struct Originals {
    source: Source,
    marker: PathBuf,
}

impl Originals {
    /// Keeps ZooKeeper from starting here. The next start tries again after a failure.
    pub(crate) fn retire(self) {
        let retire = || {
            self.source.retire()?;
            anyhow::Ok(fs::remove_file(&self.marker)?)
        };
        match retire() {
            Ok(()) => info!("ZooKeeper's files are retired, and kept as version-2.imported"),
            Err(cause) => error!(
                "cannot retire ZooKeeper's files, so ZooKeeper would start here with stale data: {cause:#}"
            ),
        }
    }
}

/// Where ZooKeeper would keep its files under this configuration.
pub(crate) fn source(config: &Config) -> anyhow::Result<Source> {
    let storage = &config.storage;
    for directory in [&storage.data_dir, &storage.log_dir] {
        for misread in misreadings(directory) {
            ensure!(
                !Source::new(&misread, None).has_files()?,
                "ZooKeeper did not read the path {directory:?} as UTF-8, and its files are in \
                 {misread:?}; move that directory to the path that was meant"
            );
        }
    }
    Ok(Source::new(&storage.data_dir, Some(&storage.log_dir)))
}

/// Java reads zoo.cfg as Latin-1, and without a locale puts `?` for whatever is not ASCII.
fn misreadings(path: &Path) -> Vec<PathBuf> {
    let Some(meant) = path.to_str().filter(|text| !text.is_ascii()) else {
        return Vec::new();
    };
    let latin_1: String = meant.bytes().map(char::from).collect();
    let in_ascii = |text: &str| text.replace(|character: char| !character.is_ascii(), "?");
    let readings = [in_ascii(&latin_1), in_ascii(meant), latin_1];
    // A link from the misread name to the right directory is harmless.
    let real = path.canonicalize().ok();
    let is_elsewhere = |other: &PathBuf| other.canonicalize().ok() != real;
    readings
        .into_iter()
        .map(PathBuf::from)
        .filter(is_elsewhere)
        .collect()
}

/// Reads ZooKeeper's files, and changes nothing.
pub(crate) fn read(
    config: &Config,
    source: &Source,
    progress: &mut dyn FnMut(Progress<'_>),
) -> anyhow::Result<Imported> {
    let settings = Settings {
        tree: tree_options(config, &Host::detect(), getrandom::u64()?),
        trust_empty_snapshot: config.storage.trust_empty_snapshot,
        ignore_digest: config.storage.ignore_import_digest,
    };
    zabra_migrate::import(source, &settings, progress).context("cannot import ZooKeeper's data")
}

/// What an import found, for the operator.
pub(crate) fn summary(imported: &Imported) -> String {
    let digest = match imported.digest_verified {
        true => "the digest matches ZooKeeper's",
        false => "not confirmed by a digest of ZooKeeper's",
    };
    let state = describe(&imported.tree, imported.last_zxid);
    format!("{state}, in epoch {}; {digest}", imported.current_epoch)
}

/// Imports ZooKeeper's files into `store`, if they are there and it has no history of its own.
pub(crate) fn take_over(config: &Config, store: &Store) -> anyhow::Result<Option<Originals>> {
    let originals = Originals {
        source: source(config)?,
        marker: store.folder().join("import"),
    };
    let marker = Marker::read(&originals.marker)
        .with_context(|| format!("cannot read {}", originals.marker.display()))?;
    let has_files = originals.source.has_files()?;
    if marker.is_none() && !has_files {
        return Ok(None);
    }
    let (marker, epochs) = (marker.unwrap_or_default(), stored_epochs(config)?);
    if epochs.current <= marker.epoch {
        // ZooKeeper may have acknowledged more since, so an earlier import must not vote.
        ensure!(
            has_files || epochs.blank,
            "{} holds an import that no ensemble has adopted, and the files that it came from are \
             gone; put `version-2` back, or move `zabra` out of dataDir and dataLogDir too",
            config.storage.data_dir.display()
        );
        if has_files {
            import(config, store, &originals, epochs)?;
        }
        return Ok(Some(originals));
    }
    let found = originals.source.fingerprint()?;
    if let Some(new) = found.iter().find(|it| !marker.fingerprint.contains(it)) {
        bail!(
            "{} holds Zabra's history, and also data of ZooKeeper's that was not imported ({new}); \
             move away either `zabra` or `version-2`, from dataDir and dataLogDir",
            config.storage.data_dir.display()
        );
    }
    originals.retire();
    Ok(None)
}

fn import(
    config: &Config,
    store: &Store,
    originals: &Originals,
    earlier: EpochRecord,
) -> anyhow::Result<()> {
    let started = Instant::now();
    let fingerprint = originals.source.fingerprint()?;
    let mut imported = read(config, &originals.source, &mut |step| {
        info!("importing ZooKeeper's data: {step}")
    })?;
    for warning in &imported.warnings {
        warn!("{}", one_line(warning));
    }
    let epoch = imported.current_epoch.max(earlier.current);
    (Marker { epoch, fingerprint }.write(&originals.marker))
        .with_context(|| format!("cannot write {}", originals.marker.display()))?;
    let blank = is_unused(&imported);
    if blank && inspector(config).snapshots()?.is_empty() {
        info!("ZooKeeper never held any data here, so this server starts blank");
        return Ok(());
    }
    let epochs = EpochRecord {
        accepted: imported.accepted_epoch.max(earlier.accepted),
        current: imported.current_epoch,
        blank,
    };
    seed(store, &mut imported.tree, imported.last_zxid, epochs)?;
    info!(
        "imported in {:.2?}: {}",
        started.elapsed(),
        summary(&imported)
    );
    if !config.standalone {
        info!(
            "this server serves nothing until a quorum runs Zabra, which cannot join ZooKeeper \
             servers; until then ZooKeeper can be started here again"
        );
    }
    Ok(())
}

/// ZooKeeper leaves such files on a replaced disk, where an empty state must not count as a vote.
fn is_unused(imported: &Imported) -> bool {
    let tree = &imported.tree;
    (imported.current_epoch, imported.last_zxid) == (Epoch(0), Zxid::ZERO)
        && tree.counters().nodes == Tree::new(*tree.options()).counters().nodes
}
