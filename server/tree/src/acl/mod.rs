//! Access control lists, and the identities they are checked against.

mod identities;
mod list;
mod scheme;
mod table;

pub(crate) use identities::Claims;
pub use identities::Identities;
pub use list::Acl;
pub(crate) use list::{OPEN, READ_ONLY, entries_of, fix_up};
pub use scheme::Scheme;
pub(crate) use table::{AclTable, OPEN_KEY};
