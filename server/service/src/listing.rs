//! Long listings, a slice at a time, so that clients are served in between.
//!
//! What exists from the first slice to the last is listed. What comes or goes
//! meanwhile may or may not be.

use std::sync::Arc;

use zabra_tree::EphemeralPlace;

use crate::{ConnectionReport, Service, WatchKind};

/// A slice ends after about this many items.
const SLICE_ITEMS: usize = 1024;
/// A path counts as one item more for each so many bytes.
const BYTES_PER_ITEM: usize = 64;

/// The watches that reports show. ZooKeeper's leave out one-shot child watches.
const REPORTED: [WatchKind; 3] = [WatchKind::Data, WatchKind::Persistent, WatchKind::Recursive];

/// Some items, and where the next start if there may be more.
pub type Slice<T, P> = (Vec<T>, Option<P>);

/// A session's id, and a path that it owns or watches.
pub type SessionPath = (i64, Arc<[u8]>);

/// A place among all watches.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchPlace(u32);

/// How many connections watch how many paths, with how many watches.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchTotals {
    /// The connections that have any.
    pub connections: usize,
    /// The paths, each once for every kind of watch on it.
    pub paths: usize,
    /// The watches.
    pub watches: usize,
}

fn cost(path: &[u8]) -> usize {
    1 + path.len() / BYTES_PER_ITEM
}

impl Service {
    /// The open connections.
    pub fn connections_from(&self, start: u32) -> Slice<ConnectionReport, u32> {
        let end = start + SLICE_ITEMS as u32;
        let present = (start..end).filter_map(|slot| self.connections.peek(slot));
        let open = present.filter(|connection| !connection.is_closed());
        let reports = open.map(|connection| ConnectionReport {
            peer: connection.peer,
            on_secure_port: connection.on_secure_port,
            reading: !connection.paused,
            outstanding_requests: connection.pending.len(),
            traffic: connection.traffic,
            established_ms: connection.established_ms,
            session: connection.session.map(|id| id.0),
            timeout: connection.timeout,
            last_reply: connection.last_reply,
        });
        let next = (end < self.connections.slot_limit()).then_some(end);
        (reports.collect(), next)
    }

    /// The ephemeral nodes, each as its session and path.
    pub fn ephemerals_from(&self, start: EphemeralPlace) -> Slice<SessionPath, EphemeralPlace> {
        let (mut items, mut spent) = (Vec::new(), 0);
        for (place, session, path) in self.tree.ephemerals_from(start) {
            if spent >= SLICE_ITEMS {
                return (items, Some(place));
            }
            spent += cost(&path);
            items.push((session.0, path.into()));
        }
        (items, None)
    }

    /// The reported watches, each as its session and path.
    pub fn watches_from(&self, start: WatchPlace) -> Slice<SessionPath, WatchPlace> {
        let (mut items, mut spent) = (Vec::new(), 0);
        for key in start.0..self.watches.key_limit() {
            if spent >= SLICE_ITEMS {
                return (items, Some(WatchPlace(key)));
            }
            spent += usize::from(key.is_multiple_of(16));
            for (slot, kind, path) in self.watches.at(key) {
                let session = self.connections.peek(slot).and_then(|it| it.session);
                let session = session.filter(|_| REPORTED.contains(&kind));
                items.extend(session.map(|session| (session.0, Arc::clone(path))));
                spent += cost(path);
            }
        }
        (items, None)
    }

    /// The totals of the reported watches. This looks at each connection, but at no watch.
    pub fn watch_totals(&self) -> WatchTotals {
        let mut totals = WatchTotals {
            paths: REPORTED
                .map(|kind| self.watches.path_count(kind))
                .iter()
                .sum(),
            ..WatchTotals::default()
        };
        for connection in self.connections.iter() {
            let counts = REPORTED.map(|kind| self.watches.count_of(connection.slot, kind));
            let count: usize = counts.iter().sum();
            totals.connections += usize::from(count > 0);
            totals.watches += count;
        }
        totals
    }
}
