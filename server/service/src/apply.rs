//! Applying committed entries, and answering the clients that wait for them.

use zabra_jute::{
    Encode, ErrorCode, MULTI_END, Outcome as StepOutcome, Reply, ReplyHeader, write_frame,
};
use zabra_tree::{Change, Cursor, Entries, Outcome, Session, SessionId, StepResult};
use zabra_zab::Committed;

use crate::connection::{Awaits, Connection, State};
use crate::ledger::Ledger;
use crate::owners::timeout_of;
use crate::tickets::Ticket;
use crate::watching::Notifier;
use crate::{ConnectionId, Service};

/// What is left to do once an outcome no longer borrows the tree.
enum Sequel {
    Nothing,
    Failed(ErrorCode),
    Placed(Session),
    Closing(SessionId),
    Closed(SessionId),
}

impl Service {
    pub(crate) fn apply_batch(&mut self, entries: &Entries, batch: &Committed<'_>) {
        self.ledger.set_time(batch.now);
        let mut cursor = entries.cursor(batch.first_zxid, batch.wall_ms);
        let mut entries_left: u32 = batch.runs.iter().map(|run| run.count).sum();
        for run in batch.runs {
            let is_local = batch.is_local(run);
            for _ in 0..run.count {
                entries_left -= 1;
                if let Some(membership) = batch.membership.filter(|_| entries_left == 0) {
                    self.show_membership(membership);
                }
                let ticket = is_local.then(|| self.tickets.pop());
                self.apply_entry(&mut cursor, ticket);
            }
        }
        if self.ledger.is_overfull() {
            self.shed_heaviest();
        }
    }

    #[inline]
    fn apply_entry(&mut self, cursor: &mut Cursor<'_>, ticket: Option<Ticket>) {
        self.ledger.zxid = cursor.zxid().0 as i64;
        let writer = match ticket {
            Some(Ticket::Write(id) | Ticket::Close(id)) => Some(id),
            _ => None,
        };
        let outcome = if self.watches.count() == 0 && self.audit.is_none() {
            self.tree.apply_next(cursor, writer.is_some(), None)
        } else {
            let mut notifier = Notifier {
                watches: &mut self.watches,
                connections: &mut self.connections,
                ledger: &mut self.ledger,
                slots: &mut self.watchers,
                options: &self.settings.tree,
            };
            let mut announce = |change: Change<'_>| {
                if let Some(audit) = &mut self.audit {
                    audit.note_change(change);
                }
                notifier.announce(change);
            };
            self.tree
                .apply_next(cursor, writer.is_some(), Some(&mut announce))
        };
        if let Some(audit) = &mut self.audit {
            audit.note_applied(&outcome, writer.is_some());
        }
        let sequel = match outcome {
            Outcome::Failed(code) => Sequel::Failed(code),
            Outcome::SessionOpened(session) | Outcome::SessionResumed(session) => {
                Sequel::Placed(session)
            }
            Outcome::SessionClosing(id) => Sequel::Closing(id),
            Outcome::SessionClosed(id) => Sequel::Closed(id),
            _ => Sequel::Nothing,
        };
        if let Some(connection) = writer.and_then(|id| self.connections.get_mut(id))
            && !connection.is_closed()
            && !matches!(sequel, Sequel::Closing(_))
        {
            connection.answer_write(&mut self.ledger, outcome);
            let reads_wait = connection
                .pending
                .front()
                .is_some_and(|next| next.awaits != Awaits::Entry);
            if reads_wait || !connection.backlog.is_empty() {
                let id = connection.id;
                self.with_connection(id, Service::answer_queued);
            }
        }
        if ticket == Some(Ticket::CloseStep) {
            self.closing.note_step_applied();
        }
        match (sequel, ticket) {
            (Sequel::Placed(session), _) => self.place_session(&session, ticket),
            (Sequel::Closing(id), _) => self.begin_closing(id),
            (Sequel::Closed(id), _) => self.finish_closing(id),
            (Sequel::Failed(ErrorCode::SessionExpired), Some(Ticket::Resume(id, session))) => {
                // A client that hears this creates its nodes again, and must not find the old ones.
                if !self.closing.hold(session, id) {
                    self.report_expired(id)
                }
            }
            (Sequel::Failed(_), Some(Ticket::Open(id) | Ticket::Resume(id, _))) => {
                self.disconnect(Some(id))
            }
            (Sequel::Failed(_), Some(Ticket::Expire(id))) => {
                self.sessions.reprieve(id, self.ledger.now.monotonic)
            }
            (_, Some(Ticket::Reap)) => self.reaper.note_applied(),
            _ => {}
        }
    }

    /// The connection of a session whose client waits only for the reply to its close.
    fn closer(&self, id: SessionId) -> Option<ConnectionId> {
        let connection = self.connections.get(self.sessions.get(id)?.connection?)?;
        let is_waiting = connection.state == State::Leaving && connection.pending.len() == 1;
        is_waiting.then_some(connection.id)
    }

    /// A session has ended, but some of its nodes are left.
    #[cold]
    fn begin_closing(&mut self, id: SessionId) {
        self.closing.add(id);
        self.owners.remove(id);
        if self.closer(id).is_none() {
            let connection = self.sessions.remove(id);
            self.disconnect(connection);
        }
    }

    fn finish_closing(&mut self, id: SessionId) {
        let held = self.closing.remove(id);
        if held.is_some()
            && let Some(connection) = self.closer(id).and_then(|id| self.connections.get_mut(id))
        {
            connection.answer_write(&mut self.ledger, Outcome::SessionClosed(id));
        }
        for handshake in held.into_iter().flatten() {
            self.report_expired(handshake);
        }
        self.owners.remove(id);
        let connection = self.sessions.remove(id);
        self.disconnect(connection);
    }

    fn report_expired(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.report_expired(&mut self.ledger);
        }
    }

    /// A session has begun or moved. Whichever connection had it before loses it.
    #[cold]
    fn place_session(&mut self, session: &Session, ticket: Option<Ticket>) {
        let now = self.ledger.now.monotonic;
        self.owners.place(session, now);
        let earlier = match ticket {
            Some(Ticket::Open(id) | Ticket::Resume(id, _)) => {
                self.with_connection(id, |service, connection| {
                    if !connection.is_closed() {
                        connection.welcome(
                            &mut service.ledger,
                            session.id,
                            session.generation,
                            &session.password,
                        );
                        service.wake(connection);
                    }
                });
                self.sessions.host(
                    session.id,
                    session.generation,
                    None,
                    timeout_of(session),
                    Some(id),
                    now,
                )
            }
            Some(_) => None,
            None => self.sessions.remove(session.id),
        };
        self.disconnect(earlier);
    }
}

