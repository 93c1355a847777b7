//! Recovery as ZooKeeper does it, except that nothing is lost in silence.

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
    let (mut replay, snapshot) = recover(source, settings, progress)?;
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
    let current_epoch = source
        .epoch("currentEpoch")?
        .unwrap_or_default()
        .max(last_zxid.epoch());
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
                skipped.push(damage);
                continue;
            }
            other => other?,
        };
        let end = snapshot.end.map_or(Zxid::ZERO, |(zxid, _)| zxid);
        let mut replay = Replay::run(snapshot, file.zxid, source, progress)?;
        // A server can apply a write before it has logged it, and then be killed.
        if let Err(short) = replay.reaches(file, end) {
            skipped.push(short);
            continue;
        }
        // A name of the form (epoch, 0) is no transaction's zxid.
        for newer in snapshots.iter().filter(|newer| newer.zxid.counter() != 0) {
            replay.reaches(newer, newer.zxid)?;
        }
        replay.warnings.extend(
            skipped
                .iter()
                .map(|cause| format!("skipped a snapshot: {cause}")),
        );
        return Ok((replay, Some(file.path.clone())));
    }
    Err(skipped
        .into_iter()
        .next()
        .unwrap_or(Error::NoSnapshot(source.snapshot_directory.clone())))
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
            digest,
            transactions: 0,
            warnings: Vec::new(),
        };
        let logs = source.logs()?;
        let first = logs.iter().rposition(|log| log.zxid <= start).unwrap_or(0);
        for (index, DataFile { path, .. }) in logs.iter().enumerate().skip(first) {
            progress(Progress::Replaying(path));
            let log = Log::open(path, index + 1 == logs.len())?;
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
        self.last_zxid = after.max(next);
        self.transactions += 1;
        transaction
            .replay(&mut self.draft, &mut self.digest)
            .map_err(damaged)
    }

    fn reaches(&self, snapshot: &DataFile, needed: Zxid) -> Result<(), Error> {
        if needed <= self.last_zxid {
            return Ok(());
        }
        Err(Error::ShortLog {
            path: snapshot.path.clone(),
            needed,
            last: self.last_zxid,
        })
    }
}
