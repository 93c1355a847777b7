//! The clients of a window: they read and write a few registers, and move when a server fails.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use zabra_client::{ANY_VERSION, Client, Error, Options, Session};
use zabra_jute::{Create, CreateMode, ErrorCode, Outcome as StepOutcome, Reply, Step};

use super::history::{Action, Call, Contents, Outcome};

const REGISTERS: usize = 3;
/// Longer than a fast failover, so that writes which a server resubmits are seen through.
const REPLY_TIMEOUT: Duration = Duration::from_millis(1500);

/// One window's nodes and clock.
pub(super) struct Window {
    pub(super) root: String,
    origin: Instant,
    last_value: AtomicU64,
    pub(super) over: AtomicBool,
}

impl Window {
    pub(super) fn create(client: &mut Client, number: u32) -> Result<Self> {
        let root = format!("/window-{number}");
        let window = Self {
            root,
            origin: Instant::now(),
            last_value: 0.into(),
            over: false.into(),
        };
        let nodes = [window.root.clone(), window.receipts_path()].into_iter();
        for path in nodes.chain((0..REGISTERS).map(|register| window.register_path(register))) {
            client.create(&path, &0u64.to_be_bytes(), CreateMode::Persistent)?;
        }
        Ok(window)
    }

    fn register_path(&self, register: usize) -> String {
        format!("{}/register-{register}", self.root)
    }

    fn receipts_path(&self) -> String {
        format!("{}/receipts", self.root)
    }

    fn now(&self) -> i64 {
        self.origin.elapsed().as_nanos() as i64
    }

    /// Synced reads of every register.
    pub(super) fn read_all(&self, client: &mut Client, server: usize) -> Result<Vec<Call>> {
        let read = |register| {
            self.read(client, server, register, true)?
                .context("a final read got no answer")
        };
        (0..REGISTERS).map(read).collect()
    }

    /// The value of every write that the client's server holds.
    pub(super) fn receipts(&self, client: &mut Client) -> Result<Vec<u64>> {
        client.sync()?;
        let value = |name: &String| name.split_once('-')?.0.parse().ok();
        let names = client.get_children(&self.receipts_path(), false)?;
        names
            .iter()
            .map(|name| value(name).with_context(|| format!("nobody created {name}")))
            .collect()
    }

    /// `None` if no answer came.
    fn read(
        &self,
        client: &mut Client,
        server: usize,
        register: usize,
        synced: bool,
    ) -> Result<Option<Call>> {
        let started_ns = self.now();
        let sync = if synced { client.sync() } else { Ok(()) };
        let Some((data, stat)) =
            answer(sync.and_then(|()| client.get_data(&self.register_path(register), false)))?
        else {
            return Ok(None);
        };
        let value = u64::from_be_bytes(
            data[..]
                .try_into()
                .context("a register holds a value that nobody wrote")?,
        );
        let action = Action::Read {
            synced,
            contents: Contents {
                version: stat.version,
                value,
            },
        };
        Ok(Some(self.call(
            client,
            (server, register),
            action,
            stat.mzxid,
            started_ns,
        )))
    }

    fn write(
        &self,
        client: &mut Client,
        server: usize,
        register: usize,
        if_version: Option<i32>,
    ) -> Result<Call> {
        let value = self.last_value.fetch_add(1, Relaxed) + 1;
        let (path, data) = (self.register_path(register), value.to_be_bytes());
        let receipt = format!("{}/{value}-", self.receipts_path());
        let steps = [
            Step::SetData {
                path: Some(path.as_bytes()),
                data: Some(&data),
                version: if_version.unwrap_or(ANY_VERSION),
            },
            Step::Create(Create::new(
                receipt.as_bytes(),
                b"",
                CreateMode::PersistentSequential,
            )),
        ];
        let started_ns = self.now();
        let (outcome, mzxid) = match client.multi(&steps) {
            Err(Error::Server(ErrorCode::BadVersion)) => (Outcome::BadVersion, 0),
            response => match answer(response)?
                .as_ref()
                .map(|response| response.reply())
                .transpose()?
            {
                None => (Outcome::Unknown, 0),
                Some(Reply::Multi(results))
                    if let Some(StepOutcome::SetData(stat)) = results.iter().next() =>
                {
                    (Outcome::Applied(stat.version), stat.mzxid)
                }
                Some(reply) => bail!("a write was answered with {reply:?}"),
            },
        };
        Ok(self.call(
            client,
            (server, register),
            Action::Write {
                value,
                if_version,
                outcome,
            },
            mzxid,
            started_ns,
        ))
    }

    fn call(
        &self,
        client: &Client,
        (server, register): (usize, usize),
        action: Action,
        mzxid: i64,
        started_ns: i64,
    ) -> Call {
        Call {
            session: client.session().id,
            server,
            register,
            action,
            mzxid,
            started_ns,
            ended_ns: self.now(),
        }
    }
}

/// `None` for the failures that a fault explains.
fn answer<T>(result: zabra_client::Result<T>) -> Result<Option<T>> {
    use ErrorCode::{ConnectionLoss, SessionExpired, SessionMoved};
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Error::ConnectionLost | Error::TimedOut | Error::Io(_)) => Ok(None),
        Err(Error::Server(ConnectionLoss | SessionExpired | SessionMoved)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Runs client `number` until the window is over. All clients act on the same ticks, so that
/// their calls overlap even at a low rate.
pub(super) fn act(
    window: &Window,
    servers: &[SocketAddr],
    number: usize,
    tick: Duration,
    seed: u64,
) -> Result<Vec<Call>> {
    let options = Options {
        connect_timeout: Duration::ZERO,
        reply_timeout: REPLY_TIMEOUT,
        ..Options::default()
    };
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut calls, mut versions) = (Vec::new(), [0; REGISTERS]);
    let (mut session, mut server) = (Session::default(), number % servers.len());
    let wait_for_tick = || {
        std::thread::sleep(
            tick - Duration::from_nanos(window.now() as u64 % tick.as_nanos() as u64),
        );
        !window.over.load(Relaxed)
    };
    while wait_for_tick() {
        match Client::resume(&servers[server].to_string(), &session, &options) {
            Ok(mut client) => {
                let mut answered = true;
                while answered && wait_for_tick() {
                    let register = random.usize(..REGISTERS);
                    let call = match random.u8(..4) {
                        0 => Some(window.write(&mut client, server + 1, register, None)?),
                        1 => Some(window.write(
                            &mut client,
                            server + 1,
                            register,
                            Some(versions[register]),
                        )?),
                        kind => window.read(&mut client, server + 1, register, kind == 2)?,
                    };
                    answered = call.is_some_and(|call| {
                        !matches!(
                            call.action,
                            Action::Write {
                                outcome: Outcome::Unknown,
                                ..
                            }
                        )
                    });
                    versions[register] = call
                        .and_then(|call| call.observed())
                        .map_or(versions[register], |it| it.version);
                    calls.extend(call);
                }
                session = client.session().clone();
            }
            Err(Error::SessionExpired) => session = Session::default(),
            Err(_) => {}
        }
        server = random.usize(..servers.len());
    }
    Ok(calls)
}
