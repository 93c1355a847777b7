//! Writing the audit log. No line is dropped: a slow disk holds the server back, and a failed
//! write stops it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use crossbeam::channel::{self, Receiver, Sender};
use jiff::Timestamp;
use zabra_service::Service;

/// Batches of lines that may wait for the disk.
const QUEUE_LENGTH: usize = 256;

pub(crate) struct AuditFile {
    batches: Sender<(Timestamp, String)>,
    writer: JoinHandle<()>,
    /// The account that the server runs as, until the log has begun.
    user: Option<String>,
}

impl AuditFile {
    pub(crate) fn open(path: PathBuf) -> io::Result<AuditFile> {
        open(&path)?;
        let (batches, queue) = channel::bounded(QUEUE_LENGTH);
        let writer = zabra_tuning::spawn_background("audit", move || {
            if let Err(error) = write_all(&path, &queue) {
                tracing::error!("stopping: cannot write the audit log {path:?}: {error}");
                std::process::exit(1);
            }
        })?;
        let user = uzers::get_current_username().map_or_else(
            || uzers::get_current_uid().to_string(),
            |name| name.to_string_lossy().into(),
        );
        Ok(AuditFile {
            batches,
            writer,
            user: Some(user),
        })
    }

    /// Starts the log if it has not started. What recovery replays before that is not logged again.
    pub(crate) fn begin(&mut self, service: &mut Service) {
        if let Some(user) = self.user.take() {
            service.start_audit(&user);
        }
    }

    pub(crate) fn write(&self, lines: Option<String>) {
        if let Some(lines) = lines {
            self.batches
                .send((Timestamp::now(), lines))
                .expect("the writer outlives the queue");
        }
    }

    /// Ends the log, and waits until everything is written.
    pub(crate) fn finish(self, service: &mut Service) {
        self.write(service.finish_audit());
        drop(self.batches);
        self.writer.join().expect("the writer does not panic");
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options()
        .append(true)
        .create(true)
        .mode(0o640)
        .open(path)
}

/// The file is opened anew for each write, so that it can be rotated by renaming.
fn write_all(path: &Path, queue: &Receiver<(Timestamp, String)>) -> io::Result<()> {
    for first in queue {
        let mut file = BufWriter::new(open(path)?);
        for (time, lines) in std::iter::once(first).chain(queue.try_iter().take(QUEUE_LENGTH)) {
            let stamp = time.strftime("%Y-%m-%d %H:%M:%S,%3f").to_string();
            lines
                .lines()
                .try_for_each(|line| writeln!(file, "{stamp} {line}"))?;
        }
        file.flush()?;
    }
    Ok(())
}
