//! The bytes of one fake file, in the cache and on the device.

use std::ops::Range;

use fastrand::Rng;

const SECTOR: usize = crate::disk::SECTOR as usize;

#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    cache: Vec<u8>,
    device: Vec<u8>,
    /// The sectors that wait to be flushed, in rising order.
    dirty: Vec<usize>,
    /// Where the furthest write has ended.
    written: usize,
}

impl Content {
    pub(super) fn size(&self) -> u64 {
        self.cache.len() as u64
    }

    pub(super) fn written_bytes(&self) -> u64 {
        self.size().min(self.written as u64)
    }

    pub(super) fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let available = self.cache.get(offset..).unwrap_or_default();
        let count = available.len().min(buffer.len());
        buffer[..count].copy_from_slice(&available[..count]);
        count
    }

    pub(super) fn grow(&mut self, size: usize) {
        self.cache.resize(size.max(self.cache.len()), 0);
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: usize) {
        let end = offset + bytes.len();
        self.grow(end);
        self.written = self.written.max(end);
        self.cache[offset..end].copy_from_slice(bytes);
        self.dirty.extend(offset / SECTOR..end.div_ceil(SECTOR));
        self.dirty.sort_unstable();
        self.dirty.dedup();
    }

    /// The bytes of `sector` that lie within the stored length.
    fn stored(&self, sector: usize) -> Range<usize> {
        let length = self.device.len();
        (sector * SECTOR).min(length)..((sector + 1) * SECTOR).min(length)
    }

    fn store(&mut self, sector: usize) {
        let range = self.stored(sector);
        self.device[range.clone()].copy_from_slice(&self.cache[range]);
    }

    pub(super) fn flush(&mut self) {
        self.device.resize(self.cache.len(), 0);
        for sector in std::mem::take(&mut self.dirty) {
            self.store(sector);
        }
    }

    pub(super) fn abandon_dirty(&mut self) {
        self.dirty.clear();
    }

    pub(super) fn evict(&mut self) {
        let mut flushed = self.clone();
        flushed.flush();
        self.cache = flushed.device;
    }

    pub(super) fn lose_power(&mut self, rng: &mut Rng, survival: f32) {
        if self.cache.len() > self.device.len() && rng.f32() < survival {
            let partial = rng.usize(self.device.len()..=self.cache.len());
            let length = [partial, self.cache.len()][rng.usize(..2)];
            self.device.resize(length, 0);
        }
        for sector in std::mem::take(&mut self.dirty) {
            if rng.f32() < survival {
                self.store(sector);
            } else if survival > 0.0 && rng.u8(..4) == 0 {
                let range = self.stored(sector);
                rng.fill(&mut self.device[range]);
            }
        }
        self.cache.clone_from(&self.device);
    }

    pub(super) fn flip(&mut self, offset: usize, bit: u8) {
        for bytes in [&mut self.cache, &mut self.device] {
            if let Some(byte) = bytes.get_mut(offset) {
                *byte ^= bit;
            }
        }
    }
}
