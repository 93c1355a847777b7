//! Showing the tree the reads that come next, so that their cache misses overlap.

use zabra_jute::{OpCode, Reader, RequestHeader, split_frame};
use zabra_tree::Tree;

use crate::connection::Connection;

/// How many requests are searched for reads at a time.
const HORIZON: usize = 64;

/// The path of a getData or exists, which comes first in its body.
#[inline]
fn read_path<'a>(header: RequestHeader, mut body: Reader<'a>) -> Option<&'a [u8]> {
    let is_read = [OpCode::GetData.code(), OpCode::Exists.code()].contains(&header.opcode);
    is_read.then(|| body.read().ok()?)?
}

impl Connection {
    /// Counts a read off, and tells whether those that were foreseen have run out.
    #[inline]
    fn has_outrun_look_ahead(&mut self) -> bool {
        self.foreseen_reads = self.foreseen_reads.saturating_sub(1);
        self.foreseen_reads == 0
    }

    /// Called before the oldest pending request is answered from the tree.
    #[inline]
    pub(crate) fn foresee_queued(&mut self, tree: &Tree) {
        if self.pending.len() > 1 && self.has_outrun_look_ahead() {
            let mut bodies = self.queued_bodies.bytes();
            let paths = self.pending.iter().take(HORIZON).filter_map(|pending| {
                let body = bodies.split_off(..pending.body_length as usize)?;
                read_path(pending.header, Reader::new(body))
            });
            self.foreseen_reads = tree.foresee_reads(paths);
        }
    }

    /// Called when a read is answered at once, with the frames behind it.
    #[inline]
    pub(crate) fn foresee_frames(&mut self, tree: &Tree, mut frames: &[u8]) {
        if !frames.is_empty() && self.has_outrun_look_ahead() {
            let paths = std::iter::from_fn(|| {
                let (payload, rest) = split_frame(frames, usize::MAX).ok()??;
                frames = rest;
                let mut reader = Reader::new(payload);
                read_path(reader.read().ok()?, reader)
            });
            self.foreseen_reads = tree.foresee_reads(paths);
        }
    }
}
