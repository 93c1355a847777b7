//! Identifiers, and the contract between the protocol and its storage.

mod ids;
mod storage;

pub use ids::{Epoch, ServerId, Zxid};
pub use storage::{Archive, EpochRecord, LogOp, Malformed, Record, Recovered, Replay, Ticket};
