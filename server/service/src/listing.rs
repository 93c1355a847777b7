//! Long listings, a slice at a time, so that clients are served in between.
//!
//! What exists from the first slice to the last is listed, perhaps twice. What comes or goes
//! meanwhile may or may not be.

use std::sync::Arc;

use zabra_tree::EphemeralPlace;

use crate::{ConnectionReport, Service, WatchKind};

/// A slice ends after about this many items.
const SLICE_ITEMS: usize = 1024;
/// A path counts as one item more for each so many bytes.
const BYTES_PER_ITEM: usize = 64;
/// A table that is rebuilt more often than this under one listing is not started over again.
const MAX_RESTARTS: u8 = 8;

/// The watches that reports show. ZooKeeper's leave out one-shot child watches.
const REPORTED: [WatchKind; 3] = [WatchKind::Data, WatchKind::Persistent, WatchKind::Recursive];

/// Some items, and where the next start if there may be more.
pub type Slice<T, P> = (Vec<T>, Option<P>);

/// A session's id, and a path that it owns or watches.
pub type SessionPath = (i64, Arc<[u8]>);

/// A place among all watches.
#[derive(Clone, Copy, Debug, Default)]
pub struct WatchPlace {
    table: usize,
    bucket: usize,
    /// How often the table had been rebuilt, which moves its entries.
    rebuilds: u64,
    restarts: u8,
}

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
    pub fn watches_from(&self, mut place: WatchPlace) -> Slice<SessionPath, WatchPlace> {
        let kind = REPORTED[place.table];
        let (buckets, rebuilds) = self.watches.layout(kind);
        if place.bucket > 0 && place.rebuilds != rebuilds && place.restarts < MAX_RESTARTS {
            (place.bucket, place.restarts) = (0, place.restarts + 1);
        }
        place.rebuilds = rebuilds;
        let (mut items, mut spent) = (Vec::new(), 0);
        while place.bucket < buckets && spent < SLICE_ITEMS {
            for (slot, path) in self.watches.in_bucket(kind, place.bucket) {
                let session = self.connections.peek(slot).and_then(|it| it.session);
                items.extend(session.map(|session| (session.0, Arc::clone(path))));
                spent += cost(path);
            }
            place.bucket += 1;
            spent += usize::from(place.bucket.is_multiple_of(16));
        }
        if place.bucket >= buckets {
            (place.table, place.bucket) = (place.table + 1, 0);
        }
        (items, (place.table < REPORTED.len()).then_some(place))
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
