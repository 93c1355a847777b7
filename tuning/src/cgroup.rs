//! The limits that control groups put on this process.

use std::fs;
use std::path::{Path, PathBuf};

/// Version 1 writes "no memory limit" as a number just below 2^63.
const UNLIMITED_BYTES: u64 = 1 << 62;

/// The tightest CPU quota, in cores.
pub(crate) fn cpu_quota(root: &Path) -> Option<f64> {
    let quota_in = |group: PathBuf| {
        let limit = read(&group, "cpu.max").or_else(|| {
            let quota = read(&group, "cpu.cfs_quota_us")?;
            Some(format!("{quota} {}", read(&group, "cpu.cfs_period_us")?))
        })?;
        let (quota, period) = limit.split_once(' ')?;
        Some(quota.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()? as f64)
    };
    let groups = enclosing_groups(root, "cpu").into_iter();
    groups.filter_map(quota_in).min_by(f64::total_cmp)
}

/// The tightest memory limit, in bytes.
pub(crate) fn memory_limit(root: &Path) -> Option<u64> {
    enclosing_groups(root, "memory")
        .iter()
        .filter_map(|group| {
            read(group, "memory.max").or_else(|| read(group, "memory.limit_in_bytes"))
        })
        .filter_map(|limit| limit.parse().ok())
        .filter(|&bytes| bytes < UNLIMITED_BYTES)
        .min()
}

/// The process's groups for a controller, with their ancestors, whose limits apply too. In a
/// container the top directory may be the only one that exists.
fn enclosing_groups(root: &Path, controller: &str) -> Vec<PathBuf> {
    let mut groups = Vec::new();
    for line in read(root, "proc/self/cgroup").unwrap_or_default().lines() {
        let [_, controllers, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
            let mount = root.join("sys/fs/cgroup").join(controllers);
            let path = Path::new(path.trim_start_matches('/'));
            groups.extend(path.ancestors().map(|group| mount.join(group)));
        }
    }
    groups
}

/// The trimmed text of one of the kernel's small files.
pub(crate) fn read(directory: &Path, name: &str) -> Option<String> {
    Some(
        fs::read_to_string(directory.join(name))
            .ok()?
            .trim()
            .to_owned(),
    )
}
