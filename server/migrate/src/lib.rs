//! Apache ZooKeeper's data files: [`import`] reads those of 3.4 to 3.9 into a tree, and [`export`]
//! writes a tree as a snapshot from which ZooKeeper starts.
//!
//! ```no_run
//! use zabra_migrate::{Settings, Source, export, import};
//!
//! let source = Source::new("/var/lib/zookeeper".as_ref(), None);
//! let imported = import(&source, &Settings::default(), &mut |progress| eprintln!("{progress}"))?;
//! export(&imported.tree, imported.last_zxid, "/tmp/copy".as_ref())?;
//! # Ok::<(), zabra_migrate::Error>(())
//! ```

mod adopt;
mod draft;
mod error;
mod export;
mod import;
mod log;
mod records;
mod retire;
mod snapshot;
mod source;
mod transaction;

pub use error::Error;
pub use export::export;
pub use import::{Imported, Progress, Settings, import};
pub use source::Source;
