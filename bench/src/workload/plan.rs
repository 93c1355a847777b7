//! A workload compiled for one root: all that the generator needs, with nothing left to encode.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use zabra_jute::Request;

use super::pattern::{self, Variable};
use super::step::{Op, Step};
use super::template::{Resolved, STAMP_BYTES, Template};
use super::{Clients, Task, Workload};

/// `path_bytes` lengthens names by up to this much; directories take the rest.
const NAME_PADDING_BYTES: usize = 16;
const DIRECTORY_BYTES: usize = 24;
const MOST_BYTES_IN_FLIGHT: u64 = 2 << 30;
/// What the generator keeps for each operation in flight, besides its request.
const LANE_BYTES: u64 = 128;

pub(crate) struct Plan {
    /// The first group is the measured one.
    pub(crate) groups: Vec<Group>,
    /// What each histogram times.
    pub(crate) slots: Vec<Slot>,
    pub(crate) keys: u32,
    /// Every value is a prefix of this, so that reads can be checked.
    pub(crate) filler: Vec<u8>,
    pub(crate) value_bytes: usize,
    /// The rendered patterns of the nodes to create, parents first.
    nodes: BTreeSet<String>,
}

pub(crate) struct Slot {
    pub(crate) name: String,
    /// Whether these are whole tasks of the measured group, which make the totals.
    pub(crate) measured: bool,
}

pub(crate) struct Group {
    pub(crate) connections: u32,
    pub(crate) depth: u32,
    pub(crate) rate: Option<u32>,
    pub(crate) leader_only: bool,
    pub(crate) tasks: Vec<Program>,
    /// Indexes of tasks, each as often as its weight.
    pub(crate) lottery: Vec<usize>,
}

pub(crate) struct Program {
    pub(crate) slot: usize,
    pub(crate) instructions: Vec<Instruction>,
    /// Whether a step needs the variables of the previous run.
    pub(crate) remembers: bool,
}

/// What an instruction does besides sending its request.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Plain,
    /// Times the task from the stamp in the value read.
    ReadStamp,
    /// Opens a new session after this one is closed.
    Reconnect,
    /// Lists the lock's queue, and skips the two next instructions if the task is first in it.
    FindTurn,
}

#[derive(Default)]
pub(crate) struct Instruction {
    /// `None` waits for a watch event.
    pub(crate) request: Option<Template>,
    pub(crate) role: Role,
    pub(crate) next: usize,
    /// Set in tasks of several steps.
    pub(crate) slot: Option<usize>,
    pub(crate) allowed_errors: Vec<i32>,
    pub(crate) sets_watch: bool,
    pub(crate) uses_previous: bool,
    /// What the reply must match: one entry, or one for each part of a multi.
    pub(crate) expected: Vec<Expected>,
}

#[derive(Clone, Copy)]
pub(crate) struct Expected {
    pub(crate) path_bytes: usize,
    pub(crate) value_bytes: usize,
    pub(crate) sequential: bool,
}

impl Plan {
    pub(crate) fn new(workload: &Workload, root: &str) -> Result<Self> {
        let sizes = all_steps(workload)
            .filter_map(|step| step.value_bytes)
            .chain([workload.value_bytes]);
        let largest = sizes
            .map(|bytes| bytes.0 as usize)
            .fold(STAMP_BYTES, usize::max);
        let mut random = fastrand::Rng::with_seed(1);
        let filler: Vec<u8> = (0..largest).map(|_| random.alphanumeric() as u8).collect();
        let mut compiler = Compiler::new(workload, root, &filler);
        let groups = workload.clients.iter().enumerate();
        let groups: Vec<Group> = groups
            .map(|(index, it)| compiler.group(it.get_ref(), index == 0))
            .collect();
        let in_flight: u64 = groups.iter().map(Group::bytes_in_flight).sum();
        ensure!(
            in_flight <= MOST_BYTES_IN_FLIGHT,
            "{} MiB of requests would be in flight and the limit is {}; lower the depth",
            in_flight >> 20,
            MOST_BYTES_IN_FLIGHT >> 20
        );
        let (nodes, slots) = (compiler.nodes(root), compiler.slots);
        let value_bytes = workload.value_bytes.0 as usize;
        Ok(Self {
            groups,
            slots,
            keys: workload.keys.0,
            filler,
            value_bytes,
            nodes,
        })
    }

