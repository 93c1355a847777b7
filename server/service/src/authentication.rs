//! `addAuth`: the identities that a client claims for its connection.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;
use zabra_jute::{Buffer, ErrorCode};
use zabra_tree::Scheme;

use crate::Service;
use crate::connection::Connection;

/// The user in a digest credential or id: the text before the first colon.
pub(crate) fn digest_user(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == b':').next().unwrap_or_default()
}

/// The digest id that a `user:password` credential proves.
pub fn digest_id(credential: &[u8]) -> Vec<u8> {
    let hash = STANDARD.encode(Sha1::digest(credential));
    [digest_user(credential), b":", hash.as_bytes()].concat()
}

/// Whether a `user:password` credential is the one whose digest id is `super_digest`.
pub fn is_super_user(super_digest: &str, credential: &[u8]) -> bool {
    super_digest.as_bytes().ct_eq(&digest_id(credential)).into()
}

impl Service {
    /// Adds what a credential proves to the connection's identities.
    #[cold]
    pub(crate) fn authenticate(
        &mut self,
        connection: &mut Connection,
        scheme: Buffer<'_>,
        credential: Buffer<'_>,
    ) -> Result<(), ErrorCode> {
        let settings = &self.settings.authentication;
        let accepted = match (
            scheme.unwrap_or_default(),
            credential,
            &settings.ensemble_names,
        ) {
            (b"digest", Some(credential), _) if settings.digest => {
                let id = digest_id(credential);
                let is_super = settings
                    .super_digest
                    .as_ref()
                    .is_some_and(|known| is_super_user(known, credential));
                (!is_super || connection.identities.add(Scheme::Super, b""))
                    && connection.identities.add(Scheme::Digest, &id)
            }
            // Every connection has its address as an identity already.
            (b"ip", _, _) => true,
            // So has one with a certificate.
            (b"x509", _, _) => connection
                .identities
                .iter()
                .any(|(scheme, _)| scheme == Scheme::X509),
            (b"ensemble", name, Some(names)) => {
                let name = name.unwrap_or_default();
                let right = name.is_empty()
                    || names.is_empty()
                    || names.iter().any(|known| known.as_bytes() == name);
                if !right {
                    connection.drop_for(&mut self.ledger, "it asks for another ensemble");
                }
                right
            }
            _ => false,
        };
        self.review_admission(connection);
        self.ledger.statistics.auth_failures += u64::from(!accepted);
        accepted.ok_or(ErrorCode::AuthFailed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_id_is_the_user_and_the_hash_of_the_whole_credential() {
        assert_eq!(
            digest_id(b"super:test"),
            b"super:D/InIHSb7yEEbrWz8b9l71RjZJU="
        );
    }
}
