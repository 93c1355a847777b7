//! The requests that a server submits to the leader. Each function appends one to `out`.
//!
//! A request is a kind byte and big-endian fields. A client's write keeps its Jute body as it came.

use zabra_jute::{Buffer, DecodeError, Encode, Reader};
use zabra_zab::Epoch;

use crate::acl::Claims;
use crate::store::Slot;
use crate::{Generation, Identities, Password, ReapCandidate, SessionId};

const WRITE: u8 = 1;
const OPEN_SESSION: u8 = 2;
const RESUME_SESSION: u8 = 3;
const CLOSE_SESSION: u8 = 4;
const EXPIRE_SESSION: u8 = 5;
const REAP: u8 = 6;

/// A client's write: its opcode, and the `body` that followed its header.
#[inline]
pub fn write(
    out: &mut Vec<u8>,
    session: SessionId,
    generation: Generation,
    identities: &Identities,
    opcode: i32,
    body: &[u8],
) {
    out.push(WRITE);
    (
        session.0,
        generation.0 as i32,
        opcode,
        identities.claims().0,
    )
        .encode(out);
    out.extend_from_slice(body);
}

/// Makes a global session of [`Generation::FIRST`], new or until now local. Fails as NodeExists if
/// the id is taken.
pub fn open_session(out: &mut Vec<u8>, id: SessionId, password: Password, timeout_ms: i32) {
    out.push(OPEN_SESSION);
    (id.0, timeout_ms, &password[..]).encode(out);
}

/// Moves a session to the submitting server, in a new generation. Fails as SessionExpired if the
/// session is gone or the password is wrong.
pub fn resume_session(out: &mut Vec<u8>, id: SessionId, password: Password, timeout_ms: i32) {
    out.push(RESUME_SESSION);
    (id.0, timeout_ms, &password[..]).encode(out);
}

/// Ends a session at its client's wish, or goes on with one that is closing.
pub fn close_session(out: &mut Vec<u8>, id: SessionId, generation: Generation) {
    out.push(CLOSE_SESSION);
    (id.0, generation.0 as i32).encode(out);
}

/// Ends a session that was found silent in `epoch`. Fails as SessionMoved if the session has been
/// resumed or the epoch has ended.
pub fn expire_session(out: &mut Vec<u8>, id: SessionId, generation: Generation, epoch: Epoch) {
    out.push(EXPIRE_SESSION);
    (id.0, generation.0 as i32, epoch.0 as i32).encode(out);
}

/// Deletes a container or TTL node, if it is still due at the request's place in the log.
pub fn reap(out: &mut Vec<u8>, candidate: ReapCandidate) {
    out.push(REAP);
    (candidate.slot.0 as i32, candidate.czxid).encode(out);
}

/// The session and connection that a request speaks for.
#[derive(Clone, Copy)]
pub(crate) struct Sender {
    pub(crate) session: SessionId,
    pub(crate) generation: Generation,
}

/// What a handshake asks for.
#[derive(Clone, Copy)]
pub(crate) struct Handshake {
    pub(crate) session: SessionId,
    pub(crate) timeout_ms: i32,
    pub(crate) password: Password,
}

/// A decoded request.
pub(crate) enum Submitted<'a> {
    Write {
        sender: Sender,
        opcode: i32,
        claims: Claims<'a>,
        body: Reader<'a>,
    },
    OpenSession(Handshake),
    ResumeSession(Handshake),
    CloseSession(Sender),
    ExpireSession(Sender, Epoch),
    Reap(ReapCandidate),
}

impl<'a> Submitted<'a> {
    #[inline]
    pub(crate) fn decode(request: &'a [u8]) -> Result<Submitted<'a>, DecodeError> {
        let (&kind, fields) = request.split_first().ok_or(DecodeError::Truncated)?;
        let reader = &mut Reader::new(fields);
        Ok(match kind {
            WRITE => Submitted::Write {
                sender: read_sender(reader)?,
                opcode: reader.read()?,
                claims: Claims(reader.read::<Buffer<'_>>()?.unwrap_or_default()),
                body: *reader,
            },
            OPEN_SESSION => Submitted::OpenSession(read_handshake(reader)?),
            RESUME_SESSION => Submitted::ResumeSession(read_handshake(reader)?),
            CLOSE_SESSION => Submitted::CloseSession(read_sender(reader)?),
            EXPIRE_SESSION => {
                Submitted::ExpireSession(read_sender(reader)?, Epoch(read_unsigned(reader)?))
            }
            REAP => Submitted::Reap(ReapCandidate {
                slot: Slot(read_unsigned(reader)?),
                czxid: reader.read()?,
            }),
            _ => return Err(DecodeError::UnknownOpCode(kind.into())),
        })
    }
}

#[inline]
fn read_unsigned(reader: &mut Reader<'_>) -> Result<u32, DecodeError> {
    reader.read().map(i32::cast_unsigned)
}

#[inline]
fn read_sender(reader: &mut Reader<'_>) -> Result<Sender, DecodeError> {
    Ok(Sender {
        session: SessionId(reader.read()?),
        generation: Generation(read_unsigned(reader)?),
    })
}

fn read_handshake(reader: &mut Reader<'_>) -> Result<Handshake, DecodeError> {
    let (session, timeout_ms) = (SessionId(reader.read()?), reader.read()?);
    let password = reader.read::<Buffer<'_>>()?.unwrap_or_default();
    let password = password.try_into().map_err(|_| DecodeError::Truncated)?;
    Ok(Handshake {
        session,
        timeout_ms,
        password,
    })
}
