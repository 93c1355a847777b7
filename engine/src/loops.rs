//! The threads of a server, each a completion loop that runs some stages.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use zabra_reactor::{Backend, Event, Options, Owner, Reactor, Waker};
use zabra_tuning::{IoChoice, Layout, Profile, ThreadPlan, Tuning};
use zabra_zab::Now;

use crate::handle::Shared;

/// Stages on one thread hand over this often at most before the kernel gets a turn.
const MAX_PASSES: usize = 8;
/// How long a stopping loop goes on sending.
const LINGER: Duration = Duration::from_millis(20);

/// The time, as stages are given it.
pub fn now() -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now {
        monotonic: zabra_reactor::now(),
        wall_ms: wall.as_millis() as i64,
    }
}

/// A part of a server. It shares no mutable state with others, so it can run on any loop.
pub trait Stage: Send {
    /// Called once, on the loop's thread. The stage's events carry `owner`.
    fn start(&mut self, reactor: &mut Reactor, owner: Owner) -> io::Result<()>;

    /// Takes one of the stage's events.
    fn handle(&mut self, reactor: &mut Reactor, now: Now, event: Event<'_>);

    /// Reads the stage's queues and does its work. Returns when it must next be called, on the
    /// monotonic clock. An error stops the server.
    fn poll(&mut self, reactor: &mut Reactor, now: Now) -> io::Result<Option<Duration>>;
}

struct Loop {
    plan: ThreadPlan,
    waker: Waker,
    stages: Vec<Box<dyn Stage>>,
}

/// A server's loops, before they run.
pub struct Loops {
    layout: Layout,
    options: Options,
    loops: Vec<Loop>,
}

impl Loops {
    /// Empty loops, one for each thread of `layout`.
    pub fn new(layout: Layout, tuning: &Tuning) -> io::Result<Loops> {
        let new_loop = |plan: &ThreadPlan| {
            Ok(Loop {
                plan: plan.clone(),
                waker: Waker::new()?,
                stages: Vec::new(),
            })
        };
        let backend = match tuning.io {
            IoChoice::Auto => None,
            IoChoice::IoUring => Some(Backend::Uring),
            IoChoice::Epoll => Some(Backend::Epoll),
        };
        Ok(Loops {
            loops: layout
                .threads
                .iter()
                .map(new_loop)
                .collect::<io::Result<_>>()?,
            options: Options {
                backend,
                busy_poll: tuning.profile == Profile::BusyPoll,
                poller_cpu: None,
            },
            layout,
        })
    }

    /// Wakes the loop of the stage at `place`; its channels are made with this.
    pub fn waker(&self, place: zabra_tuning::Stage) -> &Waker {
        &self.loops[self.index(place)].waker
    }

    /// Runs `stage` where the layout puts `place`.
    pub fn add(&mut self, place: zabra_tuning::Stage, stage: impl Stage + 'static) {
        let index = self.index(place);
        self.loops[index].stages.push(Box::new(stage));
    }

    fn index(&self, place: zabra_tuning::Stage) -> usize {
        self.layout
            .thread_of(place)
            .expect("the layout has that stage")
    }

    pub(crate) fn wakers(&self) -> Vec<Waker> {
        self.loops.iter().map(|it| it.waker.clone()).collect()
    }

    /// Starts the threads. The first to end stops the others.
    pub(crate) fn spawn(self, shared: &Arc<Shared>) -> io::Result<Vec<JoinHandle<io::Result<()>>>> {
        let spawn = |(index, mut it): (usize, Loop)| {
            let (stopper, options) = (Stopper(shared.clone()), self.options);
            let thread = thread::Builder::new().name(it.plan.name());
            thread.spawn(move || {
                let outcome = it.run(options, index == 0, &stopper.0);
                // Before the stages are dropped, since their workers wait to be told.
                drop(stopper);
                outcome
            })
        };
        self.loops.into_iter().enumerate().map(spawn).collect()
    }
}

/// Stops every loop when dropped, by a panic too.
struct Stopper(Arc<Shared>);

impl Drop for Stopper {
    fn drop(&mut self) {
        self.0.halt();
    }
}

impl Loop {
    fn run(&mut self, options: Options, is_first: bool, shared: &Shared) -> io::Result<()> {
        let poller_cpu = self.plan.poller;
        let mut reactor = Reactor::new(
            Options {
                poller_cpu,
                ..options
            },
            &self.waker,
        )?;
        if let Some(core) = self.plan.core {
            zabra_tuning::pin_current_thread(core)?;
        }
        match reactor.fallback_reason() {
            Some(reason) if is_first => {
                tracing::warn!("io_uring is not available ({reason}); using epoll")
            }
            _ => {}
        }
        shared.backend.get_or_init(|| reactor.backend());
        for (stage, owner) in self.stages.iter_mut().zip(0..) {
            stage.start(&mut reactor, Owner(owner))?;
        }
        let mut counted_calls = 0;
        loop {
            let deadline = self.poll_until_quiet(&mut reactor)?;
            // Checked after the polls, which clear the notification that came with a halt.
            let stop_at = shared.left_at.get().map(|at| *at + LINGER);
            if shared.is_halted() || stop_at.is_some_and(|at| zabra_reactor::now() >= at) {
                return Ok(());
            }
            self.wait_and_dispatch(&mut reactor, deadline.into_iter().chain(stop_at).min())?;
            count_calls(&reactor, &mut counted_calls, &shared.system_calls);
        }
    }

    fn wait_and_dispatch(
        &mut self,
        reactor: &mut Reactor,
        deadline: Option<Duration>,
    ) -> io::Result<()> {
        reactor.wait(deadline.map(|deadline| deadline.saturating_sub(zabra_reactor::now())))?;
        let now = now();
        reactor.dispatch(|reactor, owner, event| {
            self.stages[usize::from(owner.0)].handle(reactor, now, event)
        });
        Ok(())
    }

    /// Lets the stages hand over to each other, so that a lone request waits for no further turn.
    fn poll_until_quiet(&mut self, reactor: &mut Reactor) -> io::Result<Option<Duration>> {
        reactor.take_notification();
        for _ in 0..MAX_PASSES {
            let (now, mut deadline) = (now(), None);
            for stage in &mut self.stages {
                deadline = stage.poll(reactor, now)?.into_iter().chain(deadline).min();
            }
            if !reactor.take_notification() {
                return Ok(deadline);
            }
        }
        Ok(Some(Duration::ZERO))
    }
}

/// Loops share the total, so each adds to it only now and then.
fn count_calls(reactor: &Reactor, counted: &mut u64, total: &AtomicU64) {
    let uncounted = reactor.system_calls() - *counted;
    if uncounted >= 16 {
        total.fetch_add(uncounted, Ordering::Relaxed);
        *counted += uncounted;
    }
}
