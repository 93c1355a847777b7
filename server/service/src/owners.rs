//! The leader's part in expiry: sessions whose server has gone silent.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use zabra_tree::{Session, SessionId, Tree, request};
use zabra_zab::{Context, Epoch, Origin, ServerId};

/// The most expiries decided for one origin in one turn.
const DECISIONS_PER_TURN: usize = 1024;

/// A session under its timeout, so that the first to run out comes first.
type ByTimeout = (Duration, SessionId);

#[derive(Debug, Default)]
struct Owner {
    sessions: BTreeSet<ByTimeout>,
    /// The expiry of the sessions up to this one has been decided.
    decided: Option<ByTimeout>,
    /// When it last gained a session, whose former server may have answered until then.
    gained: Duration,
}

/// Every global session, by the origin that owns it.
#[derive(Debug, Default)]
pub(crate) struct Owners {
    owners: BTreeMap<Origin, Owner>,
    places: BTreeMap<SessionId, (Origin, Duration)>,
    /// Servers that have lost a session to another since this one last led. The client may still be
    /// with the loser, which must not go on answering it just because it lags.
    dispossessed: BTreeSet<ServerId>,
    /// The leadership that the decisions belong to.
    epoch: Epoch,
}

pub(crate) fn timeout_of(session: &Session) -> Duration {
    Duration::from_millis(session.timeout_ms.unsigned_abs().into())
}

impl Owners {
    /// Files a new session, or one that has moved.
    pub(crate) fn place(&mut self, session: &Session, now: Duration) {
        let earlier = self
            .places
            .get(&session.id)
            .map(|(origin, _)| origin.server);
        self.dispossessed
            .extend(earlier.filter(|server| *server != session.owner.server));
        self.remove(session.id);
        let timeout = timeout_of(session);
        self.places.insert(session.id, (session.owner, timeout));
        let owner = self.owners.entry(session.owner).or_default();
        owner.sessions.insert((timeout, session.id));
        owner.decided = None;
        owner.gained = now;
    }

    pub(crate) fn remove(&mut self, id: SessionId) {
        let Some((origin, timeout)) = self.places.remove(&id) else {
            return;
        };
        let owner = self
            .owners
            .get_mut(&origin)
            .expect("a placed session has an owner");
        owner.sessions.remove(&(timeout, id));
        if owner.sessions.is_empty() {
            self.owners.remove(&origin);
        }
    }

    /// On the leader, expires the sessions of origins that have been silent for their timeout.
    pub(crate) fn expire_abandoned(&mut self, tree: &Tree, context: &mut Context<'_>) {
        let (now, epoch, own) = (
            context.now.monotonic,
            context.status.epoch,
            context.status.origin,
        );
        let applied = context.status.applied;
        self.dispossessed
            .retain(|server| !context.renew_only_after(*server, applied));
        let Some(leading) = context.leading() else {
            return;
        };
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.owners
                .values_mut()
                .for_each(|owner| owner.decided = None);
        }
        for (&origin, owner) in self.owners.iter_mut().filter(|(origin, _)| **origin != own) {
            let silence = leading
                .silence(origin)
                .min(now.saturating_sub(owner.gained));
            let after = owner.decided.map_or(Bound::Unbounded, Bound::Excluded);
            let undecided = owner.sessions.range((after, Bound::Unbounded));
            for &(timeout, id) in undecided
                .take_while(|(timeout, _)| *timeout <= silence)
                .take(DECISIONS_PER_TURN)
            {
                let generation = tree
                    .session(id)
                    .expect("a placed session exists")
                    .generation;
                tracing::info!(
                    "session {:#x} expires: its server {} went silent",
                    id.0,
                    origin.server
                );
                leading.decide(|out| request::expire_session(out, id, generation, epoch));
                owner.decided = Some((timeout, id));
            }
        }
    }
}
