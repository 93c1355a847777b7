//! Relays between members, which a test can cut silently and heal without root.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::{Condvar, Mutex};

/// The links between the members of a relayed ensemble.
///
/// A cut link holds back bytes, closes and new connections, and delivers them late once healed, as TCP does.
#[derive(Debug, Default)]
pub struct Links {
    gates: Arc<Gates>,
    members: BTreeSet<usize>,
    listeners: Vec<TcpListener>,
}

/// A sender and a receiver.
type Direction = (usize, usize);

#[derive(Debug, Default)]
struct Gates {
    cut: Mutex<BTreeSet<Direction>>,
    healed: Condvar,
    time_per_byte: Mutex<Duration>,
}

impl Gates {
    fn pass(&self, direction: Direction) {
        self.healed
            .wait_while(&mut self.cut.lock(), |cut| cut.contains(&direction));
    }
}

impl Links {
    /// Cuts both directions between two members.
    pub fn cut(&self, one: usize, other: usize) {
        self.gates.cut.lock().extend([(one, other), (other, one)]);
    }

    /// Cuts a member off from all the others. Its clients still reach it.
    pub fn isolate(&self, id: usize) {
        let others = self
            .members
            .iter()
            .flat_map(|&other| [(id, other), (other, id)]);
        self.gates.cut.lock().extend(others);
    }

    /// Limits each connection to this rate, for good.
    pub fn throttle(&self, bytes_per_second: u32) {
        *self.gates.time_per_byte.lock() = Duration::from_secs(1) / bytes_per_second;
    }

    /// Restores every link.
    pub fn heal(&self) {
        self.gates.cut.lock().clear();
        self.gates.healed.notify_all();
    }

    /// Carries the connections that member `from` makes to `entrance` on to member `to` at `target`.
    pub(crate) fn relay(
        &mut self,
        (from, to): Direction,
        entrance: SocketAddr,
        target: SocketAddr,
    ) -> Result<()> {
        let listener =
            TcpListener::bind(entrance).with_context(|| format!("cannot listen on {entrance}"))?;
        self.listeners.push(listener.try_clone()?);
        self.members.insert(from);
        let gates = Arc::clone(&self.gates);
        thread::spawn(move || {
            while let Ok((near, _)) = listener.accept() {
                let gates = Arc::clone(&gates);
                thread::spawn(move || join(&gates, (from, to), &near, target));
            }
        });
        Ok(())
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.heal();
        for listener in &self.listeners {
            // Wakes the thread that waits in accept.
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
    }
}

fn join(
    gates: &Gates,
    (from, to): Direction,
    near: &TcpStream,
    target: SocketAddr,
) -> io::Result<()> {
    gates.pass((from, to));
    let far = TcpStream::connect(target)?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| carry(gates, (from, to), near, &far));
        carry(gates, (to, from), &far, near);
    });
    Ok(())
}

fn carry(gates: &Gates, direction: Direction, mut source: &TcpStream, mut sink: &TcpStream) {
    let mut chunk = vec![0; 64 * 1024];
    loop {
        let count = source.read(&mut chunk).unwrap_or(0);
        let time_per_byte = *gates.time_per_byte.lock();
        thread::sleep(time_per_byte * count as u32);
        gates.pass(direction);
        if count == 0 || sink.write_all(&chunk[..count]).is_err() {
            let _ = sink.shutdown(Shutdown::Both);
            return;
        }
    }
}
