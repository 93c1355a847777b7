//! Turning requests into batches.

use std::collections::VecDeque;
use std::time::Duration;

use super::handler::Dismissal;
use crate::batch::{Batch, Trailer};
use crate::ledger::Sequences;
use crate::local::Local;
use crate::outbox::Bundle;
use crate::{Origin, Preparing, ReconfigRefusal, Run, ServerId, Settings, StateMachine, Zxid};

/// Each learner bounds what it forwards. This only stops one that does not.
const QUEUE_BYTES_LIMIT: usize = 1 << 30;
/// How many requests the state machine is shown ahead at a time.
const FORESEEN_REQUESTS: usize = 32;

#[derive(Default)]
pub(super) struct Pipeline {
    queue: VecDeque<(Origin, Bundle)>,
    queue_bytes: usize,
    /// The last request that was put in a batch, for each origin.
    prepared: Sequences,
    /// The last zxid given out, or the one before the epoch's first.
    assigned: Zxid,
    /// The last entry that the leader decided by itself.
    pub(super) decided: Zxid,
    /// When each uncommitted batch was proposed.
    proposed_at: VecDeque<Duration>,
}

impl Pipeline {
    /// Starts an epoch whose inherited history has been applied.
    pub(super) fn new<M: StateMachine>(local: &Local<M>) -> Pipeline {
        Pipeline {
            prepared: local.replica.ledger.sequences.clone(),
            assigned: Zxid::new(local.epochs.current, 0),
            decided: local.applied(),
            ..Pipeline::default()
        }
    }

    pub(super) fn has_zxids(&self, settings: &Settings) -> bool {
        self.assigned.counter() < settings.max_counter
    }

    /// Queues a learner's requests.
    pub(super) fn receive(&mut self, origin: Origin, bundle: Bundle) -> Result<(), Dismissal> {
        if bundle.first_sequence == 0 || !bundle.is_well_formed() {
            return Err("it forwarded malformed requests");
        }
        if self.queue_bytes > QUEUE_BYTES_LIMIT {
            return Err("it forwards requests without bound");
        }
        self.enqueue(origin, bundle)
    }

    /// Drops the requests that an earlier leader or link has already delivered, and queues the rest.
    fn enqueue(&mut self, origin: Origin, mut bundle: Bundle) -> Result<(), Dismissal> {
        let queued = self.queue.iter().rfind(|(from, _)| *from == origin);
        let last = queued.map_or(self.prepared.last(origin), |(_, it)| it.end_sequence() - 1);
        if bundle.first_sequence > last + 1 {
            return Err("its requests have a gap");
        }
        bundle.skip_through(last);
        if bundle.count > 0 {
            self.queue_bytes += bundle.requests.len();
            self.queue.push_back((origin, bundle));
        }
        Ok(())
    }

    /// Drops a server's queued requests. It sends them again if it comes back.
    pub(super) fn forget(&mut self, server: ServerId) {
        self.queue.retain(|(origin, _)| origin.server != server);
        self.queue_bytes = self
            .queue
            .iter()
            .map(|(_, bundle)| bundle.requests.len())
            .sum();
    }

    /// Proposes the leader's own decisions at once, then queued requests while there is room.
    pub(super) fn propose<M: StateMachine>(
        &mut self,
        local: &mut Local<M>,
        decisions: Option<Bundle>,
        synchronised: &[ServerId],
    ) {
        let origin = local.replica.status.origin;
        while let Some(bundle) = local.outbox.next_unsent() {
            self.enqueue(origin, bundle)
                .expect("a server's own requests have no gaps");
        }
        if let Some(bundle) = decisions {
            let mut decisions = VecDeque::from([(origin, bundle)]);
            while !decisions.is_empty() && self.has_zxids(&local.settings) {
                self.propose_batch(local, Some(&mut decisions), synchronised);
            }
            self.decided = self.assigned;
        }
        while self.is_batch_due(local) {
            self.propose_batch(local, None, synchronised);
        }
    }

