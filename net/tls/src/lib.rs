//! TLS for clients and peers, on rustls, with Java's key stores and names.
//!
//! A [`Context`] holds the keys and makes [`Session`]s. A session owns no socket: it turns received
//! bytes into plain text and plain text into bytes to send.

mod context;
mod host;
mod session;
mod settings;
mod store;
mod stream;
mod subject;
mod trust;

pub use context::Context;
pub use host::HostCheck;
pub use session::{Session, starts_handshake};
pub use settings::{ClientAuth, LoadError, Settings, Store};
pub use stream::Stream;
