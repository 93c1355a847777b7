//! DIGEST-MD5 (RFC 2831), for authentication only: there is no security layer.

mod client;
mod directives;
mod server;

use std::collections::BTreeMap;

use md5::{Digest, Md5};

pub(crate) use client::DigestClient;
pub(crate) use server::DigestServer;

use crate::Audience;

/// By user name.
pub(crate) type Passwords = BTreeMap<String, String>;

/// Every exchange has a new nonce, so it is always used for the first time.
const NONCE_COUNT: &str = "00000001";
const PROTECTION: &str = "auth";

impl Audience {
    fn realm(self) -> &'static str {
        match self {
            Audience::Clients => "zk-sasl-md5",
            Audience::Peers => "zk-quorum-sasl-md5",
        }
    }

    fn uri(self) -> &'static str {
        match self {
            Audience::Clients => "zookeeper/zk-sasl-md5",
            Audience::Peers => "zookeeper-quorum/zk-quorum-sasl-md5",
        }
    }
}

/// All that goes into the two proofs.
struct Terms<'a> {
    user: &'a [u8],
    realm: &'a [u8],
    password: &'a [u8],
    nonce: &'a [u8],
    client_nonce: &'a [u8],
    authorization_id: Option<&'a [u8]>,
    uri: &'a [u8],
}

impl Terms<'_> {
    fn client_proof(&self) -> String {
        self.proof(b"AUTHENTICATE")
    }

    fn server_proof(&self) -> String {
        self.proof(b"")
    }

    fn proof(&self, method: &[u8]) -> String {
        let secret = hash(&[self.user, self.realm, self.password]);
        let mut key = vec![&secret, self.nonce, self.client_nonce];
        key.extend(self.authorization_id);
        let (key, request) = (
            hex::encode(hash(&key)),
            hex::encode(hash(&[method, self.uri])),
        );
        let [key, count, protection, request] =
            [&key, NONCE_COUNT, PROTECTION, &request].map(str::as_bytes);
        hex::encode(hash(&[
            key,
            self.nonce,
            count,
            self.client_nonce,
            protection,
            request,
        ]))
    }
}

fn hash(parts: &[&[u8]]) -> [u8; 16] {
    Md5::digest(parts.join(&b':')).into()
}

fn new_nonce() -> String {
    let mut bytes = [0; 20];
    getrandom::fill(&mut bytes).expect("the kernel has random numbers");
    hex::encode(bytes)
}

#[cfg(test)]
mod tests {
    use super::Terms;

    #[test]
    fn the_proofs_are_those_of_the_rfcs_example() {
        let terms = Terms {
            user: b"chris",
            realm: b"elwood.innosoft.com",
            password: b"secret",
            nonce: b"OA6MG9tEQGm2hh",
            client_nonce: b"OA6MHXh6VqTrRk",
            authorization_id: None,
            uri: b"imap/elwood.innosoft.com",
        };
        assert_eq!(terms.client_proof(), "d388dad90d4bbd760a152321f2143af7");
        assert_eq!(terms.server_proof(), "ea40f60335c427b5527b84dbabcdfffd");
    }
}
