//! Recovery as ZooKeeper does it, except that nothing is lost in silence.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use zabra_tree::{Options, Tree};
use zabra_zab::{Epoch, Zxid};

use crate::draft::Draft;
use crate::error::Damage;
use crate::log::Log;
use crate::snapshot::{self, Snapshot};
use crate::source::DataFile;
use crate::transaction::Transaction;
use crate::{Error, Source};

const PROGRESS_NODES: u64 = 1 << 20;

/// How to import.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The settings of the resulting tree.
    pub tree: Options,
    /// Replays logs that have no snapshot onto an empty tree (`snapshot.trust.empty`).
    pub trust_empty_snapshot: bool,
    /// Turns a digest mismatch into a warning, which is all that ZooKeeper makes of it.
    pub ignore_digest: bool,
}

/// What an import is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// It starts to read this snapshot.
    Loading(&'a Path),
    /// It starts to replay this log.
    Replaying(&'a Path),
    /// It starts to check the digest.
    Verifying,
    /// It has put this many nodes into the tree.
    Building(u64),
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Progress::Loading(path) => write!(formatter, "loading {}", path.display()),
            Progress::Replaying(path) => write!(formatter, "replaying {}", path.display()),
            Progress::Verifying => write!(formatter, "checking the digest"),
            Progress::Building(nodes) => {
                write!(formatter, "building the tree: {nodes} znodes done")
            }
        }
    }
}

/// A ZooKeeper server's state. Servers that logged the same history get trees of equal digest.
pub struct Imported {
    /// The nodes and sessions. No server owns a session until it is resumed.
    pub tree: Tree,
    /// The last logged zxid, which may never have been committed.
    pub last_zxid: Zxid,
    /// The epoch whose history the server holds; never below that of `last_zxid`.
    pub current_epoch: Epoch,
    /// The last epoch that it accepted; never below `current_epoch`.
    pub accepted_epoch: Epoch,
    /// The snapshot that was used.
    pub snapshot: Option<PathBuf>,
    /// How many transactions were replayed onto it.
    pub transactions: u64,
    /// Whether ZooKeeper recorded a digest of this state, and the tree has it.
    pub digest_verified: bool,
    /// What was skipped or dropped, for the operator.
    pub warnings: Vec<String>,
}

/// A snapshot, with the logs replayed onto it so far.
struct Replay {
    draft: Draft,
    last_zxid: Zxid,
    /// The last zxid of each earlier epoch that the replay has passed through.
    epoch_ends: BTreeMap<Epoch, Zxid>,
    /// ZooKeeper's digest of the draft.
    digest: Option<u64>,
    transactions: u64,
    warnings: Vec<String>,
}

