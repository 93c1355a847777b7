//! The parts of security that concern the whole process. Clients' TLS and SASL are in the shard.

mod audit_file;
mod peers;
mod reload;

pub(crate) use audit_file::AuditFile;
pub(crate) use peers::PeerGuard;
pub(crate) use reload::watch_stores;
