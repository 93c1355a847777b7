//! The host's file systems.

use std::any::Any;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rustix::fs::{Advice, FallocateFlags, OFlags, SeekFrom};
use rustix::io::Errno;

use super::{At, BLOCK, Disk, File, Mode, SECTOR};

/// The host's file systems. What it creates is closed to other users, since it holds secrets.
#[derive(Clone, Copy, Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o750).create(path).at(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(directory)
            .at(directory)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open(&self, path: &Path, mode: Mode) -> io::Result<Arc<dyn File>> {
        let flags = match mode {
            Mode::Read => OFlags::RDONLY,
            Mode::ReadDirect => OFlags::RDONLY | OFlags::DIRECT,
            Mode::Create => OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC,
            Mode::Write => OFlags::WRONLY,
            Mode::WriteDirect => OFlags::WRONLY | OFlags::DIRECT,
            Mode::WriteDurable => OFlags::WRONLY | OFlags::DIRECT | OFlags::DSYNC,
        };
        let open = |flags| rustix::fs::open(path, flags | OFlags::CLOEXEC, 0o640.into());
        let descriptor = match open(flags) {
            Err(Errno::INVAL) => open(flags - OFlags::DIRECT),
            other => other,
        };
        let file = fs::File::from(descriptor.map_err(io::Error::from).at(path)?);
        if matches!(mode, Mode::Write | Mode::WriteDurable) {
            // Held until the kernel has finished with the file, which `lock` relies on.
            file.lock_shared().at(path)?;
        }
        Ok(Arc::new(RealFile {
            file,
            path: path.to_owned(),
        }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).at(from)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).at(path)
    }

    fn sync_dir(&self, directory: &Path) -> io::Result<()> {
        fs::File::open(directory)
            .and_then(|handle| handle.sync_all())
            .at(directory)
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let file = fs::File::create(path).at(path)?;
        file.try_lock().map_err(io::Error::from).at(path)?;
        // A write on a ring outlives a killed process, and must not land after our recovery.
        let folder = path.parent().expect("a lock file is in a folder");
        for name in self
            .list(folder)?
            .iter()
            .filter(|name| !name.ends_with(".lock"))
        {
            let other = folder.join(name);
            fs::File::open(&other)
                .and_then(|file| file.lock())
                .at(&other)?;
        }
        Ok(Box::new(file))
    }

    fn random(&self) -> io::Result<u64> {
        getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
    }
}

#[derive(Debug)]
struct RealFile {
    file: fs::File,
    path: PathBuf,
}

impl RealFile {
    /// The device's own sector, which it may rewrite whole for a smaller logical one.
    fn physical_sector(&self) -> Option<u64> {
        let device = rustix::fs::fstat(&self.file).ok()?.st_dev;
        let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
        // A partition's queue is its parent's.
        ["queue", "../queue"].iter().find_map(|queue| {
            let path = format!("/sys/dev/block/{major}:{minor}/{queue}/physical_block_size");
            fs::read_to_string(path).ok()?.trim().parse().ok()
        })
    }
}

impl File for RealFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata().at(&self.path)?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        // A count that splits a sector is the end, and a direct read could not go on from it.
        while filled < buffer.len() && filled.is_multiple_of(SECTOR as usize) {
            match self
                .file
                .read_at(&mut buffer[filled..], offset + filled as u64)
            {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error).at(&self.path),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).at(&self.path)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, size) {
            Err(Errno::OPNOTSUPP) => self.file.set_len(size),
            other => other.map_err(io::Error::from),
        }
        .at(&self.path)
    }

    fn written_bytes(&self) -> io::Result<u64> {
        rustix::fs::seek(&self.file, SeekFrom::Hole(0)).or_else(|_| self.size())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().at(&self.path)
    }

    fn evict(&self) -> io::Result<()> {
        rustix::fs::fadvise(&self.file, 0, None, Advice::DontNeed)
            .map_err(io::Error::from)
            .at(&self.path)
    }

    fn alignment(&self) -> u64 {
        let direct = rustix::fs::fcntl_getfl(&self.file).is_ok_and(|f| f.contains(OFlags::DIRECT));
        // The page cache writes whole pages, whatever the device could do.
        match self.physical_sector() {
            Some(SECTOR) if direct => SECTOR,
            _ => BLOCK,
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}
