//! A server's heartbeats to its leader, which renew its lease and complete `sync`.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{Confirmation, Status, Zxid};

/// The leader's answer: what must be applied here before the heartbeat counts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Barriers {
    /// For the lease: the leader's last decision. Usually long applied, so slow disks cost no lease.
    pub(crate) decided: Zxid,
    /// For `sync`: the leader's commit point.
    pub(crate) committed: Zxid,
}

struct Heartbeat {
    id: Confirmation,
    sent_at: Duration,
    answer: Option<Barriers>,
}

#[derive(Default)]
pub(crate) struct Confirmations {
    wanted: Confirmation,
    sent: Confirmation,
    open: VecDeque<Heartbeat>,
}

impl Confirmations {
    pub(crate) fn want_one(&mut self) -> Confirmation {
        self.wanted = Confirmation(self.sent.0 + 1);
        self.wanted
    }

    /// The heartbeat to send now, if one is wanted.
    pub(crate) fn take_wanted(&mut self, now: Duration) -> Option<Confirmation> {
        (self.wanted > self.sent).then(|| {
            self.sent = self.wanted;
            self.open.push_back(Heartbeat {
                id: self.sent,
                sent_at: now,
                answer: None,
            });
            self.sent
        })
    }

    /// An answer covers every earlier heartbeat too.
    pub(crate) fn answer(&mut self, id: Confirmation, barriers: Barriers) {
        for heartbeat in self
            .open
            .iter_mut()
            .take_while(|heartbeat| heartbeat.id <= id)
        {
            heartbeat.answer.get_or_insert(barriers);
        }
    }

    /// Publishes in `status` the answers that now count. Returns whether it changed.
    pub(crate) fn settle(&mut self, status: &mut Status) -> bool {
        let before = (status.lease_start, status.confirmed);
        for heartbeat in &self.open {
            let Some(barriers) = heartbeat.answer.filter(|it| it.decided <= status.applied) else {
                break;
            };
            status.lease_start = status.lease_start.max(Some(heartbeat.sent_at));
            if barriers.committed <= status.applied {
                status.confirmed = heartbeat.id;
            }
        }
        while self
            .open
            .pop_front_if(|heartbeat| heartbeat.id <= status.confirmed)
            .is_some()
        {}
        before != (status.lease_start, status.confirmed)
    }

    /// Forgets what the last leader left open. The next heartbeat stands in for it.
    pub(crate) fn abandon(&mut self) {
        self.open.clear();
        self.want_one();
    }
}
