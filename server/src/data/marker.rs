//! The file that tells an import of ZooKeeper's data from a history of this server's own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use zabra_zab::Epoch;

/// It exists from just before an import is stored until ZooKeeper's directories are retired.
#[derive(Default)]
pub(super) struct Marker {
    /// The last epoch that came from ZooKeeper. Any later one is Zabra's.
    pub(super) epoch: Epoch,
    /// The files that were imported.
    pub(super) fingerprint: Vec<String>,
}

impl Marker {
    pub(super) fn read(path: &Path) -> io::Result<Option<Marker>> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let mut lines = text.lines();
        let epoch = lines.next().unwrap_or_default().parse();
        Ok(Some(Marker {
            epoch: Epoch(epoch.map_err(io::Error::other)?),
            fingerprint: lines.map(String::from).collect(),
        }))
    }

    /// Replaces the file whole or not at all.
    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().expect("the marker is in the store's folder");
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{}\n{}", self.epoch, self.fingerprint.join("\n"))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    }
}
