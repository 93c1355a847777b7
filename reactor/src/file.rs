//! Positional writes.

use std::any::Any;
use std::fs::File;
use std::sync::Arc;
use std::{fmt, io};

trait FileBuffer: AsRef<[u8]> + Any + Send {}

impl<B: AsRef<[u8]> + Any + Send> FileBuffer for B {}

/// A write that owns its buffer until it has completed.
pub struct FileWrite {
    pub(crate) file: Arc<File>,
    offset: u64,
    buffer: Box<dyn FileBuffer>,
    written: usize,
}

impl FileWrite {
    /// Writes all of `buffer` at `offset`. The caller aligns both if the file is `O_DIRECT`, and
    /// opens it with `O_DSYNC` for the write to be durable.
    pub fn new(file: Arc<File>, offset: u64, buffer: impl AsRef<[u8]> + Any + Send) -> FileWrite {
        FileWrite {
            file,
            offset,
            buffer: Box::new(buffer),
            written: 0,
        }
    }

    /// The offset and bytes still to be written.
    pub(crate) fn remaining(&self) -> (u64, &[u8]) {
        (
            self.offset + self.written as u64,
            &(*self.buffer).as_ref()[self.written..],
        )
    }

    /// Counts what one call wrote, and tells whether that was the last of it.
    pub(crate) fn advance(&mut self, count: usize) -> io::Result<bool> {
        self.written += count;
        match (self.remaining().1.is_empty(), count) {
            (false, 0) => Err(io::ErrorKind::WriteZero.into()),
            (finished, _) => Ok(finished),
        }
    }

    pub(crate) fn finish(self, result: io::Result<()>) -> Written {
        Written {
            result,
            buffer: self.buffer,
        }
    }
}

/// The outcome of a [`FileWrite`].
pub struct Written {
    result: io::Result<()>,
    buffer: Box<dyn FileBuffer>,
}

impl Written {
    /// Whether every byte is durable, and the buffer.
    ///
    /// # Panics
    /// If `B` is not the type given to [`FileWrite::new`].
    pub fn into_parts<B: Any>(self) -> (io::Result<()>, B) {
        let buffer: Box<dyn Any> = self.buffer;
        (
            self.result,
            *buffer.downcast().expect("the buffer keeps its type"),
        )
    }
}

impl fmt::Debug for Written {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.result.fmt(formatter)
    }
}
