//! One server's process: the shell that moves outputs between its stages.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use tracing::span::EnteredSpan;
use zabra_types::Ticket;
use zabra_wal::{LogWriter, Step, Store};
use zabra_zab::{
    Election, Failure, Input, Job, LinkCommand, LinkEvent, Message, Node, Notification, Now,
    ServerId, Stance, StateMachine,
};

use super::{Cluster, Sent, index};
use crate::agenda::{Event, Stage, Wake};
use crate::network::{Arrival, decode};
use crate::{Port, Turn, Workload};

enum ElectionInput {
    Stance(Stance),
    Link(LinkEvent<Notification>),
}

enum Work<M: StateMachine> {
    Step(Step),
    Job(Job<M>),
}

pub(super) struct Process<M: StateMachine> {
    pub(super) node: Node<M>,
    election: Election,
    store: Store,
    writer: LogWriter,
    node_inbox: Vec<Input<M>>,
    election_inbox: Vec<ElectionInput>,
    /// By stage: whether a turn for its input is on the agenda.
    poked: [bool; 3],
    /// By stage: the deadline that is on the agenda.
    timers: [Option<Duration>; 3],
    work: BTreeMap<u64, Work<M>>,
    reported: Ticket,
    /// How far its monotonic clock is ahead of the true time.
    clock_offset: Duration,
}

pub(super) fn clocks(time: Duration, clock_offset: Duration, wall_offset_ms: i64) -> Now {
    Now {
        monotonic: time + clock_offset,
        wall_ms: time.as_millis() as i64 + wall_offset_ms,
    }
}

impl<M: StateMachine> Process<M> {
    pub(super) fn new(
        node: Node<M>,
        election: Election,
        store: Store,
        writer: LogWriter,
        clock_offset: Duration,
    ) -> Process<M> {
        Process {
            node,
            election,
            store,
            writer,
            node_inbox: Vec::new(),
            election_inbox: Vec::new(),
            poked: [false; 3],
            timers: [None; 3],
            work: BTreeMap::new(),
            reported: Ticket::default(),
            clock_offset,
        }
    }

    fn run(&mut self, work: Work<M>) -> io::Result<()> {
        match work {
            Work::Step(step) => self.writer.run(step),
            Work::Job(job) => {
                self.node_inbox.push(Input::Job(job.run(&self.store)));
                Ok(())
            }
        }
    }

    /// Runs the outstanding work on a disk that is about to crash.
    pub(super) fn abandon(mut self) {
        for work in std::mem::take(&mut self.work).into_values() {
            // The process is dead, so nobody learns how it went.
            let _ = self.run(work);
        }
    }
}

impl<W: Workload> Cluster<W> {
    pub(super) fn span(&self, id: ServerId) -> EnteredSpan {
        tracing::info_span!("", time = ?self.agenda.time, server = id.0).entered()
    }

    fn process(&mut self, id: ServerId) -> &mut Process<W::Machine> {
        let process = self.servers[index(id)].process.as_mut();
        process.expect("the server is running")
    }

    fn now(&mut self, id: ServerId) -> Now {
        let wall_offset_ms = self.servers[index(id)].wall_offset_ms;
        clocks(
            self.agenda.time,
            self.process(id).clock_offset,
            wall_offset_ms,
        )
    }

    fn event(&self, id: ServerId, wake: Wake) -> Event {
        let life = self.servers[index(id)].life;
        Event::Process { id, life, wake }
    }

    pub(super) fn poke(&mut self, id: ServerId, stage: Stage) {
        if let Some(process) = &mut self.servers[index(id)].process
            && !std::mem::replace(&mut process.poked[stage as usize], true)
        {
            let event = self.event(id, Wake::Input(stage));
            self.agenda.after(self.shape.stage, event);
        }
    }

    fn set_timer(&mut self, id: ServerId, stage: Stage, deadline: Duration) {
        let process = self.process(id);
        let deadline = deadline.saturating_sub(process.clock_offset);
        if process.timers[stage as usize].replace(deadline) != Some(deadline) {
            self.agenda.at(deadline, self.event(id, Wake::Timer(stage)));
        }
    }

    pub(super) fn tell_node(&mut self, id: ServerId, input: Input<W::Machine>) {
        if let Some(process) = &mut self.servers[index(id)].process {
            process.node_inbox.push(input);
            self.poke(id, Stage::Node);
        }
    }

    fn tell_election(&mut self, id: ServerId, input: ElectionInput) {
        self.process(id).election_inbox.push(input);
        self.poke(id, Stage::Election);
    }

    pub(super) fn receive(&mut self, (id, port, events): Arrival) {
        for event in events {
            match port {
                Port::Quorum => self.tell_node(id, Input::Link(decode(event))),
                Port::Election => self.tell_election(id, ElectionInput::Link(decode(event))),
            }
        }
    }

    pub(super) fn run_process(&mut self, id: ServerId, wake: Wake) {
        let server = &mut self.servers[index(id)];
        if server.paused || (server.disk_stalled && matches!(wake, Wake::Work(_))) {
            return server.deferred.push(wake);
        }
        let (_span, time) = (self.span(id), self.agenda.time);
        let process = self.process(id);
        let stage = match wake {
            Wake::Work(number) => return self.finish_work(id, number),
            Wake::Input(stage) => {
                process.poked[stage as usize] = false;
                stage
            }
            Wake::Timer(stage) => {
                match process.timers[stage as usize].take_if(|due| *due <= time) {
                    Some(_) => stage,
                    None => return,
                }
            }
        };
        match stage {
            Stage::Node => self.node_turn(id),
            Stage::Election => self.election_turn(id),
            Stage::Log => self.log_turn(id),
        }
    }

