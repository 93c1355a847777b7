//! Memory in huge pages. A device takes a write from it as one piece, rather than one for each
//! 4 KiB, which on a virtual disk can be half as fast again.

use std::ops::Range;

use memmap2::{Advice, MmapMut};
use parking_lot::Mutex;
use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Held while the process's setting is not what its owner chose.
static SETTING: Mutex<()> = Mutex::new(());

/// A mapping, and a part of it with at least `bytes`. A host that has no huge pages to
/// give uses ordinary ones, so refusals are ignored.
pub(super) fn map(bytes: usize) -> (MmapMut, Range<usize>) {
    let bytes = bytes.next_multiple_of(HUGE_PAGE_BYTES);
    let mut memory = MmapMut::map_anon(bytes + HUGE_PAGE_BYTES).expect("there is memory");
    let start = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    let _ = memory.advise(Advice::HugePage);

    // The server keeps huge pages from its heap, which they would bloat. The setting covers the
    // whole process, but counts only when a page is first touched.
    let _setting = SETTING.lock();
    let were_disabled = transparent_huge_pages_are_disabled().unwrap_or(false);
    let _ = disable_transparent_huge_pages(false);
    for page in memory[start..][..bytes].chunks_mut(HUGE_PAGE_BYTES) {
        page[0] = 1;
    }
    let _ = disable_transparent_huge_pages(were_disabled);
    (memory, start..start + bytes)
}
