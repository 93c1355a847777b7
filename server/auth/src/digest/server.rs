//! Challenge, then check the response.

use std::sync::Arc;

use subtle::ConstantTimeEq;

use super::directives::Directives;
use super::{NONCE_COUNT, PROTECTION, Passwords, Terms, new_nonce};
use crate::{Audience, Failure, ServerExchange, Step};

enum State {
    Fresh,
    Challenged { nonce: String },
    Over,
}

pub(crate) struct DigestServer {
    audience: Audience,
    passwords: Arc<Passwords>,
    state: State,
}

impl DigestServer {
    pub(crate) fn new(audience: Audience, passwords: Arc<Passwords>) -> DigestServer {
        DigestServer {
            audience,
            passwords,
            state: State::Fresh,
        }
    }

    fn judge(&self, nonce: &str, response: &Directives) -> Result<Step, Failure> {
        let (realm, uri) = (
            self.audience.realm().as_bytes(),
            response.require("digest-uri")?,
        );
        let is_for_us = response.require("nonce")? == nonce.as_bytes()
            && response.require("realm")? == realm
            && uri.eq_ignore_ascii_case(self.audience.uri().as_bytes())
            && response.require("nc")? == NONCE_COUNT.as_bytes()
            && response
                .get("qop")
                .is_none_or(|protection| protection == PROTECTION.as_bytes());
        if !is_for_us {
            return Err(Failure::new(
                "the DIGEST-MD5 response is not for this challenge",
            ));
        }
        let (name, proof) = (
            decode(response.require("username")?),
            response.require("response")?,
        );
        let (client_nonce, authorization_id) =
            (response.require("cnonce")?, response.get("authzid"));
        // An unknown user costs the same work as a wrong password.
        let password = self.passwords.get(&name);
        for user in encodings(&name) {
            for secret in encodings(password.map_or("", String::as_str)) {
                let (user, nonce) = (user.as_slice(), nonce.as_bytes());
                let terms = Terms {
                    user,
                    realm,
                    password: &secret,
                    nonce,
                    client_nonce,
                    authorization_id,
                    uri,
                };
                if bool::from(terms.client_proof().as_bytes().ct_eq(proof)) && password.is_some() {
                    let token = Some(format!("rspauth={}", terms.server_proof()).into_bytes());
                    return Ok(Step::Done { name, token });
                }
            }
        }
        Err(Failure::new(format!(
            "the user {name:?} is unknown, or the password is wrong"
        )))
    }
}

/// The RFC hashes text as Latin-1 where it fits. Some clients do; others always use UTF-8.
fn encodings(text: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let latin_1: Option<Vec<u8>> = text
        .chars()
        .map(|letter| u8::try_from(letter).ok())
        .collect();
    [text.as_bytes().to_vec()].into_iter().chain(latin_1)
}

/// A client that does not declare UTF-8 may send either.
fn decode(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec())
        .unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect())
}

impl ServerExchange for DigestServer {
    fn step(&mut self, token: &[u8]) -> Result<Step, Failure> {
        match std::mem::replace(&mut self.state, State::Over) {
            State::Fresh if token.is_empty() => {
                let (realm, nonce) = (self.audience.realm(), new_nonce());
                let challenge = format!(
                    r#"realm="{realm}",nonce="{nonce}",qop="{PROTECTION}",charset=utf-8,algorithm=md5-sess"#
                );
                self.state = State::Challenged { nonce };
                Ok(Step::Challenge(challenge.into_bytes()))
            }
            State::Fresh => Err(Failure::new("the client does not use DIGEST-MD5")),
            State::Challenged { nonce } => self.judge(&nonce, &Directives::parse(token)?),
            State::Over => Err(Failure::out_of_turn()),
        }
    }
}
