//! What an ensemble is made of.

use std::net::IpAddr;
use std::path::PathBuf;

use crate::Program;

/// The settings that every member gets, before the plan's own.
pub(crate) const BASE_SETTINGS: [&str; 6] = [
    "tickTime=2000",
    "initLimit=10",
    "syncLimit=5",
    "maxClientCnxns=0",
    "admin.enableServer=false",
    "4lw.commands.whitelist=*",
];

/// The recipe for an [`Ensemble`](crate::Ensemble).
#[derive(Clone, Debug)]
pub struct Plan {
    /// The server to run.
    pub program: Program,
    /// The number of voters, with ids from 1. One voter and no observer is a standalone server.
    pub voters: usize,
    /// The number of observers, with the ids after the voters'.
    pub observers: usize,
    /// Further `key=value` lines of `zoo.cfg`. Each replaces an earlier or default line with its key.
    pub settings: Vec<String>,
    /// System properties as `name=value`, passed with `-D`.
    pub properties: Vec<String>,
    /// Where to make the ensemble's temporary directory. Default: the system's.
    pub parent_directory: Option<PathBuf>,
    /// Where each member runs, in id order. Default: on loopback addresses that nobody else uses.
    pub placements: Vec<Placement>,
    /// Whether members reach each other through relays, so that [`Links`](crate::Links) can be cut.
    pub relayed: bool,
    /// Whether to print the end of each log at the end. The test runner shows that only on failure.
    pub print_logs: bool,
}

/// Where one member runs.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The address it listens on.
    pub host: IpAddr,
    /// Words put before its command, such as `ip netns exec NAME`. They must exec it, not fork.
    pub command_prefix: Vec<String>,
}

impl Plan {
    /// A plan for `voters` members with ZooKeeper's sample timing.
    pub fn new(program: Program, voters: usize) -> Self {
        Self {
            program,
            voters,
            observers: 0,
            settings: Vec::new(),
            properties: Vec::new(),
            parent_directory: None,
            placements: Vec::new(),
            relayed: false,
            print_logs: false,
        }
    }

    /// Adds `key=value` lines to `zoo.cfg`.
    #[must_use]
    pub fn with_settings(mut self, lines: &[&str]) -> Self {
        self.settings
            .extend(lines.iter().map(|&line| line.to_owned()));
        self
    }

    /// Adds `name=value` system properties.
    #[must_use]
    pub fn with_properties(mut self, properties: &[&str]) -> Self {
        self.properties
            .extend(properties.iter().map(|&property| property.to_owned()));
        self
    }

    pub(crate) fn member_count(&self) -> usize {
        self.voters + self.observers
    }
}