impl Connection {
    /// Answers the oldest pending request, which is the write that came to `outcome`.
    #[inline]
    fn answer_write(&mut self, ledger: &mut Ledger, outcome: Outcome<'_>) {
        if matches!(outcome, Outcome::Failed(ErrorCode::SessionMoved)) {
            return self.abort(ledger);
        }
        let pending = self.pop_pending();
        assert_eq!(pending.awaits, Awaits::Entry, "entries come back in order");
        let error = match outcome {
            Outcome::Failed(code) => code.code(),
            _ => 0,
        };
        let header = ReplyHeader {
            xid: pending.header.xid,
            zxid: ledger.zxid,
            error,
        };
        let latency_us = self.reply(ledger, pending.header, pending.arrived_us, |out| {
            write_frame(out, |out| {
                header.encode(out);
                write_body(outcome, out);
            });
        });
        ledger.statistics.write_latency_us.record(latency_us);
        if self.state == State::Leaving && self.pending.is_empty() {
            self.close(ledger);
        }
    }
}

#[inline]
fn write_body(outcome: Outcome<'_>, out: &mut Vec<u8>) {
    match outcome {
        Outcome::Write(StepResult::Created {
            path,
            stat,
            with_stat: true,
        }) => (path, stat).encode(out),
        Outcome::Write(StepResult::Created { path, .. }) => Reply::Path(Some(path)).encode(out),
        Outcome::Write(StepResult::DataSet(stat) | StepResult::AclSet(stat)) => stat.encode(out),
        Outcome::Reconfigured(data, stat) => Reply::Data(data, stat).encode(out),
        Outcome::Multi(results) => {
            results.for_each(|result| step_outcome(result).encode(out));
            MULTI_END.encode(out);
        }
        Outcome::MultiFailed {
            steps,
            failed_step,
            code,
        } => {
            for step in 0..steps {
                let code = match step.cmp(&failed_step) {
                    std::cmp::Ordering::Less => 0,
                    std::cmp::Ordering::Equal => code.code(),
                    std::cmp::Ordering::Greater => ErrorCode::RuntimeInconsistency.code(),
                };
                StepOutcome::Error(code).encode(out);
            }
            MULTI_END.encode(out);
        }
        _ => {}
    }
}

fn step_outcome(result: StepResult<'_>) -> StepOutcome<'_> {
    match result {
        StepResult::Created {
            path,
            stat,
            with_stat: true,
        } => StepOutcome::Create2(Some(path), stat),
        StepResult::Created { path, .. } => StepOutcome::Create(Some(path)),
        StepResult::Deleted => StepOutcome::Delete,
        StepResult::DataSet(stat) | StepResult::AclSet(stat) => StepOutcome::SetData(stat),
        StepResult::Checked => StepOutcome::Check,
    }
}
