//! The writes to existing nodes. The order of the checks is ZooKeeper's, and clients can tell.

use zabra_jute::{Acl, Buffer, ErrorCode, List, perms};

use super::births::Key;
use super::pending::View;
use super::{Client, Decision, Verdict, require};
use crate::entries::Step;
use crate::model::{ANY_VERSION, next_version};
use crate::state::quota::{Breach, Usage};
use crate::store::Slot;
use crate::{ReapCandidate, acl, archive, path, reap};

const BUILT_IN_PATHS: [&[u8]; 4] = [
    b"/",
    b"/zookeeper",
    b"/zookeeper/quota",
    b"/zookeeper/config",
];

const QUOTA_WARNING_INTERVAL_MS: u64 = 10_000;

/// The writes that met a limit while this server led.
#[derive(Default)]
pub(crate) struct Refusals {
    pub(crate) soft_quota: u64,
    pub(crate) hard_quota: u64,
    pub(crate) memory: u64,
    warned_ms: i64,
}

#[inline]
fn check_version(current: i32, expected: i32) -> Verdict {
    require(
        expected == ANY_VERSION || expected == current,
        ErrorCode::BadVersion,
    )
}

impl Decision<'_> {
    /// The node at a path that must be valid. Stored names are, so only a miss needs the test.
    #[inline]
    fn existing(&self, path: &[u8]) -> Result<View, ErrorCode> {
        match self.pending.resolve(self.state, path) {
            Some(view) if !path.is_empty() => Ok(view),
            _ if path::is_valid(path) => Err(ErrorCode::NoNode),
            _ => Err(ErrorCode::BadArguments),
        }
    }

    #[inline]
    pub(super) fn authorize(&self, client: &Client<'_>, node: &View, permission: i32) -> Verdict {
        let acl = self.state.acls.get(node.acl);
        require(
            acl.permits(permission, client.claims, self.options),
            ErrorCode::NoAuth,
        )
    }

    /// Leaves the ACL to store in the scratch buffer.
    #[inline]
    pub(super) fn fix_up_acl(&mut self, client: &Client<'_>, list: List<'_, Acl<'_>>) -> Verdict {
        acl::fix_up(
            list,
            client.claims,
            self.options,
            &mut self.acl_budget,
            &mut self.scratch.acl,
        )
    }

    #[inline]
    pub(super) fn check_quota(&mut self, path: &[u8], change: Usage) -> Verdict {
        if !self.options.enforce_quota || !self.state.has_quotas() {
            return Ok(());
        }
        let Some(breach) = self.state.quota_breach(path, change) else {
            return Ok(());
        };
        let is_hard = breach == Breach::Hard;
        self.refusals.hard_quota += u64::from(is_hard);
        self.refusals.soft_quota += u64::from(!is_hard);
        if self.position.wall_ms.abs_diff(self.refusals.warned_ms) >= QUOTA_WARNING_INTERVAL_MS {
            self.refusals.warned_ms = self.position.wall_ms;
            let path = String::from_utf8_lossy(path);
            tracing::warn!(?path, refused = is_hard, "a write exceeds its quota");
        }
        require(!is_hard, ErrorCode::QuotaExceeded)
    }

    #[inline]
    pub(super) fn check_memory(&mut self, growth: u32) -> Verdict {
        let fits = growth == 0
            || self.state.memory_bytes() + self.pending.growth_bytes + u64::from(growth)
                <= self.options.memory_limit_bytes;
        self.refusals.memory += u64::from(!fits);
        require(fits, ErrorCode::QuotaExceeded)
    }

    #[inline]
    pub(super) fn set_data(
        &mut self,
        client: &Client<'_>,
        path: Buffer<'_>,
        data: Buffer<'_>,
        version: i32,
    ) -> Verdict {
        client.standing?;
        let path = path.unwrap_or_default();
        let node = self.existing(path)?;
        self.authorize(client, &node, perms::WRITE)?;
        let data_length = data.map_or(0, <[u8]>::len) as u32;
        let bytes = i64::from(data_length) - i64::from(node.data_length);
        self.check_quota(path, Usage { count: 0, bytes })?;
        check_version(node.version, version)?;
        let growth = data_length.saturating_sub(node.data_length);
        self.check_memory(growth)?;
        let changed = View {
            version: next_version(node.version),
            data_length,
            ..node
        };
        self.pending.change(self.position.zxid, changed, growth);
        let data_length = archive::put_data(&mut self.batch.payload, data);
        self.batch.push(Step::SetData {
            slot: node.slot.0,
            data_length,
        });
        Ok(())
    }

    pub(super) fn set_acl(
        &mut self,
        client: &Client<'_>,
        path: Buffer<'_>,
        list: List<'_, Acl<'_>>,
        version: i32,
    ) -> Verdict {
        client.standing?;
        let path = path.unwrap_or_default();
        require(path::is_valid(path), ErrorCode::BadArguments)?;
        self.fix_up_acl(client, list)?;
        let node = self.existing(path)?;
        self.authorize(client, &node, perms::ADMIN)?;
        check_version(node.aversion, version)?;
        self.check_memory(self.scratch.acl.len() as u32)?;
        let zxid = self.position.zxid;
        let acl = self
            .pending
            .hold_acl(&mut self.state.acls, zxid, &self.scratch.acl);
        self.pending.change(
            zxid,
            View {
                aversion: next_version(node.aversion),
                acl,
                ..node
            },
            0,
        );
        let acl_length = archive::put(&mut self.batch.payload, &self.scratch.acl);
        self.batch.push(Step::SetAcl {
            slot: node.slot.0,
            acl_length,
        });
        Ok(())
    }

    pub(super) fn check(&mut self, client: &Client<'_>, path: Buffer<'_>, version: i32) -> Verdict {
        let node = self.existing(path.unwrap_or_default())?;
        self.authorize(client, &node, perms::READ)?;
        check_version(node.version, version)?;
        self.batch.push(Step::Check);
        Ok(())
    }

    pub(super) fn delete(
        &mut self,
        client: &Client<'_>,
        path: Buffer<'_>,
        version: i32,
    ) -> Verdict {
        client.standing?;
        let path = path.ok_or(ErrorCode::MarshallingError)?;
        let (parent_path, name) = path::split(path).ok_or(ErrorCode::BadArguments)?;
        require(!BUILT_IN_PATHS.contains(&path), ErrorCode::BadArguments)?;
        let parent = self
            .pending
            .parent(self.state, path, parent_path)
            .ok_or(ErrorCode::NoNode)?;
        self.authorize(client, &parent, perms::DELETE)?;
        // The parent "/" is the root, but "//name" is not its child.
        require(parent_path != b"/", ErrorCode::NoNode)?;
        let slot = self.pending.child(self.state, self.key(parent.slot, name));
        let node = self
            .pending
            .view(self.state, slot.ok_or(ErrorCode::NoNode)?);
        check_version(node.version, version)?;
        self.delete_childless(node)
    }

    /// An uncommitted change may be one that saves the node, so it is left for the next scan.
    pub(super) fn reap(&mut self, ReapCandidate { slot, czxid }: ReapCandidate) -> Verdict {
        let node = self
            .state
            .arena
            .get(slot)
            .filter(|node| node.fields().czxid == czxid);
        let is_due = reap::is_due(
            node.ok_or(ErrorCode::NoNode)?,
            self.position.wall_ms,
            self.options,
        );
        require(is_due && !self.pending.touches(slot), ErrorCode::BadVersion)?;
        self.delete_childless(self.pending.view(self.state, slot))
    }

    fn delete_childless(&mut self, node: View) -> Verdict {
        require(node.children == 0, ErrorCode::NotEmpty)?;
        self.foresee_deletion(node);
        self.batch.push(Step::Delete { slot: node.slot.0 });
        Ok(())
    }

    pub(super) fn foresee_deletion(&mut self, node: View) {
        let (zxid, parent) = (
            self.position.zxid,
            self.pending.view(self.state, node.parent),
        );
        self.pending.change(
            zxid,
            View {
                children: parent.children - 1,
                ..parent
            },
            0,
        );
        self.pending.change(
            zxid,
            View {
                is_deleted: true,
                ..node
            },
            0,
        );
    }

    #[inline]
    pub(super) fn key<'a>(&self, parent: Slot, name: &'a [u8]) -> Key<'a> {
        Key {
            parent,
            name,
            hash: self.state.hash(parent, name),
        }
    }
}
