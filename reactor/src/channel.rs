//! Bounded queues between loops. Each wakes its reader, and a full one later wakes its writers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::thread;
use std::time::Duration;

use crossbeam::queue::ArrayQueue;
use parking_lot::Mutex;

use crate::Waker;

/// A loop drains its queues in every turn, so a full one soon has room.
const RETRY_PAUSE: Duration = Duration::from_millis(1);

struct Shared<T> {
    queue: ArrayQueue<T>,
    reader: Waker,
    has_reader: AtomicBool,
    has_blocked_writers: AtomicBool,
    blocked_writers: Mutex<Vec<Waker>>,
}

/// A queue of `capacity` values, read by the loop that `reader` wakes.
pub fn channel<T>(capacity: usize, reader: &Waker) -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared {
        queue: ArrayQueue::new(capacity),
        reader: reader.clone(),
        has_reader: AtomicBool::new(true),
        has_blocked_writers: AtomicBool::new(false),
        blocked_writers: Mutex::default(),
    });
    (Sender(shared.clone()), Receiver(shared))
}

/// The writing end of a [`channel`], for any number of threads. Loops wrap it in an [`Outlet`].
pub struct Sender<T>(Arc<Shared<T>>);

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender(self.0.clone())
    }
}

impl<T> Sender<T> {
    /// Queues a value and wakes the reader, or returns the value if the queue is full.
    pub fn try_send(&self, value: T) -> Result<(), T> {
        self.0.queue.push(value)?;
        self.0.reader.wake();
        Ok(())
    }

    /// Waits for room, from a thread that may block. The value is dropped if the reader is gone.
    pub fn send_blocking(&self, mut value: T) {
        while let Err(refused) = self.try_send(value)
            && self.0.has_reader.load(Ordering::Relaxed)
        {
            value = refused;
            thread::sleep(RETRY_PAUSE);
        }
    }

    /// How many values are queued.
    pub fn depth(&self) -> usize {
        self.0.queue.len()
    }

    /// Like `try_send`, but a refusal has `writer` woken once there is room.
    fn send_or_subscribe(&self, value: T, writer: &Waker) -> Result<(), T> {
        let Err(value) = self.try_send(value) else {
            return Ok(());
        };
        {
            let mut blocked = self.0.blocked_writers.lock();
            if !blocked.iter().any(|known| known.is_same(writer)) {
                blocked.push(writer.clone());
            }
            self.0.has_blocked_writers.store(true, Ordering::Relaxed);
        }
        // Pairs with the reader's fence: either it sees the flag, or this sees the room it made.
        fence(Ordering::SeqCst);
        self.try_send(value)
    }
}

/// The reading end of a [`channel`].
pub struct Receiver<T>(Arc<Shared<T>>);

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.has_reader.store(false, Ordering::Relaxed);
    }
}

impl<T> Receiver<T> {
    /// Takes the oldest value.
    pub fn try_receive(&self) -> Option<T> {
        let value = self.0.queue.pop()?;
        fence(Ordering::SeqCst);
        if self.0.has_blocked_writers.load(Ordering::Relaxed) {
            let mut blocked = self.0.blocked_writers.lock();
            self.0.has_blocked_writers.store(false, Ordering::Relaxed);
            blocked.drain(..).for_each(|writer| writer.wake());
        }
        Some(value)
    }

    /// Takes the values queued now, so that a fast writer cannot hold the reader for ever.
    pub fn drain(&self) -> impl Iterator<Item = T> {
        (0..self.depth()).map_while(|_| self.try_receive())
    }

    /// How many values are queued.
    pub fn depth(&self) -> usize {
        self.0.queue.len()
    }
}

/// A loop's writing end. It never waits and never drops: what does not fit is held back, in
/// order. The loop bounds that by taking no new input while [`is_blocked`](Self::is_blocked).
pub struct Outlet<T> {
    sender: Sender<T>,
    writer: Waker,
    held: VecDeque<T>,
}

impl<T> Outlet<T> {
    /// An outlet for the loop that `writer` wakes.
    pub fn new(sender: Sender<T>, writer: &Waker) -> Outlet<T> {
        Outlet {
            sender,
            writer: writer.clone(),
            held: VecDeque::new(),
        }
    }

    /// Queues a value, or holds it back.
    pub fn send(&mut self, value: T) {
        if self.is_blocked() {
            self.held.push_back(value);
        } else if let Err(value) = self.sender.send_or_subscribe(value, &self.writer) {
            self.held.push_back(value);
        }
    }

    /// Passes on what was held back, as far as there is room. Call it in every turn.
    pub fn flush(&mut self) {
        while let Some(value) = self.held.pop_front() {
            if let Err(value) = self.sender.send_or_subscribe(value, &self.writer) {
                self.held.push_front(value);
                return;
            }
        }
    }

    /// Whether values are held back. The loop is woken when that can change.
    pub fn is_blocked(&self) -> bool {
        !self.held.is_empty()
    }

    /// How many values are queued or held back.
    pub fn depth(&self) -> usize {
        self.sender.depth() + self.held.len()
    }
}
