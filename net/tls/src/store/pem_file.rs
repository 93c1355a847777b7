//! PEM files: a key and certificates in any order, with any text between them.

use pem::Pem;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Identity, pkcs12};

pub(super) fn identity(bytes: &[u8], password: &str) -> Result<Option<Identity>, String> {
    let sections = sections(bytes)?;
    let Some(section) = sections
        .iter()
        .find(|section| section.tag().ends_with("PRIVATE KEY"))
    else {
        return Ok(None);
    };
    if section.headers().get("DEK-Info").is_some() {
        return Err(
            "the key is in OpenSSL's old encrypted form; convert it with `openssl pkcs8 -topk8`"
                .into(),
        );
    }
    let key = match section.tag() {
        "ENCRYPTED PRIVATE KEY" => pkcs12::decrypt_key(section.contents(), password)?,
        _ => PrivateKeyDer::try_from(section.contents().to_vec())?,
    };
    Ok(Some(Identity {
        key,
        chain: certificates(bytes)?,
    }))
}

pub(super) fn certificates(bytes: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let sections = sections(bytes)?
        .into_iter()
        .filter(|section| section.tag() == "CERTIFICATE");
    Ok(sections
        .map(|section| section.into_contents().into())
        .collect())
}

fn sections(bytes: &[u8]) -> Result<Vec<Pem>, String> {
    pem::parse_many(bytes).map_err(|error| format!("the PEM file is damaged: {error}"))
}
