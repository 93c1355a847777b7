//! Building a tree from paths, for data that comes from elsewhere.

use zabra_jute::Buffer;
use zabra_zab::Malformed;

use super::restore::ensure;
use crate::state::{BUILT_IN, NewNode, State};
use crate::store::Slot;
use crate::{Options, Session, StoredStat, Tree, path};

/// Takes sessions first, then nodes with each parent before its children, the built-in ones
/// included. The digest of the result depends on the order of the nodes.
pub struct Builder {
    options: Options,
    state: State,
    next_slot: Slot,
}

impl Builder {
    /// A builder with no nodes. Knowing roughly how many will come saves time.
    pub fn new(options: Options, expected_nodes: usize) -> Builder {
        let state = State::rootless(options.hash_seed, expected_nodes);
        Builder {
            options,
            state,
            next_slot: Slot::FIRST_ORDINARY,
        }
    }

    /// Adds a session.
    pub fn add_session(&mut self, session: Session) {
        self.state.sessions.put(session);
    }

    /// Adds a node, whose `acl` is a list in Jute.
    pub fn add_node(
        &mut self,
        path: &[u8],
        data: Buffer<'_>,
        stat: StoredStat,
        acl: &[u8],
    ) -> Result<(), Malformed> {
        let name_path =
            |Malformed(cause)| Malformed(format!("{cause}: {:?}", String::from_utf8_lossy(path)));
        let (parent, name) = self.place(path).map_err(name_path)?;
        let built_in = BUILT_IN
            .iter()
            .find(|known| (known.1, known.2) == (parent, name));
        let slot = built_in.map_or(self.next_slot, |known| known.0);
        let acl = self.state.acquire_checked_acl(acl).map_err(name_path)?;
        let new = NewNode {
            slot,
            parent,
            name,
            data,
            stat,
            acl,
        };
        self.state.insert_checked(&new).map_err(name_path)?;
        self.next_slot.0 += u32::from(built_in.is_none());
        Ok(())
    }

    fn place<'a>(&self, path: &'a [u8]) -> Result<(Slot, &'a [u8]), Malformed> {
        let parts = path::split(path).filter(|(parent, _)| parent != b"/");
        let (parent, name) = parts.ok_or_else(|| Malformed::new("a path is invalid"))?;
        let parent = self.state.resolve(parent);
        ensure(parent.is_some(), "a node comes before its parent")?;
        Ok((parent.unwrap_or_default(), name))
    }

    /// The tree, with the usage of its quotas counted afresh.
    pub fn finish(mut self) -> Result<Tree, Malformed> {
        self.state.check_built_in_nodes()?;
        self.state.recount_quotas();
        Ok(Tree::with_state(self.options, self.state))
    }
}
