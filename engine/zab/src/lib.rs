//! The Zab protocol, free of sockets, files, clocks and threads.
//!
//! A server is a [`Node`], which replicates a [`StateMachine`], and an [`Election`], which finds
//! it a leader. Both take events and the time as arguments and queue what they want sent, stored
//! or run. A shell moves those outputs, on real hardware or in a simulator:
//!
//! 1. Replay the stored state into a [`Recovery`] and build the node from it.
//! 2. In each turn, hand over all waiting inputs, call `poll`, and drain the outputs.
//! 3. Sleep until the next input or `next_deadline`.

mod archived;
mod batch;
mod confirmations;
mod context;
mod distribution;
mod election;
#[cfg(test)]
mod golden;
mod history;
mod import;
mod io;
mod job;
mod leader;
mod learner;
mod ledger;
mod link;
mod local;
mod looking;
mod machine;
mod membership;
mod message;
mod node;
mod outbox;
mod recovery;
mod replica;
mod report;
mod settings;
mod snapshots;
mod status;

pub use context::{Context, Leading, Preparing, ReconfigRefusal};
pub use distribution::Distribution;
pub use election::{Elected, Election, ElectionOutputs, Notification, Stance};
pub use import::{Base, imported_snapshot};
pub use io::{Control, Failure, Input, Outputs};
pub use job::{Job, JobResult};
pub use link::{LinkCommand, LinkEvent, LinkId, Wire};
pub use machine::{Committed, Now, Origin, Run, StateMachine};
pub use membership::{Member, MemberRole, Membership};
pub use message::{Credentials, Hello, Message, Standing, Vouch};
pub use node::Node;
pub use recovery::Recovery;
pub use report::{Counters, LearnerReport, Report, Summary};
pub use settings::Settings;
pub use status::{Confirmation, Phase, Role, Status, SyncMode};
pub use zabra_types::{Epoch, Malformed, ServerId, Zxid};
