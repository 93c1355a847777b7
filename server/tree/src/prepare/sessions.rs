//! Opening, resuming and closing sessions.

use subtle::ConstantTimeEq;
use zabra_jute::ErrorCode;

use super::{Decision, Verdict, require};
use crate::entries::Step;
use crate::request::{Handshake, Sender};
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
        self.put_session(Step::OpenSession, handshake, Generation::FIRST);
        Ok(())
    }

    pub(super) fn resume_session(&mut self, handshake: Handshake) -> Verdict {
        let session = self.session(handshake.session)?;
        require(
            session.password.ct_eq(&handshake.password).into(),
            ErrorCode::SessionExpired,
        )?;
        self.put_session(Step::ResumeSession, handshake, session.generation.next());
        Ok(())
    }

    fn put_session(&mut self, step: Step, handshake: Handshake, generation: Generation) {
        let session = Session {
            id: handshake.session,
            password: handshake.password,
            timeout_ms: handshake.timeout_ms,
            generation,
            owner: self.position.origin,
        };
        self.pending
            .change_session(self.position.zxid, session.id, Some(session));
        self.batch.records.sessions.push(session);
        self.batch.push(step);
    }

    /// The entry lists no nodes, so no number of them can make it too large.
    pub(super) fn close_session(&mut self, sender: Sender) -> Verdict {
        self.check_session(sender)?;
        for slot in self.pending.ephemerals(self.state, sender.session) {
            self.foresee_deletion(self.pending.view(self.state, slot));
        }
        self.pending
            .change_session(self.position.zxid, sender.session, None);
        self.batch.push(Step::CloseSession {
            id: sender.session.0,
        });
        Ok(())
    }
}
