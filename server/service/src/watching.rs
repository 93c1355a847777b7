//! The requests about watches, and the events that changes cause.

use zabra_jute::{
    AddWatchMode, Buffer, ErrorCode, EventType, List, Reply, SetWatches, WatcherType, perms,
};
use zabra_tree::{Acl, Change, ChangeKind, Options};

use crate::connection::Connection;
use crate::connections::Connections;
use crate::ledger::Ledger;
use crate::watches::{TooManyWatches, Watches};
use crate::{Service, WatchKind};

use WatchKind::{Child, Data, Persistent, Recursive};

type Paths<'a> = List<'a, Buffer<'a>>;
type Answer = Result<Reply<'static>, ErrorCode>;

/// The zxid of an event that no entry of this connection's time caused.
const MISSED: i64 = -1;

impl From<TooManyWatches> for ErrorCode {
    fn from(_: TooManyWatches) -> ErrorCode {
        ErrorCode::QuotaExceeded
    }
}

fn kinds_of(watcher_type: i32) -> Result<&'static [WatchKind], ErrorCode> {
    Ok(
        match WatcherType::from_code(watcher_type).ok_or(ErrorCode::MarshallingError)? {
            WatcherType::Children => &[Child],
            WatcherType::Data => &[Data],
            WatcherType::Any => &WatchKind::ALL,
            WatcherType::Persistent => &[Persistent],
            WatcherType::Recursive => &[Recursive],
        },
    )
}

impl Service {
    pub(crate) fn add_watch(
        &mut self,
        connection: &Connection,
        path: Buffer<'_>,
        mode: i32,
    ) -> Answer {
        let kind = match AddWatchMode::from_code(mode).ok_or(ErrorCode::MarshallingError)? {
            AddWatchMode::Persistent => Persistent,
            AddWatchMode::Recursive => Recursive,
        };
        self.watches.add(
            connection.slot,
            kind,
            path.ok_or(ErrorCode::MarshallingError)?,
        )?;
        Ok(Reply::Number(0))
    }

    pub(crate) fn check_watches(
        &self,
        connection: &Connection,
        path: Buffer<'_>,
        watcher_type: i32,
    ) -> Answer {
        let kinds = kinds_of(watcher_type)?;
        let path = path.ok_or(ErrorCode::MarshallingError)?;
        let found = kinds
            .iter()
            .any(|&kind| self.watches.contains(connection.slot, kind, path));
        found.then_some(Reply::Empty).ok_or(ErrorCode::NoWatcher)
    }

    pub(crate) fn remove_watches(
        &mut self,
        connection: &Connection,
        path: Buffer<'_>,
        watcher_type: i32,
    ) -> Answer {
        let reply = self.check_watches(connection, path, watcher_type)?;
        for &kind in kinds_of(watcher_type)? {
            self.watches
                .remove(connection.slot, kind, path.unwrap_or_default());
        }
        Ok(reply)
    }

    /// Sets again the watches that a client had on an earlier connection, or fires those whose
    /// change it has missed.
    pub(crate) fn restore_watches(
        &mut self,
        connection: &mut Connection,
        watches: &SetWatches<'_>,
        lasting: Option<(Paths<'_>, Paths<'_>)>,
    ) -> Answer {
        let (persistent, recursive) = lasting.unwrap_or_default();
        let lists = [
            (watches.data, Data, false),
            (watches.exist, Data, true),
            (watches.child, Child, false),
            (persistent, Persistent, false),
            (recursive, Recursive, false),
        ];
        for (paths, kind, awaits_creation) in lists {
            for path in paths.iter() {
                let path = path.ok_or(ErrorCode::MarshallingError)?;
                let node = self.tree.node(path);
                let is_hidden = node.as_ref().is_some_and(|node| {
                    !self
                        .tree
                        .permits(node.acl(), perms::READ, &connection.identities)
                });
                let missed = match (kind, node.map(|node| node.stat())) {
                    (Persistent | Recursive, _) => None,
                    // Both an event and a waiting watch would tell when the node last changed.
                    _ if is_hidden => continue,
                    (_, stat) if awaits_creation => stat.map(|_| EventType::Created),
                    (_, None) => Some(EventType::Deleted),
                    (Data, Some(stat)) => {
                        (stat.mzxid > watches.relative_zxid).then_some(EventType::DataChanged)
                    }
                    (Child, Some(stat)) => {
                        (stat.pzxid > watches.relative_zxid).then_some(EventType::ChildrenChanged)
                    }
                };
                if let Some(event) = missed {
                    connection.notify(&mut self.ledger, event, path, MISSED);
                } else if self.watches.add(connection.slot, kind, path).is_err() {
                    // Clients ignore this request's reply, and would believe that they watch.
                    connection.drop_for(&mut self.ledger, "its watches pass the limit");
                    return Err(TooManyWatches.into());
                }
            }
        }
        Ok(Reply::Empty)
    }
}

/// Tells watchers of the changes that one entry makes.
pub(crate) struct Notifier<'a> {
    pub(crate) watches: &'a mut Watches,
    pub(crate) connections: &'a mut Connections,
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) slots: &'a mut Vec<u32>,
    pub(crate) options: &'a Options,
}

impl Notifier<'_> {
    pub(crate) fn announce(&mut self, change: Change<'_>) {
        let (event, kinds): (_, &[_]) = match change.kind {
            ChangeKind::Created => (EventType::Created, &[Data, Persistent, Recursive]),
            ChangeKind::Deleted => (EventType::Deleted, &WatchKind::ALL),
            ChangeKind::DataChanged => (EventType::DataChanged, &[Data, Persistent, Recursive]),
        };
        self.fire(event, kinds, change.path, change.acl);
        if event != EventType::DataChanged {
            self.fire(
                EventType::ChildrenChanged,
                &[Child, Persistent],
                change.parent_path,
                change.parent_acl,
            );
        }
    }

    fn fire(&mut self, event: EventType, kinds: &[WatchKind], path: &[u8], acl: &Acl) {
        self.watches.fire(kinds, path, self.slots);
        if self.slots.is_empty() {
            return;
        }
        self.ledger.statistics.watches_fired[event.code() as usize - 1]
            .record(self.slots.len() as u64);
        let zxid = self.ledger.zxid;
        for &slot in self.slots.iter() {
            let connection = self.connections.at(slot).expect("a watch has a connection");
            if acl.grants(perms::READ, &connection.identities, self.options) {
                connection.notify(self.ledger, event, path, zxid);
            }
        }
    }
}
