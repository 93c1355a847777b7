//! Taking ZooKeeper's directories out of service, once another server has its data.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::{Error, Source};

/// ZooKeeper can neither read nor create its directory while a file has that name.
const NOTICE: &str = "\
Zabra has taken over this directory. This file keeps ZooKeeper from starting here with stale or
empty data. ZooKeeper's files, as they were then, are in version-2.imported. To move back, see
`zabra export --help`.
";

impl Source {
    /// One line for each data file and epoch. If ZooKeeper does any work here, new lines appear.
    pub fn fingerprint(&self) -> Result<Vec<String>, Error> {
        let mut lines = Vec::new();
        for file in self.snapshots()?.into_iter().chain(self.logs()?) {
            let metadata = fs::metadata(&file.path).map_err(Error::io(&file.path))?;
            let name = file.path.file_name().unwrap_or_default();
            lines.push(format!("{name:?} of {} bytes", metadata.len()));
        }
        for name in ["currentEpoch", "acceptedEpoch"] {
            lines.extend(self.epoch(name)?.map(|epoch| format!("{name} {epoch}")));
        }
        Ok(lines)
    }

    /// Renames the directories, and puts files in their place that stop ZooKeeper from starting.
    /// Calling it again completes an interrupted call.
    pub fn retire(&self) -> Result<(), Error> {
        [&self.snapshot_directory, &self.log_directory]
            .into_iter()
            .try_for_each(|directory| retire(directory).map_err(Error::io(directory)))
    }
}

fn retire(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        let kept = unused_name(directory);
        write_notice(&kept)?;
        // An exchange leaves no moment at which ZooKeeper would start here afresh.
        match renameat_with(CWD, directory, CWD, &kept, RenameFlags::EXCHANGE) {
            // NFS has none.
            Err(Errno::INVAL) => {
                fs::remove_file(&kept)?;
                fs::rename(directory, kept)?;
            }
            other => other?,
        }
    }
    if !directory.is_file() {
        write_notice(directory)?;
    }
    File::open(directory.with_file_name("."))?.sync_all()
}

fn write_notice(path: &Path) -> io::Result<()> {
    fs::write(path, NOTICE)?;
    File::open(path)?.sync_all()
}

/// A server that has moved in and out before keeps the originals of each time. A file of such
/// a name is the notice of an interrupted call.
fn unused_name(directory: &Path) -> PathBuf {
    let later = (2..u32::MAX).map(|number| format!("imported-{number}"));
    std::iter::once("imported".to_owned())
        .chain(later)
        .map(|extension| directory.with_extension(extension))
        .find(|name| !name.is_dir())
        .expect("a directory holds fewer names")
}
