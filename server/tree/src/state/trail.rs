//! The directories of the last path looked up. Clients work in runs under one prefix, so the next
//! lookup usually starts far down.

use crate::store::Slot;

/// Directories deeper than this are walked every time.
const MAX_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Trail {
    /// The names of the directories, each followed by a slash.
    text: Vec<u8>,
    /// Each directory, and the length of the text before its name.
    directories: Vec<(Slot, usize)>,
}

impl Trail {
    /// The directory that holds the last name of `path`, and that name.
    #[inline]
    pub(super) fn follow<'a>(
        &mut self,
        path: &'a [u8],
        child: impl Fn(Slot, &[u8]) -> Option<Slot>,
    ) -> Option<(Slot, &'a [u8])> {
        let path = path.strip_prefix(b"/")?;
        if !path.starts_with(&self.text) {
            let pairs = self.text.iter().zip(path);
            let shared = pairs.take_while(|(ours, theirs)| ours == theirs).count();
            while self.text.len() > shared {
                self.step_back();
            }
        }
        let mut directory = self.directories.last().map_or(Slot::ROOT, |last| last.0);
        let mut start = self.text.len();
        while let Some(length) = memchr::memchr(b'/', &path[start..]) {
            let end = start + length;
            directory = child(directory, &path[start..end])?;
            if end < MAX_BYTES {
                self.directories.push((directory, start));
                self.text.extend_from_slice(&path[start..=end]);
            }
            start = end + 1;
        }
        Some((directory, &path[start..]))
    }

    /// Takes note of a deletion. Only the deepest directory can be childless.
    #[inline]
    pub(super) fn forget(&mut self, slot: Slot) {
        if self.directories.last().is_some_and(|last| last.0 == slot) {
            self.step_back();
        }
    }

    fn step_back(&mut self) {
        let (_, start) = self.directories.pop().expect("text has a directory");
        self.text.truncate(start);
    }
}
