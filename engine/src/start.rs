//! Putting a server together: recovery, the stages, and the queues between them.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread::JoinHandle;

use zabra_net::{Channel, Guard};
use zabra_reactor::{Outlet, channel};
use zabra_tuning::Stage as Place;
use zabra_wal::Store;
use zabra_zab::{Election, Input, Job, Node, Recovery, Settings, StateMachine};

use crate::background::Worker;
use crate::handle::Shared;
use crate::links::Links;
use crate::stages::broadcast::{Broadcast, Delivery};
use crate::stages::election::ElectionStage;
use crate::stages::learners::Learners;
use crate::stages::log::{Log, LogState};
use crate::{Error, Handle, Hook, Loops, now};

/// The places in each queue between stages. A batch takes one.
const QUEUE_CAPACITY: usize = 256;
/// A vote takes far less, even with hundreds of members.
const MAX_ELECTION_FRAME_BYTES: usize = 64 << 10;
/// What a frame may take besides its largest entry and a full batch.
const FRAME_MARGIN_BYTES: usize = 64 << 20;

/// What an engine is made of.
pub struct Parts<M> {
    /// The protocol's settings.
    pub settings: Settings,
    /// The state machine, empty.
    pub machine: M,
    /// Where its history is kept.
    pub store: Store,
    /// The quorum port, on each of its addresses. A standalone server needs none.
    pub quorum_listeners: Vec<TcpListener>,
    /// The election port, likewise.
    pub election_listeners: Vec<TcpListener>,
    /// Secures the connections on both ports. Without one, whoever reaches them is trusted.
    pub guard: Option<Arc<dyn Guard>>,
    /// The largest request, entry or snapshot chunk that the state machine can make.
    pub max_entry_bytes: usize,
}

/// A running server.
pub struct Engine<M: StateMachine> {
    handle: Handle<M>,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

impl<M: StateMachine> Engine<M> {
    /// A way to reach it from any thread.
    pub fn handle(&self) -> Handle<M> {
        self.handle.clone()
    }

    /// Waits until it has stopped, on request or for a failure.
    pub fn wait(self) -> Result<(), Error> {
        let join = |thread: JoinHandle<_>| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        let outcomes: Vec<_> = self.threads.into_iter().map(join).collect();
        outcomes
            .into_iter()
            .collect::<io::Result<()>>()
            .map_err(Error::from_stage)
    }
}

/// Recovers the stored state, adds the engine's stages to `loops`, and runs them.
pub fn start<M>(
    parts: Parts<M>,
    hook: impl Hook<M> + 'static,
    mut loops: Loops,
) -> Result<Engine<M>, Error>
where
    M: StateMachine + 'static,
    Node<M>: Send,
{
    let Parts {
        settings,
        machine,
        store,
        quorum_listeners,
        election_listeners,
        guard,
        max_entry_bytes,
    } = parts;
    let seed = || getrandom::u64().map_err(io::Error::from);
    let mut recovery = Recovery::new(settings.clone(), machine, seed()?, now());
    let (writer, recovered) = store.recover(&mut recovery)?;
    let node = Node::new(recovery, recovered)?;

    let shared = Arc::new(Shared {
        wakers: loops.wakers(),
        ..Shared::default()
    });
    let [election_waker, learners_waker, log_waker, broadcast_waker] = [
        Place::Election,
        Place::Learners,
        Place::Log,
        Place::Broadcast,
    ]
    .map(|place| loops.waker(place).clone());
    let (to_broadcast, deliveries) = channel(QUEUE_CAPACITY, &broadcast_waker);
    let (to_learners, commands) = channel(QUEUE_CAPACITY, &learners_waker);
    let (to_log, operations) = channel(QUEUE_CAPACITY, &log_waker);
    let handle = Handle {
        shared: shared.clone(),
        broadcast: to_broadcast.clone(),
        log: to_log.clone(),
        learners: to_learners.clone(),
    };

    let (to_election, stances) = channel(QUEUE_CAPACITY, &election_waker);
    let election = ElectionStage {
        election: Election::new(&settings, seed()?),
        links: Links::new(
            Channel::Election,
            &settings,
            election_listeners,
            guard.clone(),
            MAX_ELECTION_FRAME_BYTES,
            &election_waker,
        ),
        stances,
        broadcast: Outlet::new(to_broadcast.clone(), &election_waker),
    };
    loops.add(Place::Election, election);

    let max_frame_bytes = max_entry_bytes + settings.batch_bytes + FRAME_MARGIN_BYTES;
    let learners = Learners {
        links: Links::new(
            Channel::Quorum,
            &settings,
            quorum_listeners,
            guard,
            max_frame_bytes,
            &learners_waker,
        ),
        commands,
        broadcast: Outlet::new(to_broadcast.clone(), &learners_waker),
    };
    loops.add(Place::Learners, learners);

    let (to_log_outcomes, outcomes) = channel(QUEUE_CAPACITY, &log_waker);
    let log_worker = |name| {
        let outcomes = to_log_outcomes.clone();
        Worker::spawn(name, move |job: zabra_wal::Job| {
            outcomes.send_blocking(job.run())
        })
    };
    let log = Log {
        writer,
        shared: shared.clone(),
        operations,
        outcomes,
        broadcast: Outlet::new(to_broadcast, &log_waker),
        blocking: log_worker("log-files")?,
        preparing: log_worker("log-segments")?,
        state: LogState::default(),
    };
    loops.add(Place::Log, log);

    let job_worker = |name| {
        let (handle, store) = (handle.clone(), store.clone());
        Worker::spawn(name, move |job: Job<M>| {
            handle.deliver(Delivery::Input(Input::Job(job.run(&store))))
        })
    };
    let broadcast = Broadcast {
        node,
        hook,
        shared: shared.clone(),
        deliveries,
        learners: Outlet::new(to_learners, &broadcast_waker),
        election: Outlet::new(to_election, &broadcast_waker),
        log: Outlet::new(to_log, &broadcast_waker),
        urgent_jobs: job_worker("catch-up")?,
        long_jobs: job_worker("snapshots")?,
        leave_by: None,
        polled_in: 0,
    };
    loops.add(Place::Broadcast, broadcast);

    let threads = loops.spawn(&shared).inspect_err(|_| shared.halt())?;
    Ok(Engine { handle, threads })
}
