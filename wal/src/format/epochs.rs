//! The epoch file: two copies of one record, a block apart.
//!
//! A change is flushed to the first copy and then to the second, and the first whole copy counts.
//! So a tear leaves the old record or the new one, and rot in one copy loses nothing, at the cost
//! of two flushes and no change to a directory.

use std::io;

use zabra_types::{Epoch, EpochRecord};

use super::header::Header;
use crate::Error;
use crate::disk::{AlignedBuffer, BLOCK, Mode, if_present};
use crate::folders::Folders;

const HEADER: Header<3> = Header {
    magic: *b"ZABRAEPO",
    version: 1,
};

/// Where the copies are, in the order of writing.
pub(crate) const COPIES: [u64; 2] = [0, BLOCK];

/// One copy.
pub(crate) fn encode(record: EpochRecord) -> AlignedBuffer {
    let words = [record.accepted.0, record.current.0, record.blank.into()];
    let mut block = AlignedBuffer::zeroed(BLOCK as usize);
    block[..HEADER.size()].copy_from_slice(&HEADER.encode(words.map(u64::from)));
    block
}

/// What the epoch file holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredEpochs {
    pub(crate) record: EpochRecord,
    /// The copy that is damaged or behind.
    pub(crate) stale_copy: Option<u64>,
}

/// Reads the file, if there is one.
pub(crate) fn read(folders: &Folders) -> Result<Option<StoredEpochs>, Error> {
    let path = folders.epochs();
    let Some(file) = if_present(folders.disk.open(&path, Mode::Read))? else {
        return Ok(None);
    };
    let mut bytes = [0; 2 * BLOCK as usize];
    file.read_at(&mut bytes, 0)?;
    let [first, second] = COPIES.map(|offset| HEADER.decode(&bytes[offset as usize..], &path));
    let ([accepted, current, blank], stale_copy) = match (first, second) {
        (Ok(first), Ok(second)) if first == second => (first, None),
        (Ok(first), _) => (first, Some(COPIES[1])),
        (Err(Error::Damage(_)), second) => (second?, Some(COPIES[0])),
        (Err(error), _) => return Err(error),
    };
    let record = EpochRecord {
        accepted: Epoch(accepted as u32),
        current: Epoch(current as u32),
        blank: blank != 0,
    };
    Ok(Some(StoredEpochs { record, stale_copy }))
}

/// Creates the file, in place of any damaged one.
pub(crate) fn create(folders: &Folders, record: EpochRecord) -> io::Result<()> {
    let unfinished = folders.unfinished(&folders.data)?;
    let file = folders.disk.open(&unfinished, Mode::Create)?;
    file.write_at(&encode(record).repeat(COPIES.len()), 0)?;
    folders.publish(&*file, &unfinished, &folders.epochs())
}
