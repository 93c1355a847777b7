//! ZooKeeper's replicated state: znodes, ACLs, sessions and quotas. It owns no socket, file, clock,
//! thread or random source.
//!
//! A server encodes a write as a [`request`]. The leader [prepares](Tree::prepare) it into an
//! entry, and every server [applies](Tree::apply_next) that entry.
//!
//! ```
//! use zabra_jute::{Create, CreateMode, Encode, OpCode};
//! use zabra_tree::{Entries, Generation, Identities, Options, Position, SessionId, Tree, request};
//! use zabra_zab::Zxid;
//!
//! let (mut body, mut submitted) = (Vec::new(), Vec::new());
//! Create::new(b"/a", b"hello", CreateMode::Persistent).encode(&mut body);
//! let (client, opcode) = (Identities::new([127, 0, 0, 1].into()), OpCode::Create.code());
//! request::write(&mut submitted, SessionId(1), Generation::LOCAL, &client, opcode, &body);
//!
//! let mut tree = Tree::new(Options::default());
//! tree.prepare_at(&submitted, Position { zxid: Zxid(1), ..Position::default() });
//! let entries = Entries::validate(tree.seal().into(), 1)?;
//! tree.apply_next(&mut entries.cursor(Zxid(1), 0), false, None);
//! assert_eq!(tree.node(b"/a").and_then(|node| node.data()), Some(&b"hello"[..]));
//! # Ok::<(), zabra_zab::Malformed>(())
//! ```

mod acl;
mod apply;
mod archive;
mod entries;
mod listing;
mod look_ahead;
mod model;
mod options;
mod path;
mod prepare;
mod read;
mod reap;
pub mod request;
mod snapshot;
mod state;
mod store;
mod tree;

pub use acl::{Acl, Identities, Scheme};
pub use apply::{Change, ChangeKind, Outcome, StepResult, StepResults};
pub use entries::{Cursor, Entries};
pub use listing::EphemeralPlace;
pub use model::{Generation, Lifetime, Password, Session, SessionId, StoredStat};
pub use options::Options;
pub use prepare::{Position, ReadReconfig, ReconfigRules};
pub use read::Znode;
pub use reap::{ReapCandidate, ReapScan};
pub use snapshot::{Builder, Restore, Snapshot};
pub use state::quota::QuotaTotals;
pub use store::Index;
pub use tree::{Counters, Tree};
