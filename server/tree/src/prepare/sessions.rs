//! Opening, resuming and closing sessions.

use subtle::ConstantTimeEq;
use zabra_jute::ErrorCode;

use super::{Decision, Verdict, require};
use crate::entries::Step;
use crate::request::{Handshake, Sender};
use crate::store::Slot;
use crate::{Generation, Session, SessionId};

impl Decision<'_> {
    #[inline]
    fn session(&self, id: SessionId) -> Result<&Session, ErrorCode> {
        self.pending
            .session(self.state, id)
            .ok_or(ErrorCode::SessionExpired)
    }

    #[inline]
    pub(super) fn check_session(&self, sender: Sender) -> Verdict {
        let session = self.session(sender.session)?;
        require(
            session.generation == sender.generation,
            ErrorCode::SessionMoved,
        )
    }

    pub(super) fn open_session(&mut self, handshake: Handshake) -> Verdict {
        require(handshake.session.0 != 0, ErrorCode::BadArguments)?;
        require(
            self.session(handshake.session).is_err(),
            ErrorCode::NodeExists,
        )?;
        self.place_session(Step::OpenSession, handshake, Generation::FIRST);
        Ok(())
    }

    pub(super) fn resume_session(&mut self, handshake: Handshake) -> Verdict {
        let session = self.session(handshake.session)?;
        require(
            bool::from(session.password.ct_eq(&handshake.password)) && !session.is_closing(),
            ErrorCode::SessionExpired,
        )?;
        self.place_session(Step::ResumeSession, handshake, session.generation.next());
        Ok(())
    }

    fn place_session(&mut self, step: Step, handshake: Handshake, generation: Generation) {
        let session = Session {
            id: handshake.session,
            password: handshake.password,
            timeout_ms: handshake.timeout_ms,
            generation,
            owner: self.position.origin,
        };
        self.put_session(step, session);
    }

    fn put_session(&mut self, step: Step, session: Session) {
        self.pending
            .change_session(self.position.zxid, session.id, Some(session));
        self.batch.records.sessions.push(session);
        self.batch.push(step);
    }

    pub(super) fn close_session(&mut self, sender: Sender) -> Verdict {
        self.check_session(sender)?;
        let limit = self.options.deletions_per_entry;
        let owned = self.pending.ephemerals(self.state, sender.session);
        let owned: Vec<Slot> = owned.take(limit + 1).collect();
        if owned.len() > limit {
            return self.shrink_session(*self.session(sender.session)?, &owned[..limit]);
        }
        for slot in owned {
            self.foresee_deletion(self.pending.view(self.state, slot));
        }
        self.pending
            .change_session(self.position.zxid, sender.session, None);
        self.batch.push(Step::CloseSession {
            id: sender.session.0,
        });
        Ok(())
    }

    /// Deletes some of a session's nodes. No client can use the session from this entry on, so
    /// none finds it alive with nodes missing.
    fn shrink_session(&mut self, mut session: Session, slots: &[Slot]) -> Verdict {
        if !session.is_closing() {
            (session.timeout_ms, session.generation) = (-1, session.generation.next());
        }
        let steps = slots.len() as u32;
        self.put_session(Step::ShrinkSession { steps }, session);
        for &slot in slots {
            self.foresee_deletion(self.pending.view(self.state, slot));
            self.batch.push(Step::Delete { slot: slot.0 });
        }
        Ok(())
    }
}
