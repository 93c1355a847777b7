//! One session's side of the protocol, without its socket.
//!
//! A session has one lane per operation in flight. A lane runs a task's instructions in turn.

use std::collections::VecDeque;

use zabra_jute::{
    ConnectRequest, ConnectResponse, Encode, ErrorCode, OpCode, Reader, ReplyHeader, Request,
    write_frame, xid,
};

use super::recorder::{Recorder, SECOND};
use super::reply::{self, Meaning, Wrong, verify};
use super::schedule::{IdleLane, Schedule};
use crate::workload::plan::{Group, Instruction, Plan, Program, Role};
use crate::workload::template::Variables;

const SESSION_TIMEOUT_MS: i32 = 30_000;
/// Stands for a lane in requests that belong to no task.
const NO_LANE: usize = usize::MAX;

/// What all of a thread's sessions share.
pub(super) struct Context<'a> {
    pub(super) plan: &'a Plan,
    pub(super) now: u64,
    /// Whether tasks may start and go on.
    pub(super) running: bool,
    pub(super) recorder: Recorder,
    pub(super) random: fastrand::Rng,
    /// For each group, its open loop if it has one.
    pub(super) schedules: Vec<Option<Schedule>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Disconnected,
    Handshaking,
    Open,
    /// The server has confirmed the end of the session.
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    /// Has no task, and gets none until the session is open.
    Parked,
    Idle,
    AwaitingReply,
    AwaitingEvent,
    AwaitingSession,
}

#[derive(Clone)]
struct Lane {
    activity: Activity,
    task: usize,
    position: usize,
    task_started: u64,
    step_started: u64,
    variables: Variables,
    /// The variables of each task's previous run, for the tasks that remember.
    previous: Vec<Option<Variables>>,
}

pub(super) struct Session<'a> {
    pub(super) phase: Phase,
    index: usize,
    group_index: usize,
    group: &'a Group,
    lanes: Vec<Lane>,
    /// The xid and lane of each unanswered request, oldest first.
    pending: VecDeque<(i32, usize)>,
    /// Pings share one xid, and a server may answer them out of turn.
    pending_pings: VecDeque<usize>,
    last_xid: i32,
    last_zxid: i64,
    serial: u32,
    watching: bool,
    timeout: u64,
    /// When the server last answered, or a silence began that it is to blame for.
    last_heard: u64,
}

impl<'a> Session<'a> {
    /// The session at `index` in its thread, which is number `client` of the whole run.
    pub(super) fn new(plan: &'a Plan, group_index: usize, index: usize, client: u32) -> Self {
        let group = &plan.groups[group_index];
        let remembers = group.tasks.iter().any(|task| task.remembers);
        let lane = Lane {
            activity: Activity::Parked,
            task: 0,
            position: 0,
            task_started: 0,
            step_started: 0,
            variables: Variables::new(client),
            previous: vec![None; if remembers { group.tasks.len() } else { 0 }],
        };
        Self {
            phase: Phase::Disconnected,
            index,
            group_index,
            group,
            lanes: vec![lane; group.depth as usize],
            pending: VecDeque::new(),
            pending_pings: VecDeque::new(),
            last_xid: 0,
            last_zxid: 0,
            serial: 0,
            watching: false,
            timeout: SESSION_TIMEOUT_MS as u64 * SECOND / 1000,
            last_heard: 0,
        }
    }

    pub(super) fn depth(&self) -> usize {
        self.lanes.len()
    }

    pub(super) fn awaits_reply(&self) -> bool {
        self.phase == Phase::Handshaking
            || !self.pending.is_empty()
            || !self.pending_pings.is_empty()
    }

    /// Asks for a new session on a new connection.
    pub(super) fn begin(&mut self, now: u64, out: &mut Vec<u8>) {
        let request = ConnectRequest {
            timeout_ms: SESSION_TIMEOUT_MS,
            password: Some(&[0; 16]),
            read_only: Some(false),
            ..ConnectRequest::default()
        };
        write_frame(out, |out| request.encode(out));
        (self.phase, self.last_heard, self.last_zxid, self.watching) =
            (Phase::Handshaking, now, 0, false);
    }

    /// Pings a quiet server. Returns false once it has been silent for too long.
    pub(super) fn keep_alive(&mut self, now: u64, out: &mut Vec<u8>) -> bool {
        let silence = now.saturating_sub(self.last_heard);
        if self.phase == Phase::Open && !self.awaits_reply() && silence > self.timeout / 4 {
            Request::Ping.write_frame(xid::PING, out);
            self.pending_pings.push_back(NO_LANE);
        }
        silence < self.timeout
    }

