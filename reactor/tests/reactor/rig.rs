//! A reactor that records its events.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use zabra_reactor::{Event, Options, Owner, Reactor, Socket, Waker, Written, bind};

pub(crate) const OWNER: Owner = Owner(7);
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    Connected,
    Ended,
    Drained,
    Failed(ErrorKind),
}

pub(crate) struct Rig {
    pub(crate) reactor: Reactor,
    pub(crate) waker: Waker,
    pub(crate) address: SocketAddr,
    pub(crate) accepted: Vec<Socket>,
    pub(crate) received: HashMap<Socket, Vec<u8>>,
    pub(crate) seen: Vec<(Socket, Seen)>,
    pub(crate) written: Vec<Written>,
}

impl Rig {
    pub(crate) fn new(options: Options) -> Rig {
        let waker = Waker::new().unwrap();
        let mut reactor = Reactor::new(options, &waker).unwrap();
        let listener = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = listener.local_addr().unwrap();
        reactor.listen(OWNER, listener).unwrap();
        Rig {
            reactor,
            waker,
            address,
            accepted: Vec::new(),
            received: HashMap::new(),
            seen: Vec::new(),
            written: Vec::new(),
        }
    }

    pub(crate) fn turn(&mut self, timeout: Duration) {
        self.reactor.wait(Some(timeout)).unwrap();
        self.reactor.dispatch(|reactor, owner, event| {
            assert_eq!(owner, OWNER);
            match event {
                Event::Accepted(_, stream) => {
                    self.accepted.push(reactor.adopt(OWNER, stream).unwrap())
                }
                Event::Received(socket, bytes) => {
                    self.received.entry(socket).or_default().extend(bytes)
                }
                Event::Connected(socket) => self.seen.push((socket, Seen::Connected)),
                Event::Ended(socket) => self.seen.push((socket, Seen::Ended)),
                Event::Drained(socket) => self.seen.push((socket, Seen::Drained)),
                Event::Failed(socket, error) => {
                    self.seen.push((socket, Seen::Failed(error.kind())))
                }
                Event::Written(written) => self.written.push(written),
            }
        });
    }

    /// Sleeps for as long as the reactor lets it, so that a lost wake-up fails the test.
    pub(crate) fn until(&mut self, mut is_done: impl FnMut(&mut Rig) -> bool) {
        let start = Instant::now();
        while !is_done(self) {
            self.turn(PATIENCE);
            assert!(
                start.elapsed() < PATIENCE,
                "stuck, having seen {:?}",
                self.seen
            );
        }
    }

    /// Turns for a while, and returns how often.
    pub(crate) fn idle(&mut self, time: Duration) -> usize {
        let end = Instant::now() + time;
        std::iter::from_fn(|| end.checked_duration_since(Instant::now()))
            .map(|left| self.turn(left))
            .count()
    }

    /// Turns while another thread runs `work`.
    pub(crate) fn beside<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, receiver) = zabra_reactor::channel(1, &self.waker);
        std::thread::spawn(move || sender.try_send(work()));
        self.until(|_| receiver.depth() > 0);
        receiver.try_receive().unwrap()
    }

    /// A blocking client, and the reactor's end of its connection.
    pub(crate) fn client(&mut self) -> (TcpStream, Socket) {
        let client = TcpStream::connect(self.address).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        self.until(|rig| !rig.accepted.is_empty());
        (client, self.accepted.remove(0))
    }

    pub(crate) fn bytes(&self, socket: Socket) -> &[u8] {
        self.received.get(&socket).map_or(&[], Vec::as_slice)
    }
}

/// Bytes in which a lost, repeated or misplaced stretch shows.
pub(crate) fn pattern(length: usize) -> Vec<u8> {
    (0..length as u32)
        .map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8)
        .collect()
}
