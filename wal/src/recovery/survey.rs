//! The half of recovery that only reads.

use std::collections::VecDeque;

use zabra_types::{EpochRecord, Record, Recovered, Replay, Zxid};

use super::chain::{Chain, Link, lowest_start, missing_segment};
use crate::Error;
use crate::error::split_damage;
use crate::folders::Folders;
use crate::format::envelope::Cursor;
use crate::format::epochs::{self, StoredEpochs};
use crate::format::segment::{Envelope, SegmentReader};
use crate::format::snapshot::SnapshotReader;

/// What the files hold.
#[derive(Debug)]
pub(crate) struct Survey {
    /// `None` if the record is missing or damaged.
    pub(super) epochs: Option<StoredEpochs>,
    pub(super) loaded: Option<Zxid>,
    /// The zxid of the snapshot that was loaded, or zero.
    pub(super) snapshot: Zxid,
    pub(super) log: Log,
}

#[derive(Debug)]
pub(super) enum Log {
    Intact(IntactLog),
    /// There is none yet, or it adds nothing to the snapshot.
    Absent,
    Damaged(String),
}

#[derive(Debug)]
pub(super) struct IntactLog {
    pub(super) chain: Vec<Link>,
    /// The index of the segment that takes the next write.
    pub(super) active: usize,
    pub(super) cursor: Cursor,
    pub(super) torn_end: Option<u64>,
    pub(super) last: Zxid,
    pub(super) committed: Zxid,
    tail: Vec<Record>,
    bytes_since_snapshot: u64,
}

impl Survey {
    pub(crate) fn take(folders: &Folders, replay: &mut dyn Replay) -> Result<Survey, Error> {
        let epochs = split_damage(epochs::read(folders))?;
        let chain = Chain::read(folders)?;
        let (loaded, snapshot_damage) = load_snapshot(folders, replay)?;
        let snapshot = loaded.unwrap_or_default();
        let has_promised = matches!(epochs, Ok(Some(e)) if e.record != EpochRecord::BLANK);
        let has_snapshot = loaded.is_some() || snapshot_damage.is_some();

        let log = if chain.links.is_empty() && chain.broken.is_none() {
            match has_promised || has_snapshot {
                true => Log::Damaged(format!("{} holds no log", folders.log.display())),
                false => Log::Absent,
            }
        } else {
            let read = read_log(folders, chain, snapshot, snapshot_damage, replay);
            split_damage(read)?.unwrap_or_else(Log::Damaged)
        };
        let has_batches = matches!(&log, Log::Intact(log) if log.last > Zxid::ZERO);
        let log = match &epochs {
            Err(damage) => Log::Damaged(damage.clone()),
            Ok(None) if has_snapshot || has_batches => {
                let missing = Error::damage(&folders.epochs(), 0, "the epoch record is missing");
                Log::Damaged(missing.to_string())
            }
            Ok(_) => log,
        };
        Ok(Survey {
            epochs: epochs.ok().flatten(),
            loaded,
            snapshot,
            log,
        })
    }

    pub(crate) fn into_recovered(self) -> Recovered {
        let mut recovered = Recovered {
            epochs: self.epochs.map_or(EpochRecord::BLANK, |e| e.record),
            tail: Vec::new(),
            log_start: self.snapshot,
            bytes_since_snapshot: 0,
            damage: None,
        };
        match self.log {
            Log::Intact(log) => {
                recovered.log_start = lowest_start(&log.chain).unwrap_or(self.snapshot);
                recovered.tail = log.tail;
                recovered.bytes_since_snapshot = log.bytes_since_snapshot;
            }
            Log::Absent => {}
            Log::Damaged(damage) => {
                recovered.epochs.blank = true;
                recovered.damage = Some(damage);
            }
        }
        recovered
    }
}

/// Loads the newest whole snapshot. Also returns the damage to the newest of all, if any.
fn load_snapshot(
    folders: &Folders,
    replay: &mut dyn Replay,
) -> Result<(Option<Zxid>, Option<String>), Error> {
    let mut load = |zxid| {
        let mut reader = SnapshotReader::open(folders, zxid)?;
        let refused = |malformed| Error::Replay(folders.snapshot(zxid), malformed);
        replay.begin_snapshot(zxid);
        while let Some(chunk) = reader.next_chunk()? {
            replay.snapshot_chunk(chunk).map_err(refused)?;
        }
        replay.finish_snapshot().map_err(refused)
    };
    let mut newest_damage = None;
    for zxid in folders.snapshots()?.into_iter().rev() {
        match split_damage(load(zxid))? {
            Ok(()) => return Ok((Some(zxid), newest_damage)),
            Err(damage) => {
                tracing::warn!("skipping a damaged snapshot: {damage}");
                newest_damage.get_or_insert(damage);
            }
        }
    }
    Ok((None, newest_damage))
}

