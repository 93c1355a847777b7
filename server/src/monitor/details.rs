//! Sessions, watches and ephemerals by name. Paths that ACLs hide from the asker are left out.

use std::collections::BTreeMap;
use std::time::Duration;

use zabra_jute::{OpCode, perms};
use zabra_service::{ConnectionReport, Service, SessionPath, Slice, WatchTotals};
use zabra_tree::{Identities, Tree};

use super::Monitor;

/// Paths by session.
pub(super) type SessionPaths = BTreeMap<i64, Vec<String>>;

/// The sessions of the ensemble.
pub(super) struct Sessions {
    /// The timeout of each, in milliseconds.
    pub(super) timeouts: BTreeMap<i64, i32>,
    /// Those that this server times, by the tick in which they expire, in milliseconds since 1970.
    pub(super) expiries: BTreeMap<i64, Vec<i64>>,
    pub(super) ephemerals: SessionPaths,
}

impl Monitor {
    /// Collects a listing, a slice in each turn of the loop.
    fn gather<T: Send + 'static, P: Default + Send + 'static>(
        &self,
        slice: impl FnOnce(&Service, P) -> Slice<T, P> + Clone + Send + 'static,
    ) -> Option<Vec<T>> {
        let (mut all, mut next) = (Vec::new(), Some(P::default()));
        while let Some(place) = next {
            let slice = slice.clone();
            let items;
            (items, next) = self
                .server
                .query(move |node| slice(node.machine(), place))?;
            all.extend(items);
        }
        Some(all)
    }

    /// The sessions and paths of a listing that `asker` may see: none, if there is no asker.
    fn gather_visible<P: Default + Send + 'static>(
        &self,
        asker: Option<&Identities>,
        slice: fn(&Service, P) -> Slice<SessionPath, P>,
    ) -> Option<impl Iterator<Item = (i64, String)> + use<P>> {
        let asker = asker.cloned();
        let items = self.gather(move |service, place| {
            let (mut items, next) = slice(service, place);
            items.retain(|(_, path)| {
                asker
                    .as_ref()
                    .is_some_and(|it| is_visible(service.tree(), path, it))
            });
            (items, next)
        })?;
        Some(items.into_iter().map(|(id, path)| (id, text(&path))))
    }

    pub(super) fn connections(&self) -> Option<Vec<ConnectionReport>> {
        self.gather(Service::connections_from)
    }

    pub(super) fn digests(&self) -> Option<Vec<(zabra_zab::Zxid, u64)>> {
        self.server.query(|node| node.recent_digests().collect())
    }

    pub(super) fn reset_statistics(&self) -> Option<()> {
        let mut earlier = self.earlier.lock();
        earlier
            .iter_mut()
            .for_each(|it| it.service.statistics = Default::default());
        self.server
            .query(|node| node.machine_mut().reset_statistics())
    }

    pub(super) fn reset_connection_statistics(&self) -> Option<()> {
        self.server
            .query(|node| node.machine_mut().reset_connection_statistics())
    }

    pub(super) fn watch_totals(&self) -> Option<WatchTotals> {
        self.server.query(|node| node.machine().watch_totals())
    }

    pub(super) fn watches_by_session(&self, asker: Option<&Identities>) -> Option<SessionPaths> {
        Some(group(self.gather_visible(asker, Service::watches_from)?))
    }

    pub(super) fn watches_by_path(
        &self,
        asker: Option<&Identities>,
    ) -> Option<BTreeMap<String, Vec<i64>>> {
        let watches = self.gather_visible(asker, Service::watches_from)?;
        Some(group(watches.map(|(session, path)| (path, session))))
    }

    pub(super) fn sessions(&self, asker: Option<&Identities>) -> Option<Sessions> {
        let ephemerals = self.gather_visible(asker, Service::ephemerals_from)?;
        let (timeouts, deadlines) = self.server.query(|node| {
            let sessions = node.machine().tree().sessions();
            let timeouts: Vec<_> = sessions.map(|it| (it.id.0, it.timeout_ms)).collect();
            (timeouts, node.machine().session_deadlines())
        })?;
        let millis = |duration: Duration| duration.as_millis() as i64;
        let (now, tick) = (zabra_engine::now().wall_ms, millis(self.config.tick));
        let mut expiries: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for deadline in deadlines {
            let bucket = ((now + millis(deadline.remaining)) / tick + 1) * tick;
            expiries.entry(bucket).or_default().push(deadline.session);
        }
        Some(Sessions {
            timeouts: timeouts.into_iter().collect(),
            expiries,
            ephemerals: group(ephemerals),
        })
    }
}

/// Whether `asker` may read the node, if it exists, and list the nearest node above it.
pub(super) fn is_visible(tree: &Tree, path: &[u8], asker: &Identities) -> bool {
    let slashes = (0..path.len()).rev().filter(|&at| path[at] == b'/');
    let above = slashes.into_iter().find_map(|at| tree.node(&path[..at]));
    let mut nodes = tree.node(path).into_iter().chain(above);
    nodes.all(|node| tree.permits(node.acl(), perms::READ, asker))
}

pub(super) fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

/// Sorting first is several times faster than a million scattered insertions.
fn group<K: Ord, V: Ord>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort_unstable();
    pairs.dedup();
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in pairs {
        match groups.last_mut() {
            Some((last, values)) if *last == key => values.push(value),
            _ => groups.push((key, vec![value])),
        }
    }
    groups.into_iter().collect()
}

/// ZooKeeper's abbreviation for the last request answered on a connection.
pub(super) fn last_operation(connection: &ConnectionReport) -> &'static str {
    use OpCode::*;
    let Some(reply) = connection.last_reply else {
        return "NA";
    };
    // The handshake has no opcode on the wire.
    OpCode::from_code(reply.opcode).map_or("SESS", |opcode| match opcode {
        Create | Create2 | CreateContainer | CreateTtl => "CREA",
        Delete => "DELE",
        Exists => "EXIS",
        GetData => "GETD",
        SetData => "SETD",
        GetAcl => "GETA",
        SetAcl => "SETA",
        GetChildren | GetChildren2 => "GETC",
        Sync => "SYNC",
        Ping => "PING",
        Check => "CHEC",
        Multi => "MULT",
        MultiRead => "MLTR",
        Reconfig => "RECO",
        CheckWatches => "CHKW",
        RemoveWatches => "REMW",
        SetWatches | SetWatches2 => "SETW",
        GetEphemerals => "GETE",
        GetAllChildrenNumber => "GETACN",
        AddWatch => "ADDW",
        WhoAmI => "WHOAMI",
        CloseSession => "CLOS",
        Auth | Sasl => "NA",
    })
}
