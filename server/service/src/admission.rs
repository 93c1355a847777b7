//! Identities that the shard has established, and keeping out clients that have none.
//!
//! SASL may block, so the shard runs it. The connection starts nothing until the verdict is back.

use zabra_jute::{
    Buffer, DecodeError, Encode, ErrorCode, Reply, ReplyHeader, Request, RequestHeader, write_frame,
};
use zabra_tree::Scheme;

use crate::connection::Connection;
use crate::intake::Wait;
use crate::{Output, Proof, SaslVerdict, Service};

/// Whether a connection's requests may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// All may.
    Granted,
    /// Only those that authenticate.
    Unproved,
    /// None, until this SASL request is answered.
    Proving(RequestHeader),
}

impl Connection {
    /// False if there is no room for another identity.
    fn add_proof(&mut self, scheme: Scheme, proof: &Proof) -> bool {
        self.identities.add(scheme, proof.name.as_bytes())
            && (!proof.is_super || self.identities.add(Scheme::Super, b""))
    }
}

impl Service {
    /// Brings the admission up to date with the identities.
    pub(crate) fn review_admission(&self, connection: &mut Connection) {
        let required = &self.settings.authentication.required_schemes;
        let is_proved = required.is_empty()
            || connection
                .identities
                .iter()
                .any(|(scheme, _)| required.contains(&scheme.name()));
        connection.admission = if is_proved {
            Admission::Granted
        } else {
            Admission::Unproved
        };
    }

    /// Deals with a request of a connection that is not admitted, unless it may start as usual.
    #[cold]
    pub(crate) fn guard(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        request: &Result<Request<'_>, DecodeError>,
    ) -> Option<Result<(), Wait>> {
        match (connection.admission, request) {
            (Admission::Proving(_), _) => Some(Err(Wait::Progress)),
            (_, Ok(Request::Auth { .. } | Request::Sasl { .. })) => None,
            _ => {
                self.ledger.statistics.auth_failures += 1;
                connection.reply(&mut self.ledger, header, connection.arrived_us, |out| {
                    Reply::write_error_frame(
                        ErrorCode::SessionClosedRequireAuth,
                        header.xid,
                        0,
                        out,
                    );
                });
                connection.close(&mut self.ledger);
                Some(Ok(()))
            }
        }
    }

    pub(crate) fn take_certificate(&mut self, connection: &mut Connection, proof: &Proof) {
        if connection.add_proof(Scheme::X509, proof) {
            self.review_admission(connection);
        } else {
            connection.drop_for(&mut self.ledger, "its certificate's subject is too long");
        }
    }

    pub(crate) fn begin_sasl_step(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        token: Buffer<'_>,
    ) {
        connection.admission = Admission::Proving(header);
        self.ledger.order(
            connection.id,
            Output::Sasl(token.unwrap_or_default().to_vec()),
        );
    }

    pub(crate) fn finish_sasl_step(&mut self, connection: &mut Connection, verdict: SaslVerdict) {
        let Admission::Proving(header) = connection.admission else {
            unreachable!("a verdict answers a token")
        };
        let outcome = match verdict {
            SaslVerdict::Challenge(token) => Ok(Some(token)),
            SaslVerdict::Proved(proof, token) if connection.add_proof(Scheme::Sasl, &proof) => {
                Ok(token)
            }
            SaslVerdict::Proved(..) | SaslVerdict::Failed => {
                self.sasl_failure().map_or(Ok(None), Err)
            }
        };
        let error = outcome.as_ref().err().map_or(0, |code| code.code());
        let token = outcome.as_ref().ok().and_then(Option::as_deref);
        connection.reply(&mut self.ledger, header, connection.arrived_us, |out| {
            write_frame(out, |out| {
                (
                    ReplyHeader {
                        xid: header.xid,
                        zxid: 0,
                        error,
                    },
                    token,
                )
                    .encode(out)
            });
        });
        if outcome.is_err() {
            connection.close(&mut self.ledger);
        }
        self.review_admission(connection);
        self.wake(connection);
    }

    /// The error that ends a connection whose SASL failed, unless it may stay.
    fn sasl_failure(&mut self) -> Option<ErrorCode> {
        self.ledger.statistics.auth_failures += 1;
        let settings = &self.settings.authentication;
        if settings.required_schemes.contains(&Scheme::Sasl.name()) {
            return Some(ErrorCode::SessionClosedRequireAuth);
        }
        (!settings.allow_failed_sasl).then_some(ErrorCode::AuthFailed)
    }
}
