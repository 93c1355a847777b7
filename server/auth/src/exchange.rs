//! What both mechanisms have in common.

/// Why authentication, or setting it up, failed. The text holds no secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

impl Failure {
    pub(crate) fn new(cause: impl Into<String>) -> Failure {
        Failure(cause.into())
    }

    pub(crate) fn out_of_turn() -> Failure {
        Failure::new("a SASL message came out of turn")
    }
}

/// The server's answer to a token.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send this, and wait for the client's next token.
    Challenge(Vec<u8>),
    /// The client has proved who it is.
    Done {
        /// The user, or the Kerberos principal.
        name: String,
        /// The server's last word, if the mechanism has one.
        token: Option<Vec<u8>>,
    },
}

/// The server's side of one authentication. After `Done` or a failure, every step fails.
pub trait ServerExchange: Send {
    /// Takes the client's next token.
    fn step(&mut self, token: &[u8]) -> Result<Step, Failure>;
}

/// The client's side of one authentication.
pub trait ClientExchange: Send {
    /// The answer to a challenge. The first token answers an empty one.
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Failure>;

    /// Takes the server's last word, and fails unless the server has proved itself too.
    fn finish(&mut self, token: &[u8]) -> Result<(), Failure>;
}
