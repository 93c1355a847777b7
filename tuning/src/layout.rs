//! Which stages share a thread, and which CPU each thread runs on.

use std::fmt;

use crate::{Cpu, Host, LayoutChoice, Pins, Profile, Share, Tuning};

/// Beyond this the broadcast stage, not the shards, limits throughput.
const MAX_DEFAULT_SHARDS: usize = 32;

/// A part of the server that can have a thread to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Orders and applies requests; owns the state machine.
    Broadcast,
    /// Appends and flushes.
    Log,
    /// The connections between a leader and its learners.
    Learners,
    /// The connections that carry votes.
    Election,
    /// A share of the client connections. Shards are numbered from zero without gaps.
    Shard(usize),
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stage::Broadcast => f.write_str("broadcast"),
            Stage::Log => f.write_str("log"),
            Stage::Learners => f.write_str("learners"),
            Stage::Election => f.write_str("election"),
            Stage::Shard(index) => write!(f, "shard-{index}"),
        }
    }
}

/// One loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadPlan {
    /// What it runs; never empty.
    pub stages: Vec<Stage>,
    /// The CPU it is pinned to.
    pub core: Option<usize>,
    /// The CPU on which a kernel thread polls its submissions.
    pub poller: Option<usize>,
}

impl ThreadPlan {
    /// A name for the thread, after its first stage.
    pub fn name(&self) -> String {
        self.stages[0].to_string()
    }
}

/// The loops of one server. Every stage appears exactly once, and there is at least one shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The loops; the first runs the broadcast stage.
    pub threads: Vec<ThreadPlan>,
}

/// Something was pinned to a CPU that the process may not use.
#[derive(Debug, thiserror::Error)]
#[error("zabra.pin.* puts {what} on CPU {cpu}, which is not in this process's affinity mask")]
pub struct ForbiddenCpu {
    what: String,
    cpu: usize,
}

fn check_allowed(host: &Host, what: impl fmt::Display, cpu: usize) -> Result<(), ForbiddenCpu> {
    if host.cpus.iter().any(|allowed| allowed.id == cpu) {
        return Ok(());
    }
    let what = what.to_string();
    Err(ForbiddenCpu { what, cpu })
}

impl Layout {
    /// Every stage on one unpinned loop.
    pub fn single() -> Layout {
        Layout::assign(default_groups(1), &[])
    }

    /// The layout for these settings on this host.
    pub fn plan(host: &Host, tuning: &Tuning) -> Result<Layout, ForbiddenCpu> {
        let (budget, mut cpus) = owned_cpus(host, tuning.share);
        let is_polling = tuning.profile == Profile::BusyPoll;
        let cpus_per_loop = if is_polling { 2 } else { 1 };
        let groups = match tuning.layout {
            LayoutChoice::Auto => default_groups(budget / cpus_per_loop),
            LayoutChoice::Single => default_groups(1),
            LayoutChoice::Split => with_shards(&SEPARATE, 2),
            LayoutChoice::ForCpus(count) => {
                default_groups(usize::from(count.get()) / cpus_per_loop)
            }
        };
        let is_forced = matches!(
            tuning.layout,
            LayoutChoice::Split | LayoutChoice::ForCpus(_)
        );
        if is_forced && cpus.is_empty() {
            cpus.extend(host.cpus.iter().map(|cpu| cpu.id));
            let turn = tuning.share.index % cpus.len().max(1);
            cpus.rotate_left(turn);
        }
        let mut layout = Layout::assign(groups, &cpus).pinned_by_name(host, &tuning.pins)?;
        if is_polling {
            let named = tuning.pins.pollers.clone().map(|list| list.0);
            let pollers = named.unwrap_or_else(|| layout.cpus_for_pollers(cpus));
            for (thread, cpu) in layout.threads.iter_mut().zip(pollers) {
                check_allowed(host, "a poller", cpu)?;
                thread.poller = Some(cpu);
            }
        }
        Ok(layout)
    }

    /// The CPUs without a loop, unless pollers would take the last. A poller never yields, so the
    /// kernel's own threads need another.
    fn cpus_for_pollers(&self, mut cpus: Vec<usize>) -> Vec<usize> {
        cpus.retain(|&cpu| self.threads.iter().all(|thread| thread.core != Some(cpu)));
        if cpus.len() <= self.threads.len() {
            cpus.clear();
        }
        cpus
    }

    /// The number of client shards.
    pub fn shards(&self) -> usize {
        let stages = self.threads.iter().flat_map(|thread| &thread.stages);
        stages
            .filter(|stage| matches!(stage, Stage::Shard(_)))
            .count()
    }

    /// The index of the thread that runs `stage`.
    pub fn thread_of(&self, stage: Stage) -> Option<usize> {
        self.threads
            .iter()
            .position(|thread| thread.stages.contains(&stage))
    }

