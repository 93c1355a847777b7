//! Answer the challenge, then check that the server knows the password too.

use subtle::ConstantTimeEq;

use super::directives::{Directives, quote};
use super::{NONCE_COUNT, PROTECTION, Terms, new_nonce};
use crate::{Audience, ClientExchange, Failure};

pub(crate) struct DigestClient {
    audience: Audience,
    user: String,
    password: String,
    expected_proof: Option<String>,
}

impl DigestClient {
    pub(crate) fn new(audience: Audience, user: &str, password: &str) -> DigestClient {
        DigestClient {
            audience,
            user: user.to_owned(),
            password: password.to_owned(),
            expected_proof: None,
        }
    }
}

impl ClientExchange for DigestClient {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Failure> {
        if self.expected_proof.is_some() {
            return Err(Failure::out_of_turn());
        }
        if challenge.is_empty() {
            return Ok(Vec::new());
        }
        let nonce =
            String::from_utf8_lossy(Directives::parse(challenge)?.require("nonce")?).into_owned();
        let (realm, uri, client_nonce) = (self.audience.realm(), self.audience.uri(), new_nonce());
        let terms = Terms {
            user: self.user.as_bytes(),
            realm: realm.as_bytes(),
            password: self.password.as_bytes(),
            nonce: nonce.as_bytes(),
            client_nonce: client_nonce.as_bytes(),
            authorization_id: None,
            uri: uri.as_bytes(),
        };
        let (user, quoted_nonce, proof) = (quote(&self.user), quote(&nonce), terms.client_proof());
        self.expected_proof = Some(terms.server_proof());
        let response = format!(
            "charset=utf-8,username={user},realm=\"{realm}\",nonce={quoted_nonce},nc={NONCE_COUNT},\
             cnonce=\"{client_nonce}\",digest-uri=\"{uri}\",response={proof},qop={PROTECTION}"
        );
        Ok(response.into_bytes())
    }

    fn finish(&mut self, token: &[u8]) -> Result<(), Failure> {
        let expected = self
            .expected_proof
            .as_ref()
            .ok_or_else(Failure::out_of_turn)?;
        let is_right: bool = Directives::parse(token)?
            .require("rspauth")?
            .ct_eq(expected.as_bytes())
            .into();
        is_right.ok_or_else(|| Failure::new("the server does not know the password"))
    }
}