    pub(super) fn close(&mut self, out: &mut Vec<u8>) {
        if self.phase == Phase::Open {
            Request::CloseSession.write_frame(self.expect_reply(NO_LANE), out);
        }
    }

    /// Fails the tasks under way, after the connection has gone.
    pub(super) fn abandon(&mut self, error: ErrorCode, context: &mut Context) {
        for lane in self
            .lanes
            .iter_mut()
            .filter(|lane| lane.activity != Activity::Idle)
        {
            let waited_in_vain = context.running && lane.activity != Activity::Parked;
            if waited_in_vain || lane.activity == Activity::AwaitingReply {
                context.recorder.fail(error.code(), context.now);
            }
            lane.activity = Activity::Parked;
        }
        self.pending.clear();
        self.pending_pings.clear();
        self.phase = Phase::Disconnected;
    }

    /// Puts a lane to work if it is parked.
    pub(super) fn unpark(&mut self, lane: usize, context: &mut Context, out: &mut Vec<u8>) {
        let parked = self.lanes[lane].activity == Activity::Parked;
        if parked && self.phase == Phase::Open {
            self.release(lane, context, out);
        }
    }

    /// Takes an idle lane out of the open loop until the session is open again.
    pub(super) fn park(&mut self, lane: usize) {
        self.lanes[lane].activity = Activity::Parked;
    }

    #[inline]
    fn release(&mut self, lane: usize, context: &mut Context, out: &mut Vec<u8>) {
        if !context.running {
            self.park(lane);
        } else if let Some(schedule) = &mut context.schedules[self.group_index] {
            self.lanes[lane].activity = Activity::Idle;
            schedule.idle.push_back(IdleLane {
                session: self.index,
                lane,
                since: context.now,
            });
        } else {
            self.start(lane, context.now, context, out);
        }
    }

    /// Starts a task whose latency counts from `scheduled`.
    #[inline]
    pub(super) fn start(
        &mut self,
        index: usize,
        scheduled: u64,
        context: &mut Context,
        out: &mut Vec<u8>,
    ) {
        let lane = &mut self.lanes[index];
        if self.group.tasks.len() > 1 {
            lane.task = self.group.lottery[context.random.usize(..self.group.lottery.len())];
        }
        self.serial = self.serial.wrapping_add(1);
        lane.variables.serial = self.serial;
        lane.variables.key = context.random.u32(..context.plan.keys);
        lane.task_started = scheduled;
        self.run(index, 0, context, out);
    }

