//! Requests on their way to the leader, kept until they have been applied here.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

const LENGTH_BYTES: usize = size_of::<u32>();

/// Requests with consecutive sequence numbers, each behind its length.
#[derive(Clone, Debug)]
pub(crate) struct Bundle {
    pub(crate) first_sequence: u64,
    pub(crate) count: u32,
    pub(crate) requests: Bytes,
}

impl Bundle {
    /// The sequence number after this bundle's last.
    pub(crate) fn end_sequence(&self) -> u64 {
        self.first_sequence + u64::from(self.count)
    }

    /// Whether the bytes hold exactly `count` requests.
    pub(crate) fn is_well_formed(&self) -> bool {
        let mut requests = Requests(&self.requests);
        requests.by_ref().count() == self.count as usize && requests.0.is_empty()
    }

    /// Passes requests to `take` from the front, each with those after it, and removes them, until
    /// it returns false.
    #[inline]
    pub(crate) fn consume(&mut self, mut take: impl FnMut(&[u8], Requests<'_>) -> bool) -> u32 {
        let mut rest = Requests(&self.requests);
        let mut taken = 0;
        while let Some(request) = rest.next() {
            taken += 1;
            if !take(request, rest.clone()) {
                break;
            }
        }
        self.requests.advance(self.requests.len() - rest.0.len());
        self.first_sequence += u64::from(taken);
        self.count -= taken;
        taken
    }

    /// Removes the requests numbered up to `sequence`.
    pub(crate) fn skip_through(&mut self, sequence: u64) {
        if let Some(mut further) = sequence.checked_sub(self.first_sequence) {
            self.consume(|_, _| further.checked_sub(1).map(|left| further = left).is_some());
        }
    }
}

/// The requests in a bundle's bytes.
#[derive(Clone)]
pub(crate) struct Requests<'a>(&'a [u8]);

impl<'a> Iterator for Requests<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk::<LENGTH_BYTES>()?;
        let (request, after) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = after;
        Some(request)
    }
}

/// A bundle that is still being written.
#[derive(Debug, Default)]
pub(crate) struct OpenBundle {
    bytes: Vec<u8>,
    count: u32,
    /// The size of the last bundle, which the next will probably match.
    size_hint: usize,
}

impl OpenBundle {
    #[inline]
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.count == 0 {
            self.bytes.reserve(self.size_hint);
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; LENGTH_BYTES]);
        write(&mut self.bytes);
        let length = self.bytes.len() - start - LENGTH_BYTES;
        let length = u32::try_from(length).expect("a request is smaller than 4 GiB");
        self.bytes[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        self.count += 1;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn close(&mut self, first_sequence: u64) -> Option<Bundle> {
        if self.is_empty() {
            return None;
        }
        self.size_hint = self.bytes.len();
        let count = std::mem::take(&mut self.count);
        Some(Bundle {
            first_sequence,
            count,
            requests: std::mem::take(&mut self.bytes).into(),
        })
    }
}

/// This server's own requests, from submission to application.
#[derive(Debug)]
pub(crate) struct Outbox {
    open: OpenBundle,
    unapplied: VecDeque<Bundle>,
    unapplied_bytes: usize,
    /// How many of `unapplied` the current leader has been given.
    sent: usize,
    next_sequence: u64,
    /// The last request applied, which may be in the middle of a bundle.
    applied: u64,
    limit_bytes: usize,
}

impl Outbox {
    /// Bundles are closed at this size, so that one frame never grows with the load.
    const BUNDLE_BYTES: usize = 256 << 10;

    pub(crate) fn new(limit_bytes: usize) -> Outbox {
        Outbox {
            open: OpenBundle::default(),
            unapplied: VecDeque::new(),
            unapplied_bytes: 0,
            sent: 0,
            next_sequence: 1,
            applied: 0,
            limit_bytes,
        }
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.unapplied_bytes + self.open.bytes.len() < self.limit_bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unapplied.is_empty() && self.open.is_empty()
    }

    #[inline]
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.open.push(write);
        if self.open.bytes.len() >= Self::BUNDLE_BYTES {
            self.close_bundle();
        }
    }

    fn close_bundle(&mut self) {
        if let Some(bundle) = self.open.close(self.next_sequence) {
            self.next_sequence = bundle.end_sequence();
            self.unapplied_bytes += bundle.requests.len();
            self.unapplied.push_back(bundle);
        }
    }

    /// The next bundle that the current leader has not been given.
    pub(crate) fn next_unsent(&mut self) -> Option<Bundle> {
        self.close_bundle();
        let bundle = self.unapplied.get(self.sent)?.clone();
        self.sent += 1;
        Some(bundle)
    }

    /// Starts over for a new leader, which drops the requests it has already seen.
    pub(crate) fn resend_all(&mut self) {
        self.sent = 0;
    }

    /// Empties the unapplied requests that `is_withdrawn` picks. They keep their numbers.
    pub(crate) fn withdraw(&mut self, mut is_withdrawn: impl FnMut() -> bool) {
        self.close_bundle();
        for bundle in &mut self.unapplied {
            let (mut kept, mut sequence) = (OpenBundle::default(), bundle.first_sequence);
            bundle.clone().consume(|request, _| {
                let stays = sequence <= self.applied || !is_withdrawn();
                kept.push(|out| out.extend_from_slice(if stays { request } else { &[] }));
                sequence += 1;
                true
            });
            self.unapplied_bytes -= bundle.requests.len() - kept.bytes.len();
            bundle.requests = kept.bytes.into();
        }
    }

    pub(crate) fn applied_through(&mut self, sequence: u64) {
        self.applied = self.applied.max(sequence);
        while let Some(bundle) = self
            .unapplied
            .pop_front_if(|b| b.end_sequence() <= sequence + 1)
        {
            self.unapplied_bytes -= bundle.requests.len();
            self.sent = self.sent.saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outbox_of(requests: &[&[u8]]) -> Outbox {
        let mut outbox = Outbox::new(16);
        for request in requests {
            outbox.push(|bytes| bytes.extend_from_slice(request));
        }
        outbox
    }

    #[test]
    fn requests_are_resent_until_all_of_their_bundle_is_applied() {
        let mut outbox = outbox_of(&[b"one", b"", b"three"]);
        assert!(!outbox.has_room());
        assert_eq!(outbox.next_unsent().unwrap().count, 3);
        assert!(outbox.next_unsent().is_none());
        outbox.applied_through(2);
        outbox.resend_all();
        assert_eq!(outbox.next_unsent().unwrap().first_sequence, 1);
        outbox.applied_through(3);
        assert!(outbox.is_empty() && outbox.has_room());
    }

    #[test]
    fn skipping_drops_exactly_the_repeats() {
        for (through, left) in [(0, 3), (1, 2), (2, 1), (3, 0), (9, 0)] {
            let mut bundle = outbox_of(&[b"one", b"", b"three"]).next_unsent().unwrap();
            bundle.skip_through(through);
            assert_eq!((bundle.count, bundle.end_sequence()), (left, 4));
            assert!(bundle.is_well_formed());
        }
    }

    #[test]
    fn a_bundle_that_miscounts_is_malformed() {
        let bundle = outbox_of(&[b"one", b"two"]).next_unsent().unwrap();
        assert!(
            !Bundle {
                count: 1,
                ..bundle.clone()
            }
            .is_well_formed()
        );
        assert!(
            !Bundle {
                count: 3,
                ..bundle.clone()
            }
            .is_well_formed()
        );
        assert!(
            !Bundle {
                requests: bundle.requests.slice(..13),
                ..bundle
            }
            .is_well_formed()
        );
    }
}
