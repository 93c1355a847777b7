//! Reading a transaction log's records.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use zabra_jute::Reader;

use crate::Error;
use crate::error::Damage;
use crate::records::read_text;

const MAGIC: &[u8] = b"ZKLG";
const HEADER_BYTES: usize = 16;
/// The checksum, the length and the end mark.
const FRAMING_BYTES: usize = 13;
const END_MARK: u8 = b'B';

/// What lies at some place in a log.
enum Found<'a> {
    Record(&'a [u8]),
    /// A whole record whose checksum is wrong.
    Corrupt,
    /// Padding, or a record that was never finished.
    End,
}

fn look(file: &[u8], offset: usize) -> Found<'_> {
    let mut reader = Reader::new(file.get(offset..).unwrap_or_default());
    match (reader.read::<i64>(), read_text(&mut reader), reader.rest()) {
        (Ok(checksum), Ok(payload @ [_, ..]), [END_MARK, ..]) => {
            let is_intact =
                checksum >> 32 == 0 && checksum == i64::from(simd_adler32::adler32(&payload));
            if is_intact {
                Found::Record(payload)
            } else {
                Found::Corrupt
            }
        }
        _ => Found::End,
    }
}

fn is_record(file: &[u8], offset: usize) -> bool {
    matches!(look(file, offset), Found::Record(_))
}

/// A log file.
pub(crate) struct Log<'a> {
    path: &'a Path,
    file: &'a [u8],
}

impl<'a> Log<'a> {
    /// A crash can leave the newest log without a byte. Logs are mostly padding, which is far
    /// cheaper to read into a `file` buffer that has been used before.
    pub(crate) fn open(
        path: &'a Path,
        is_newest: bool,
        file: &'a mut Vec<u8>,
    ) -> Result<Log<'a>, Error> {
        file.clear();
        let read = File::open(path).and_then(|mut opened| opened.read_to_end(file));
        read.map_err(Error::io(path))?;
        let has_header = file.len() >= HEADER_BYTES && file.starts_with(MAGIC);
        if !(has_header || (is_newest && file.is_empty())) {
            return Err(Error::damaged(path, Damage::new("it has no log header")));
        }
        Ok(Log { path, file })
    }

    /// Gives `visit` each record's offset and payload. Returns the offset of a torn last record.
    pub(crate) fn read(
        &self,
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), Error>,
    ) -> Result<Option<usize>, Error> {
        let mut offset = HEADER_BYTES;
        while let Found::Record(payload) = look(self.file, offset) {
            visit(offset, payload)?;
            offset += payload.len() + FRAMING_BYTES;
        }
        let Some(last_written) = self.last_written().filter(|&last| last >= offset) else {
            return Ok(None);
        };
        // ZooKeeper would take damage to a length or an end mark for the end, and lose the rest.
        let cause = match look(self.file, offset) {
            Found::Corrupt => "a record's checksum is wrong",
            _ if (offset..last_written).any(|later| is_record(self.file, later)) => {
                "an unreadable record has others after it"
            }
            _ => return Ok(Some(offset)),
        };
        // A running ZooKeeper may have been writing just there while the file was read.
        if is_record(Log::open(self.path, true, &mut Vec::new())?.file, offset) {
            return Ok(None);
        }
        Err(Error::damaged(self.path, Damage::new(cause).at(offset)))
    }

    /// The offset of the last byte that is not padding, of which there are up to 64 MiB.
    fn last_written(&self) -> Option<usize> {
        const PADDING: [u8; 4096] = [0; _];
        let padding = self
            .file
            .rchunks_exact(PADDING.len())
            .take_while(|block| **block == PADDING);
        let end = self.file.len() - padding.count() * PADDING.len();
        self.file[..end].iter().rposition(|&byte| byte != 0)
    }
}
