//! The thread that writes files, which epoll cannot wait for.

use std::io;
use std::os::unix::fs::FileExt;
use std::thread::{self, JoinHandle};

use crossbeam::channel::{Receiver, Sender, unbounded};

use crate::{FileWrite, Owner, Waker, Written};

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
                for (owner, write) in requested {
                    let result = perform(&write);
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

fn perform(write: &FileWrite) -> io::Result<()> {
    let (offset, bytes) = write.remaining();
    write.file.write_all_at(bytes, offset)
}