    fn is_batch_due<M: StateMachine>(&self, local: &Local<M>) -> bool {
        let settings = &local.settings;
        // The disks are probably all busy, and one batch after their flush costs less than several.
        let may_wait = !self.proposed_at.is_empty()
            && !local.flushes.is_idle()
            && self.queue_bytes < settings.small_batch_bytes;
        !self.queue.is_empty()
            && !may_wait
            && self.has_zxids(settings)
            && self.proposed_at.len() < settings.batches_in_flight
            && local.flushes.unfinished_bytes() < settings.window_bytes
    }

    fn propose_batch<M: StateMachine>(
        &mut self,
        local: &mut Local<M>,
        decisions: Option<&mut VecDeque<(Origin, Bundle)>>,
        synchronised: &[ServerId],
    ) {
        let ensemble = local.ensemble().unwrap_or_else(|| local.random.u64(..));
        let initial = local.unlogged_membership();
        let (settings, machine) = (&local.settings, &mut local.replica.machine);
        let (first, wall_ms) = (self.assigned.plus(1), local.now.wall_ms);
        let mut preparing = Preparing {
            zxid: self.assigned,
            wall_ms,
            origin: Origin::default(),
            membership: &local.replica.status.membership,
            reconfig_refusal: match settings.reconfig_enabled {
                true => (!local.quorums.pending.is_empty()).then_some(ReconfigRefusal::InProgress),
                false => Some(ReconfigRefusal::Disabled),
            },
            synchronised,
            next_membership: None,
        };

        let numbered = decisions.is_none();
        let queue = decisions.unwrap_or(&mut self.queue);
        let (mut runs, mut has_room) = (Vec::new(), true);
        while has_room && let Some((origin, bundle)) = queue.front_mut() {
            let (first_sequence, bytes) = (bundle.first_sequence, bundle.requests.len());
            preparing.origin = *origin;
            let mut foreseen = 0;
            let count = bundle.consume(|request, later| {
                if foreseen == 0 {
                    machine.foresee(later.take(FORESEEN_REQUESTS));
                    foreseen = FORESEEN_REQUESTS;
                }
                foreseen -= 1;
                preparing.zxid = preparing.zxid.plus(1);
                machine.prepare(request, &mut preparing);
                has_room = machine.prepared_bytes() < settings.batch_bytes
                    && preparing.zxid.counter() < settings.max_counter
                    && preparing.next_membership.is_none();
                has_room
            });
            runs.push(Run {
                origin: *origin,
                first_sequence: if numbered { first_sequence } else { 0 },
                count,
            });
            if numbered {
                self.prepared.set(*origin, bundle.first_sequence - 1);
                self.queue_bytes -= bytes - bundle.requests.len();
            }
            queue.pop_front_if(|(_, bundle)| bundle.count == 0);
        }

        self.assigned = preparing.zxid;
        let trailer = Trailer {
            ensemble,
            first,
            wall_ms,
            runs,
            membership: preparing.next_membership.or(initial),
        };
        let record = trailer.seal(machine.seal(), local.history.last(), self.assigned);
        let batch = Batch::decode(record).expect("the state machine reads its own batches");
        local.counters.proposed_entries.record(batch.count.into());
        local
            .counters
            .proposed_bytes
            .record(batch.record.payload.len() as u64);
        self.proposed_at.push_back(local.now.monotonic);
        local.append(batch);
    }

    pub(super) fn note_commit<M: StateMachine>(&mut self, local: &mut Local<M>) {
        local
            .counters
            .commit_micros
            .record_micros(self.commit_delay(local.now.monotonic));
        self.proposed_at.pop_front();
    }

    /// How long the oldest uncommitted batch has waited.
    pub(super) fn commit_delay(&self, now: Duration) -> Duration {
        self.proposed_at
            .front()
            .map_or(Duration::ZERO, |since| now.saturating_sub(*since))
    }
}
