//! A small blocking ZooKeeper client for tools and tests.
//!
//! [`Client`] has typed calls for the common operations, and [`Client::send`] with [`Client::receive`] to
//! pipeline any request. [`Connection`] sends raw bytes.
//!
//! ```no_run
//! use zabra_client::Client;
//! use zabra_jute::CreateMode;
//!
//! let mut client = Client::connect("127.0.0.1:2181")?;
//! client.create("/greeting", b"hello", CreateMode::Persistent)?;
//! assert_eq!(client.get_data("/greeting", false)?.0, b"hello");
//! client.close()?;
//! # Ok::<(), zabra_client::Error>(())
//! ```

mod calls;
mod client;
mod connect_string;
mod connection;
mod error;
mod message;
mod session;

pub use calls::ANY_VERSION;
pub use client::Client;
pub use connect_string::ConnectString;
pub use connection::{Connection, four_letter_word};
pub use error::{Error, Result};
pub use message::{Event, Message, Response};
pub use session::{Options, Session};
