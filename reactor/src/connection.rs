//! The state of one socket, common to both back ends.

use std::mem;
use std::net::Shutdown;
use std::time::Duration;

use crate::driver::{Descriptor, Driver, Intake};
use crate::send_queue::SendQueue;
use crate::{Owner, Socket};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Listening,
    Connecting,
    Open,
    /// Closed by its owner, with bytes left to send.
    Flushing,
    /// Everything is sent. Closing before the peer does could reset it and lose the last bytes.
    Lingering,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    Idle,
    Active,
    /// Asked to stop, or waiting to be restarted.
    Suspended,
    Ended,
}

pub(crate) struct Connection {
    pub(crate) descriptor: Descriptor,
    pub(crate) owner: Owner,
    pub(crate) phase: Phase,
    pub(crate) reading: Reading,
    pub(crate) paused: bool,
    /// What waits behind the send in flight.
    pub(crate) queue: SendQueue,
    pub(crate) queued_bytes: usize,
    pub(crate) sending: bool,
    pub(crate) wants_drained: bool,
    /// Whether the socket is listed for the next call of `reconcile`.
    pub(crate) changed: bool,
    pub(crate) deadline: Option<Duration>,
}

impl Connection {
    pub(crate) fn new(descriptor: Descriptor, owner: Owner, phase: Phase) -> Connection {
        Connection {
            descriptor,
            owner,
            phase,
            reading: Reading::Idle,
            paused: false,
            queue: SendQueue::default(),
            queued_bytes: 0,
            sending: false,
            wants_drained: false,
            changed: false,
            deadline: None,
        }
    }

    /// Whether the owner has let go of the socket.
    pub(crate) fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Flushing | Phase::Lingering)
    }

    /// Starts and stops operations to match the state. Returns false once nothing is left to do.
    pub(crate) fn reconcile(&mut self, socket: Socket, driver: &mut dyn Driver) -> bool {
        self.changed = false;
        let intake = match self.phase {
            Phase::Connecting => return true,
            Phase::Listening => Intake::Connections,
            _ => Intake::Bytes,
        };
        if !self.sending && self.queued_bytes > 0 {
            self.sending = true;
            driver.send(socket, &self.descriptor, mem::take(&mut self.queue));
        }
        match (self.reading, self.paused) {
            (Reading::Idle, false) => {
                self.reading = Reading::Active;
                driver.start_reading(socket, &self.descriptor, intake);
            }
            (Reading::Active, true) => {
                self.reading = Reading::Suspended;
                driver.stop_reading(socket);
            }
            _ => {}
        }
        if self.is_closing() && self.queued_bytes == 0 {
            if self.reading == Reading::Ended {
                return false;
            }
            if mem::replace(&mut self.phase, Phase::Lingering) == Phase::Flushing {
                return self.descriptor.shutdown(Shutdown::Write).is_ok();
            }
        }
        true
    }
}
