//! The thread that writes files, which epoll cannot wait for.

use std::io::{self, IoSlice};
use std::thread::{self, JoinHandle};

use crossbeam::channel::{Receiver, Sender, unbounded};
use rustix::io::{ReadWriteFlags, pwritev2, retry_on_intr};

use crate::{Durability, FileWrite, Owner, Waker, Written};

/// Its queues hold only the writes that the loop has in flight, as a ring would.
pub(super) struct Disk {
    writes: Option<Sender<(Owner, FileWrite)>>,
    pub(super) results: Receiver<(Owner, Written)>,
    thread: Option<JoinHandle<()>>,
}

impl Disk {
    pub(super) fn spawn(waker: Waker) -> io::Result<Disk> {
        let (writes, requested) = unbounded::<(Owner, FileWrite)>();
        let (finished, results) = unbounded();
        let thread = thread::Builder::new()
            .name("zabra-disk".into())
            .spawn(move || {
                for (owner, mut write) in requested {
                    let result = perform(&mut write);
                    if finished.send((owner, write.finish(result))).is_ok() {
                        waker.wake();
                    }
                }
            })?;
        Ok(Disk {
            writes: Some(writes),
            results,
            thread: Some(thread),
        })
    }

    pub(super) fn submit(&self, owner: Owner, write: FileWrite) {
        let sent = self
            .writes
            .as_ref()
            .is_some_and(|writes| writes.send((owner, write)).is_ok());
        assert!(sent, "the disk thread has died");
    }
}

impl Drop for Disk {
    /// No write may land after the reactor is gone.
    fn drop(&mut self) {
        self.writes = None;
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn perform(write: &mut FileWrite) -> io::Result<()> {
    let is_synced = write.durability == Durability::SyncedWrite;
    let flags = if is_synced {
        ReadWriteFlags::DSYNC
    } else {
        ReadWriteFlags::empty()
    };
    loop {
        let (offset, bytes) = write.remaining();
        let count =
            retry_on_intr(|| pwritev2(&*write.file, &[IoSlice::new(bytes)], offset, flags))?;
        if write.advance(count)? {
            return if is_synced {
                Ok(())
            } else {
                write.file.sync_data()
            };
        }
    }
}
