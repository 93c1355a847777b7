//! What the host offers this process.

use std::path::Path;

use crate::CpuList;
use crate::affinity::ALLOWED;
use crate::cgroup::{self, read};

/// One logical CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// The kernel's number for it.
    pub id: usize,
    /// Its physical core, named by the lowest of the core's SMT siblings.
    pub core: usize,
    /// Its NUMA node.
    pub node: usize,
}

/// The processors, limits and kernel that the process runs under.
#[derive(Clone, Debug, Default)]
pub struct Host {
    /// The CPUs in the affinity mask.
    pub cpus: Vec<Cpu>,
    /// The cgroup's CPU quota, in cores.
    pub cpu_quota: Option<f64>,
    /// Installed memory, in bytes.
    pub memory_bytes: u64,
    /// The cgroup's memory limit, in bytes.
    pub memory_limit_bytes: Option<u64>,
    /// The kernel's release.
    pub kernel: String,
}

impl Host {
    /// Asks the kernel. A CPU whose topology is hidden counts as a core of its own on node 0.
    pub fn detect() -> Host {
        let system = rustix::system::sysinfo();
        Host {
            memory_bytes: system.totalram * u64::from(system.mem_unit),
            kernel: rustix::system::uname()
                .release()
                .to_string_lossy()
                .into_owned(),
            ..Host::read_below(Path::new("/"), &ALLOWED)
        }
    }

    fn read_below(root: &Path, allowed: &[usize]) -> Host {
        let system = root.join("sys/devices/system");
        let list = |name: &str| {
            let list = read(&system, name).and_then(|text| text.parse::<CpuList>().ok());
            list.unwrap_or_default().0
        };
        let nodes: Vec<_> = (list("node/online").into_iter())
            .map(|node| (node, list(&format!("node/node{node}/cpulist"))))
            .collect();
        let describe = |&id: &usize| {
            let siblings = list(&format!("cpu/cpu{id}/topology/thread_siblings_list"));
            let node = nodes.iter().find(|(_, cpus)| cpus.contains(&id));
            Cpu {
                id,
                core: siblings.first().copied().unwrap_or(id),
                node: node.map_or(0, |(node, _)| *node),
            }
        };
        Host {
            cpus: allowed.iter().map(describe).collect(),
            cpu_quota: cgroup::cpu_quota(root),
            memory_limit_bytes: cgroup::memory_limit(root),
            ..Host::default()
        }
    }

    /// The memory the process can count on, in bytes.
    pub fn usable_memory_bytes(&self) -> u64 {
        self.memory_bytes
            .min(self.memory_limit_bytes.unwrap_or(u64::MAX))
    }

    /// The allowed CPUs of each physical core, node by node.
    pub fn cores(&self) -> Vec<Vec<Cpu>> {
        let mut cpus = self.cpus.clone();
        cpus.sort_by_key(|cpu| (cpu.node, cpu.core, cpu.id));
        cpus.chunk_by(|a, b| a.core == b.core)
            .map(<[Cpu]>::to_vec)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn host_with(files: &[(&str, &str)]) -> Host {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        Host::read_below(root.path(), &[0, 1, 2])
    }

    #[test]
    fn the_tightest_version_2_limits_apply() {
        let host = host_with(&[
            ("proc/self/cgroup", "0::/pod/server"),
            ("sys/fs/cgroup/pod/server/cpu.max", "max 100000"),
            ("sys/fs/cgroup/pod/cpu.max", "150000 100000"),
            ("sys/fs/cgroup/pod/server/memory.max", "1000"),
            ("sys/fs/cgroup/pod/memory.max", "2000"),
        ]);
        assert_eq!(
            (host.cpu_quota, host.memory_limit_bytes),
            (Some(1.5), Some(1000))
        );
    }

    #[test]
    fn version_1_limits_are_found_at_a_containers_root() {
        let host = host_with(&[
            (
                "proc/self/cgroup",
                "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a",
            ),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"),
            (
                "sys/fs/cgroup/memory/memory.limit_in_bytes",
                "9223372036854771712",
            ),
        ]);
        assert_eq!((host.cpu_quota, host.memory_limit_bytes), (Some(2.0), None));
    }

    #[test]
    fn siblings_and_nodes_are_read() {
        let host = host_with(&[
            ("sys/devices/system/node/online", "0-1"),
            ("sys/devices/system/node/node0/cpulist", "0,2"),
            ("sys/devices/system/node/node1/cpulist", "1,3"),
            (
                "sys/devices/system/cpu/cpu2/topology/thread_siblings_list",
                "0,2",
            ),
        ]);
        let found: Vec<_> = host.cpus.iter().map(|cpu| (cpu.core, cpu.node)).collect();
        assert_eq!(found, [(0, 0), (1, 1), (0, 0)]);
        assert_eq!(host.cores().len(), 2);
    }
}
