//! The settings that shape a tree's decisions.

/// Settings of one server. Only those of the leader decide a write, so replicas that disagree on
/// them still hold the same state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Seeds the hash tables. Random in a server, so that clients cannot aim names at one bucket.
    pub hash_seed: u64,
    /// Grants every permission to everybody (`skipACL`).
    pub skip_acl: bool,
    /// Allows TTL nodes (`extendedTypesEnabled`).
    pub extended_types: bool,
    /// Examines quota limits (`enforceQuota`). Usage is counted either way.
    pub enforce_quota: bool,
    /// Whether ACLs may use the `sasl` scheme.
    pub sasl_scheme: bool,
    /// Whether ACLs may use the `x509` scheme.
    pub x509_scheme: bool,
    /// The most that the ACLs of one request may take once `auth` entries are expanded.
    pub max_acl_bytes: usize,
    /// Writes that would take the tree's memory above this fail as QuotaExceeded.
    pub memory_limit_bytes: u64,
    /// A session with more ephemeral nodes closes in steps of this many, so that no entry is slow.
    pub deletions_per_entry: usize,
    /// How long a container that never had a child is kept, if not for ever.
    pub container_max_never_used_ms: Option<i64>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            hash_seed: 0,
            skip_acl: false,
            extended_types: false,
            enforce_quota: false,
            sasl_scheme: false,
            x509_scheme: false,
            max_acl_bytes: 1 << 20,
            memory_limit_bytes: u64::MAX,
            deletions_per_entry: 10_000,
            container_max_never_used_ms: None,
        }
    }
}
