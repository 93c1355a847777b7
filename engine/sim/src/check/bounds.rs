//! Queues stay within what the settings allow, however stalled a peer or a disk is.

use zabra_zab::{Message, ServerId, Settings};

/// A limit is tested before an item is added, and reads and chunks come several at a time.
const OVERSHOOT_ITEMS: usize = 6;

#[derive(Debug)]
pub(crate) struct Bounds {
    configured_bytes: usize,
    largest_item: usize,
}

impl Bounds {
    pub(super) fn new(settings: &Settings) -> Bounds {
        Bounds {
            configured_bytes: settings.window_bytes + settings.outbox_bytes + settings.batch_bytes,
            largest_item: 0,
        }
    }

    pub(super) fn on_bulk(&mut self, bytes: usize) {
        self.largest_item = self.largest_item.max(bytes);
    }

    pub(crate) fn on_send(&mut self, id: ServerId, message: &Message, queued_bytes: usize) {
        if let Message::SnapshotChunk(bulk) | Message::Forward { requests: bulk, .. } = message {
            self.on_bulk(bulk.len());
        }
        self.check(id, "on a link", queued_bytes);
    }

    pub(super) fn check(&self, id: ServerId, place: &str, bytes: usize) {
        let limit = self.configured_bytes + OVERSHOOT_ITEMS * self.largest_item;
        assert!(bytes <= limit, "server {id} queues {bytes} bytes {place}");
    }
}
