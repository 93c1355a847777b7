//! The handshake that opens or resumes a session.

use std::time::{Duration, Instant};

use zabra_jute::{ConnectRequest, ConnectResponse, Encode, Reader, write_frame};
use zabra_tls::Context;

use crate::{Connection, Error, Result};

const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// How to connect.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The session timeout to ask for. Default: 30 s.
    pub session_timeout: Duration,
    /// How long to keep trying the servers. Each is tried at least once. Default: 10 s.
    pub connect_timeout: Duration,
    /// How long to wait for a reply, a handshake's included. Default: 30 s.
    pub reply_timeout: Duration,
    /// Whether a read-only server will do. Default: no.
    pub read_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            session_timeout: Duration::from_secs(30),
            connect_timeout: Duration::from_secs(10),
            reply_timeout: Duration::from_secs(30),
            read_only: false,
        }
    }
}

/// A session as the server granted it. The default value asks for a new one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    /// The session's id.
    pub id: i64,
    /// The secret needed to resume it.
    pub password: [u8; 16],
    /// The highest zxid seen. A server that is behind it refuses the connection.
    pub last_zxid: i64,
    /// The granted timeout.
    pub timeout: Duration,
    /// Whether the server accepts only reads.
    pub read_only: bool,
}

/// Tries `servers` in turn until one grants the session, reports it expired, or time runs out.
pub(crate) fn establish(
    servers: &[String],
    tls: Option<&Context>,
    session: &Session,
    options: &Options,
) -> Result<(Connection, Session)> {
    let deadline = Instant::now() + options.connect_timeout;
    let mut attempts = 0;
    loop {
        let server = &servers[attempts % servers.len()];
        attempts += 1;
        match handshake(server, tls, session, options) {
            outcome @ (Ok(_) | Err(Error::SessionExpired)) => return outcome,
            Err(cause) if attempts >= servers.len() && Instant::now() >= deadline => {
                return Err(Error::Unreachable {
                    server: server.clone(),
                    cause: Box::new(cause),
                });
            }
            Err(_) => std::thread::sleep(RETRY_PAUSE),
        }
    }
}

fn handshake(
    server: &str,
    tls: Option<&Context>,
    session: &Session,
    options: &Options,
) -> Result<(Connection, Session)> {
    let request = ConnectRequest {
        protocol_version: 0,
        last_zxid_seen: session.last_zxid,
        timeout_ms: i32::try_from(options.session_timeout.as_millis()).unwrap_or(i32::MAX),
        session_id: session.id,
        password: Some(&session.password),
        read_only: Some(options.read_only),
    };
    let mut frame = Vec::new();
    write_frame(&mut frame, |out| request.encode(out));
    let mut connection = Connection::open_with(server, tls, options.reply_timeout)?;
    connection.send(&frame, options.reply_timeout)?;
    let payload = connection.receive(options.reply_timeout)?;
    let response: ConnectResponse = Reader::new(&payload).read()?;
    let timeout_ms = u64::try_from(response.timeout_ms)
        .ok()
        .filter(|&granted| granted > 0);
    let password = response
        .password
        .and_then(|password| password.try_into().ok());
    let granted = Session {
        id: response.session_id,
        timeout: Duration::from_millis(timeout_ms.ok_or(Error::SessionExpired)?),
        password: password.ok_or_else(|| Error::Protocol("the password is not 16 bytes".into()))?,
        last_zxid: session.last_zxid,
        read_only: response.read_only == Some(true),
    };
    Ok((connection, granted))
}
