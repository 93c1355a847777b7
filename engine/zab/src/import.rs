//! Starting an ensemble from state that was built elsewhere.

use rkyv::{Archive, Deserialize, Serialize};

use crate::Zxid;
use crate::ledger::Ledger;
use crate::replica::chunks;

/// An imported state. Each server may have imported a different one, so it is provisional: the
/// first leader's becomes the ensemble's, and a server with another takes a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Base {
    /// The last entry it includes.
    pub zxid: Zxid,
    /// The state machine's digest.
    pub digest: u64,
}

/// The snapshot that makes `state`, the state machine's chunks, a server's provisional state. Store
/// it with an epoch record that is not blank and no older than `base`, then recover as usual.
pub fn imported_snapshot(
    base: Base,
    state: impl Iterator<Item = Vec<u8>>,
) -> impl Iterator<Item = Vec<u8>> {
    chunks(&Ledger::starting_at(base), state)
}
