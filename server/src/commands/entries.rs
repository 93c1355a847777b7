//! `zabra inspect --entries`. Entries name znodes by number, so they are replayed to be told.

use std::io::{self, Write};

use bytes::Bytes;
use jiff::Timestamp;
use zabra_config::Config;
use zabra_tree::{Change, ChangeKind, Cursor, Entries, Outcome, Restore, Snapshot, Tree};
use zabra_tuning::Host;
use zabra_types::Replay;
use zabra_wal::Inspector;
use zabra_zab::{Committed, Context, Malformed, Preparing, Recovery, StateMachine, Zxid};

use crate::logging::one_line;
use crate::serve::settings::tree_options;

/// Prints each entry that a starting server would replay, then those not known to be committed.
pub(super) fn print(inspector: &Inspector, config: &Config) -> anyhow::Result<()> {
    let narrator = Narrator {
        tree: Tree::new(tree_options(config, &Host::detect(), getrandom::u64()?)),
        heading: "entry",
        printed: Ok(()),
    };
    let mut recovery = Recovery::new(config.engine.clone(), narrator, 0, zabra_engine::now());
    let recovered = inspector.replay(&mut recovery)?;
    recovery.machine_mut().heading = "unsure";
    for record in recovered.tail {
        recovery.apply(record)?;
    }
    Ok(std::mem::replace(
        &mut recovery.machine_mut().printed,
        Ok(()),
    )?)
}

/// A tree that prints what is applied to it. It shows no data, ACL or password.
struct Narrator {
    tree: Tree,
    heading: &'static str,
    printed: io::Result<()>,
}

impl Narrator {
    fn tell_next(&mut self, cursor: &mut Cursor<'_>) -> String {
        let tell =
            |verb, path: &[u8]| format!("{verb} {}", one_line(&String::from_utf8_lossy(path)));
        let acl_target = self.tree.next_acl_target(cursor);
        let mut parts: Vec<_> = acl_target.iter().map(|path| tell("setACL", path)).collect();
        let mut note = |change: Change<'_>| {
            let verb = match change.kind {
                ChangeKind::Created => "create",
                ChangeKind::Deleted => "delete",
                ChangeKind::DataChanged => "setData",
            };
            parts.push(tell(verb, change.path));
        };
        let opening = match self.tree.apply_next(cursor, true, Some(&mut note)) {
            Outcome::Unreported | Outcome::Write(_) => return parts.join(", "),
            Outcome::Failed(code) => format!("failed with {code:?}"),
            Outcome::Multi(_) => "multi".into(),
            Outcome::MultiFailed {
                failed_step, code, ..
            } => {
                format!("multi failed at step {} with {code:?}", failed_step + 1)
            }
            Outcome::SessionOpened(it) => {
                format!("createSession {:#x}, {} ms", it.id.0, it.timeout_ms)
            }
            Outcome::SessionResumed(it) => format!("resumeSession {:#x}", it.id.0),
            Outcome::SessionClosing(id) => format!("closeSession {:#x}, in part", id.0),
            Outcome::SessionClosed(id) => format!("closeSession {:#x}", id.0),
            Outcome::Reconfigured(..) => "reconfig".into(),
        };
        parts.insert(0, opening);
        parts.join(", ")
    }
}

impl StateMachine for Narrator {
    type Entries = Entries;
    type Snapshot = Snapshot;
    type Restore = Restore;

    fn validate(body: Bytes, count: u32) -> Result<Entries, Malformed> {
        Entries::validate(body, count)
    }

    fn apply(&mut self, entries: &Entries, batch: &Committed<'_>) {
        let time = Timestamp::from_millisecond(batch.wall_ms).unwrap_or_default();
        let (mut cursor, mut lines) = (
            entries.cursor(batch.first_zxid, batch.wall_ms),
            String::new(),
        );
        while !cursor.is_finished() {
            let (zxid, story) = (cursor.zxid(), self.tell_next(&mut cursor));
            lines += &format!("{:10}{zxid} {time:.3} {story}\n", self.heading);
        }
        if self.printed.is_ok() {
            self.printed = io::stdout().write_all(lines.as_bytes());
        }
    }

    fn digest(&self) -> u64 {
        self.tree.digest()
    }

    fn size_bytes(&self) -> u64 {
        self.tree.size_bytes()
    }

    fn snapshot(&mut self) -> Snapshot {
        self.tree.snapshot()
    }

    fn begin_restore(&self) -> Restore {
        self.tree.begin_restore()
    }

    fn restore_chunk(restore: &mut Restore, chunk: &[u8]) -> Result<(), Malformed> {
        restore.add_chunk(chunk)
    }

    fn finish_restore(&mut self, restore: Restore, _: Zxid) -> Result<(), Malformed> {
        self.tree.finish_restore(restore)
    }

    fn prepare(&mut self, _: &[u8], _: &mut Preparing<'_>) {
        unreachable!("a replay takes no requests");
    }

    fn prepared_bytes(&self) -> usize {
        self.tree.prepared_bytes()
    }

    fn seal(&mut self) -> Vec<u8> {
        self.tree.seal()
    }

    fn discard_prepared(&mut self) {}

    fn poll(&mut self, _: &mut Context<'_>) {}
}
