//! Threads for blocking work, which hand their results back to a loop.

use std::io;
use std::thread::JoinHandle;

use crossbeam::channel;

/// Runs jobs one after another. Its owner bounds how many are outstanding.
pub(crate) struct Worker<J> {
    jobs: Option<channel::Sender<J>>,
    thread: Option<JoinHandle<()>>,
}

impl<J: Send + 'static> Worker<J> {
    pub(crate) fn spawn(
        name: &str,
        mut run: impl FnMut(J) + Send + 'static,
    ) -> io::Result<Worker<J>> {
        let (jobs, queue) = channel::unbounded();
        let thread =
            zabra_tuning::spawn_background(name, move || queue.into_iter().for_each(&mut run))?;
        Ok(Worker {
            jobs: Some(jobs),
            thread: Some(thread),
        })
    }

    pub(crate) fn submit(&self, job: J) {
        let jobs = self.jobs.as_ref().expect("it is only taken when dropped");
        assert!(jobs.send(job).is_ok(), "a background thread has died");
    }
}

impl<J> Drop for Worker<J> {
    /// Waits for the work to end, so that nothing writes to a directory after its engine stopped.
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
