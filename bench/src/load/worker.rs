//! One generator thread: connect, run, drain, close.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec,
};

use super::Shared;
use super::connections::Connections;
use super::recorder::{Recorder, SECOND};
use super::schedule::Schedule;
use super::session::Context;

const TIMER: Token = Token(usize::MAX);
const MAINTENANCE_INTERVAL: u64 = SECOND / 10;
/// How often a thread looks for the start, which is set this far ahead.
const START_INTERVAL: u64 = SECOND / 200;
/// How long replies may take after the end.
const DRAIN_TIME: u64 = 10 * SECOND;

pub(super) struct Worker<'a> {
    shared: &'a Shared<'a>,
    thread: usize,
    poll: Poll,
    events: Events,
    /// epoll's own timeout counts in milliseconds, too coarse for a schedule.
    timer: OwnedFd,
    timer_due: u64,
    maintenance_due: u64,
    connections: Connections<'a>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(shared: &'a Shared<'a>, thread: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        poll.registry()
            .register(&mut SourceFd(&timer.as_raw_fd()), TIMER, Interest::READABLE)?;
        let context = Context {
            plan: shared.plan,
            now: shared.now(),
            running: false,
            recorder: Recorder::new(shared.plan),
            random: fastrand::Rng::with_seed(thread as u64),
            schedules: Vec::new(),
        };
        let connections = Connections::new(shared, thread, poll.registry().try_clone()?, context);
        let events = Events::with_capacity(1024);
        Ok(Self {
            shared,
            thread,
            poll,
            events,
            timer,
            timer_due: 0,
            maintenance_due: 0,
            connections,
        })
    }

    pub(super) fn run(mut self) -> Result<Recorder> {
        let measured = self
            .connect()
            .and_then(|start| start.map_or(Ok(()), |start| self.measure(start)));
        self.shared.failed.fetch_or(measured.is_err(), Relaxed);
        self.connections.stop();
        self.drain()?;
        self.connections.close_sessions();
        self.drain()?;
        self.connections.give_up();
        measured?;
        self.connections.context.recorder.close_second();
        Ok(self.connections.context.recorder)
    }

    fn now(&self) -> u64 {
        self.connections.context.now
    }

    /// Opens every session, then waits for the other threads. Returns the common start.
    fn connect(&mut self) -> Result<Option<u64>> {
        let mut announced = false;
        while !self.shared.is_stopped() {
            if let Some((server, error)) = &self.connections.last_failure {
                bail!(
                    "cannot open a session on {server}: {error} (a server allows maxClientCnxns \
                     connections from one address, by default 60)"
                );
            }
            if !announced && self.connections.are_open() {
                announced = true;
                if self.shared.connected.fetch_add(1, Relaxed) + 1 == self.shared.threads {
                    self.shared
                        .start
                        .get_or_init(|| self.now() + 2 * START_INTERVAL);
                }
            }
            match self.shared.start.get() {
                Some(&start) if start <= self.now() => return Ok(Some(start)),
                Some(&start) => self.turn(start)?,
                None => self.turn(self.now() + START_INTERVAL)?,
            }
        }
        Ok(None)
    }

    fn measure(&mut self, start: u64) -> Result<()> {
        let window = self.shared.window(start);
        let context = &mut self.connections.context;
        context.recorder.window = window.clone();
        let schedules = self.shared.plan.groups.iter().map(|group| {
            let sharers = (self.shared.threads as u64).min(group.connections.into());
            let rate = group.rate.filter(|_| (self.thread as u64) < sharers)?;
            Some(Schedule::new(start, rate, self.thread as u64, sharers))
        });
        context.schedules = schedules.collect();
        self.connections.start();
        self.generate(window.start)?;
        let cpu_before = thread_cpu();
        self.generate(window.end)?;
        let Context {
            recorder,
            schedules,
            now,
            ..
        } = &mut self.connections.context;
        recorder.total_cpu = thread_cpu() - cpu_before;
        recorder.busiest_cpu = recorder.total_cpu;
        recorder.window.end = (*now).clamp(window.start, window.end);
        let blocked = schedules[0]
            .as_ref()
            .filter(|schedule| schedule.idle.is_empty());
        recorder.unsent = blocked.map_or(0, |schedule| schedule.backlog(recorder.window.end));
        Ok(())
    }

    fn generate(&mut self, end: u64) -> Result<()> {
        while self.now() < end && !self.shared.is_stopped() {
            let groups = 0..self.shared.plan.groups.len();
            let wake = groups
                .filter_map(|group| self.connections.dispatch(group))
                .fold(end, u64::min);
            self.turn(wake)?;
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        let deadline = self.now() + DRAIN_TIME;
        while self.connections.await_replies() && self.now() < deadline {
            self.turn(deadline)?;
        }
        Ok(())
    }

    /// Sends, sleeps until there is input or the time is `wake`, and serves the input.
    fn turn(&mut self, wake: u64) -> Result<()> {
        if self.now() >= self.maintenance_due {
            self.maintenance_due = self.now() + MAINTENANCE_INTERVAL;
            self.connections.maintain();
            let progress = std::mem::take(&mut self.connections.context.recorder.progress);
            self.shared.progress.fetch_add(progress, Relaxed);
        }
        self.connections.send();
        self.set_timer(wake.min(self.maintenance_due))?;
        match self.poll.poll(&mut self.events, None) {
            Err(error) if error.kind() != std::io::ErrorKind::Interrupted => {
                return Err(error.into());
            }
            _ => {}
        }
        for event in &self.events {
            match event.token() {
                TIMER => self.timer_due = 0,
                _ => self.connections.serve(event),
            }
        }
        self.connections.context.now = self.shared.now();
        Ok(())
    }

    fn set_timer(&mut self, due: u64) -> Result<()> {
        if due != self.timer_due {
            self.timer_due = due;
            // A delay of zero would switch the timer off.
            let delay = Duration::from_nanos(due.saturating_sub(self.shared.now()).max(1));
            let setting = Itimerspec {
                it_interval: Timespec::default(),
                it_value: delay.try_into()?,
            };
            rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)?;
        }
        Ok(())
    }
}

fn thread_cpu() -> u64 {
    let time = rustix::time::clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}