fn read_log(
    folders: &Folders,
    chain: Chain,
    snapshot: Zxid,
    snapshot_damage: Option<String>,
    replay: &mut dyn Replay,
) -> Result<Log, Error> {
    let Chain { mut links, broken } = chain;
    let joins = |link: &Link| link.start.is_some_and(|start| start <= snapshot);
    let Some(first) = links.iter().rposition(joins) else {
        return Err(match snapshot_damage.or(broken) {
            Some(damage) => Error::Damage(damage),
            None => {
                let problem = format!("the log does not reach back to {snapshot}");
                Error::damage(&folders.segment(links[0].header.generation), 0, &problem)
            }
        });
    };
    let unreadable = links[..first].iter().rposition(|link| link.start.is_none());
    let first = first - links.drain(..unreadable.map_or(0, |index| index + 1)).len();

    let mut history = History::new(links[first].start.unwrap_or_default(), snapshot);
    let mut active = first;
    let mut reader = loop {
        let generation = links[active].header.generation;
        let mut reader = SegmentReader::open(folders, generation)?;
        let later = &links[active + 1..];
        if !history.read_segment(&mut reader, lowest_start(later), replay)? {
            break reader;
        }
        if later.is_empty() {
            return Err(missing_segment(folders, generation + 1));
        }
        active += 1;
    };
    let torn_end = reader.check_remainder()?;
    // Only an unused spare can follow a segment that has no seal.
    if !matches!(links[active + 1..], [] | [Link { start: None, .. }]) {
        return Err(reader.damage("a flushed write is damaged"));
    }
    if !history.joined {
        if history.committed > snapshot {
            return Err(reader.damage("the log and the snapshot tell different histories"));
        }
        return Ok(Log::Absent);
    }
    Ok(Log::Intact(IntactLog {
        chain: links,
        active,
        cursor: reader.cursor,
        torn_end,
        last: history.last,
        committed: history.committed.max(snapshot),
        tail: history.pending.into(),
        bytes_since_snapshot: history.bytes_since_snapshot,
    }))
}

/// The log's batches, as far as they have been read.
struct History {
    snapshot: Zxid,
    /// A batch has ended exactly at the snapshot.
    joined: bool,
    last: Zxid,
    committed: Zxid,
    pending: VecDeque<Record>,
    bytes_since_snapshot: u64,
}

impl History {
    fn new(start: Zxid, snapshot: Zxid) -> History {
        History {
            snapshot,
            joined: start == snapshot,
            last: start,
            committed: Zxid::ZERO,
            pending: VecDeque::new(),
            bytes_since_snapshot: 0,
        }
    }

    /// Takes a segment's batches up to `end`, and returns whether it is sealed.
    fn read_segment(
        &mut self,
        reader: &mut SegmentReader,
        end: Option<Zxid>,
        replay: &mut dyn Replay,
    ) -> Result<bool, Error> {
        let end = end.unwrap_or(Zxid(u64::MAX));
        while let Some(Envelope { marks, records, .. }) = reader.next_envelope()? {
            let rises = records.iter().all(|record| record.previous < record.last);
            if marks.previous.min(end) != self.last || !rises {
                return Err(reader.damage("the write before does not continue the log"));
            }
            for record in records.into_iter().filter(|record| record.last <= end) {
                self.last = record.last;
                if self.joined {
                    self.bytes_since_snapshot += record.payload.len() as u64;
                    self.pending.push_back(record);
                }
                self.joined |= self.last == self.snapshot;
            }
            self.committed = self.committed.max(marks.committed);
            while let Some(record) = self.pending.pop_front_if(|r| r.last <= self.committed) {
                let refused = |malformed| Error::Replay(reader.path().to_owned(), malformed);
                replay.apply(record).map_err(refused)?;
            }
            if marks.seal {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
