//! Blocking work that the protocol hands to a background thread.

use std::io;

use bytes::Bytes;
use zabra_types::{Archive, Record};

use crate::replica::Chunks;
use crate::{LinkId, StateMachine, Zxid};

/// Work to [`run`](Job::run) off the loop. Jobs may run at the same time and end in any order.
pub struct Job<M: StateMachine>(pub(crate) Work<M>);

pub(crate) enum Work<M: StateMachine> {
    WriteSnapshot {
        zxid: Zxid,
        chunks: Chunks<M>,
    },
    Purge {
        spare_after: Option<Zxid>,
    },
    ReadLog {
        link: LinkId,
        after: Zxid,
        through: Zxid,
        max_bytes: usize,
    },
    EncodeChunks {
        link: LinkId,
        source: Chunks<M>,
        max_bytes: usize,
    },
}

/// What a job did, for [`Input::Job`](crate::Input::Job).
pub struct JobResult<M: StateMachine>(pub(crate) Done<M>);

pub(crate) enum Done<M: StateMachine> {
    SnapshotWritten(Zxid, io::Result<()>),
    Purged(io::Result<Zxid>),
    LogRead(LinkId, io::Result<Vec<Record>>),
    /// The source is gone once it has ended.
    ChunksEncoded {
        link: LinkId,
        chunks: Vec<Bytes>,
        source: Option<Chunks<M>>,
    },
}

impl<M: StateMachine> Job<M> {
    /// Whether a learner is waiting for this job, so that it should not queue behind a long one.
    pub fn is_urgent(&self) -> bool {
        matches!(self.0, Work::ReadLog { .. } | Work::EncodeChunks { .. })
    }

    /// Does the work, blocking as long as it takes.
    pub fn run(self, archive: &impl Archive) -> JobResult<M> {
        JobResult(match self.0 {
            Work::WriteSnapshot { zxid, mut chunks } => {
                Done::SnapshotWritten(zxid, archive.write_snapshot(zxid, &mut chunks))
            }
            Work::Purge { spare_after } => Done::Purged(archive.purge(spare_after)),
            Work::ReadLog {
                link,
                after,
                through,
                max_bytes,
            } => Done::LogRead(link, archive.read_log(after, through, max_bytes)),
            Work::EncodeChunks {
                link,
                source,
                max_bytes,
            } => encode_chunks(link, source, max_bytes),
        })
    }
}

fn encode_chunks<M: StateMachine>(
    link: LinkId,
    mut source: Chunks<M>,
    max_bytes: usize,
) -> Done<M> {
    let (mut chunks, mut bytes) = (Vec::new(), 0);
    while let Some(chunk) = source.next() {
        bytes += chunk.len();
        chunks.push(chunk.into());
        if bytes >= max_bytes {
            return Done::ChunksEncoded {
                link,
                chunks,
                source: Some(source),
            };
        }
    }
    Done::ChunksEncoded {
        link,
        chunks,
        source: None,
    }
}
