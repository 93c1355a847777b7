//! The audit log's lines, in ZooKeeper's format, without their time stamps.
//!
//! What a write asks for is noted when it is submitted, so it is logged even if its client has
//! gone by the time it is applied.

use std::collections::VecDeque;
use std::fmt::{self, Display, Write};

use zabra_jute::{Acl, Buffer, Create, CreateMode, List, Request, Step, perms};
use zabra_tree::{Change, ChangeKind, Outcome, Scheme, SessionId, StepResult};

use crate::Service;
use crate::authentication::digest_user;
use crate::connection::Connection;
use crate::reads::java_address;

/// Clients' bytes as text that cannot end a field or a line, or steer a terminal.
struct Escaped<'a>(&'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                let is_layout = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
                if letter == '\\' || letter.is_control() || is_layout {
                    write!(f, "{}", letter.escape_default())?;
                } else {
                    f.write_char(letter)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// The middle of a line.
struct Action {
    operation: &'static str,
    path: Option<Vec<u8>>,
    /// The `znode_type` or `acl` field with its leading tab, or nothing.
    detail: String,
}

/// A submitted write.
struct Intent {
    /// The `session`, `user` and `ip` fields, each with its trailing tab.
    actor: String,
    /// Absent for the closing of a session.
    action: Option<Action>,
    /// Those of a multi. A check has no action.
    steps: Vec<Option<Action>>,
}

pub(crate) struct Audit {
    /// The `user` field of what the server does by itself, with its trailing tab.
    server_actor: String,
    /// One for each write ticket, in the same order.
    intents: VecDeque<Intent>,
    /// The nodes that the entry being applied has deleted.
    deleted: Vec<Vec<u8>>,
    lines: String,
}

impl Service {
    /// Starts the audit log. `user` is the account that the server runs as.
    pub fn start_audit(&mut self, user: &str) {
        let server_actor = format!("user={}\t", Escaped(user.as_bytes()));
        let mut audit = Audit {
            server_actor,
            intents: VecDeque::new(),
            deleted: Vec::new(),
            lines: String::new(),
        };
        audit.note_server("serverStart", "success");
        self.audit = Some(Box::new(audit));
    }

    /// The audit lines since the last call, if there are any.
    #[inline]
    pub fn take_audit(&mut self) -> Option<String> {
        let audit = self
            .audit
            .as_mut()
            .filter(|audit| !audit.lines.is_empty())?;
        Some(std::mem::take(&mut audit.lines))
    }

    /// Ends the audit log, and returns its last lines.
    pub fn finish_audit(&mut self) -> Option<String> {
        let mut audit = self.audit.take()?;
        audit.note_outcomes_lost();
        audit.note_server("serverStop", "invoked");
        Some(audit.lines)
    }
}

impl Audit {
    fn note_server(&mut self, operation: &'static str, result: &str) {
        Action::new(operation, None).write(&self.server_actor, result, &mut self.lines);
    }

    #[cold]
    pub(crate) fn note_submitted(
        &mut self,
        connection: &Connection,
        session: SessionId,
        request: &Request<'_>,
    ) {
        let address = java_address(connection.identities.address());
        let mut actor = format!("session={:#x}\tuser={address}", session.0);
        for (scheme, id) in connection
            .identities
            .iter()
            .filter(|(scheme, _)| *scheme != Scheme::Super)
        {
            let name = if scheme == Scheme::Digest {
                digest_user(id)
            } else {
                id
            };
            actor += &format!(",{}", Escaped(name));
        }
        actor += &format!("\tip={address}\t");
        let steps = match request {
            Request::Multi { steps } => steps.iter().map(Action::of_step).collect(),
            _ => Vec::new(),
        };
        self.intents.push_back(Intent {
            actor,
            action: Action::of_request(request),
            steps,
        });
    }

    #[cold]
    pub(crate) fn note_change(&mut self, change: Change<'_>) {
        if change.kind == ChangeKind::Deleted {
            self.deleted.push(change.path.to_vec());
        }
    }

    /// `is_write` tells whether the entry is the oldest write submitted here.
    #[cold]
    pub(crate) fn note_applied(&mut self, outcome: &Outcome<'_>, is_write: bool) {
        let deleted = std::mem::take(&mut self.deleted);
        if let Outcome::SessionClosing(session) | Outcome::SessionClosed(session) = outcome {
            let actor = format!("session={:#x}\t{}", session.0, self.server_actor);
            for path in deleted {
                let action =
                    Action::new("ephemeralZNodeDeletionOnSessionCloseOrExpire", Some(&path));
                action.write(&actor, "success", &mut self.lines);
            }
        }
        let intent = is_write.then(|| self.intents.pop_front().expect("each write was noted"));
        let Some(Intent {
            actor,
            action: Some(action),
            steps,
        }) = intent
        else {
            return;
        };
        match outcome.clone() {
            Outcome::Failed(_) | Outcome::MultiFailed { .. } => {
                action.write(&actor, "failure", &mut self.lines)
            }
            Outcome::Write(result) => action
                .with(result)
                .write(&actor, "success", &mut self.lines),
            Outcome::Multi(results) => {
                for action in steps
                    .into_iter()
                    .zip(results)
                    .filter_map(|(step, result)| Some(step?.with(result)))
                {
                    action.write(&actor, "success", &mut self.lines);
                }
            }
            _ => action.write(&actor, "success", &mut self.lines),
        }
    }

    /// This server will never learn whether the submitted writes took effect.
    pub(crate) fn note_outcomes_lost(&mut self) {
        for Intent {
            actor,
            action,
            steps,
        } in self.intents.drain(..)
        {
            for action in action.into_iter().chain(steps.into_iter().flatten()) {
                action.write(&actor, "invoked", &mut self.lines);
            }
        }
    }
}

impl Action {
    fn new(operation: &'static str, path: Buffer<'_>) -> Action {
        Action {
            operation,
            path: path.map(<[u8]>::to_vec),
            detail: String::new(),
        }
    }

    fn of_request(request: &Request<'_>) -> Option<Action> {
        Some(match *request {
            Request::Create(create) => Action::of_create(&create),
            Request::Delete { path, .. } => Action::new("delete", path),
            Request::SetData { path, .. } => Action::new("setData", path),
            Request::SetAcl { path, acl, .. } => Action {
                detail: acl_field(acl),
                ..Action::new("setAcl", path)
            },
            Request::Multi { .. } => Action::new("multiOperation", None),
            Request::Reconfig { .. } => Action::new("reconfig", Some(b"/zookeeper/config")),
            _ => return None,
        })
    }

    fn of_step(step: Step<'_>) -> Option<Action> {
        match step {
            Step::Create(create) => Some(Action::of_create(&create)),
            Step::Delete { path, .. } => Some(Action::new("delete", path)),
            Step::SetData { path, .. } => Some(Action::new("setData", path)),
            _ => None,
        }
    }

    fn of_create(create: &Create<'_>) -> Action {
        let kind = CreateMode::from_code(create.flags).map(|mode| match mode {
            CreateMode::Persistent => "persistent",
            CreateMode::Ephemeral => "ephemeral",
            CreateMode::PersistentSequential => "persistent_sequential",
            CreateMode::EphemeralSequential => "ephemeral_sequential",
            CreateMode::Container => "container",
            CreateMode::Ttl => "persistent_with_ttl",
            CreateMode::TtlSequential => "persistent_sequential_with_ttl",
        });
        let detail = kind
            .map(|kind| format!("\tznode_type={kind}"))
            .unwrap_or_default();
        Action {
            detail,
            ..Action::new("create", create.path)
        }
    }

    /// A created node is logged with its sequence number.
    fn with(mut self, result: StepResult<'_>) -> Action {
        if let StepResult::Created { path, .. } = result {
            self.path = Some(path.to_vec());
        }
        self
    }

    fn write(&self, actor: &str, result: &str, lines: &mut String) {
        let level = if result == "failure" { "ERROR" } else { "INFO" };
        let znode = self
            .path
            .as_ref()
            .map(|path| format!("\tznode={}", Escaped(path)))
            .unwrap_or_default();
        let Action {
            operation, detail, ..
        } = self;
        *lines += &format!(
            "{level} audit.Slf4jAuditLogger: {actor}operation={operation}{znode}{detail}\tresult={result}\n"
        );
    }
}

fn acl_field(acl: List<'_, Acl<'_>>) -> String {
    const LETTERS: [(i32, char); 5] = [
        (perms::CREATE, 'c'),
        (perms::DELETE, 'd'),
        (perms::READ, 'r'),
        (perms::WRITE, 'w'),
        (perms::ADMIN, 'a'),
    ];
    let mut field = "\tacl=".to_owned();
    for entry in acl.iter() {
        let [scheme, id] =
            [entry.id.scheme, entry.id.id].map(|text| Escaped(text.unwrap_or_default()));
        field += &format!("{scheme}:{id}:");
        field.extend(
            LETTERS
                .iter()
                .filter(|(bit, _)| entry.perms & bit != 0)
                .map(|(_, letter)| letter),
        );
    }
    field
}
