//! What a running server tells operators: four-letter words, the admin port and metrics.

mod admin;
mod details;
mod facts;
mod http;
mod metrics;
mod namespaces;
mod prometheus;
mod sample;
mod strangers;
mod words;

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use tracing::{info, warn};
use zabra_config::Config;
use zabra_zab::Zxid;

use crate::serve::Handle;
use sample::Sample;

pub(crate) use words::{is_long, is_word};

const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests";

/// The trace mask that ZooKeeper starts with.
const INITIAL_TRACE_MASK: i64 = 306;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);
/// Prometheus's quantiles reach back to the oldest of these: about two minutes.
const SAMPLES_KEPT: usize = 13;
const SEQUENCE_WARNING_PERCENT: i64 = 75;

/// Answers operators' questions. Its calls block, so they are not for use on a loop.
pub(crate) struct Monitor {
    config: Arc<Config>,
    server: Handle,
    started: Instant,
    /// Kept for tools that set and read it. `zabra.logLevel` decides what is logged.
    trace_mask: AtomicI64,
    /// The last few samples, oldest first.
    earlier: Mutex<VecDeque<Sample>>,
    /// When the admin port last began a snapshot. It is held until that is written.
    last_snapshot: Mutex<Option<Instant>>,
}

impl Monitor {
    /// Opens the admin and metrics ports.
    pub(crate) fn start(config: Arc<Config>, server: Handle) -> anyhow::Result<Arc<Monitor>> {
        let monitor = Arc::new(Monitor {
            config,
            server,
            started: Instant::now(),
            trace_mask: INITIAL_TRACE_MASK.into(),
            earlier: Mutex::default(),
            last_snapshot: Mutex::default(),
        });
        let settings = &monitor.config.monitoring;
        let ports = [
            (
                "admin",
                &settings.admin_address,
                monitor.config.security.admin_tls.clone(),
                admin::respond as http::Responder,
            ),
            (
                "metrics",
                &settings.metrics_address,
                None,
                prometheus::respond,
            ),
        ];
        for (name, address, tls, respond) in ports {
            let Some(address) = address else { continue };
            let outcome = http::listen(address, tls, Arc::clone(&monitor), respond)
                .with_context(|| format!("cannot open the {name} port on {address}"));
            match outcome {
                Ok(bound) => info!("the {name} port is {bound}"),
                Err(error) if settings.admin_required => return Err(error),
                Err(error) => warn!("{error:#}; carrying on without it"),
            }
        }
        let watched = Arc::clone(&monitor);
        zabra_tuning::spawn_background("monitor", move || watched.keep_watch())?;
        Ok(monitor)
    }

    /// The whole answer to a four-letter word.
    pub(crate) fn answer_word(&self, word: [u8; 4], argument: &[u8], peer: SocketAddr) -> String {
        let asker = strangers::at_client_port(&self.config, peer.ip().to_canonical());
        words::answer(
            word,
            &words::Question {
                monitor: self,
                argument,
                peer,
                asker,
            },
        )
    }

    /// Does what is due now and then, until the server stops.
    fn keep_watch(&self) -> Option<()> {
        let mut threshold = SEQUENCE_WARNING_PERCENT;
        loop {
            let mut earlier = self.earlier.lock();
            let sample = Sample::take(self)?;
            threshold = warn_of_sequence_counter(&sample, threshold);
            if earlier.len() == SAMPLES_KEPT {
                earlier.pop_front();
            }
            earlier.push_back(sample);
            drop(earlier);
            thread::sleep(SAMPLE_INTERVAL);
            self.server
                .query(|node| node.machine_mut().forget_absent_namespaces())?;
        }
    }
}

/// Warns once for each further percent that the highest sequence counter uses up. Returns the
/// percentage at which to warn next.
fn warn_of_sequence_counter(sample: &Sample, threshold: i64) -> i64 {
    let percent = i64::from(sample.tree.highest_sequence_counter) * 100 / i64::from(i32::MAX);
    if percent >= threshold {
        warn!(
            "a znode has used {percent}% of its sequence numbers, and sequential creates under \
             it fail at 100%; `zabra inspect` names it, and recreating it resets the counter"
        );
    }
    SEQUENCE_WARNING_PERCENT.max(percent + 1)
}

/// How many entries lie between two positions. Those of earlier epochs cannot be counted.
pub(crate) fn entries_behind(position: Zxid, head: Zxid) -> u32 {
    match position.epoch().cmp(&head.epoch()) {
        Ordering::Less => head.counter(),
        Ordering::Equal => head.counter().saturating_sub(position.counter()),
        Ordering::Greater => 0,
    }
}