    fn assign(groups: Vec<Vec<Stage>>, cpus: &[usize]) -> Layout {
        let mut cpus = cpus.iter().copied().cycle();
        let thread = |stages| ThreadPlan {
            stages,
            core: cpus.next(),
            poller: None,
        };
        Layout {
            threads: groups.into_iter().map(thread).collect(),
        }
    }

    /// Moves the named stages to their CPUs, and leaves the others where they are.
    fn pinned_by_name(mut self, host: &Host, pins: &Pins) -> Result<Layout, ForbiddenCpu> {
        let mut named: Vec<(Stage, usize)> = [
            (Stage::Broadcast, pins.broadcast),
            (Stage::Log, pins.log),
            (Stage::Learners, pins.learners),
            (Stage::Election, pins.election),
        ]
        .into_iter()
        .filter_map(|(stage, cpu)| Some((stage, cpu?)))
        .collect();
        let shard_cpus = pins.shards.iter().flat_map(|list| list.0.iter().copied());
        named.extend((0..).map(Stage::Shard).zip(shard_cpus));

        for thread in &mut self.threads {
            thread.stages.retain(|stage| match stage {
                Stage::Shard(_) => pins.shards.is_none(),
                _ => named.iter().all(|(moved, _)| moved != stage),
            });
        }
        for (stage, cpu) in named {
            check_allowed(host, stage, cpu)?;
            let core = Some(cpu);
            match self.threads.iter_mut().find(|thread| thread.core == core) {
                Some(thread) => thread.stages.push(stage),
                None => self.threads.push(ThreadPlan {
                    stages: vec![stage],
                    core,
                    poller: None,
                }),
            }
        }
        self.threads.retain(|thread| !thread.stages.is_empty());
        self.threads
            .iter_mut()
            .for_each(|thread| thread.stages.sort());
        self.threads.sort_by_key(|thread| thread.stages[0]);
        Ok(self)
    }
}

impl fmt::Display for ThreadPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stages: Vec<_> = self.stages.iter().map(Stage::to_string).collect();
        match self.core {
            Some(cpu) => write!(f, "{} on CPU {cpu}", stages.join("+")),
            None => write!(f, "{} unpinned", stages.join("+")),
        }?;
        self.poller
            .map_or(Ok(()), |cpu| write!(f, " polled from CPU {cpu}"))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads: Vec<_> = self.threads.iter().map(ThreadPlan::to_string).collect();
        f.write_str(&threads.join(", "))
    }
}

const ENGINE: [Stage; 4] = [
    Stage::Broadcast,
    Stage::Log,
    Stage::Learners,
    Stage::Election,
];
const SEPARATE: [&[Stage]; 4] = [&[ENGINE[0]], &[ENGINE[1]], &[ENGINE[2]], &[ENGINE[3]]];

/// The threads worth running on `cpus` CPUs. From two up, some are left to the kernel's network
/// and disk work and to background threads.
fn default_groups(cpus: usize) -> Vec<Vec<Stage>> {
    let engine: &[&[Stage]] = match cpus {
        0..=2 => return vec![[&ENGINE[..], &[Stage::Shard(0)]].concat()],
        3..=4 => &[&ENGINE],
        5..=7 => &[&ENGINE[..1], &ENGINE[1..]],
        8..=11 => &[&ENGINE[..1], &ENGINE[1..2], &ENGINE[2..]],
        _ => &SEPARATE,
    };
    let spare = (cpus / 8).max(1);
    with_shards(
        engine,
        (cpus - spare - engine.len()).min(MAX_DEFAULT_SHARDS),
    )
}

fn with_shards(engine: &[&[Stage]], shards: usize) -> Vec<Vec<Stage>> {
    let shards = (0..shards).map(|index| vec![Stage::Shard(index)]);
    engine
        .iter()
        .map(|stages| stages.to_vec())
        .chain(shards)
        .collect()
}