    fn program(&self, lane: usize) -> &'a Program {
        &self.group.tasks[self.lanes[lane].task]
    }

    fn instruction(&self, lane: usize) -> &'a Instruction {
        &self.program(lane).instructions[self.lanes[lane].position]
    }

    #[inline]
    fn expect_reply(&mut self, lane: usize) -> i32 {
        self.last_xid = self.last_xid % i32::MAX + 1;
        self.pending.push_back((self.last_xid, lane));
        self.last_xid
    }

    /// Runs a lane from `position` until it must wait or its task ends.
    #[inline]
    fn run(&mut self, index: usize, mut position: usize, context: &mut Context, out: &mut Vec<u8>) {
        let program = self.program(index);
        while let Some(instruction) = program.instructions.get(position) {
            let lane = &mut self.lanes[index];
            (lane.position, lane.step_started) = (position, context.now);
            let variables = if instruction.uses_previous {
                lane.previous[lane.task]
            } else {
                Some(lane.variables)
            };
            match (&instruction.request, variables) {
                _ if !context.running => return self.park(index),
                (Some(request), Some(variables)) => {
                    lane.activity = Activity::AwaitingReply;
                    let xid = if request.opcode == OpCode::Ping {
                        self.pending_pings.push_back(index);
                        xid::PING
                    } else {
                        self.expect_reply(index)
                    };
                    return request.write(xid, &variables, context.now, out);
                }
                (None, _) if self.watching => return lane.activity = Activity::AwaitingEvent,
                _ => position = instruction.next,
            }
        }
        let lane = &mut self.lanes[index];
        context
            .recorder
            .complete(program.slot, lane.task_started, context.now);
        if program.remembers {
            lane.previous[lane.task] = Some(lane.variables);
        }
        self.release(index, context, out);
    }

    /// Ends the lane's current step, and goes on at `next`.
    #[inline]
    fn proceed(&mut self, lane: usize, next: usize, context: &mut Context, out: &mut Vec<u8>) {
        if let Some(slot) = self.instruction(lane).slot {
            context
                .recorder
                .complete(slot, self.lanes[lane].step_started, context.now);
        }
        self.run(lane, next, context, out);
    }

    fn resume(&mut self, awaited: Activity, context: &mut Context, out: &mut Vec<u8>) {
        // Steps that wait like this need a depth of 1.
        if self.lanes[0].activity == awaited {
            self.proceed(0, self.instruction(0).next, context, out);
        }
    }

    /// Handles one frame from the server. After an error the connection cannot be trusted.
    #[inline]
    pub(super) fn handle(
        &mut self,
        frame: &[u8],
        context: &mut Context,
        out: &mut Vec<u8>,
    ) -> Result<(), Wrong> {
        let mut reader = Reader::new(frame);
        if self.phase == Phase::Handshaking {
            return self.opened(reader, context, out);
        }
        let header: ReplyHeader = reader.read().map_err(|_| "the header is cut short")?;
        let lane = match header.xid {
            xid::WATCH_EVENT => {
                context.recorder.watch_events +=
                    u64::from(context.recorder.window.contains(&context.now));
                self.watching = false;
                self.resume(Activity::AwaitingEvent, context, out);
                return Ok(());
            }
            xid::PING => self
                .pending_pings
                .pop_front()
                .ok_or("a ping was answered twice")?,
            xid => {
                let (_, lane) = self
                    .pending
                    .pop_front_if(|it| it.0 == xid)
                    .ok_or("a reply came out of order")?;
                if header.zxid > 0 {
                    verify(header.zxid >= self.last_zxid, "the zxid went backwards")?;
                    self.last_zxid = header.zxid;
                }
                lane
            }
        };
        self.last_heard = context.now;
        if lane != NO_LANE {
            return self.answered(lane, header.error, reader, context, out);
        }
        if header.xid != xid::PING {
            self.phase = Phase::Closed;
        }
        Ok(())
    }

    fn opened(
        &mut self,
        mut reader: Reader,
        context: &mut Context,
        out: &mut Vec<u8>,
    ) -> Result<(), Wrong> {
        let response: ConnectResponse =
            reader.read().map_err(|_| "the handshake does not decode")?;
        verify(response.timeout_ms > 0, "a new session was called expired")?;
        self.timeout = response.timeout_ms as u64 * SECOND / 1000;
        (self.phase, self.last_heard) = (Phase::Open, context.now);
        self.resume(Activity::AwaitingSession, context, out);
        (0..self.lanes.len()).for_each(|lane| self.unpark(lane, context, out));
        Ok(())
    }

    #[inline]
    fn answered(
        &mut self,
        index: usize,
        error: i32,
        body: Reader,
        context: &mut Context,
        out: &mut Vec<u8>,
    ) -> Result<(), Wrong> {
        let instruction = self.instruction(index);
        let opcode = instruction
            .request
            .as_ref()
            .expect("only requests are answered")
            .opcode;
        let lane = &mut self.lanes[index];
        let meaning = match error {
            0 => reply::inspect(
                instruction,
                opcode,
                body,
                &context.plan.filler,
                &mut lane.variables,
            )?,
            code => Meaning::Failed(code),
        };
        let watches_absence = opcode == OpCode::Exists && error == ErrorCode::NoNode.code();
        self.watching |= instruction.sets_watch && (error == 0 || watches_absence);
        let mut next = instruction.next;
        match meaning {
            Meaning::Failed(code) if instruction.allowed_errors.contains(&code) => {
                context.recorder.allow(code, context.now);
            }
            Meaning::Failed(code) => {
                context.recorder.fail(code, context.now);
                self.release(index, context, out);
                return Ok(());
            }
            Meaning::Done if instruction.role == Role::Reconnect => {
                (lane.activity, self.phase) = (Activity::AwaitingSession, Phase::Closed);
                return Ok(());
            }
            // A value that nobody has stamped yet reads as a time far ahead.
            Meaning::Stamped(time) if time <= context.now => lane.task_started = time,
            Meaning::FirstInQueue => next += 2,
            Meaning::Done | Meaning::Stamped(_) => {}
        }
        self.proceed(index, next, context, out);
        Ok(())
    }
}
