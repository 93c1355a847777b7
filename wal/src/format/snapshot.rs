//! A snapshot file: a header with the zxid, then chunks, then an end mark.
//!
//! Each chunk is behind its length (4) and a link (4): the checksum of the previous link, the
//! length and the chunk's own checksum. The end mark is an empty chunk with the length all ones.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Buf;
use zabra_types::Zxid;

use super::checksum;
use super::header::Header;
use crate::Error;
use crate::disk::{Disk, File, Mode, SECTOR};
use crate::folders::Folders;

const HEADER: Header<1> = Header {
    magic: *b"ZABRASNP",
    version: 1,
};
const PREFIX_BYTES: usize = 8;
const END_MARK: u32 = u32::MAX;
/// Flushing this often keeps the device's queue short, and so the log's flushes quick.
const SLICE_BYTES: u64 = 2 << 20;

fn link(previous: u32, length: u32, chunk: &[u8]) -> u32 {
    let words = [previous, length, checksum(chunk)].map(u32::to_le_bytes);
    checksum(words.as_flattened())
}

/// A snapshot being written. Dropping it removes the unfinished file.
#[derive(Debug)]
pub(crate) struct SnapshotWriter {
    folders: Arc<Folders>,
    file: Arc<dyn File>,
    unfinished: PathBuf,
    pub(crate) zxid: Zxid,
    size: u64,
    synced: u64,
    link: u32,
}

impl SnapshotWriter {
    pub(crate) fn create(folders: &Arc<Folders>, zxid: Zxid) -> io::Result<SnapshotWriter> {
        let unfinished = folders.unfinished(&folders.data)?;
        let header = HEADER.encode([zxid.0]);
        let mut writer = SnapshotWriter {
            folders: folders.clone(),
            file: folders.disk.open(&unfinished, Mode::Create)?,
            unfinished,
            zxid,
            size: 0,
            synced: 0,
            link: checksum(&zxid.0.to_le_bytes()),
        };
        writer.append(&header)?;
        Ok(writer)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for slice in bytes.chunks(SLICE_BYTES as usize) {
            self.file.write_at(slice, self.size)?;
            self.size += slice.len() as u64;
            if self.size - self.synced >= SLICE_BYTES {
                self.file.sync()?;
                self.synced = self.size;
            }
        }
        Ok(())
    }

    fn append_linked(&mut self, length: u32, chunk: &[u8]) -> io::Result<()> {
        self.link = link(self.link, length, chunk);
        self.append([length, self.link].map(u32::to_le_bytes).as_flattened())?;
        self.append(chunk)
    }

    pub(crate) fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        assert!(chunk.len() < END_MARK as usize, "a chunk is under 4 GiB");
        self.append_linked(chunk.len() as u32, chunk)
    }

    /// Makes the snapshot durable under its real name, and returns its size.
    pub(crate) fn finish(mut self) -> io::Result<u64> {
        self.append_linked(END_MARK, &[])?;
        let path = self.folders.snapshot(self.zxid);
        self.folders.publish(&*self.file, &self.unfinished, &path)?;
        Ok(self.size)
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        // It is gone if it was finished, and otherwise the next start tries again.
        let _ = self.folders.disk.remove(&self.unfinished);
    }
}

/// Reads a snapshot's chunks, verifying each.
#[derive(Debug)]
pub struct SnapshotReader {
    file: Arc<dyn File>,
    path: PathBuf,
    size: u64,
    offset: u64,
    link: u32,
    chunk: Vec<u8>,
}

impl SnapshotReader {
    pub(crate) fn open(folders: &Folders, zxid: Zxid) -> Result<SnapshotReader, Error> {
        let (reader, found) = SnapshotReader::open_file(&*folders.disk, folders.snapshot(zxid))?;
        if found != zxid {
            return Err(Error::damage(
                &reader.path,
                0,
                "the header names another zxid",
            ));
        }
        Ok(reader)
    }

    /// Opens a snapshot that has been taken out of its store, and returns its zxid too.
    pub fn open_file(disk: &dyn Disk, path: PathBuf) -> Result<(SnapshotReader, Zxid), Error> {
        let file = disk.open(&path, Mode::Read)?;
        let mut header = [0; SECTOR as usize];
        file.read_at(&mut header, 0)?;
        let [zxid] = HEADER.decode(&header, &path)?.map(Zxid);
        let reader = SnapshotReader {
            size: file.size()?,
            file,
            path,
            offset: HEADER.size() as u64,
            link: checksum(&zxid.0.to_le_bytes()),
            chunk: Vec::new(),
        };
        Ok((reader, zxid))
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The next chunk, or `None` at the end mark.
    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>, Error> {
        let mut prefix = [0; PREFIX_BYTES];
        self.file.read_at(&mut prefix, self.offset)?;
        let mut fields = &prefix[..];
        let (length, stored_link) = (fields.get_u32_le(), fields.get_u32_le());
        let chunk_bytes = if length == END_MARK { 0 } else { length };
        let start = self.offset + PREFIX_BYTES as u64;
        let end = start + u64::from(chunk_bytes);
        if end > self.size {
            let problem = "a chunk runs past the end of the file";
            return Err(Error::damage(&self.path, self.offset, problem));
        }
        self.chunk.resize(chunk_bytes as usize, 0);
        self.file.read_at(&mut self.chunk, start)?;
        if link(self.link, length, &self.chunk) != stored_link {
            let problem = "a chunk fails its checksum";
            return Err(Error::damage(&self.path, self.offset, problem));
        }
        if length == END_MARK {
            return Ok(None);
        }
        (self.offset, self.link) = (end, stored_link);
        Ok(Some(&self.chunk))
    }

    /// Checks the rest of the file.
    pub fn verify(mut self) -> Result<(), Error> {
        while self.next_chunk()?.is_some() {}
        Ok(())
    }
}
