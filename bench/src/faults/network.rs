//! A private network: one namespace per server, routed through a hub namespace.
//!
//! The clients run in the hub, and partitions are nftables rules there. Nothing is added to the
//! host's own network.

use std::fs::File;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::AsFd;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use zabra_harness::Placement;

/// Dropping it deletes the namespaces.
pub(super) struct Network {
    /// The hub's name, then each server's.
    namespaces: Vec<String>,
}

impl Network {
    /// Builds the network and moves this thread, and those that it starts, into the hub.
    pub(super) fn enter(servers: u8) -> Result<Self> {
        let mut network = Self {
            namespaces: Vec::new(),
        };
        for id in 0..=servers {
            let name = format!("zabra-faults-{}-{id}", std::process::id());
            ip(&format!("netns add {name}"))
                .context("network namespaces need root and iproute2")?;
            network.namespaces.push(name.clone());
            ip(&format!("-n {name} link set lo up"))?;
        }
        let hub = &network.namespaces[0];
        for (id, name) in (1..=servers).zip(&network.namespaces[1..]) {
            let (gateway, host) = (Ipv4Addr::new(10, 0, id, 1), host(id.into()));
            ip(&format!(
                "-n {hub} link add server{id} type veth peer name uplink netns {name}"
            ))?;
            ip(&format!("-n {hub} address add {gateway}/24 dev server{id}"))?;
            ip(&format!("-n {hub} link set server{id} up"))?;
            ip(&format!("-n {name} address add {host}/24 dev uplink"))?;
            ip(&format!("-n {name} link set uplink up"))?;
            ip(&format!("-n {name} route add default via {gateway}"))?;
        }
        network.nft("add table ip zabra ; add chain ip zabra cuts { type filter hook forward priority 0 ; }")?;
        move_into_link_name_space(
            File::open(format!("/run/netns/{hub}"))?.as_fd(),
            Some(LinkNameSpaceType::Network),
        )?;
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")
            .context("cannot let the hub forward")?;
        Ok(network)
    }

    pub(super) fn placements(&self) -> Vec<Placement> {
        let place = |(id, name): (usize, &String)| Placement {
            host: host(id),
            command_prefix: ["ip", "netns", "exec", name].map(String::from).into(),
        };
        self.namespaces
            .iter()
            .enumerate()
            .skip(1)
            .map(place)
            .collect()
    }

    /// Silently drops the packets from each pair's first server to its second.
    pub(super) fn cut(&self, directions: impl Iterator<Item = (usize, usize)>) -> Result<()> {
        let rule = |(from, to)| {
            format!(
                "add rule ip zabra cuts ip saddr {} ip daddr {} drop ; ",
                host(from),
                host(to)
            )
        };
        self.nft(&directions.map(rule).collect::<String>())
    }

    pub(super) fn heal(&self) -> Result<()> {
        self.nft("flush chain ip zabra cuts")
    }

    fn nft(&self, commands: &str) -> Result<()> {
        ip(&format!("netns exec {} nft {commands}", self.namespaces[0]))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for name in &self.namespaces {
            if let Err(error) = ip(&format!("netns delete {name}")) {
                eprintln!("warning: {error:#}");
            }
        }
    }
}

fn host(id: usize) -> IpAddr {
    Ipv4Addr::new(10, 0, id as u8, 2).into()
}

fn ip(arguments: &str) -> Result<()> {
    let output = Command::new("ip")
        .args(arguments.split_whitespace())
        .output()
        .context("cannot run ip")?;
    ensure!(
        output.status.success(),
        "ip {arguments}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