    fn node_turn(&mut self, id: ServerId) {
        let (now, time) = (self.now(id), self.agenda.time);
        let process = self.servers[index(id)].process.as_mut();
        let Process {
            node, node_inbox, ..
        } = &mut **process.expect("the server is running");
        for input in node_inbox.drain(..) {
            if let Input::Link(LinkEvent::Received(_, message)) = &input {
                self.checks.durability.on_receive(id, message);
            }
            node.handle(now, input);
        }
        let (server, rng) = (id, &mut self.agenda.rng);
        self.workload.before_poll(Turn {
            server,
            time,
            now,
            node,
            rng,
        });
        node.poll(now);
        self.workload.after_poll(Turn {
            server,
            time,
            now,
            node,
            rng,
        });
        self.move_outputs(id);

        let node = &self.servers[index(id)]
            .process
            .as_ref()
            .expect("it runs")
            .node;
        self.checks.on_state(id, node);
        match node.failure() {
            Some(failure @ Failure::Diverged(_)) => panic!("server {id}: {failure}"),
            Some(failure) => self.fail(id, failure.to_string()),
            None if node.has_left() => self.end_process(id, true),
            None => self.set_timer(id, Stage::Node, node.next_deadline()),
        }
    }

    fn move_outputs(&mut self, id: ServerId) {
        let outputs = std::mem::take(self.process(id).node.outputs());
        for (ticket, operation) in outputs.log {
            self.checks.on_submit(id, ticket, &operation);
            self.process(id).writer.submit(ticket, operation);
            self.poke(id, Stage::Log);
        }
        for command in outputs.links {
            if let LinkCommand::Send(link, message) = &command
                && let Some((peer, queued_bytes)) = self.network.peer(id, *link)
            {
                self.checks.bounds.on_send(id, message, queued_bytes);
                self.note_message(id, peer, message);
            }
            self.network
                .command(&mut self.agenda, (id, Port::Quorum), command);
        }
        for stance in outputs.election {
            self.tell_election(id, ElectionInput::Stance(stance));
        }
        for job in outputs.jobs {
            self.begin_work(id, Work::Job(job));
        }
    }

    fn note_message(&mut self, from: ServerId, to: ServerId, message: &Message) {
        tracing::debug!("to {to}: {:.200}", format!("{message:?}"));
        // Reading the disk is slow, so random runs mostly trust what the log writer reported.
        if self.checks.on_send(from, message)
            && (self.transcript.is_some() || self.agenda.rng.u8(..64) == 0)
        {
            self.checks.audit_disk(from, &self.inspect(from));
        }
        if let Some(transcript) = &mut self.transcript {
            let message = message.clone();
            transcript.push(Sent { from, to, message });
        }
    }

    fn election_turn(&mut self, id: ServerId) {
        let now = self.now(id);
        let Process {
            election,
            election_inbox,
            ..
        } = self.process(id);
        for input in election_inbox.drain(..) {
            match input {
                ElectionInput::Stance(stance) => election.handle_stance(now, stance),
                ElectionInput::Link(event) => election.handle_link(now, event),
            }
        }
        election.poll(now);
        let (outputs, deadline) = (std::mem::take(election.outputs()), election.next_deadline());
        for command in outputs.links {
            tracing::trace!("{command:?}");
            self.network
                .command(&mut self.agenda, (id, Port::Election), command);
        }
        for elected in outputs.elected {
            tracing::debug!("{elected:?}");
            self.tell_node(id, Input::Elected(elected));
        }
        self.set_timer(id, Stage::Election, deadline);
    }

    fn log_turn(&mut self, id: ServerId) {
        while let Some(step) = self.process(id).writer.next_step() {
            self.begin_work(id, Work::Step(step));
        }
        let process = self.process(id);
        let completed = process.writer.completed();
        if std::mem::replace(&mut process.reported, completed) < completed {
            self.checks.on_complete(id, completed);
            self.tell_node(id, Input::Logged(completed));
        }
    }

    fn begin_work(&mut self, id: ServerId, work: Work<W::Machine>) {
        let delay = match work {
            Work::Step(Step::Write(_) | Step::Blocking(_)) => self.shape.disk,
            Work::Step(Step::Prepare(_)) | Work::Job(_) => self.shape.job,
        };
        let number = self.agenda.scheduled;
        self.process(id).work.insert(number, work);
        self.agenda.after(delay, self.event(id, Wake::Work(number)));
    }

    fn finish_work(&mut self, id: ServerId, number: u64) {
        let process = self.process(id);
        let work = process.work.remove(&number).expect("work finishes once");
        let is_job = matches!(work, Work::Job(_));
        match process.run(work) {
            Err(error) => self.fail(id, error.to_string()),
            Ok(()) if is_job => self.poke(id, Stage::Node),
            Ok(()) => self.log_turn(id),
        }
    }
}
