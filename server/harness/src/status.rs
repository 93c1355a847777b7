//! A server's answer to `srvr`.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

/// The part that a serving member plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It leads an ensemble.
    Leader,
    /// It follows and votes.
    Follower,
    /// It follows without voting.
    Observer,
    /// It is the only server.
    Standalone,
    /// It has no leader and serves only reads.
    ReadOnly,
}

/// What a serving member says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its role.
    pub role: Role,
    /// The last zxid that it has applied.
    pub zxid: u64,
    /// The number of znodes that it holds.
    pub node_count: u64,
}

impl FromStr for Status {
    type Err = Error;

    fn from_str(answer: &str) -> Result<Self> {
        let field = |name: &str| {
            let value = answer.lines().find_map(|line| line.strip_prefix(name));
            value.with_context(|| format!("srvr answered {answer:?}"))
        };
        let role = match field("Mode: ")? {
            "leader" => Role::Leader,
            "follower" => Role::Follower,
            "observer" => Role::Observer,
            "standalone" => Role::Standalone,
            "read-only" => Role::ReadOnly,
            other => bail!("srvr reports the unknown mode {other:?}"),
        };
        Ok(Self {
            role,
            zxid: u64::from_str_radix(field("Zxid: 0x")?, 16)?,
            node_count: field("Node count: ")?.parse()?,
        })
    }
}
