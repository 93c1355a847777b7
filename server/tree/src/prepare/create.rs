//! The four create opcodes. The order of the checks is ZooKeeper's, and clients can tell.

use zabra_jute::{Create, CreateMode, ErrorCode, OpCode, perms};

use super::pending::View;
use super::{Client, Decision, Verdict, require};
use crate::entries::{Creation, Step};
use crate::state::NODE_BYTES;
use crate::state::quota::Usage;
use crate::{Generation, Lifetime, archive, path};

/// The counter as ten digits. At its end it can no longer record a use, so none is allowed.
fn sequence_suffix(creations: i32) -> Result<[u8; 10], ErrorCode> {
    require((0..i32::MAX).contains(&creations), ErrorCode::BadArguments)?;
    let (mut digits, mut rest) = ([b'0'; 10], creations as u32);
    for digit in digits.iter_mut().rev() {
        *digit += (rest % 10) as u8;
        rest /= 10;
    }
    Ok(digits)
}

impl Decision<'_> {
    pub(super) fn create(&mut self, client: &Client<'_>, create: &Create<'_>) -> Verdict {
        let mode = CreateMode::from_code(create.flags).ok_or(ErrorCode::BadArguments)?;
        let lifetime = self.lifetime(client, create, mode)?;
        client.standing?;
        let path = create.path.ok_or(ErrorCode::MarshallingError)?;
        let (parent_path, _) = path::split(path).ok_or(ErrorCode::BadArguments)?;
        self.fix_up_acl(client, create.acl)?;
        let parent = self
            .pending
            .parent(self.state, path, parent_path)
            .ok_or(ErrorCode::NoNode)?;
        self.authorize(client, &parent, perms::CREATE)?;
        // The parent "/" is the root, but "//name" is not a valid path.
        require(parent_path != b"/", ErrorCode::BadArguments)?;
        let name_start = parent_path.len() + 1;
        if !mode.is_sequential() {
            return self.create_at(path, name_start, parent, create, lifetime);
        }
        let suffix = sequence_suffix(parent.creations)?;
        let mut full_path = std::mem::take(&mut self.scratch.path);
        full_path.clear();
        full_path.extend_from_slice(path);
        full_path.extend_from_slice(&suffix);
        let verdict = self.create_at(&full_path, name_start, parent, create, lifetime);
        self.scratch.path = full_path;
        verdict
    }

    /// The opcode picks the kind of node, and the flags must suit it.
    fn lifetime(
        &self,
        client: &Client<'_>,
        create: &Create<'_>,
        mode: CreateMode,
    ) -> Result<Lifetime, ErrorCode> {
        if mode.has_ttl() {
            require(self.options.extended_types, ErrorCode::Unimplemented)?;
            require(
                (1..=Lifetime::MAX_TTL_MS).contains(&create.ttl_ms),
                ErrorCode::BadArguments,
            )?;
            return Ok(Lifetime::Ttl(create.ttl_ms));
        }
        require(create.opcode != OpCode::CreateTtl, ErrorCode::BadArguments)?;
        let is_local = client.sender.generation == Generation::LOCAL;
        require(
            !(mode.is_ephemeral() && is_local),
            ErrorCode::EphemeralOnLocalSession,
        )?;
        Ok(match create.opcode {
            OpCode::CreateContainer => Lifetime::Container,
            _ if mode.is_ephemeral() => Lifetime::Ephemeral(client.sender.session),
            _ => Lifetime::Persistent,
        })
    }

    fn create_at(
        &mut self,
        path: &[u8],
        name_start: usize,
        parent: View,
        create: &Create<'_>,
        lifetime: Lifetime,
    ) -> Verdict {
        let key = self.key(parent.slot, &path[name_start..]);
        require(path != b"/", ErrorCode::NodeExists)?;
        require(path::is_valid_name(key.name), ErrorCode::BadArguments)?;
        require(
            self.pending.child(self.state, key).is_none(),
            ErrorCode::NodeExists,
        )?;
        require(!parent.is_ephemeral, ErrorCode::NoChildrenForEphemerals)?;
        let data_length = create.data.map_or(0, <[u8]>::len) as u32;
        self.check_quota(
            path,
            Usage {
                count: 1,
                bytes: data_length.into(),
            },
        )?;
        let growth = NODE_BYTES as u32 + key.name.len() as u32 + data_length;
        self.check_memory(growth + self.scratch.acl.len() as u32)?;

        let (zxid, owner) = (self.position.zxid, lifetime.owner());
        let slot = self
            .pending
            .bear(self.state, zxid, key, owner)
            .ok_or(ErrorCode::QuotaExceeded)?;
        let node = View {
            slot,
            parent: parent.slot,
            data_length,
            acl: self
                .pending
                .hold_acl(&mut self.state.acls, zxid, &self.scratch.acl),
            is_ephemeral: owner.is_some(),
            ..View::default()
        };
        self.pending.change(zxid, node, growth);
        let (creations, children) = (parent.creations.saturating_add(1), parent.children + 1);
        self.pending.change(
            zxid,
            View {
                creations,
                children,
                ..parent
            },
            0,
        );

        let payload = &mut self.batch.payload;
        self.batch.records.creations.push(Creation {
            slot: slot.0,
            parent: parent.slot.0,
            name_length: archive::put(payload, key.name),
            data_length: archive::put_data(payload, create.data),
            acl_length: archive::put(payload, &self.scratch.acl),
            lifetime,
            with_stat: create.opcode != OpCode::Create,
        });
        self.batch.push(Step::Create);
        Ok(())
    }
}
