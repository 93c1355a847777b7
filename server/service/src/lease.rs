//! How long a server may speak for a session without hearing from a leader.
//!
//! A leader expires a session of timeout T only once this server has been silent for T. A reply
//! made within T/4 of an acknowledged heartbeat therefore leaves 3T/4, more than the 2T/3 after
//! which a client gives up on its connection.

use std::time::Duration;

/// No client is kept waiting longer than this: it is better off trying another server.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// What the lease allows for one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Replies and events may be sent.
    Answer,
    /// They are held back; an election may be about to end.
    Silent,
    /// The connection must close.
    Close,
}

/// The lease at one instant.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lease {
    /// The time since it began or, if there is none, since the server last had one or started.
    age: Duration,
    granted: bool,
}

impl Lease {
    pub(crate) fn new(start: Option<Duration>, last_contact: Duration, now: Duration) -> Lease {
        Lease {
            age: now.saturating_sub(start.unwrap_or(last_contact)),
            granted: start.is_some(),
        }
    }

    #[inline]
    pub(crate) fn standing(self, timeout: Duration) -> Standing {
        if self.age > PATIENCE || (self.granted && self.age > timeout / 2) {
            Standing::Close
        } else if self.granted && self.age <= timeout / 4 {
            Standing::Answer
        } else {
            Standing::Silent
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standing(start: Option<u64>, now: u64, timeout: u64) -> Standing {
        let ms = Duration::from_millis;
        Lease::new(start.map(ms), ms(0), ms(now)).standing(ms(timeout))
    }

    #[test]
    fn a_quarter_of_the_timeout_answers_and_half_or_two_seconds_closes() {
        assert_eq!(standing(Some(100), 350, 1000), Standing::Answer);
        assert_eq!(standing(Some(100), 351, 1000), Standing::Silent);
        assert_eq!(standing(Some(100), 601, 1000), Standing::Close);
        assert_eq!(standing(Some(100), 2100, 30_000), Standing::Answer);
        assert_eq!(standing(Some(100), 2101, 30_000), Standing::Close);
    }

    #[test]
    fn a_server_that_never_had_a_lease_waits_a_little_and_answers_nobody() {
        assert_eq!(standing(None, 0, 1000), Standing::Silent);
        assert_eq!(standing(None, 2001, 30_000), Standing::Close);
    }
}
