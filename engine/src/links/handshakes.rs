//! Connections that are with the guard. Each has a thread, since a guard may wait for a KDC.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use zabra_net::{Cipher, Guard, TimedSocket};
use zabra_reactor::{Receiver, Sender, Waker, channel};
use zabra_zab::{LinkId, ServerId};

use super::names;

/// Beyond this many accepted connections, the oldest is cut off, so idlers cannot keep peers out.
const MAX_ACCEPTED: usize = 64;
/// The most threads for either direction, counting those that have been given up on.
const MAX_THREADS: usize = 2 * MAX_ACCEPTED;
/// A handshake makes several round trips, so it gets this many times a plain connection's limit.
const PATIENCE: u32 = 4;

type Passed = (TcpStream, Option<Box<dyn Cipher>>);

struct Attempt {
    number: u64,
    remote: String,
    dialled: Option<(LinkId, ServerId)>,
    /// An accepted connection, for cutting it off.
    socket: Option<TcpStream>,
    /// Absent once the attempt has been given up on.
    deadline: Option<Duration>,
}

/// How an attempt ended.
pub(super) struct Ending {
    pub(super) remote: String,
    pub(super) dialled: Option<(LinkId, ServerId)>,
    /// `None` if nobody answered, which needs no report.
    pub(super) verdict: Option<io::Result<Passed>>,
}

type Answer = (u64, Option<io::Result<Passed>>);

pub(super) struct Handshakes {
    guard: Arc<dyn Guard>,
    connect_limit: Duration,
    attempts: Vec<Attempt>,
    started: u64,
    answers: (Sender<Answer>, Receiver<Answer>),
}

impl Handshakes {
    pub(super) fn new(guard: Arc<dyn Guard>, connect_limit: Duration, waker: &Waker) -> Handshakes {
        Handshakes {
            guard,
            connect_limit,
            attempts: Vec::new(),
            started: 0,
            answers: channel(2 * MAX_THREADS, waker),
        }
    }

    pub(super) fn accept(&mut self, now: Duration, stream: TcpStream) {
        let mut accepted = self
            .attempts
            .iter_mut()
            .filter(|attempt| attempt.socket.is_some());
        if let Some(oldest) = accepted.next()
            && accepted.count() + 1 >= MAX_ACCEPTED
        {
            oldest.give_up();
        }
        // These fail only if the peer has gone or descriptors have run out.
        if let (Ok(address), Ok(socket)) = (stream.peer_addr(), stream.try_clone()) {
            let attempt = self.attempt(now, address.to_string(), None, Some(socket));
            self.spawn(attempt, |guard, deadline| {
                Some(pass(stream, deadline, |socket| guard.accept(socket)))
            });
        }
    }

    /// Returns whether an ending will follow.
    pub(super) fn dial(
        &mut self,
        now: Duration,
        (link, peer): (LinkId, ServerId),
        addresses: Vec<String>,
    ) -> bool {
        let (attempt, limit) = (
            self.attempt(now, format!("server {peer}"), Some((link, peer)), None),
            self.connect_limit,
        );
        self.spawn(attempt, move |guard, deadline| {
            let (stream, host) = addresses
                .iter()
                .find_map(|address| connect(address, limit))?;
            Some(pass(stream, deadline, |socket| guard.connect(socket, host)))
        })
    }

    fn attempt(
        &mut self,
        now: Duration,
        remote: String,
        dialled: Option<(LinkId, ServerId)>,
        socket: Option<TcpStream>,
    ) -> Attempt {
        self.started += 1;
        Attempt {
            number: self.started,
            remote,
            dialled,
            socket,
            deadline: Some(now + PATIENCE * self.connect_limit),
        }
    }

    fn spawn(
        &mut self,
        attempt: Attempt,
        work: impl FnOnce(&dyn Guard, Instant) -> Option<io::Result<Passed>> + Send + 'static,
    ) -> bool {
        let (guard, answers, number) = (
            Arc::clone(&self.guard),
            self.answers.0.clone(),
            attempt.number,
        );
        let deadline = Instant::now() + PATIENCE * self.connect_limit;
        let run = move || {
            assert!(
                answers.try_send((number, work(&*guard, deadline))).is_ok(),
                "each thread has a place"
            )
        };
        let alike = self
            .attempts
            .iter()
            .filter(|other| other.dialled.is_some() == attempt.dialled.is_some());
        let is_started =
            alike.count() < MAX_THREADS && zabra_tuning::spawn_background("handshake", run).is_ok();
        self.attempts.extend(is_started.then_some(attempt));
        is_started
    }

    pub(super) fn cancel(&mut self, link: LinkId) {
        let is_for_link =
            |attempt: &&mut Attempt| attempt.dialled.is_some_and(|(dialled, _)| dialled == link);
        self.attempts
            .iter_mut()
            .filter(is_for_link)
            .for_each(Attempt::give_up);
    }

    /// The attempts that have ended or are overdue.
    pub(super) fn take_endings(&mut self, now: Duration) -> Vec<Ending> {
        let mut endings = Vec::new();
        for (number, verdict) in self.answers.1.drain() {
            let ended = self
                .attempts
                .extract_if(.., |attempt| attempt.number == number)
                .next();
            let wanted = ended.filter(|attempt| attempt.deadline.is_some());
            endings.extend(wanted.map(
                |Attempt {
                     remote, dialled, ..
                 }| Ending {
                    remote,
                    dialled,
                    verdict,
                },
            ));
        }
        for attempt in self
            .attempts
            .iter_mut()
            .filter(|attempt| attempt.deadline.is_some_and(|deadline| now >= deadline))
        {
            attempt.give_up();
            let verdict = Some(Err(io::ErrorKind::TimedOut.into()));
            endings.push(Ending {
                remote: attempt.remote.clone(),
                dialled: attempt.dialled,
                verdict,
            });
        }
        endings
    }

    pub(super) fn deadline(&self) -> Option<Duration> {
        self.attempts
            .iter()
            .filter_map(|attempt| attempt.deadline)
            .min()
    }
}

impl Attempt {
    fn give_up(&mut self) {
        self.deadline = None;
        // This wakes its thread, and fails only if the connection has ended anyway.
        let _ = self
            .socket
            .take()
            .map(|socket| socket.shutdown(Shutdown::Both));
    }
}

/// A connection to `host:port`, and the host.
fn connect(address: &str, limit: Duration) -> Option<(TcpStream, &str)> {
    let reach = |found: &SocketAddr| TcpStream::connect_timeout(found, limit).ok();
    let known = names::remembered(address);
    let stream = match known.iter().find_map(reach) {
        Some(stream) => {
            names::refresh(address);
            stream
        }
        None => names::resolve(address)
            .iter()
            .filter(|found| !known.contains(found))
            .find_map(reach)?,
    };
    Some((stream, address.rsplit_once(':')?.0.trim_matches(['[', ']'])))
}

fn pass(
    stream: TcpStream,
    deadline: Instant,
    check: impl FnOnce(&mut TimedSocket) -> zabra_net::Verdict,
) -> io::Result<Passed> {
    let mut socket = TimedSocket::new(stream, deadline)?;
    let cipher = check(&mut socket)?;
    Ok((socket.into_stream(), cipher))
}
