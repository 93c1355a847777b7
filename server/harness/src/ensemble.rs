//! A set of servers configured to work together.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut, RangeInclusive};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::addresses::{Subnet, relay_port};
use crate::plan::BASE_SETTINGS;
use crate::{Links, Member, Placement, Plan, Role, wait_for};

const REPORTED_LOG_LINES: usize = 40;

/// Servers on this machine, indexed by id. Dropping it kills them and removes their files.
///
/// If it is dropped by a panic, it prints the end of each member's log.
#[derive(Debug)]
pub struct Ensemble {
    // Fields drop in this order, so the processes end before their files and addresses go.
    members: Vec<Member>,
    links: Option<Links>,
    print_logs: bool,
    _directory: TempDir,
    _subnet: Subnet,
}

impl Ensemble {
    /// Writes every member's files and starts none of them.
    pub fn new(plan: &Plan) -> Result<Self> {
        let count = plan.member_count();
        ensure!(
            plan.voters > 0 && count < 254,
            "an ensemble needs a voter, and at most 253 members"
        );
        ensure!(
            [0, count].contains(&plan.placements.len()),
            "place every member or none"
        );
        let parent = std::path::absolute(
            plan.parent_directory
                .clone()
                .unwrap_or_else(std::env::temp_dir),
        )?;
        let directory = TempDir::with_prefix_in("zabra-ensemble-", &parent)
            .with_context(|| format!("cannot make a directory in {}", parent.display()))?;
        let subnet = Subnet::claim()?;
        let members = (1..=count).map(|id| {
            let loopback = Placement {
                host: subnet.host(id),
                command_prefix: Vec::new(),
            };
            Member::new(
                id,
                plan.placements.get(id - 1).cloned().unwrap_or(loopback),
                plan,
                directory.path(),
            )
        });
        let members = members.collect::<Result<Vec<_>>>()?;
        let mut links = plan.relayed.then(Links::default);
        for member in &members {
            std::fs::write(
                member.config_path(),
                config_text(plan, member, &members, links.as_mut())?,
            )?;
        }
        Ok(Self {
            members,
            links,
            print_logs: plan.print_logs,
            _directory: directory,
            _subnet: subnet,
        })
    }

    /// Starts every member and waits until all serve.
    pub fn launch(plan: &Plan) -> Result<Self> {
        let mut ensemble = Self::new(plan)?;
        ensemble.start_all()?;
        ensemble.wait_for_leader()?;
        Ok(ensemble)
    }

    /// Starts every member that is not running, without waiting.
    pub fn start_all(&mut self) -> Result<()> {
        self.members
            .iter_mut()
            .filter(|member| member.pid().is_none())
            .try_for_each(Member::start)
    }

    /// The members' ids.
    pub fn ids(&self) -> RangeInclusive<usize> {
        1..=self.members.len()
    }

    /// The members in id order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// A connect string that names every member.
    pub fn connect_string(&self) -> String {
        let addresses = self
            .members
            .iter()
            .map(|member| member.client_address().to_string());
        addresses.collect::<Vec<_>>().join(",")
    }

    /// The links between members. Panics unless the plan was relayed.
    pub fn links(&self) -> &Links {
        self.links.as_ref().expect("the plan is relayed")
    }

    /// Waits until every active member serves and one of them leads, and returns its id.
    pub fn wait_for_leader(&mut self) -> Result<usize> {
        let active: Vec<_> = self.ids().filter(|&id| self[id].is_active()).collect();
        self.wait_for_leader_among(&active)
    }

    /// Waits until all of `ids` serve and one of them leads, and returns its id. Fails at once if one exits.
    pub fn wait_for_leader_among(&mut self, ids: &[usize]) -> Result<usize> {
        let outcome = wait_for("a leader", || {
            for &id in ids {
                if let Some(status) = self[id].exit_status()? {
                    return Ok(Err(anyhow::anyhow!("server {id} ended with {status}")));
                }
            }
            self.leader_among(ids).map(Ok)
        });
        outcome
            .flatten()
            .map_err(|error| anyhow::anyhow!("{error:#}\n{}", self.log_tails()))
    }

    fn leader_among(&self, ids: &[usize]) -> Result<usize> {
        let mut leaders = Vec::new();
        for &id in ids {
            match self[id].status()?.role {
                Role::Leader | Role::Standalone => leaders.push(id),
                Role::Follower | Role::Observer => {}
                Role::ReadOnly => bail!("server {id} is read-only"),
            }
        }
        ensure!(leaders.len() == 1, "the leaders are {leaders:?}");
        Ok(leaders[0])
    }

    /// The last lines of each member's log.
    pub fn log_tails(&self) -> String {
        let tails = self.members.iter().map(|member| {
            let log = member.whole_log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(REPORTED_LOG_LINES)..].join("\n");
            format!("--- server {} ---\n{tail}\n", member.id())
        });
        tails.collect()
    }
}

impl Index<usize> for Ensemble {
    type Output = Member;

    fn index(&self, id: usize) -> &Member {
        &self.members[id - 1]
    }
}

impl IndexMut<usize> for Ensemble {
    fn index_mut(&mut self, id: usize) -> &mut Member {
        &mut self.members[id - 1]
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        if self.print_logs || std::thread::panicking() {
            eprintln!("{}", self.log_tails());
        }
    }
}

/// One member's `zoo.cfg`. With `links`, it names a new relay in place of each other member.
fn config_text(
    plan: &Plan,
    member: &Member,
    members: &[Member],
    mut links: Option<&mut Links>,
) -> Result<String> {
    let mut lines: Vec<String> = BASE_SETTINGS.map(String::from).into();
    lines.push(format!("dataDir={}", member.data_directory().display()));
    lines.push(format!(
        "clientPortAddress={}",
        member.client_address().ip()
    ));
    lines.push(format!("clientPort={}", member.client_address().port()));
    for peer in members.iter().filter(|_| members.len() > 1) {
        let mut addresses = [peer.quorum_address(), peer.election_address()];
        if let Some(links) = links.as_mut().filter(|_| peer.id() != member.id()) {
            for address in &mut addresses {
                let entrance =
                    SocketAddr::new(address.ip(), relay_port(address.port(), member.id()));
                links.relay(
                    (member.id(), peer.id()),
                    entrance,
                    std::mem::replace(address, entrance),
                )?;
            }
        }
        let role = if peer.id() > plan.voters {
            ":observer"
        } else {
            ""
        };
        lines.push(format!(
            "server.{}={}:{}{role}",
            peer.id(),
            addresses[0],
            addresses[1].port()
        ));
    }
    let by_key: BTreeMap<_, _> = lines
        .iter()
        .chain(&plan.settings)
        .map(|line| (line.split('=').next(), line))
        .collect();
    Ok(by_key.values().map(|line| format!("{line}\n")).collect())
}
