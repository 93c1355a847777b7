//! Multi: each step sees the earlier ones, and all are undone if one fails.

use zabra_jute::{Create, CreateMode, ErrorCode, Multi, OpCode, Step as Requested};

use super::{Client, Decision, Verdict, require};
use crate::entries::Step;

/// Whether ZooKeeper can read the step as part of a multi. If not, the whole request fails.
#[inline]
fn is_readable(step: &Requested<'_>) -> bool {
    match step {
        Requested::Create(create) => {
            let is_plain = CreateMode::from_code(create.flags).is_some_and(|mode| !mode.has_ttl());
            create.path.is_some()
                && (create.opcode == OpCode::CreateTtl || (is_plain && !create.acl.is_null()))
        }
        Requested::Delete { path, .. }
        | Requested::SetData { path, .. }
        | Requested::Check { path, .. } => path.is_some(),
        Requested::GetData { .. } | Requested::GetChildren { .. } => false,
    }
}

/// Inside a multi the flags outrank the opcode.
#[inline]
fn with_effective_opcode(create: Create<'_>) -> Create<'_> {
    let opcode = match (CreateMode::from_code(create.flags), create.opcode) {
        (Some(CreateMode::Container), _) => OpCode::CreateContainer,
        (Some(mode), OpCode::CreateTtl) if !mode.has_ttl() => OpCode::Create,
        (_, opcode) => opcode,
    };
    Create { opcode, ..create }
}

impl Decision<'_> {
    pub(super) fn multi<'a>(
        &mut self,
        client: &Client<'_>,
        steps: Multi<'a, Requested<'a>>,
    ) -> Verdict {
        client.standing?;
        let mark = self.batch.mark();
        self.batch.push(Step::Multi { steps: 0 });
        let mut done = 0;
        let verdict: Verdict = steps.iter().try_for_each(|step| {
            self.step(client, step)?;
            done += 1;
            Ok(())
        });
        let Err(error) = verdict else {
            self.batch.records.steps[mark.steps] = Step::Multi { steps: done };
            return Ok(());
        };
        self.batch.roll_back(mark);
        self.pending.roll_back(self.position.zxid);
        let is_readable =
            error != ErrorCode::MarshallingError && steps.iter().all(|step| is_readable(&step));
        require(is_readable, ErrorCode::MarshallingError)?;
        let (code, steps) = (error.code() as i8, steps.iter().count() as u32);
        self.batch.push(Step::MultiFailed {
            code,
            steps,
            failed_step: done,
        });
        Ok(())
    }

    #[inline]
    fn step(&mut self, client: &Client<'_>, step: Requested<'_>) -> Verdict {
        require(is_readable(&step), ErrorCode::MarshallingError)?;
        match step {
            Requested::Create(create) => self.create(client, &with_effective_opcode(create)),
            Requested::Delete { path, version } => self.delete(client, path, version),
            Requested::SetData {
                path,
                data,
                version,
            } => self.set_data(client, path, data, version),
            Requested::Check { path, version } => self.check(client, path, version),
            Requested::GetData { .. } | Requested::GetChildren { .. } => {
                Err(ErrorCode::MarshallingError)
            }
        }
    }
}
