//! The requests that this server answers by itself, in their turn.

use zabra_jute::{DecodeError, ErrorCode, Reply, Request, RequestHeader, xid};

use crate::Service;
use crate::connection::Connection;
use crate::intake::is_write;
use crate::reads::Reads;

impl Service {
    /// Answers a request from the state as it is now.
    #[inline]
    pub(crate) fn answer(
        &mut self,
        connection: &mut Connection,
        mut header: RequestHeader,
        arrived_us: u64,
        request: Result<Request<'_>, DecodeError>,
    ) {
        let mut zxid = self.ledger.zxid;
        let mut then_close = false;
        let result = match request {
            Ok(Request::Ping) => {
                header.xid = xid::PING;
                Ok(Reply::Empty)
            }
            Ok(Request::Sync { path }) if !connection.read_only => Ok(Reply::Path(path)),
            Ok(Request::Auth {
                scheme, credential, ..
            }) => {
                let result = self.authenticate(connection, scheme, credential);
                (zxid, then_close) = (0, result.is_err());
                result.map(|()| Reply::Empty)
            }
            Ok(Request::Sasl { token }) if self.settings.authentication.sasl => {
                return self.begin_sasl_step(connection, header, token);
            }
            // No mechanism is configured, which ZooKeeper signals with a null token.
            Ok(Request::Sasl { .. }) if !connection.told_of_no_sasl => {
                (zxid, connection.told_of_no_sasl) = (0, true);
                Ok(Reply::Token(None))
            }
            // kazoo does not understand that, and would ask again without end.
            Ok(Request::Sasl { .. }) => {
                (zxid, then_close) = (0, true);
                Err(ErrorCode::AuthFailed)
            }
            // Only a local session's close comes here.
            Ok(Request::CloseSession) => {
                self.sessions
                    .remove(connection.session.expect("the handshake is done"));
                then_close = true;
                Ok(Reply::Empty)
            }
            Ok(Request::SetWatches { watches }) => self.restore_watches(connection, &watches, None),
            Ok(Request::SetWatches2 {
                watches,
                persistent,
                recursive,
            }) => self.restore_watches(connection, &watches, Some((persistent, recursive))),
            Ok(Request::AddWatch { path, mode }) => self.add_watch(connection, path, mode),
            Ok(Request::CheckWatches { path, watcher_type }) => {
                self.check_watches(connection, path, watcher_type)
            }
            Ok(Request::RemoveWatches { path, watcher_type }) => {
                self.remove_watches(connection, path, watcher_type)
            }
            Ok(Request::Sync { .. }) => Err(ErrorCode::NotReadOnly),
            Ok(request) if is_write(&request) => Err(ErrorCode::NotReadOnly),
            Ok(read) => return self.answer_read(connection, header, arrived_us, &read),
            Err(DecodeError::UnknownOpCode(_)) => {
                (zxid, then_close) = (-1, true);
                Err(ErrorCode::Unimplemented)
            }
            Err(_) => Err(ErrorCode::MarshallingError),
        };
        let latency_us =
            connection.reply(&mut self.ledger, header, arrived_us, |out| match result {
                Ok(reply) => reply.write_frame(header.xid, zxid, out),
                Err(error) => Reply::write_error_frame(error, header.xid, zxid, out),
            });
        self.ledger.statistics.read_latency_us.record(latency_us);
        if then_close {
            connection.close(&mut self.ledger);
        }
    }

    #[inline]
    fn answer_read(
        &mut self,
        connection: &mut Connection,
        header: RequestHeader,
        arrived_us: u64,
        request: &Request<'_>,
    ) {
        let zxid = self.ledger.zxid;
        let Some(start) = connection.begin_frame(&mut self.ledger) else {
            return;
        };
        let mut reads = Reads {
            tree: &self.tree,
            watches: &mut self.watches,
            slot: connection.slot,
            session: connection.session.expect("the handshake is done"),
            identities: &connection.identities,
            max_reply_bytes: self.ledger.limits.unsent,
        };
        reads.write_frame(request, header.xid, zxid, &mut connection.output);
        self.namespaces
            .note_read(request, connection.output.len() - start);
        let latency_us = connection.end_reply(&mut self.ledger, header, arrived_us, start);
        self.ledger.statistics.read_latency_us.record(latency_us);
    }
}