    pub(crate) fn connections(&self) -> u32 {
        self.groups.iter().map(|group| group.connections).sum()
    }

    /// The paths to create below the root before the run, parents first.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = String> {
        self.nodes
            .iter()
            .flat_map(|node| pattern::expand(node, self.keys, self.connections()))
    }
}

impl Group {
    fn bytes_in_flight(&self) -> u64 {
        let requests = self
            .tasks
            .iter()
            .flat_map(|task| &task.instructions)
            .flat_map(|it| &it.request);
        let largest = requests.map(Template::bytes).max().unwrap_or(0) as u64;
        (u64::from(self.connections) * u64::from(self.depth)).saturating_mul(largest + LANE_BYTES)
    }
}

fn all_steps(workload: &Workload) -> impl Iterator<Item = &Step> {
    let tasks = workload
        .clients
        .iter()
        .flat_map(|group| &group.get_ref().tasks);
    let steps = tasks.flat_map(|task| &task.get_ref().steps);
    steps
        .flat_map(|step| step.get_ref().steps.iter().chain([step]))
        .map(|step| step.get_ref())
}

struct Compiler<'a> {
    workload: &'a Workload,
    filler: &'a [u8],
    /// The root, and any directories that lengthen the paths.
    prefix: String,
    name_padding: String,
    slots: Vec<Slot>,
}

impl<'a> Compiler<'a> {
    fn new(workload: &'a Workload, root: &str, filler: &'a [u8]) -> Self {
        let missing = |padding: &str| {
            let paths = all_steps(workload).flat_map(|step| &step.path);
            let longest = paths
                .map(|path| path.render(padding).len())
                .max()
                .unwrap_or(0);
            (workload.path_bytes.0 as usize).saturating_sub(root.len() + longest)
        };
        let name_padding = "_".repeat(missing("").min(NAME_PADDING_BYTES));
        let directories = vec![b'd'; missing(&name_padding)];
        let mut prefix = root.to_owned();
        for directory in directories.chunks(DIRECTORY_BYTES) {
            // A single byte cannot make a directory, so it lengthens the one before.
            prefix += if directory.len() > 1 {
                "/"
            } else if prefix == root {
                ""
            } else {
                "d"
            };
            prefix += &"d".repeat(directory.len() - 1);
        }
        Self {
            workload,
            filler,
            prefix,
            name_padding,
            slots: Vec::new(),
        }
    }

    fn nodes(&self, root: &str) -> BTreeSet<String> {
        let declared = self
            .workload
            .nodes
            .iter()
            .map(|node| node.get_ref().render(&self.name_padding));
        let mut nodes = BTreeSet::new();
        for path in declared
            .chain([String::new()])
            .map(|path| format!("{}{path}/", self.prefix))
        {
            let ends = path
                .match_indices('/')
                .map(|(end, _)| end)
                .filter(|&end| end > root.len());
            nodes.extend(ends.map(|end| path[..end].to_owned()));
        }
        nodes
    }

    fn slot(&mut self, name: String, measured: bool) -> usize {
        self.slots.push(Slot { name, measured });
        self.slots.len() - 1
    }

    fn group(&mut self, clients: &Clients, measured: bool) -> Group {
        let tasks = || clients.tasks.iter().map(|task| task.get_ref());
        let tickets =
            |(index, task): (usize, &Task)| std::iter::repeat_n(index, task.weight.0 as usize);
        Group {
            connections: clients.connections.0,
            depth: clients.depth.0,
            rate: clients.rate.map(|rate| rate.0),
            leader_only: clients.leader_only,
            tasks: tasks().map(|task| self.program(task, measured)).collect(),
            lottery: tasks().enumerate().flat_map(tickets).collect(),
        }
    }

