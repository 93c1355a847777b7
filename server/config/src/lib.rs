//! zoo.cfg, myid and system properties, read into one checked [`Config`].

mod endpoint;
mod ensemble;
mod finding;
mod keys;
mod load;
mod member;
mod model;
mod reader;
mod reconfig;
mod rewrite;
mod security;
mod sources;

pub use endpoint::Endpoint;
pub use finding::{ConfigError, Finding, Place, Severity};
pub use member::{member_text, membership_text, parse_member, role_name};
pub use model::{
    AccessConfig, ClientConfig, Config, LoggingConfig, MonitoringConfig, Secret, StorageConfig,
    ZnodeConfig,
};
pub use reconfig::reconfigured;
pub use rewrite::store_membership;
pub use security::{ClientSasl, PeerSasl, SecurityConfig, Tls};
pub use sources::Sources;
