//! The four-letter words.

use super::Monitor;
use super::sample::{Sample, VERSION};

const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests\n";

/// Whether the first bytes of a connection are a word rather than the length of a frame.
pub(crate) fn is_word(word: [u8; 4]) -> bool {
    matches!(&word, b"ruok" | b"srvr" | b"isro")
}

pub(super) fn answer(monitor: &Monitor, word: [u8; 4]) -> String {
    let word = String::from_utf8_lossy(&word);
    if !monitor.config.monitoring.allows(&word) {
        return format!("{word} is not executed because it is not in the whitelist.\n");
    }
    if word == "ruok" {
        return "imok".into();
    }
    match (&*word, Sample::take(monitor).filter(Sample::is_serving)) {
        ("isro", None) => "null".into(),
        ("isro", Some(sample)) => if sample.is_read_only() { "ro" } else { "rw" }.into(),
        (_, None) => NOT_SERVING.into(),
        (_, Some(sample)) => srvr(&sample),
    }
}

fn srvr(sample: &Sample) -> String {
    let traffic = &sample.service.statistics.traffic;
    let latency = traffic.latency_us;
    let mut text = format!(
        "Zookeeper version: {VERSION}\nLatency min/avg/max: {}/{:.4}/{}\nReceived: {}\nSent: {}\n\
         Connections: {}\nOutstanding: {}\nZxid: {:#x}\nMode: {}\nNode count: {}\n",
        latency.min / 1000,
        latency.sum as f64 / latency.count.max(1) as f64 / 1000.0,
        latency.max / 1000,
        traffic.packets_received,
        traffic.packets_sent,
        sample.connections,
        sample.service.outstanding_requests,
        sample.report.status.applied.0,
        sample.mode(),
        sample.tree.nodes + 1,
    );
    if sample.is_leader() {
        let sizes = sample.report.counters.proposed_bytes;
        text += &format!(
            "Proposal sizes last/min/max: {}/{}/{}\n",
            sizes.last, sizes.min, sizes.max
        );
    }
    text
}
