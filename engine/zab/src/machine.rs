//! What the engine asks of the state machine it replicates.

use std::time::Duration;

use bytes::Bytes;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{Context, Malformed, Membership, Preparing, ServerId, Status, Zxid};

/// The time, as the shell read it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Since an arbitrary start. Never goes back; every timer uses this.
    pub monotonic: Duration,
    /// Milliseconds since 1970. May jump; only stamps entries.
    pub wall_ms: i64,
}

/// One run of one server: the source of a sequence of requests.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Archive,
    Serialize,
    Deserialize,
)]
pub struct Origin {
    /// The server that took the requests.
    pub server: ServerId,
    /// Random; drawn again at each start, and when a snapshot replaces the server's state.
    pub boot: u64,
}

/// Neighbouring entries of a batch that came from one origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Run {
    /// Who submitted them.
    pub origin: Origin,
    /// The origin's number for the first of them, from 1. Zero marks a leader's own decisions.
    pub first_sequence: u64,
    /// How many entries.
    pub count: u32,
}

/// A committed batch, as it is applied.
#[derive(Clone, Copy, Debug)]
pub struct Committed<'a> {
    /// The zxid of the first entry; the others follow one by one.
    pub first_zxid: Zxid,
    /// The leader's wall clock, as [`Preparing`] gave it for every entry of the batch.
    pub wall_ms: i64,
    /// Where the entries came from, in order.
    pub runs: &'a [Run],
    /// The membership that takes effect with the batch's last entry.
    pub membership: Option<&'a Membership>,
    /// The local time. Must not influence replicated state.
    pub now: Now,
    /// The local server. Must not influence replicated state.
    pub status: &'a Status,
}

impl Committed<'_> {
    /// Whether `run` holds this server's own requests. Each request given to [`Context::submit`]
    /// comes back exactly once and in order, unless a restore intervenes.
    #[inline]
    pub fn is_local(&self, run: &Run) -> bool {
        run.origin == self.status.origin && run.first_sequence != 0
    }
}

/// A deterministic state machine. The leader turns each request into one entry that records its
/// outcome; every server applies the same entries in the same order.
pub trait StateMachine {
    /// The entries of one batch, known to be well formed.
    type Entries;
    /// A frozen view of the state that yields it in chunks, on another thread.
    type Snapshot: Iterator<Item = Vec<u8>> + Send + 'static;
    /// A state being rebuilt from chunks, beside the live one.
    type Restore;

    /// Checks `request` against the state plus all prepared entries, and adds exactly one entry to
    /// the open batch. A request that fails or cannot be read gets an entry too.
    fn prepare(&mut self, request: &[u8], preparing: &mut Preparing<'_>);

    /// Shows requests that will soon be prepared, so that what they need can be brought into the
    /// processor's cache together. It must change no outcome.
    fn foresee<'a>(&self, _requests: impl Iterator<Item = &'a [u8]>) {}

    /// Roughly how large the open batch is.
    fn prepared_bytes(&self) -> usize;

    /// Closes the open batch and returns its encoding. The engine appends a short trailer.
    fn seal(&mut self) -> Vec<u8>;

    /// Forgets what prepared entries would change, because the leadership has ended. Some of them
    /// may still arrive through [`apply`](Self::apply).
    fn discard_prepared(&mut self);

    /// Checks that `body` came from [`seal`](Self::seal) and holds `count` entries.
    fn validate(body: Bytes, count: u32) -> Result<Self::Entries, Malformed>;

    /// Applies a committed batch.
    fn apply(&mut self, entries: &Self::Entries, batch: &Committed<'_>);

    /// A running hash of the applied state, equal on all servers at the same zxid.
    fn digest(&self) -> u64;

    /// Roughly how large a snapshot would be; this paces snapshots.
    fn size_bytes(&self) -> u64;

    /// Freezes the applied state, quickly. Several snapshots may be alive at once.
    fn snapshot(&mut self) -> Self::Snapshot;

    /// Starts rebuilding a state. Dropping the value abandons it.
    fn begin_restore(&self) -> Self::Restore;

    /// Adds a snapshot's next chunk.
    fn restore_chunk(restore: &mut Self::Restore, chunk: &[u8]) -> Result<(), Malformed>;

    /// Replaces the state with the one at `zxid`, or on error leaves it alone. Requests submitted
    /// earlier will not come back, and their outcome is unknown.
    fn finish_restore(&mut self, restore: Self::Restore, zxid: Zxid) -> Result<(), Malformed>;

    /// Local work: called once in every turn of the loop, and at least once a heartbeat.
    fn poll(&mut self, context: &mut Context<'_>);
}
