//! PKCS12 stores, and the encrypted keys that they share with PEM files.

use p12_keystore::{CertificateBag, Pkcs12Archive};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{Identity, SEQUENCE, pkcs8_key};

const OCTET_STRING: u8 = 0x04;
const EXPLICIT: u8 = 0xa0;
const VERSION_3: &[u8] = b"\x02\x01\x03";
/// 1.2.840.113549.1.7.1
const DATA_OID: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
/// 1.2.840.113549.1.12.10.1.2
const SHROUDED_KEY_OID: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";

pub(super) fn identity(bytes: &[u8], password: &str) -> Result<Option<Identity>, String> {
    let archive = open(bytes, password)?;
    let Some(key) = archive.keys.first() else {
        return Ok(None);
    };
    let key_id = key.local_key_id.as_ref().map(|id| &id.0);
    let mut chain = Vec::from_iter(
        archive
            .certs
            .iter()
            .find(|bag| bag.local_key_id.as_ref() == key_id),
    );
    while let Some(last) = chain.last()
        && let Some(issuer) = archive
            .certs
            .iter()
            .find(|bag| bag.cert.subject() == last.cert.issuer())
        && chain
            .iter()
            .all(|bag| bag.cert.subject() != issuer.cert.subject())
    {
        chain.push(issuer);
    }
    Ok(Some(Identity {
        key: pkcs8_key(key.key.as_der()),
        chain: chain.into_iter().map(der_of).collect(),
    }))
}

pub(super) fn trusted(
    bytes: &[u8],
    password: &str,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let archive = open(bytes, password)?;
    // openssl marks nothing as trusted, and a store without keys can have no other purpose.
    let counts = |bag: &&CertificateBag| {
        bag.trusted || bag.local_key_id.is_some() || archive.keys.is_empty()
    };
    Ok(archive.certs.iter().filter(counts).map(der_of).collect())
}

/// Decrypts a PKCS8 key as the one entry of a store, because only the PKCS12 reader knows both
/// today's ciphers and PBE-SHA1-3DES, which Java needed for years.
pub(super) fn decrypt_key(
    encrypted: &[u8],
    password: &str,
) -> Result<PrivateKeyDer<'static>, String> {
    let data_holding = |item: &[u8]| {
        let content = element(OCTET_STRING, &[&element(SEQUENCE, &[item])]);
        element(SEQUENCE, &[DATA_OID, &element(EXPLICIT, &[&content])])
    };
    let bag = element(
        SEQUENCE,
        &[SHROUDED_KEY_OID, &element(EXPLICIT, &[encrypted])],
    );
    let store = element(SEQUENCE, &[VERSION_3, &data_holding(&data_holding(&bag))]);
    let archive = open(&store, password)?;
    let bag = archive.keys.first().ok_or("the encrypted key is damaged")?;
    Ok(pkcs8_key(bag.key.as_der()))
}

fn open(bytes: &[u8], password: &str) -> Result<Pkcs12Archive, String> {
    Pkcs12Archive::from_pkcs12(bytes, password).map_err(|error| {
        format!("the password is wrong, or the file is damaged or uses an unknown cipher ({error})")
    })
}

fn der_of(bag: &CertificateBag) -> CertificateDer<'static> {
    bag.cert.as_der().to_vec().into()
}

/// One DER element.
fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let digits = content.len().to_be_bytes();
    let digits = &digits[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        short @ ..0x80 => [&[tag, short as u8], content.as_slice()].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8], digits, &content].concat(),
    }
}
