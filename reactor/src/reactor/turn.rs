//! Entering the kernel, and turning its completions into events.

use std::time::Duration;
use std::{io, mem, thread};

use super::Reactor;
use crate::connection::{Phase, Reading};
use crate::driver::{Completion, Outcome};
use crate::send_queue::SendQueue;
use crate::uring::BUFFER_COUNT;
use crate::{Event, Owner, Socket, now};

const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const ACCEPT_WARNING_INTERVAL: Duration = Duration::from_secs(10);
const MAX_SPARE_QUEUES: usize = 256;
const MAX_SPARE_QUEUE_CAPACITY: usize = 64;

impl Reactor {
    /// Clears the waker's notification and tells whether there was one. A loop that sees one
    /// reads its channels again before it waits.
    pub fn take_notification(&mut self) -> bool {
        self.waker.take()
    }

    /// Counts the waits, each of which gives the kernel all that was queued.
    pub fn turn(&self) -> u64 {
        self.turn
    }

    /// Submits what was queued, then waits for an event, the waker or the timeout. It may return
    /// early. Afterwards call [`dispatch`](Self::dispatch) and read the loop's channels.
    pub fn wait(&mut self, mut timeout: Option<Duration>) -> io::Result<()> {
        if let Some(until_deadline) = self.expire_deadlines() {
            timeout = Some(timeout.map_or(until_deadline, |timeout| timeout.min(until_deadline)));
        }
        // Restarting more reads than there are buffers would only stop them again.
        for _ in 0..BUFFER_COUNT {
            let Some(socket) = self.stopped.pop_front() else {
                break;
            };
            self.change(socket, |connection| connection.reading = Reading::Idle);
        }
        self.reconcile();
        self.turn += 1;
        let has_work = !self.stopped.is_empty() || !self.drained.is_empty();
        let is_due = has_work || timeout == Some(Duration::ZERO);
        if self.busy_poll && !mem::take(&mut self.had_events) && !is_due {
            // The kernel threads that complete a flush may need this very CPU, and would otherwise
            // wait for the scheduler's next tick.
            thread::yield_now();
        }
        if self.busy_poll || is_due || !self.waker.try_sleep() {
            self.waker.take();
            timeout = Some(Duration::ZERO);
        }
        let result = self.driver.wait(timeout);
        self.waker.take();
        result
    }

    /// Hands each event of the last wait to `handler`, which may queue more work.
    pub fn dispatch(&mut self, mut handler: impl FnMut(&mut Reactor, Owner, Event<'_>)) {
        for socket in mem::take(&mut self.drained) {
            self.report_drained(socket, &mut handler);
        }
        while let Some(completion) = self.driver.next_completion() {
            self.had_events = true;
            match completion {
                Completion::Socket(socket, outcome) => self.complete(socket, outcome, &mut handler),
                Completion::File(owner, written) => handler(self, owner, Event::Written(written)),
            }
        }
    }

    fn reconcile(&mut self) {
        let mut changed = mem::take(&mut self.changed);
        for socket in changed.drain(..) {
            if let Some(connection) = self.connections.get_mut(socket.0)
                && !connection.reconcile(socket, &mut *self.driver)
            {
                self.close(socket);
            }
        }
        self.changed = changed;
    }

    /// Acts on the deadlines that have passed, and returns the time to the next.
    fn expire_deadlines(&mut self) -> Option<Duration> {
        loop {
            let &(deadline, socket) = self.deadlines.first()?;
            if let Some(left) = deadline.checked_sub(now()) {
                return Some(left);
            }
            self.set_deadline(socket, None);
            match self
                .connections
                .get(socket.0)
                .map(|connection| connection.phase)
            {
                Some(Phase::Listening) => self.stopped.push_back(socket),
                _ => self.close(socket),
            }
        }
    }

    fn complete(
        &mut self,
        socket: Socket,
        outcome: Outcome,
        handler: &mut impl FnMut(&mut Reactor, Owner, Event<'_>),
    ) {
        let Some(connection) = self.connections.get_mut(socket.0) else {
            return;
        };
        let (owner, is_reported) = (connection.owner, !connection.is_closing());
        let event = match outcome {
            Outcome::Accepted(stream) => Event::Accepted(socket, stream),
            Outcome::Received(chunk) => {
                if is_reported {
                    handler(self, owner, Event::Received(socket, &chunk));
                }
                return self.driver.recycle(chunk);
            }
            Outcome::ReadStopped => {
                connection.reading = Reading::Suspended;
                return self.stopped.push_back(socket);
            }
            Outcome::ReadEnded => {
                self.change(socket, |connection| connection.reading = Reading::Ended);
                Event::Ended(socket)
            }
            Outcome::ReadFailed(error) if connection.phase == Phase::Listening => {
                connection.reading = Reading::Suspended;
                return self.accept_later(socket, &error);
            }
            Outcome::Writable => match connection.descriptor.take_error() {
                Ok(None) => {
                    self.change(socket, |connection| connection.phase = Phase::Open);
                    Event::Connected(socket)
                }
                Ok(Some(error)) | Err(error) => self.fail(socket, error),
            },
            Outcome::Sent(queue, Ok(count)) => {
                self.finish_send(socket, queue, count);
                return self.report_drained(socket, handler);
            }
            Outcome::ReadFailed(error) | Outcome::Sent(_, Err(error)) => self.fail(socket, error),
        };
        if is_reported {
            handler(self, owner, event);
        }
    }

    fn fail(&mut self, socket: Socket, error: io::Error) -> Event<'static> {
        self.close(socket);
        Event::Failed(socket, error)
    }

    /// Retrying at once would spin for as long as descriptors or memory are exhausted.
    fn accept_later(&mut self, listener: Socket, error: &io::Error) {
        if error.kind() == io::ErrorKind::ConnectionAborted {
            return self.stopped.push_back(listener);
        }
        let now = now();
        if now >= self.next_accept_warning {
            self.next_accept_warning = now + ACCEPT_WARNING_INTERVAL;
            tracing::warn!("cannot accept connections for now: {error}");
        }
        self.set_deadline(listener, Some(now + ACCEPT_RETRY));
    }

    fn finish_send(&mut self, socket: Socket, mut queue: SendQueue, count: usize) {
        queue.advance(count);
        self.change(socket, |connection| {
            connection.sending = false;
            connection.queued_bytes -= count;
            if !queue.buffers.is_empty() {
                queue.buffers.append(&mut connection.queue.buffers);
                mem::swap(&mut queue, &mut connection.queue);
            }
        });
        if self.spare_queues.len() < MAX_SPARE_QUEUES
            && (1..=MAX_SPARE_QUEUE_CAPACITY).contains(&queue.buffers.capacity())
        {
            self.spare_queues.push(queue);
        }
    }

    fn report_drained(
        &mut self,
        socket: Socket,
        handler: &mut impl FnMut(&mut Reactor, Owner, Event<'_>),
    ) {
        if let Some(connection) = self.connections.get_mut(socket.0)
            && connection.queued_bytes == 0
            && !connection.is_closing()
            && mem::take(&mut connection.wants_drained)
        {
            let owner = connection.owner;
            handler(self, owner, Event::Drained(socket));
        }
    }
}
