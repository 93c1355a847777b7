//! The names of our files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zabra_types::Zxid;

use crate::Options;
use crate::disk::{Disk, File, if_present};

const FOLDER: &str = "zabra";
const SEGMENT: &str = "log-";
const FREE_SEGMENT: &str = "free-";
const SNAPSHOT: &str = "snapshot-";
const UNFINISHED: &str = "unfinished-";

/// Our folder in the data directory, and the one in the log directory.
#[derive(Debug)]
pub(crate) struct Folders {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) data: PathBuf,
    pub(crate) log: PathBuf,
}

fn numbered(folder: &Path, prefix: &str, number: u64) -> PathBuf {
    folder.join(format!("{prefix}{number:016x}"))
}

impl Folders {
    pub(crate) fn new(disk: Arc<dyn Disk>, options: &Options) -> Folders {
        Folders {
            disk,
            data: options.data_dir.join(FOLDER),
            log: options.log_dir.join(FOLDER),
        }
    }

    pub(crate) fn epochs(&self) -> PathBuf {
        self.data.join("epochs")
    }

    pub(crate) fn segment(&self, generation: u64) -> PathBuf {
        numbered(&self.log, SEGMENT, generation)
    }

    /// A purged segment that waits to be reused.
    pub(crate) fn free_segment(&self, generation: u64) -> PathBuf {
        numbered(&self.log, FREE_SEGMENT, generation)
    }

    pub(crate) fn snapshot(&self, zxid: Zxid) -> PathBuf {
        numbered(&self.data, SNAPSHOT, zxid.0)
    }

    /// A new name for a file that is not whole yet.
    pub(crate) fn unfinished(&self, folder: &Path) -> io::Result<PathBuf> {
        Ok(numbered(folder, UNFINISHED, self.disk.random()?))
    }

    /// The numbers behind `prefix` in a folder's names, rising.
    fn numbers(&self, folder: &Path, prefix: &str) -> io::Result<Vec<u64>> {
        let names = if_present(self.disk.list(folder))?.unwrap_or_default();
        let mut numbers: Vec<u64> = names
            .iter()
            .filter_map(|name| name.strip_prefix(prefix).filter(|rest| rest.len() == 16))
            .filter_map(|digits| u64::from_str_radix(digits, 16).ok())
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(crate) fn segments(&self) -> io::Result<Vec<u64>> {
        self.numbers(&self.log, SEGMENT)
    }

    pub(crate) fn free_segments(&self) -> io::Result<Vec<u64>> {
        self.numbers(&self.log, FREE_SEGMENT)
    }

    pub(crate) fn snapshots(&self) -> io::Result<Vec<Zxid>> {
        let numbers = self.numbers(&self.data, SNAPSHOT)?;
        Ok(numbers.into_iter().map(Zxid).collect())
    }

    /// Removes what an earlier process left unfinished, and makes the other names durable.
    pub(crate) fn settle(&self) -> io::Result<()> {
        for folder in [&self.data, &self.log] {
            for number in self.numbers(folder, UNFINISHED)? {
                self.disk.remove(&numbered(folder, UNFINISHED, number))?;
            }
            self.disk.sync_dir(folder)?;
        }
        Ok(())
    }

    /// Gives a finished file its real name, so that it appears whole or not at all.
    pub(crate) fn publish(&self, file: &dyn File, from: &Path, to: &Path) -> io::Result<()> {
        file.sync()?;
        self.disk.rename(from, to)?;
        let folder = to.parent().expect("our files are inside our folders");
        self.disk.sync_dir(folder)
    }
}
