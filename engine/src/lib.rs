//! Atomic broadcast for any state machine, run as stages on cores.
//!
//! Implement [`StateMachine`], lay out the [`Loops`], add any [`Stage`]s of your own, and call
//! [`start`]. The `counter` example does so in a few dozen lines.

mod background;
mod error;
mod handle;
mod links;
mod loops;
mod stages;
mod start;

pub use error::Error;
pub use handle::{Handle, Metrics};
pub use loops::{Loops, Stage, now};
pub use stages::broadcast::Hook;
pub use start::{Engine, Parts, start};
pub use zabra_zab::*;
pub use {bytes::Bytes, zabra_reactor as reactor, zabra_tuning as tuning, zabra_wal as wal};
