//! What a leader and its learners say to each other.

use bytes::Bytes;
use rkyv::with::Skip;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{Base, Confirmation, Epoch, Malformed, SyncMode, Wire, Zxid, archived};

/// How complete a server's history is. The greater is the better.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize,
)]
pub struct Credentials {
    /// Its `currentEpoch`, which may be newer than its last entry.
    pub epoch: Epoch,
    /// The end of its log.
    pub last: Zxid,
}

/// How far a server's own storage can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Standing {
    /// It remembers everything it has promised.
    Sound,
    /// It has never completed a sync: a first boot or a lost disk.
    Blank,
    /// It had data, and found some of it damaged.
    Damaged,
}

/// A bound on what a blank server may have forgotten: the best that the other voters report.
/// With it, the server can take part in discovery as though it had not forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Vouch {
    /// The highest accepted epoch.
    pub accepted: Epoch,
    /// The best history.
    pub credentials: Credentials,
}

/// A learner's account of itself. It stays true until its sync begins.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Hello {
    /// Its `acceptedEpoch`.
    pub accepted: Epoch,
    /// Its history.
    pub credentials: Credentials,
    /// The imported state that its history starts from.
    pub base: Option<Base>,
    /// The last entry it knows to be committed; zero while its import is provisional.
    pub applied: Zxid,
    /// Where each epoch ends in the rest of its log, oldest first.
    pub tail_ends: Vec<Zxid>,
    /// The ensemble its entries belong to. It is bound to that once it has applied one.
    pub ensemble: Option<u64>,
    /// Whether all this can be believed.
    pub standing: Standing,
    /// What stands in for it otherwise.
    pub vouch: Option<Vouch>,
}

/// A message on a link between a leader and a learner.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Message {
    /// Learner: opens the conversation.
    Hello(Hello),
    /// Leader: this learner cannot join, for the reason given.
    Refused(String),
    /// Leader: asks for a promise to follow no lower epoch.
    NewEpoch(Epoch),
    /// Learner: the promise is durable.
    AckEpoch {
        /// It had not already accepted this epoch, perhaps from another candidate.
        fresh: bool,
    },
    /// Leader: starts the catch-up.
    Sync {
        /// How.
        mode: SyncMode,
        /// The last common entry, or the zxid of the snapshot.
        from: Zxid,
    },
    /// Leader: the next piece of a snapshot.
    SnapshotChunk(#[rkyv(with = Skip)] Bytes),
    /// Learner: a chunk of this many bytes has been written.
    AckChunk(u64),
    /// Leader: the snapshot is complete.
    SnapshotEnd,
    /// Leader: the next batch, in catch-up and broadcast alike.
    Proposal {
        /// The end of the batch before it.
        previous: Zxid,
        /// Its last entry.
        last: Zxid,
        /// The leader's commit point.
        committed: Zxid,
        /// Its bytes.
        #[rkyv(with = Skip)]
        payload: Bytes,
    },
    /// Learner: the log is flushed up to here.
    Ack(Zxid),
    /// Leader: everything up to here is committed.
    Commit(Zxid),
    /// Leader: the learner now has the history that this leadership starts from.
    NewLeader,
    /// Learner: that history, and then `currentEpoch`, are durable.
    AckNewLeader,
    /// Leader: start serving.
    UpToDate,
    /// Learner: requests from its clients.
    Forward {
        /// The boot id of their origin.
        boot: u64,
        /// The number of the first.
        first_sequence: u64,
        /// How many.
        count: u32,
        /// Each request behind its length.
        #[rkyv(with = Skip)]
        requests: Bytes,
    },
    /// Leader: a numbered round of heartbeats.
    Ping(u64),
    /// Learner: it still follows.
    Pong {
        /// The round it answers.
        round: u64,
        /// Its last applied entry.
        applied: Zxid,
        /// The digest of its state there.
        digest: u64,
    },
    /// Learner: asks whether a quorum still follows this leader.
    Confirm {
        /// The boot id of the origin whose lease this renews.
        boot: u64,
        /// The request's number.
        id: Confirmation,
    },
    /// Leader: a quorum did, after that request was sent.
    Confirmed {
        /// The request.
        id: Confirmation,
        /// The leader's last decision of its own.
        decided: Zxid,
        /// The leader's commit point.
        committed: Zxid,
    },
    /// Leader: it is stepping down, and this learner should succeed it.
    TakeOver,
    /// Leader: the learner's state at this zxid differs from a quorum's.
    Diverged(Zxid),
}

impl Message {
    fn bulk(&mut self) -> Option<&mut Bytes> {
        match self {
            Message::SnapshotChunk(bulk)
            | Message::Proposal { payload: bulk, .. }
            | Message::Forward { requests: bulk, .. } => Some(bulk),
            _ => None,
        }
    }
}

impl Wire for Message {
    fn encode(mut self, head: &mut Vec<u8>) -> Bytes {
        archived::append(&self, head);
        self.bulk().map(std::mem::take).unwrap_or_default()
    }

    fn decode(head: &[u8], bulk: Bytes) -> Result<Message, Malformed> {
        let mut message: Message = archived::read(head)?;
        if let Some(slot) = message.bulk() {
            *slot = bulk;
        }
        Ok(message)
    }
}
