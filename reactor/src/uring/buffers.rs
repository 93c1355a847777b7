//! The buffers that the kernel picks from when bytes arrive, shared by all sockets of a ring.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{io, ptr, slice};

use io_uring::Submitter;
use io_uring::types::BufRingEntry;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

pub(crate) const BUFFER_COUNT: u16 = 256;
pub(super) const BUFFER_GROUP: u16 = 0;
const BUFFER_BYTES: usize = 16 << 10;
/// The entries come first in the mapping. Only they count as locked memory.
const ENTRIES_BYTES: usize = BUFFER_COUNT as usize * size_of::<BufRingEntry>();
const MAPPING_BYTES: usize = ENTRIES_BYTES + BUFFER_COUNT as usize * BUFFER_BYTES;

pub(super) struct BufferRing {
    mapping: *mut u8,
    tail: Cell<u16>,
}

impl BufferRing {
    /// # Safety
    /// The result must outlive every receive submitted to the ring.
    pub(super) unsafe fn register(submitter: &Submitter<'_>) -> io::Result<Rc<BufferRing>> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a fresh mapping at an address of the kernel's choice aliases nothing.
        let mapping =
            unsafe { mmap_anonymous(ptr::null_mut(), MAPPING_BYTES, access, MapFlags::PRIVATE) }?;
        let ring = BufferRing {
            mapping: mapping.cast(),
            tail: Cell::new(0),
        };
        // SAFETY: the mapping is page-aligned, holds the entries, and lives as the caller promised.
        unsafe {
            submitter.register_buf_ring_with_flags(mapping as u64, BUFFER_COUNT, BUFFER_GROUP, 0)
        }?;
        (0..BUFFER_COUNT).for_each(|id| ring.provide(id));
        Ok(Rc::new(ring))
    }

    /// # Safety
    /// A completion must have named this buffer and length, and be used for no other chunk.
    pub(super) unsafe fn take(self: &Rc<Self>, id: u16, length: usize) -> RingChunk {
        assert!(id < BUFFER_COUNT && length <= BUFFER_BYTES);
        RingChunk {
            ring: self.clone(),
            id,
            length,
        }
    }

    fn buffer(&self, id: u16) -> *mut u8 {
        self.mapping
            .wrapping_add(ENTRIES_BYTES + usize::from(id) * BUFFER_BYTES)
    }

    fn provide(&self, id: u16) {
        let entries = self.mapping.cast::<BufRingEntry>();
        let tail = self.tail.get();
        // SAFETY: the index is in bounds, and the kernel does not read an entry past the tail.
        let entry = unsafe { &mut *entries.add(usize::from(tail % BUFFER_COUNT)) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.tail.set(tail.wrapping_add(1));
        // SAFETY: the tail is an aligned field of the first entry, which the kernel only reads.
        let shared_tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) };
        shared_tail.store(self.tail.get(), Ordering::Release);
    }
}

impl Drop for BufferRing {
    fn drop(&mut self) {
        // SAFETY: no chunk is left, and no receive either, as `register` requires.
        unsafe { munmap(self.mapping.cast(), MAPPING_BYTES) }.expect("the mapping exists");
    }
}

/// A filled buffer. Dropping it gives it back to the kernel.
pub(crate) struct RingChunk {
    ring: Rc<BufferRing>,
    id: u16,
    length: usize,
}

impl RingChunk {
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the range is in the mapping, and the kernel leaves it alone until it is provided.
        unsafe { slice::from_raw_parts(self.ring.buffer(self.id), self.length) }
    }
}

impl Drop for RingChunk {
    fn drop(&mut self) {
        self.ring.provide(self.id);
    }
}
