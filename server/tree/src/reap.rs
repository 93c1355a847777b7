//! Finding the containers and TTL nodes whose time has come.

use crate::store::{NodeRef, Slot};
use crate::{Lifetime, Options, Tree};

/// A node that was due when it was scanned. See [`request::reap`](crate::request::reap).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReapCandidate {
    pub(crate) slot: Slot,
    /// Tells the node from a later one in its slot.
    pub(crate) czxid: i64,
}

/// How far a scan has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReapScan(Slot);

pub(crate) fn is_due(node: NodeRef<'_>, wall_ms: i64, options: &Options) -> bool {
    let extra = node.extra();
    let is_older_than = |limit_ms| wall_ms.saturating_sub(node.stamp().mtime) > limit_ms;
    extra.children == 0
        && match extra.lifetime {
            Lifetime::Container => {
                extra.creations > 0
                    || options
                        .container_max_never_used_ms
                        .is_some_and(is_older_than)
            }
            Lifetime::Ttl(ttl_ms) => is_older_than(ttl_ms),
            Lifetime::Persistent | Lifetime::Ephemeral(_) => false,
        }
}

impl Tree {
    /// Examines the next `budget` containers and TTL nodes, and gives `found` those that are due.
    /// Returns true once the scan has seen them all; its next use starts over.
    pub fn reap_candidates(
        &self,
        scan: &mut ReapScan,
        wall_ms: i64,
        budget: usize,
        mut found: impl FnMut(ReapCandidate),
    ) -> bool {
        let mut slots = self.state.reapable.range(scan.0..).copied();
        for slot in slots.by_ref().take(budget) {
            let node = self.state.node(slot);
            if is_due(node, wall_ms, &self.options) {
                found(ReapCandidate {
                    slot,
                    czxid: node.fields().czxid,
                });
            }
        }
        let next = slots.next();
        *scan = ReapScan(next.unwrap_or_default());
        next.is_none()
    }
}
