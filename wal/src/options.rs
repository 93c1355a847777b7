//! Where files go, and how much history is kept.

use std::path::PathBuf;

/// Where files go, and how much history is kept.
#[derive(Clone, Debug)]
pub struct Options {
    /// Holds the snapshots and the epoch record, in a folder `zabra`.
    pub data_dir: PathBuf,
    /// Holds the log, in a folder `zabra`. May equal `data_dir`.
    pub log_dir: PathBuf,
    /// The size that log segments grow to.
    pub segment_bytes: u64,
    /// How many snapshots a purge keeps; at least one.
    pub retain_snapshots: usize,
    /// A purge keeps at least this much log.
    pub log_floor_bytes: u64,
    /// The most log that a purge spares, beyond what it keeps anyway, for a learner that needs it.
    pub spare_cap_bytes: u64,
    /// Whether log writes are flushed. If not, a power loss can lose acknowledged writes.
    pub force_sync: bool,
    /// Whether `data_dir` and `log_dir` are created if absent.
    pub create_dirs: bool,
}

impl Options {
    /// The defaults.
    pub fn new(data_dir: impl Into<PathBuf>, log_dir: impl Into<PathBuf>) -> Options {
        Options {
            data_dir: data_dir.into(),
            log_dir: log_dir.into(),
            segment_bytes: 64 << 20,
            retain_snapshots: 3,
            log_floor_bytes: 256 << 20,
            spare_cap_bytes: 4 << 30,
            force_sync: true,
            create_dirs: true,
        }
    }
}
