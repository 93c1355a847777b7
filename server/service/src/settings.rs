//! How the service behaves, and its bounds.

use std::time::Duration;

use zabra_tree::{Options, ReconfigRules};
use zabra_zab::Membership;

/// How one server treats its clients.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The rules of the znode tree.
    pub tree: Options,
    /// Writes a membership as `/zookeeper/config` shows it.
    pub membership_text: fn(&Membership) -> String,
    /// What a `reconfig` may ask for.
    pub reconfig: ReconfigRules,
    /// How many client shards there are.
    pub shards: u16,
    /// The shortest session timeout granted.
    pub min_session_timeout: Duration,
    /// The longest session timeout granted.
    pub max_session_timeout: Duration,
    /// Whether new sessions are known only to this server.
    pub local_sessions: bool,
    /// Whether a local session becomes global when it creates an ephemeral node.
    pub upgrade_local_sessions: bool,
    /// How long a server goes without a leader before it serves reads alone, if it ever does.
    pub read_only_after: Option<Duration>,
    /// Whether the leader of several voters takes clients.
    pub leader_serves: bool,
    /// How clients prove who they are.
    pub authentication: Authentication,
    /// The time between searches for spent container and TTL nodes.
    pub reap_interval: Duration,
    /// The most such nodes deleted in a minute.
    pub reaps_per_minute: u32,
    /// The bounds on memory.
    pub limits: Limits,
}

/// The defaults of ZooKeeper's sample configuration, with one shard.
impl Default for Settings {
    fn default() -> Settings {
        Settings {
            tree: Options::default(),
            membership_text: |_| String::new(),
            reconfig: ReconfigRules {
                read: None,
                min_voters: 2,
            },
            shards: 1,
            min_session_timeout: Duration::from_secs(4),
            max_session_timeout: Duration::from_secs(40),
            local_sessions: false,
            upgrade_local_sessions: false,
            read_only_after: None,
            leader_serves: true,
            authentication: Authentication::default(),
            reap_interval: Duration::from_secs(60),
            reaps_per_minute: 10_000,
            limits: Limits::default(),
        }
    }
}

/// How clients prove who they are.
#[derive(Clone, Debug)]
pub struct Authentication {
    /// Whether the `digest` scheme exists.
    pub digest: bool,
    /// The digest identity that passes every ACL.
    pub super_digest: Option<String>,
    /// The names that the `ensemble` scheme accepts, if it exists. No names accepts any.
    pub ensemble_names: Option<Vec<String>>,
    /// Whether the shards have a SASL mechanism.
    pub sasl: bool,
    /// Whether a client that fails SASL may stay.
    pub allow_failed_sasl: bool,
    /// A client is served only once it has an identity in one of these, unless there is none.
    pub required_schemes: Vec<&'static str>,
}

impl Default for Authentication {
    fn default() -> Authentication {
        Authentication {
            digest: true,
            super_digest: None,
            ensemble_names: None,
            sasl: false,
            allow_failed_sasl: false,
            required_schemes: Vec::new(),
        }
    }
}

/// Bounds on the memory that clients can make the server hold, all in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// No further request of a connection is started while its writes in flight, the expected
    /// replies to its queued reads and its unsent output come to this much.
    pub window: usize,
    /// The window while all connections together hold over a quarter of `all_connections`.
    pub narrow_window: usize,
    /// A socket is not read while this much of its input waits to be started.
    pub backlog: usize,
    /// A connection is closed when events, or replies that outgrew what was expected, take its
    /// unsent output past this, not counting its largest reply. Also bounds a `multiRead` reply.
    pub unsent: usize,
    /// Past this much input and output in all, the connections that hold most are closed.
    pub all_connections: usize,
    /// The watches of one connection, each counted as its path plus 128 bytes.
    pub connection_watches: usize,
    /// The watches of all connections.
    pub all_watches: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            window: 4 << 20,
            narrow_window: 128 << 10,
            backlog: 64 << 10,
            unsent: 64 << 20,
            all_connections: 1 << 30,
            connection_watches: 1 << 30,
            all_watches: 4 << 30,
        }
    }
}
