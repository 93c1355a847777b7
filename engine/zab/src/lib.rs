//! The Zab protocol, free of sockets, files, clocks and threads.

mod context;
mod link;
mod machine;
mod membership;
mod outbox;
mod settings;
mod status;

pub use context::{Context, Leading, Preparing, ReconfigRefusal};
pub use link::{LinkCommand, LinkEvent, LinkId, Wire};
pub use machine::{Committed, Now, Origin, Run, StateMachine};
pub use membership::{Member, MemberRole, Membership};
pub use settings::Settings;
pub use status::{Confirmation, Phase, Role, Status, SyncMode};
pub use zabra_types::{Epoch, Malformed, ServerId, Zxid};
