//! Clients that write steadily through a disturbance, and note what they suffer.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use zabra_client::{ANY_VERSION, Client, Error, Options};
use zabra_harness::PATIENCE;

use super::scenarios::{Metrics, millis};
use crate::interrupt;

/// What the clients write.
pub(super) const VALUE: &[u8] = b"probe";
const WRITE_INTERVAL: Duration = Duration::from_millis(1);
/// How long the writes run undisturbed before and after.
const CALM: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Default)]
pub(super) struct Suffering {
    /// The longest that any client went between two acknowledged writes.
    pub(super) pause: Duration,
    pub(super) disconnects: u32,
    pub(super) failed_writes: u32,
}

impl Suffering {
    pub(super) fn metrics(self) -> Metrics {
        vec![
            ("write_pause_ms", millis(self.pause)),
            ("disconnects", self.disconnects.into()),
            ("failed_writes", self.failed_writes.into()),
        ]
    }
}

/// Writes to `path` through each of the servers, until a write sent after `disturb` succeeds.
pub(super) fn during<T>(
    servers: &[SocketAddr],
    path: &str,
    disturb: impl FnOnce() -> Result<T>,
) -> Result<(T, Suffering)> {
    let clients: Vec<Client> = servers
        .iter()
        .map(|it| Client::connect(&it.to_string()))
        .collect::<Result<_, _>>()?;
    let disturbed = &OnceLock::new();
    std::thread::scope(|scope| {
        let spawn = |(client, server)| scope.spawn(move || write(client, server, path, disturbed));
        let writers: Vec<_> = clients.into_iter().zip(servers).map(spawn).collect();
        std::thread::sleep(CALM);
        let outcome = disturb();
        disturbed.get_or_init(Instant::now);
        let mut total = Suffering::default();
        for writer in writers {
            let suffering = writer.join().expect("a writer panicked")?;
            total.pause = total.pause.max(suffering.pause);
            total.disconnects += suffering.disconnects;
            total.failed_writes += suffering.failed_writes;
        }
        Ok((outcome?, total))
    })
}

fn write(
    mut client: Client,
    server: &SocketAddr,
    path: &str,
    disturbed: &OnceLock<Instant>,
) -> Result<Suffering> {
    let mut suffering = Suffering::default();
    // The first write on a cold server is slow, and is no part of the pause.
    client.set_data(path, VALUE, ANY_VERSION)?;
    let (mut acknowledged, mut recovered) = (Instant::now(), None::<Instant>);
    while recovered.is_none_or(|recovered| recovered.elapsed() < CALM) {
        interrupt::sleep(WRITE_INTERVAL)?;
        ensure!(
            acknowledged.elapsed() < PATIENCE,
            "{server} took no write for {PATIENCE:?}"
        );
        let follows_disturbance = disturbed.get().is_some();
        match client.set_data(path, VALUE, ANY_VERSION) {
            Ok(_) => {
                let previous = std::mem::replace(&mut acknowledged, Instant::now());
                suffering.pause = suffering.pause.max(acknowledged - previous);
                recovered = recovered.or(follows_disturbance.then_some(acknowledged));
            }
            Err(Error::Server(_)) => suffering.failed_writes += 1,
            Err(_) => {
                suffering.failed_writes += 1;
                suffering.disconnects += 1;
                let options = Options {
                    connect_timeout: PATIENCE,
                    ..Options::default()
                };
                client = Client::resume(&server.to_string(), client.session(), &options)?;
            }
        }
    }
    client.close()?;
    Ok(suffering)
}
