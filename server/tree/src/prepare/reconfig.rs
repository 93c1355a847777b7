//! Deciding a change of membership. The engine carries it out; the tree only shows it.

use zabra_jute::{Buffer, ErrorCode, perms};
use zabra_zab::{Membership, Preparing, ReconfigRefusal};

use super::{Client, Decision, Verdict, require};
use crate::entries::Step;
use crate::store::Slot;

/// Reads a request's lists of joining, leaving and new members into the next membership.
pub type ReadReconfig = fn(&Membership, [Option<&str>; 3]) -> Option<Membership>;

/// What a `reconfig` may ask for.
#[derive(Clone, Copy, Debug)]
pub struct ReconfigRules {
    /// Reads it. `None` on a standalone server, which has no membership to change.
    pub read: Option<ReadReconfig>,
    /// The fewest voters it may leave.
    pub min_voters: usize,
}

/// Takes a request's lists, the version it builds on, and whether its client may reconfigure.
pub(super) type Reconfigure<'a> = dyn FnMut([Buffer<'_>; 3], i64, Verdict) -> Verdict + 'a;

fn code(refusal: ReconfigRefusal) -> ErrorCode {
    match refusal {
        ReconfigRefusal::Disabled => ErrorCode::ReconfigDisabled,
        ReconfigRefusal::InProgress => ErrorCode::ReconfigInProgress,
        ReconfigRefusal::NoQuorum => ErrorCode::NewConfigNoQuorum,
    }
}

impl ReconfigRules {
    /// The order of the checks is ZooKeeper's, which asks for permission last.
    #[cold]
    pub(super) fn carry_out(
        &self,
        preparing: &mut Preparing<'_>,
        lists: [Buffer<'_>; 3],
        from_version: i64,
        permission: Verdict,
    ) -> Verdict {
        let read = self.read.ok_or(ErrorCode::Unimplemented)?;
        preparing.reconfig_refusal().map(code).map_or(Ok(()), Err)?;
        let current = preparing.membership;
        require(
            [-1, current.version.0 as i64].contains(&from_version),
            ErrorCode::BadVersion,
        )?;
        let lists = lists.map(|list| list.map(String::from_utf8_lossy));
        let next = read(current, lists.each_ref().map(Option::as_deref))
            .filter(|next| next.voters().count() >= self.min_voters)
            .ok_or(ErrorCode::BadArguments)?;
        preparing.check_reconfig(&next).map_err(code)?;
        permission?;
        preparing.reconfigure(next).map_err(code)
    }
}

impl Decision<'_> {
    #[cold]
    pub(super) fn reconfig(
        &mut self,
        client: &Client<'_>,
        lists: [Buffer<'_>; 3],
        from_version: i64,
    ) -> Verdict {
        require(self.reconfigure.is_some(), ErrorCode::ReconfigDisabled)?;
        client.standing?;
        let permission = self.authorize(
            client,
            &self.pending.view(self.state, Slot::CONFIG),
            perms::WRITE,
        );
        let reconfigure = self.reconfigure.as_mut().expect("it was just checked");
        reconfigure(lists, from_version, permission)?;
        self.batch.push(Step::Reconfig);
        Ok(())
    }
}
