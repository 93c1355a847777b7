//! What all clients together have seen, and the rules that it must obey.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use zabra_jute::Stat;
use zabra_tree::{Session, SessionId, Tree};

/// A node that is only ever set, each time to a new value. Its version orders its writes.
#[derive(Default)]
struct Register {
    zxids: BTreeMap<i32, i64>,
    values: BTreeMap<i32, Vec<u8>>,
    versions: BTreeMap<Vec<u8>, i32>,
}

struct SessionRecord {
    opened_by: i64,
    /// It must exist until then, because a server has answered it.
    promised_until: Duration,
    gone_at: Option<Duration>,
}

#[derive(Debug, Default)]
pub(crate) struct Counts {
    pub(crate) writes_acknowledged: u64,
    pub(crate) events: u64,
    pub(crate) sessions_expired: u64,
}

/// How much was checked, over any number of runs.
pub(crate) type Tally = Rc<RefCell<Counts>>;

#[derive(Default)]
pub(crate) struct History {
    registers: BTreeMap<String, Register>,
    sessions: BTreeMap<i64, SessionRecord>,
    /// The sessions that their own clients have asked to close.
    closing: BTreeSet<i64>,
    pub(crate) tally: Tally,
}

impl History {
    /// The newest version that anybody has seen. Whatever starts now must not see less.
    pub(crate) fn floor(&self, path: &str) -> i32 {
        let newest = self
            .registers
            .get(path)
            .and_then(|register| register.zxids.last_key_value());
        newest.map_or(0, |(version, _)| *version)
    }

    /// Invariant 4: a version has one value and one zxid for ever. No write applies twice.
    pub(crate) fn observe(&mut self, path: &str, value: &[u8], stat: &Stat) {
        let register = self.registers.entry(path.into()).or_default();
        let version = stat.version;
        assert_eq!(
            *register.zxids.entry(version).or_insert(stat.mzxid),
            stat.mzxid,
            "{path} v{version} was undone"
        );
        assert_eq!(
            register
                .values
                .entry(version)
                .or_insert_with(|| value.into()),
            value,
            "{path} v{version} was undone"
        );
        assert_eq!(
            *register.versions.entry(value.into()).or_insert(version),
            version,
            "a write to {path} applied twice"
        );
    }

    /// Invariant 4, at the end: a tree that has come far enough holds everything that was seen.
    pub(crate) fn check_nothing_lost(&mut self, tree: &Tree, applied: i64) {
        let reached = self
            .registers
            .iter()
            .filter(|(_, register)| register.zxids.values().all(|zxid| *zxid <= applied));
        for path in reached.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            let node = tree
                .node(path.as_bytes())
                .expect("registers are never deleted");
            assert!(
                node.stat().version >= self.floor(&path),
                "a write to {path} was lost"
            );
            self.observe(&path, node.data().unwrap_or_default(), &node.stat());
        }
    }

    /// Notes that a server that had applied `zxid` answered a global session at `now`.
    pub(crate) fn note_reply(&mut self, session: i64, timeout: Duration, zxid: i64, now: Duration) {
        let fresh = SessionRecord {
            opened_by: zxid,
            promised_until: now,
            gone_at: None,
        };
        let record = self.sessions.entry(session).or_insert(fresh);
        record.promised_until = now + timeout * 2 / 3;
        let gone_at = record.gone_at.filter(|_| !self.closing.contains(&session));
        assert_eq!(
            gone_at, None,
            "session {session:#x} was answered at {now:?}, after it expired"
        );
    }

    pub(crate) fn knows(&self, session: i64) -> bool {
        self.sessions.contains_key(&session)
    }

    /// Notes that the client itself is closing the session.
    pub(crate) fn note_closing(&mut self, session: i64) {
        self.closing.insert(session);
    }

    /// Invariant 7 on one server: no session ends early, and each ephemeral has a live owner.
    pub(crate) fn check_sessions(&mut self, tree: &Tree, applied: i64, now: Duration) {
        let watched = self
            .sessions
            .iter_mut()
            .filter(|(_, record)| record.gone_at.is_none() && applied >= record.opened_by);
        let is_gone = |id| tree.session(SessionId(id)).is_none_or(Session::is_closing);
        for (&id, record) in watched.filter(|(id, _)| is_gone(**id)) {
            let (until, may_close) = (record.promised_until, self.closing.contains(&id));
            assert!(
                may_close || now >= until,
                "session {id:#x} expired at {now:?}, before {until:?}"
            );
            record.gone_at = Some(now);
            self.tally.borrow_mut().sessions_expired += u64::from(!may_close);
        }
        let mut owned = 0;
        for session in tree.sessions() {
            tree.ephemerals(session.id, |_| owned += 1);
        }
        assert_eq!(
            owned,
            tree.counters().ephemerals,
            "an ephemeral node has no live owner"
        );
    }
}
