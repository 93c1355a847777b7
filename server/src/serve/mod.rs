//! One server: its storage, its ports, and the stages on their loops.

mod bridge;
mod error;
mod handle;
mod membership;
mod ports;
pub(crate) mod settings;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, process};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use zabra_config::Config;
use zabra_engine::{Loops, Parts};
use zabra_reactor::{Outlet, Sender, channel};
use zabra_service::{Inbound, Service};
use zabra_tuning::{Host, Layout, Stage as Place};

use crate::data;
use crate::monitor::Monitor;
use crate::security::{AuditFile, PeerGuard, watch_stores};
use crate::shard::{Acceptor, Command, Gate, Guards, Shard, ShardParts, WordDesk, WordQueue};
use bridge::Bridge;
pub(crate) use error::Error;
pub(crate) use handle::Handle;
use membership::MembershipWatch;
use ports::Ports;

/// The batches of news that may wait for the service, per shard.
const NEWS_PER_SHARD: usize = 4;
/// The commands that may wait for one shard.
const COMMANDS_PER_SHARD: usize = 256;
/// The most that the unfinished requests of all clients may hold.
const PARTIAL_FRAME_BYTES: usize = 512 << 20;
/// An entry holds a request, its expanded ACLs and its share of the batch's tables.
const ENTRY_BYTES_PER_REQUEST_BYTE: usize = 8;

/// Runs a server until it is told to stop, or fails.
pub(crate) fn run(config: Config) -> Result<(), Error> {
    let config = Arc::new(config);
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let host = Host::detect();
    let layout = Layout::plan(&host, &config.tuning)?;
    let shard_count = u16::try_from(layout.shards()).expect("a layout has few shards");
    let store = data::open_store(&config).map_err(zabra_engine::Error::from)?;
    let ports = Ports::bind(&config)?;
    // ZooKeeper takes no lock, but while it runs it holds the ports.
    let originals = data::import::take_over(&config, &store).map_err(Error::Import)?;

    let mut loops = Loops::new(layout, &config.tuning)?;
    let gate = Gate::new(
        config.clients.max_connections_per_address,
        config.clients.max_connections,
    );
    let (desk, words) = WordDesk::new();
    let (mut bridge, shards, news) =
        add_shards(&mut loops, &config, shard_count, &words, |shards| {
            Acceptor::new(ports.clients, Arc::clone(&gate), shards)
        })?;
    bridge.originals = originals;
    let open_audit =
        |path: PathBuf| AuditFile::open(path.clone()).map_err(|error| Error::Audit(path, error));
    bridge.audit = config
        .security
        .audit_file
        .clone()
        .map(open_audit)
        .transpose()?;
    let guard = PeerGuard::new(&config.security).map(Arc::new);
    watch_stores(&config.security)?;
    let restart = Arc::new(AtomicBool::new(false));
    if config.engine.reconfig_enabled && !config.standalone {
        bridge.membership = Some(MembershipWatch::start(
            Arc::clone(&config),
            Arc::clone(&restart),
        )?);
    }
    let hash_seed = getrandom::u64().map_err(io::Error::from)?;
    let entropy = |bytes: &mut [u8]| {
        getrandom::fill(bytes).expect("the kernel has given random bytes before")
    };
    let parts = Parts {
        settings: config.engine.clone(),
        machine: Service::new(
            settings::service_settings(&config, &host, shard_count, hash_seed),
            Box::new(entropy),
        ),
        store: store.clone(),
        quorum_listeners: ports.quorum,
        election_listeners: ports.election,
        guard: guard.clone().map(|guard| guard as _),
        max_entry_bytes: config.clients.max_request_bytes * ENTRY_BYTES_PER_REQUEST_BYTE,
    };
    let engine = zabra_engine::start(parts, bridge, loops)?;

    let handle = Handle {
        engine: engine.handle(),
        store,
        news,
        gate,
        shards: shards.clone(),
    };
    if let Some(guard) = guard {
        guard.engine.get_or_init(|| handle.clone());
    }
    let monitor = match Monitor::start(Arc::clone(&config), handle.clone()) {
        Ok(monitor) => monitor,
        Err(error) => {
            handle.stop();
            engine.wait()?;
            return Err(Error::Admin(error));
        }
    };
    desk.open(&monitor, &shards)?;
    if let Some(address) = &config.clients.address {
        tracing::info!(
            "server {} listens for clients on {address}",
            config.engine.id
        );
    }
    if let Some(address) = &config.security.secure_address {
        tracing::info!(
            "server {} listens for TLS clients on {address}",
            config.engine.id
        );
    }
    // Waiting for a quorum would hang the start of the first server.
    if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        tracing::warn!("cannot tell systemd that the server has started: {error}");
    }
    zabra_tuning::spawn_background("signals", move || {
        signals.forever().next();
        tracing::info!("stopping on request");
        handle.stop();
    })?;
    engine.wait()?;
    if restart.load(Ordering::Acquire) {
        // The process keeps its id, so whatever supervises it sees no exit.
        return Err(process::Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .exec()
            .into());
    }
    Ok(())
}

/// Puts the client shards on their loops. The first gets the acceptor. Also returns the queues
/// to them, and the one from them.
fn add_shards(
    loops: &mut Loops,
    config: &Config,
    count: u16,
    words: &WordQueue,
    acceptor: impl FnOnce(Vec<Sender<Command>>) -> Acceptor,
) -> io::Result<(Bridge, Vec<Sender<Command>>, Sender<Inbound>)> {
    let broadcast = loops.waker(Place::Broadcast).clone();
    let places = (0..count).map(|number| Place::Shard(number.into()));
    let (senders, receivers): (Vec<_>, Vec<_>) = places
        .clone()
        .map(|place| channel(COMMANDS_PER_SHARD, loops.waker(place)))
        .unzip();
    let (to_service, news) = channel(NEWS_PER_SHARD * usize::from(count), &broadcast);
    let mut acceptor = Some(acceptor(senders.clone()));
    let guards = Guards::start(&config.security, &senders)?;
    for ((number, place), commands) in (0..).zip(places).zip(receivers) {
        let parts = ShardParts {
            number,
            acceptor: acceptor.take(),
            commands,
            service: Outlet::new(to_service.clone(), loops.waker(place)),
            words: words.clone(),
            guards: Arc::clone(&guards),
            max_frame_bytes: config.clients.max_request_bytes,
            max_partial_bytes: (PARTIAL_FRAME_BYTES / usize::from(count))
                .max(2 * config.clients.max_request_bytes),
        };
        loops.add(place, Shard::new(parts));
    }
    Ok((Bridge::new(news, &senders, broadcast), senders, to_service))
}