/// How many CPUs this server may keep busy, and the ones it may pin to, best first.
fn owned_cpus(host: &Host, share: Share) -> (usize, Vec<usize>) {
    // Under a quota the CPUs are shared with other containers, which would pick the same ones.
    if let Some(quota) = host
        .cpu_quota
        .filter(|&quota| quota < host.cpus.len() as f64)
    {
        return (quota as usize / share.servers, Vec::new());
    }
    let cores = host.cores();
    let each = cores.len() / share.servers;
    // Counting down keeps loops off CPU 0, which takes the most interrupts.
    let own: Vec<&Vec<Cpu>> = cores
        .iter()
        .rev()
        .skip(share.index * each)
        .take(each)
        .collect();
    // Whole cores come first, node by node. The broadcast stage's sibling is the last to be used.
    let siblings = own.iter().rev().flat_map(|core| &core[1..]);
    let cpus = own.iter().map(|core| &core[0]).chain(siblings);
    let cpus: Vec<usize> = cpus.map(|cpu| cpu.id).collect();
    (cpus.len(), cpus)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Numbered as Linux does on x86: all first threads, then all siblings.
    fn host(cores: usize, threads_per_core: usize, nodes: usize) -> Host {
        let cpu = |id| Cpu {
            id,
            core: id % cores,
            node: id % cores % nodes,
        };
        Host {
            cpus: (0..cores * threads_per_core).map(cpu).collect(),
            ..Host::default()
        }
    }

    fn member(index: usize, servers: usize) -> Tuning {
        Tuning {
            share: Share { index, servers },
            ..Tuning::default()
        }
    }

    #[test]
    fn every_stage_runs_once_and_no_cpu_is_pinned_twice() {
        for (cores, smt, servers) in
            (1..=64).flat_map(|n| [(n, 1, 1), (n, 2, 1), (n, 1, 3), (n, 2, 3)])
        {
            let mut pinned = BTreeSet::new();
            for index in 0..servers {
                let layout = Layout::plan(&host(cores, smt, 1), &member(index, servers)).unwrap();
                let mut stages: Vec<_> = layout
                    .threads
                    .iter()
                    .flat_map(|t| t.stages.clone())
                    .collect();
                stages.sort();
                assert_eq!(
                    stages,
                    with_shards(&[&ENGINE], layout.shards().max(1)).concat()
                );
                assert_eq!(layout.thread_of(Stage::Broadcast), Some(0));
                for thread in &layout.threads {
                    assert_eq!(thread.core.is_some(), cores >= servers, "{layout}");
                    assert!(thread.core.is_none_or(|cpu| pinned.insert(cpu)), "{layout}");
                }
            }
        }
    }

    #[test]
    fn a_quota_bounds_the_threads_and_prevents_pinning() {
        let limited = |quota| {
            let host = Host {
                cpu_quota: Some(quota),
                ..host(64, 1, 1)
            };
            Layout::plan(&host, &Tuning::default()).unwrap()
        };
        assert_eq!(limited(0.5), Layout::single());
        let expected =
            "broadcast+log+learners+election unpinned, shard-0 unpinned, shard-1 unpinned";
        assert_eq!(limited(4.0).to_string(), expected);
    }

    #[test]
    fn the_engine_stays_on_one_node_and_broadcast_has_a_whole_core() {
        let host = host(8, 2, 2);
        let layout = Layout::plan(&host, &Tuning::default()).unwrap();
        let cpus: Vec<Cpu> = layout
            .threads
            .iter()
            .map(|t| host.cpus[t.core.unwrap()])
            .collect();
        assert!(cpus[..4].iter().all(|cpu| cpu.node == cpus[0].node));
        assert!(cpus[1..].iter().all(|cpu| cpu.core != cpus[0].core));
    }

    #[test]
    fn from_three_cpus_up_each_spinning_loop_has_a_poller_and_a_cpu_is_left() {
        let tuning = Tuning {
            profile: Profile::BusyPoll,
            ..Tuning::default()
        };
        for cores in 1..=64 {
            let layout = Layout::plan(&host(cores, 1, 1), &tuning).unwrap();
            let threads = layout.threads.iter();
            let used: BTreeSet<_> = threads
                .flat_map(|it| [it.core, it.poller])
                .flatten()
                .collect();
            let each = if cores >= 3 { 2 } else { 1 };
            assert_eq!(used.len(), each * layout.threads.len(), "{layout}");
            assert!(cores == 1 || !used.contains(&0), "{layout}");
        }
    }

    #[test]
    fn split_oversubscribes() {
        let tuning = Tuning {
            layout: LayoutChoice::Split,
            ..member(1, 3)
        };
        let layout = Layout::plan(&host(2, 1, 1), &tuning).unwrap();
        let cpus: Vec<_> = layout
            .threads
            .iter()
            .map(|thread| thread.core.unwrap())
            .collect();
        assert_eq!((cpus, layout.shards()), (vec![1, 0, 1, 0, 1, 0], 2));
    }

    #[test]
    fn named_pins_move_only_their_stages() {
        let pins = Pins {
            log: Some(0),
            shards: "0-1".parse().ok(),
            ..Pins::default()
        };
        let tuning = Tuning {
            pins,
            ..Tuning::default()
        };
        assert_eq!(
            Layout::plan(&host(4, 1, 1), &tuning).unwrap().to_string(),
            "broadcast+learners+election on CPU 3, log+shard-0 on CPU 0, shard-1 on CPU 1"
        );
        assert!(Layout::plan(&host(1, 1, 1), &tuning).is_err());
    }
}
