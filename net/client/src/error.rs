//! What can go wrong.

use zabra_jute::{DecodeError, ErrorCode};

/// The result of a client call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error. The connection is still usable.
    #[error("the server answered {0:?}")]
    Server(ErrorCode),
    /// The connection ended. Unanswered writes may or may not have happened.
    #[error("the connection was lost")]
    ConnectionLost,
    /// No answer came in time.
    #[error("the server did not answer in time")]
    TimedOut,
    /// The session to resume has ended, or its password is wrong.
    #[error("the session has expired")]
    SessionExpired,
    /// No server of the connect string granted a session in time.
    #[error("cannot open a session on {server}: {cause}")]
    Unreachable {
        /// The last server tried.
        server: String,
        /// How that attempt failed.
        cause: Box<Error>,
    },
    /// The connect string is malformed.
    #[error("{0:?} is not a connect string such as host1:2181,host2:2181/chroot")]
    BadConnectString(String),
    /// The server's bytes are not valid Jute.
    #[error("cannot decode the server's reply: {0}")]
    Decode(#[from] DecodeError),
    /// The server broke a rule of the protocol.
    #[error("the server broke the protocol: {0}")]
    Protocol(String),
    /// The socket failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// The server's error code, if the server answered with one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Server(code) => Some(*code),
            _ => None,
        }
    }
}
