//! The short names and data of one page.

/// Set in the offsets of bytes that are in the tail.
const IN_TAIL: u32 = 1 << 31;

/// Bytes are added at the end and never moved. A main buffer of fixed size takes most of them, and
/// a growing tail the rest, so that a slight overflow costs no second main buffer.
#[derive(Default)]
pub(super) struct Heap([Vec<u8>; 2]);

/// Keeps the room, which the write that caused the copy may need.
impl Clone for Heap {
    fn clone(&self) -> Heap {
        let [main, tail] = &self.0;
        let mut copy = Vec::with_capacity(main.capacity());
        copy.extend_from_slice(main);
        Heap([copy, tail.clone()])
    }
}

#[inline]
fn locate(offset: u32) -> (usize, usize) {
    ((offset / IN_TAIL) as usize, (offset % IN_TAIL) as usize)
}

impl Heap {
    /// A heap for `bytes`. Its main buffer is the allocator's next size down, so none is wasted.
    pub(super) fn fitting(bytes: usize) -> Heap {
        const SIZE_CLASS_BITS: u32 = 3;
        let dropped = bytes.bit_width().saturating_sub(SIZE_CLASS_BITS);
        Heap([Vec::with_capacity(bytes >> dropped << dropped), Vec::new()])
    }

    pub(super) fn is_unallocated(&self) -> bool {
        self.0[0].capacity() == 0
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.0[0].capacity() + self.0[1].capacity()
    }

    #[inline]
    fn fits_main(&self, bytes: usize) -> bool {
        self.0[0].capacity() - self.0[0].len() >= bytes
    }

    /// Size classes are at most a quarter apart, and that is the room of the tail.
    #[inline]
    pub(super) fn has_room(&self, bytes: usize) -> bool {
        self.fits_main(bytes) || self.0[1].len() + bytes <= self.0[0].capacity() / 4
    }

    /// Adds `name` with `data` right after it, and returns their offset.
    #[inline]
    pub(super) fn push(&mut self, name: &[u8], data: &[u8]) -> u32 {
        let is_tail = !self.fits_main(name.len() + data.len());
        let buffer = &mut self.0[usize::from(is_tail)];
        let offset = buffer.len() as u32 + u32::from(is_tail) * IN_TAIL;
        buffer.extend_from_slice(name);
        buffer.extend_from_slice(data);
        offset
    }

    #[inline]
    pub(super) fn get(&self, offset: u32, length: usize) -> &[u8] {
        let (buffer, start) = locate(offset);
        &self.0[buffer][start..][..length]
    }

    #[inline]
    pub(super) fn overwrite(&mut self, offset: u32, bytes: &[u8]) {
        let (buffer, start) = locate(offset);
        self.0[buffer][start..][..bytes.len()].copy_from_slice(bytes);
    }

    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(Vec::clear);
    }
}
