//! Threads that do slow work for the shards, and send back its result.

use std::io;

use crossbeam::channel;
use zabra_reactor::Sender;

use super::Command;

/// A connection has one job at a time, and longer queues would outlast its patience.
const QUEUE_LENGTH: usize = 8192;

type Job = (u16, Box<dyn FnOnce() -> Command + Send>);

/// The threads end when this is dropped.
pub(super) struct Workers(channel::Sender<Job>);

impl Workers {
    pub(super) fn spawn(
        name: &str,
        threads: usize,
        shards: &[Sender<Command>],
    ) -> io::Result<Workers> {
        let (sender, jobs) = channel::bounded::<Job>(if threads == 0 { 0 } else { QUEUE_LENGTH });
        for _ in 0..threads {
            let (jobs, shards) = (jobs.clone(), shards.to_vec());
            zabra_tuning::spawn_background(name, move || {
                for (shard, work) in jobs {
                    shards[usize::from(shard)].send_blocking(work());
                }
            })?;
        }
        Ok(Workers(sender))
    }

    /// Whether there was room for the work, whose result goes to `shard`.
    pub(super) fn offer(
        &self,
        shard: u16,
        work: impl FnOnce() -> Command + Send + 'static,
    ) -> bool {
        self.0.try_send((shard, Box::new(work))).is_ok()
    }
}
