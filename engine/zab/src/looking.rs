//! What a server's recent attempts mean for its next election.

use std::time::Duration;

use crate::election::Participation;
use crate::local::{Exit, Local};
use crate::{Role, ServerId, Settings, StateMachine};

/// The pause after a second failure in a row, in heartbeats; each further failure doubles it.
const MAX_PAUSE_HEARTBEATS: u32 = 32;
const MAX_PATIENCE_SILENCES: u32 = 5;

#[derive(Default)]
pub(crate) struct Attempts {
    /// Rises each time the server starts to look, so that a late verdict is recognised.
    pub(crate) number: u64,
    /// Attempts that ended without service, since the last that reached it.
    failures: u32,
    /// Until then a failed candidate stays out, so that one that cannot lead does not keep winning.
    withdrawn_until: Duration,
    /// The leader that was just lost, and until when it is not to be joined again.
    pub(crate) lost: Option<(ServerId, Duration)>,
    /// The server wins ties in the next election.
    pub(crate) preferred: bool,
    /// An operator has ended a blank server's wait.
    pub(crate) overridden: bool,
}

impl Attempts {
    pub(crate) fn on_service(&mut self) {
        *self = Attempts {
            number: self.number,
            ..Attempts::default()
        };
    }

    /// Notes the end of the role that `local`'s status still shows.
    pub(crate) fn on_exit<M: StateMachine>(&mut self, local: &mut Local<M>, exit: &Exit) {
        let status = &local.replica.status;
        self.number += 1;
        self.preferred = matches!(exit, Exit::Succeed(_));
        self.failures += u32::from(matches!(exit, Exit::Fault(_)) && !status.is_serving());
        let heartbeats = self
            .failures
            .checked_sub(2)
            .map_or(0, |n| 2u32.saturating_pow(n));
        let pause = local.settings.heartbeat() * heartbeats.min(MAX_PAUSE_HEARTBEATS);
        let until = local.now.monotonic + pause.mul_f64(0.5 + local.random.f64() / 2.0);
        self.lost = status
            .leader
            .filter(|_| status.role != Role::Leading)
            .map(|id| (id, until));
        if status.role == Role::Leading {
            self.withdrawn_until = until;
        }
    }

    /// How long to wait, as a new leader, for a quorum to connect. It grows with each failure, in
    /// case connecting is slow.
    pub(crate) fn patience(&self, settings: &Settings) -> Duration {
        settings.silence * (self.failures + 1).min(MAX_PATIENCE_SILENCES)
    }

    pub(crate) fn participation<M: StateMachine>(&self, local: &Local<M>) -> Participation {
        if local.now.monotonic < self.withdrawn_until {
            Participation::Withdrawn
        } else if local.flushes.is_idle() {
            Participation::Ready
        } else {
            Participation::Flushing
        }
    }
}
