//! Clients of a journal. They check that no request applies twice or out of order, and that a
//! confirmed server has everything that was applied anywhere before it asked.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use zabra_zab::{Confirmation, ServerId, Settings, Zxid};

use super::{Journal, Notice, Request, WEIGHTED};
use crate::shape::pick;
use crate::{Scene, Shape, Turn, Workload};

/// Clients wait once a server has this many of their writes to take.
const BACKLOG: u64 = 12;

/// The clients of one process.
#[derive(Debug, Default)]
struct Desk {
    unsent_writes: u64,
    wants_confirmation: bool,
    /// The voters that the next write asks for.
    next_voters: u32,
    /// The last request submitted; stream zero before the first.
    submitted: Request,
    answered: u64,
    /// Each with what had been applied anywhere when it was requested.
    confirmations: VecDeque<(Confirmation, Zxid)>,
}

/// Clients that write to a [`Journal`] and ask for confirmations.
#[derive(Debug, Default)]
pub struct JournalClients {
    /// The longest pause between their random actions. Without one they act only when told to.
    pause: Option<Duration>,
    /// One random action in this many asks for other voters.
    reconfig_odds: Option<u32>,
    desks: BTreeMap<ServerId, Desk>,
    /// The last sequence number applied from each stream, from stream 1 on.
    streams: Vec<u64>,
    applied: Zxid,
    /// How many writes have been answered.
    pub answered: u64,
    /// How many confirmations have completed.
    pub confirmed: u64,
}

impl JournalClients {
    /// Clients that act by themselves, at a random pace. Some turn reconfiguration on, and use it.
    pub fn random(rng: &mut Rng, shape: &mut Shape) -> JournalClients {
        shape.settings.reconfig_enabled = rng.u8(..3) == 0;
        JournalClients {
            reconfig_odds: (shape.settings.reconfig_enabled).then(|| pick(rng, &[4, 20])),
            pause: Some(Duration::from_millis(pick(rng, &[40, 100, 100, 400]))),
            ..JournalClients::default()
        }
    }

    /// Gives a running server writes to take in its next turn.
    pub fn write(&mut self, server: ServerId, count: u64) {
        self.desk(server).unsent_writes += count;
    }

    /// Gives a running server a write that makes exactly `voters` the members.
    pub fn reconfigure(&mut self, server: ServerId, voters: &[ServerId]) {
        self.desk(server).next_voters = voters.iter().map(|id| 1 << id.0).sum();
        self.write(server, 1);
    }

    /// Has a running server ask for a confirmation in its next turn.
    pub fn confirm(&mut self, server: ServerId) {
        self.desk(server).wants_confirmation = true;
    }

    fn desk(&mut self, server: ServerId) -> &mut Desk {
        self.desks.entry(server).or_default()
    }

    fn take_notices(&mut self, turn: &mut Turn<'_, Journal>) {
        for notice in std::mem::take(&mut turn.node.machine_mut().notices) {
            let Notice::Applied {
                zxid,
                request,
                is_local,
            } = notice
            else {
                let desk = self.desk(turn.server);
                (desk.submitted, desk.answered) = Default::default();
                continue;
            };
            if zxid > self.applied && request.stream > 0 {
                let last = &mut self.streams[request.stream as usize - 1];
                *last += 1;
                assert_eq!(
                    request.sequence, *last,
                    "{zxid:?} is a repeat or out of order"
                );
            }
            self.applied = self.applied.max(zxid);
            let desk = self.desk(turn.server);
            let is_ours = request.stream > 0 && request.stream == desk.submitted.stream;
            assert_eq!(
                is_local, is_ours,
                "{zxid:?} goes back to where it came from"
            );
            if is_local {
                desk.answered += 1;
                assert_eq!(request.sequence, desk.answered, "answers keep their order");
                self.answered += 1;
            }
        }
    }
}

impl Workload for JournalClients {
    type Machine = Journal;

    fn machine(&mut self, _: &Settings, _: &mut Rng) -> Journal {
        Journal::default()
    }

    fn imported(&mut self, zxid: Zxid) -> Option<Journal> {
        Some(Journal {
            digests: [zxid.0].into(),
            ..Journal::default()
        })
    }

    fn act(&mut self, scene: &mut Scene<'_>) -> Duration {
        let Some(pause) = self.pause.filter(|_| !scene.ending) else {
            return Duration::from_secs(3600);
        };
        if let Some(&server) = scene.rng.choice(scene.running) {
            if self
                .reconfig_odds
                .is_some_and(|odds| scene.rng.u32(..odds) == 0)
            {
                let mut voters = scene.running.to_vec();
                voters.retain(|_| scene.rng.u8(..3) > 0);
                self.reconfigure(server, &voters);
                self.desk(server).next_voters |= pick(scene.rng, &[0, 0, 0, WEIGHTED]);
            }
            let desk = self.desk(server);
            desk.wants_confirmation |= scene.rng.u8(..3) == 0;
            desk.unsent_writes =
                BACKLOG.min(desk.unsent_writes + pick(scene.rng, &[0, 1, 1, 2, 5]));
            scene.wake(server);
        }
        // Bursts keep several batches in flight.
        pause.mul_f64(scene.rng.f64().powi(2))
    }

    fn before_poll(&mut self, mut turn: Turn<'_, Journal>) {
        self.take_notices(&mut turn);
        let (_, mut context) = turn.node.enter(turn.now);
        let desk = self.desks.entry(turn.server).or_default();
        while desk.unsent_writes > 0 && context.has_room() {
            if desk.submitted.stream == 0 {
                self.streams.push(0);
                desk.submitted.stream = self.streams.len() as u64;
            }
            desk.unsent_writes -= 1;
            desk.submitted.sequence += 1;
            desk.submitted.voters = std::mem::take(&mut desk.next_voters);
            let padding = pick(turn.rng, &[0, 0, 0, 0, 30, 30, 200, 1100]);
            context.submit(|bytes| desk.submitted.write(padding, bytes));
        }
        if std::mem::take(&mut desk.wants_confirmation) {
            let confirmation = context.request_confirmation();
            desk.confirmations.push_back((confirmation, self.applied));
        }
    }

    fn after_poll(&mut self, mut turn: Turn<'_, Journal>) {
        self.take_notices(&mut turn);
        let (server, status) = (turn.server, turn.node.status());
        let is_complete = |waiting: &mut (Confirmation, Zxid)| waiting.0 <= status.confirmed;
        while let Some((_, owed)) = self.desk(server).confirmations.pop_front_if(is_complete) {
            assert!(
                status.applied >= owed,
                "server {server} is confirmed without {owed:?}"
            );
            self.confirmed += 1;
        }
    }

    fn on_stop(&mut self, server: ServerId, _: Duration) {
        self.desks.remove(&server);
    }

    fn is_settled(&self) -> bool {
        self.desks.values().all(|desk| {
            let is_writing = desk.unsent_writes > 0 || desk.answered < desk.submitted.sequence;
            !is_writing && !desk.wants_confirmation && desk.confirmations.is_empty()
        })
    }
}