/// Reads a server's files, changing none. A running server's may be read too, as a rehearsal.
pub fn import(
    source: &Source,
    settings: &Settings,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<Imported, Error> {
    let stored_epoch = source.epoch("currentEpoch")?.unwrap_or_default();
    let (mut replay, snapshot) = recover(source, settings, stored_epoch, progress)?;
    let Replay {
        draft,
        warnings,
        last_zxid,
        digest,
        ..
    } = &mut replay;
    let verdict = digest.map(|recorded| {
        progress(Progress::Verifying);
        draft.verify(*last_zxid, recorded)
    });
    let digest_verified = matches!(verdict, Some(Ok(())));
    match verdict {
        Some(Err(mismatch)) if settings.ignore_digest => warnings.push(mismatch.to_string()),
        other => _ = other.transpose()?,
    }
    draft.add_built_in_nodes();
    let orphans = draft.drop_orphans(*last_zxid);
    warnings.extend(
        orphans
            .iter()
            .map(|path| format!("dropped {path:?}, whose session is gone")),
    );
    let mut nodes = 0_u64;
    let tree = draft.build(settings.tree, || {
        if nodes.is_multiple_of(PROGRESS_NODES) {
            progress(Progress::Building(nodes));
        }
        nodes += 1;
    })?;
    let current_epoch = stored_epoch.max(last_zxid.epoch());
    Ok(Imported {
        tree,
        last_zxid: *last_zxid,
        current_epoch,
        accepted_epoch: source
            .epoch("acceptedEpoch")?
            .unwrap_or_default()
            .max(current_epoch),
        snapshot,
        transactions: replay.transactions,
        digest_verified,
        warnings: replay.warnings,
    })
}

/// Replays onto the newest snapshot that is whole and that the logs can complete.
fn recover(
    source: &Source,
    settings: &Settings,
    current_epoch: Epoch,
    progress: &mut dyn FnMut(Progress<'_>),
) -> Result<(Replay, Option<PathBuf>), Error> {
    let snapshots = source.snapshots()?;
    if snapshots.is_empty() && settings.trust_empty_snapshot {
        let initial = Snapshot {
            draft: Draft::initial(),
            end: None,
        };
        return Ok((Replay::run(initial, Zxid::ZERO, source, progress)?, None));
    }
    let mut skipped = Vec::new();
    for file in snapshots.iter().rev() {
        progress(Progress::Loading(&file.path));
        let snapshot = match snapshot::read(&file.path) {
            Err(damage @ Error::Damaged { .. }) => {
                skipped.push((file, damage));
                continue;
            }
            other => other?,
        };
        let end = snapshot.end.map_or(Zxid::ZERO, |(zxid, _)| zxid);
        let mut replay = Replay::run(snapshot, file.zxid, source, progress)?;
        // A server can apply a write before it has logged it, and then be killed.
        if end > replay.last_zxid {
            skipped.push((file, replay.short_of(file, end)));
            continue;
        }
        for (newer, cause) in skipped {
            replay.skip(newer, cause, current_epoch)?;
        }
        return Ok((replay, Some(file.path.clone())));
    }
    let newest = skipped.into_iter().next().map(|(_, cause)| cause);
    Err(newest.unwrap_or(Error::NoSnapshot(source.snapshot_directory.clone())))
}

impl Replay {
    /// Replays all that follows `start`. The logs are listed only now, so that those of a running
    /// server reach past the snapshot.
    fn run(
        Snapshot { draft, end }: Snapshot,
        start: Zxid,
        source: &Source,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Result<Replay, Error> {
        let digest = end.map(|(_, digest)| digest);
        let mut replay = Replay {
            draft,
            last_zxid: start,
            epoch_ends: BTreeMap::new(),
            digest,
            transactions: 0,
            warnings: Vec::new(),
        };
        let logs = source.logs()?;
        if logs.is_empty() {
            replay.warnings.push(format!(
                "{} holds no log; unless it is an export, check dataLogDir",
                source.log_directory.display()
            ));
        }
        let first = logs.iter().rposition(|log| log.zxid <= start).unwrap_or(0);
        let mut buffer = Vec::new();
        for (index, DataFile { path, .. }) in logs.iter().enumerate().skip(first) {
            progress(Progress::Replaying(path));
            let log = Log::open(path, index + 1 == logs.len(), &mut buffer)?;
            if let Some(offset) =
                log.read(|offset, payload| replay.record(start, path, offset, payload))?
            {
                replay.warnings.push(format!(
                    "{} ends in a torn record at byte {offset}",
                    path.display()
                ));
            }
        }
        Ok(replay)
    }

    fn record(
        &mut self,
        start: Zxid,
        path: &Path,
        offset: usize,
        payload: &[u8],
    ) -> Result<(), Error> {
        let damaged = |damage: Damage| Error::damaged(path, damage.at(offset));
        let transaction = Transaction::parse(payload).map_err(damaged)?;
        let (after, next) = (self.last_zxid, transaction.zxid());
        if next <= start {
            return Ok(());
        }
        let starts_epoch = next.epoch() > after.epoch() && next.counter() == 1;
        if next > after.plus(1) && !starts_epoch {
            return Err(Error::Gap {
                path: path.to_owned(),
                after,
                next,
            });
        }
        if starts_epoch {
            self.epoch_ends.insert(after.epoch(), after);
        }
        self.last_zxid = after.max(next);
        self.transactions += 1;
        transaction
            .replay(&mut self.draft, &mut self.digest)
            .map_err(damaged)
    }

    /// Does without an unusable snapshot, if it cannot be the only trace of some writes. One that a
    /// leader sent is that, and the logs may go on in a later epoch as if nothing were missing.
    fn skip(&mut self, newer: &DataFile, cause: Error, current_epoch: Epoch) -> Result<(), Error> {
        let (epoch, reached) = (newer.zxid.epoch(), self.last_zxid.epoch());
        if newer.is_unfinished() {
            // ZooKeeper was stopped before it told the leader that it holds this.
        } else if newer.zxid.counter() == 0 {
            // The name does not say where the epoch before ended, but a later digest can prove it.
            let has_entered = current_epoch.max(reached) >= epoch;
            if has_entered && (reached < epoch || self.digest.is_none()) {
                return Err(cause);
            }
        } else if self.end_of(epoch) < newer.zxid {
            return Err(self.short_of(newer, newer.zxid));
        }
        self.warnings.push(format!("skipped a snapshot: {cause}"));
        Ok(())
    }

    /// The last zxid replayed in `epoch` or before it.
    fn end_of(&self, epoch: Epoch) -> Zxid {
        match self.epoch_ends.range(..=epoch).next_back() {
            Some((_, &end)) if self.last_zxid.epoch() > epoch => end,
            _ => self.last_zxid,
        }
    }

    fn short_of(&self, snapshot: &DataFile, needed: Zxid) -> Error {
        Error::ShortLog {
            path: snapshot.path.clone(),
            needed,
            last: self.end_of(needed.epoch()),
        }
    }
}
