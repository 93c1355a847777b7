//! Backups: one file, in the format of a snapshot, that holds the tree alone.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use zabra_config::Config;
use zabra_tree::{Session, Snapshot, Tree};
use zabra_tuning::Host;
use zabra_types::{Archive, EpochRecord};
use zabra_wal::{Inspector, Options, RealDisk, SnapshotReader, Store};
use zabra_zab::{Epoch, Origin, Zxid};

use super::{describe, import, open_store, seed, stored_epochs};
use crate::serve::settings::tree_options;

/// How many epochs the old ensemble may have used since the backup, without zxids going backwards.
const EPOCHS_SKIPPED: u32 = 1 << 16;
/// Clients hold zxids as signed numbers, and the new ensemble needs epochs of its own.
const LAST_RESTORED_EPOCH: u32 = i32::MAX as u32 - EPOCHS_SKIPPED;

/// Writes `state` to a file that only its owner can read. It appears whole or not at all.
pub(crate) fn write(mut state: Snapshot, zxid: Zxid, file: &Path) -> anyhow::Result<()> {
    state.edit_sessions(cut_off)?;
    let file = std::path::absolute(file)?;
    let directory = file.parent().context("it is not a file's name")?;
    let workplace = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(directory)?;
    let options = Options::new(workplace.path(), workplace.path());
    Store::open(Arc::new(RealDisk), options.clone())?.write_snapshot(zxid, &mut state)?;
    drop(state);
    let written = Inspector::new(Arc::new(RealDisk), &options).read_snapshot(zxid)?;
    let unfinished = written.path().to_owned();
    written.verify()?;
    fs::set_permissions(&unfinished, Permissions::from_mode(0o600))?;
    fs::rename(unfinished, &file)?;
    Ok(File::open(directory)?.sync_all()?)
}

/// A client that resumed its session in an older state could trust a lock that is not there. With
/// new passwords the sessions can only expire, and hold their locks until their clients know it.
fn cut_off(session: &mut Session) -> Result<(), getrandom::Error> {
    session.owner = Origin::default();
    getrandom::fill(&mut session.password)
}

/// The tree in a backup, and its zxid.
pub(crate) fn read(config: &Config, file: &Path) -> anyhow::Result<(Tree, Zxid)> {
    let (mut reader, zxid) = SnapshotReader::open_file(&RealDisk, file.to_owned())?;
    let mut tree = Tree::new(tree_options(config, &Host::detect(), getrandom::u64()?));
    let mut restore = tree.begin_restore();
    while let Some(chunk) = reader.next_chunk()? {
        restore.add_chunk(chunk)?;
    }
    tree.finish_restore(restore)?;
    Ok((tree, zxid))
}

/// Prepares a server's empty directories from a backup, and says what they now hold.
pub(crate) fn restore(config: &Config, file: &Path, epoch: Option<u32>) -> anyhow::Result<String> {
    let (mut tree, taken_at) =
        read(config, file).with_context(|| format!("{} is no usable backup", file.display()))?;
    let old = taken_at.epoch().0;
    let epoch = epoch.unwrap_or(old.saturating_add(EPOCHS_SKIPPED));
    ensure!(
        old < epoch && epoch <= LAST_RESTORED_EPOCH,
        "the epoch must be above the backup's, {old}, and at most {LAST_RESTORED_EPOCH}"
    );
    let store = open_store(config)?;
    ensure!(
        stored_epochs(config)?.current == Epoch(0) && !import::source(config)?.has_files()?,
        "{} holds data; move `zabra` and `version-2` out of dataDir and dataLogDir first",
        config.storage.data_dir.display()
    );
    // The counter stays, so that of two backups the later one wins an election.
    let zxid = Zxid::new(Epoch(epoch), taken_at.counter());
    let epochs = EpochRecord {
        accepted: Epoch(epoch),
        current: Epoch(epoch),
        blank: false,
    };
    seed(&store, &mut tree, zxid, epochs)?;
    Ok(format!(
        "{}, to go on after epoch {epoch}",
        describe(&tree, taken_at)
    ))
}
