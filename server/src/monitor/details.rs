//! Sessions, watches and ephemerals by name. Paths that ACLs hide from the asker are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use zabra_jute::{OpCode, perms};
use zabra_service::{ConnectionReport, WatchKind};
use zabra_tree::{Identities, Tree};

use super::Monitor;

/// Paths by session.
pub(super) type SessionPaths = BTreeMap<i64, BTreeSet<String>>;

/// The sessions of the ensemble.
pub(super) struct Sessions {
    /// The timeout of each, in milliseconds.
    pub(super) timeouts: BTreeMap<i64, i32>,
    /// Those that this server times, by the tick in which they expire, in milliseconds since 1970.
    pub(super) expiries: BTreeMap<i64, Vec<i64>>,
    pub(super) ephemerals: SessionPaths,
}

/// How many connections watch how many paths, with how many watches.
pub(super) struct WatchTotals {
    pub(super) connections: usize,
    pub(super) paths: usize,
    pub(super) watches: usize,
}

impl Monitor {
    pub(super) fn connections(&self) -> Option<Vec<ConnectionReport>> {
        self.server.query(|node| node.machine().connections())
    }

    pub(super) fn digests(&self) -> Option<Vec<(zabra_zab::Zxid, u64)>> {
        self.server.query(|node| node.recent_digests().collect())
    }

    pub(super) fn reset_statistics(&self) -> Option<()> {
        self.server
            .query(|node| node.machine_mut().reset_statistics())
    }

    pub(super) fn reset_connection_statistics(&self) -> Option<()> {
        self.server
            .query(|node| node.machine_mut().reset_connection_statistics())
    }

    pub(super) fn watch_totals(&self) -> Option<WatchTotals> {
        let mut watches = self.server.query(|node| node.machine().watches())?;
        watches.retain(|(_, kind, _)| is_reported(*kind));
        Some(WatchTotals {
            connections: watches
                .iter()
                .map(|watch| watch.0)
                .collect::<BTreeSet<_>>()
                .len(),
            paths: watches
                .iter()
                .map(|watch| &watch.2)
                .collect::<BTreeSet<_>>()
                .len(),
            watches: watches.len(),
        })
    }

    pub(super) fn watches_by_session(&self, asker: &Identities) -> Option<SessionPaths> {
        let asker = asker.clone();
        let watches = self.server.query(move |node| {
            let mut watches = node.machine().watches();
            let tree = node.machine().tree();
            watches.retain(|(_, kind, path)| is_reported(*kind) && is_visible(tree, path, &asker));
            watches
        })?;
        Some(group(
            watches
                .iter()
                .map(|(session, _, path)| (*session, text(path))),
        ))
    }

    pub(super) fn watches_by_path(
        &self,
        asker: &Identities,
    ) -> Option<BTreeMap<String, BTreeSet<i64>>> {
        let by_session = self.watches_by_session(asker)?.into_iter();
        Some(group(by_session.flat_map(|(session, paths)| {
            paths.into_iter().map(move |path| (path, session))
        })))
    }

    pub(super) fn sessions(&self, asker: &Identities) -> Option<Sessions> {
        let asker = asker.clone();
        let (timeouts, deadlines, ephemerals) = self.server.query(move |node| {
            let tree = node.machine().tree();
            let (mut timeouts, mut ephemerals) = (Vec::new(), Vec::new());
            for session in tree.sessions() {
                timeouts.push((session.id.0, session.timeout_ms));
                tree.ephemerals(session.id, |path| {
                    if is_visible(tree, path, &asker) {
                        ephemerals.push((session.id.0, text(path)));
                    }
                });
            }
            (timeouts, node.machine().session_deadlines(), ephemerals)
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

/// ZooKeeper's reports leave out one-shot child watches.
fn is_reported(kind: WatchKind) -> bool {
    kind != WatchKind::Child
}

/// Whether `asker` may read the node, if it exists, and list the nearest node above it.
fn is_visible(tree: &Tree, path: &[u8], asker: &Identities) -> bool {
    let slashes = (0..path.len()).rev().filter(|&at| path[at] == b'/');
    let above = slashes.into_iter().find_map(|at| tree.node(&path[..at]));
    let mut nodes = tree.node(path).into_iter().chain(above);
    nodes.all(|node| tree.permits(node.acl(), perms::READ, asker))
}

fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

fn group<K: Ord, V: Ord>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, BTreeSet<V>> {
    let mut groups: BTreeMap<K, BTreeSet<V>> = BTreeMap::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().insert(value);
    }
    groups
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