    fn program(&mut self, task: &Task, measured: bool) -> Program {
        let slot = self.slot(task.name.clone(), measured);
        let mut instructions = Vec::new();
        for (number, step) in (1..).zip(task.steps.iter().map(|step| step.get_ref())) {
            let start = instructions.len();
            let mut instruction = self.instruction(step, start + 1);
            if task.steps.len() > 1 && instruction.request.is_some() && step.op != Op::AwaitTurn {
                let name = format!("{}/{} {}", task.name, number, step.op.name());
                instruction.slot = Some(self.slot(name, false));
            }
            instructions.push(instruction);
            if step.op == Op::AwaitTurn {
                instructions.extend(self.wait_in_queue(step, start));
            }
        }
        let remembers = instructions
            .iter()
            .any(|instruction| instruction.uses_previous);
        Program {
            slot,
            instructions,
            remembers,
        }
    }

    fn resolve<'step>(&'step self, step: &'step Step) -> Resolved<'step> {
        let path = step
            .path
            .as_ref()
            .map(|path| path.render(&self.name_padding));
        let bytes = step.value_bytes.unwrap_or(self.workload.value_bytes).0 as usize;
        let bytes = if step.stamp {
            bytes.max(STAMP_BYTES)
        } else {
            bytes
        };
        Resolved {
            step,
            path: self.prefix.clone() + &path.unwrap_or_default(),
            value: &self.filler[..bytes],
        }
    }

    fn instruction(&self, step: &Step, next: usize) -> Instruction {
        let whole = self.resolve(step);
        let parts: Vec<_> = step
            .steps
            .iter()
            .map(|part| self.resolve(part.get_ref()))
            .collect();
        let mut request = (step.op != Op::AwaitEvent).then(|| whole.template(&parts));
        if let Some(request) = request
            .as_mut()
            .filter(|_| step.stamp && step.op == Op::SetData)
        {
            request.stamp_value(whole.value.len());
        }
        let expect = |resolved: &Resolved| Expected {
            path_bytes: resolved.path.len(),
            value_bytes: resolved.value.len(),
            sequential: resolved.step.sequential,
        };
        Instruction {
            request,
            role: match step.op {
                Op::GetData if step.stamp => Role::ReadStamp,
                Op::Reconnect => Role::Reconnect,
                Op::AwaitTurn => Role::FindTurn,
                _ => Role::Plain,
            },
            next,
            slot: None,
            allowed_errors: step.allow.iter().map(|name| name.0.code()).collect(),
            sets_watch: step.watch,
            uses_previous: step.previous,
            expected: match step.op {
                Op::Multi | Op::MultiRead => parts.iter().map(expect).collect(),
                _ => vec![expect(&whole)],
            },
        }
    }

    /// The rest of the lock recipe, after the listing at index `listing`.
    fn wait_in_queue(&self, step: &Step, listing: usize) -> [Instruction; 2] {
        let ahead = self.resolve(step).path + &Variable::Newest.placeholder();
        let watch = Instruction {
            request: Some(Template::new(&Request::GetData {
                path: Some(ahead.as_bytes()),
                watch: true,
            })),
            role: Role::Plain,
            // A node that is gone already sets no watch, so the wait passes at once.
            allowed_errors: vec![zabra_jute::ErrorCode::NoNode.code()],
            sets_watch: true,
            ..self.instruction(step, listing + 2)
        };
        [
            watch,
            Instruction {
                next: listing,
                ..Instruction::default()
            },
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Bounded, Overrides, builtin};

    #[test]
    fn every_builtin_workload_compiles() {
        for name in builtin::expand("all") {
            let workload = Workload::load(name, &Overrides::default()).unwrap();
            assert!(!workload.description.is_empty(), "{name}");
            Plan::new(&workload, "/root").unwrap();
        }
    }

    #[test]
    fn paths_are_lengthened_below_the_root_and_parents_come_first() {
        for bytes in 38..130 {
            let overrides = Overrides {
                path_bytes: Some(Bounded(bytes)),
                keys: Some(Bounded(2)),
                ..Overrides::default()
            };
            let plan = Plan::new(&Workload::load("set", &overrides).unwrap(), "/root").unwrap();
            let mut created = vec!["/root".to_owned()];
            for node in plan.nodes() {
                assert!(
                    created
                        .iter()
                        .any(|known| known == node.rsplit_once('/').unwrap().0),
                    "{node}"
                );
                created.push(node);
            }
            assert_eq!(created.last().unwrap().len(), bytes as usize);
        }
    }
}
