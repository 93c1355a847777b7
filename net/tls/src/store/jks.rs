//! Java's own key store format. The `jks` crate cannot open stores whose password is not ASCII.

use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};
use x509_parser::asn1_rs::{Any, FromDer};

use super::{Identity, pkcs8_key};

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const VERSION: u32 = 2;
const KEY_ENTRY: u32 = 1;
const CERTIFICATE_ENTRY: u32 = 2;
const HASH_BYTES: usize = 20;
/// The format hashes these words between the password and the content.
const WHITENER: &[u8] = b"Mighty Aphrodite";
const DAMAGED: &str = "the JKS file is damaged";

struct Entry<'a> {
    protected_key: Option<&'a [u8]>,
    chain: Vec<CertificateDer<'static>>,
}

pub(super) fn identity(bytes: &[u8], password: &str) -> Result<Option<Identity>, String> {
    let mut entries = open(bytes, password)?.into_iter();
    let Some((protected, chain)) =
        entries.find_map(|entry| Some((entry.protected_key?, entry.chain)))
    else {
        return Ok(None);
    };
    let key =
        recover_key(protected, &utf16(password)).ok_or("the password does not open the key")?;
    Ok(Some(Identity {
        key: pkcs8_key(&key),
        chain,
    }))
}

pub(super) fn trusted(
    bytes: &[u8],
    password: &str,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let entries = open(bytes, password)?.into_iter();
    Ok(entries
        .filter_map(|entry| entry.chain.into_iter().next())
        .collect())
}

/// Certificates are not encrypted, so with no password they are read unchecked, as Java does.
fn open<'a>(bytes: &'a [u8], password: &str) -> Result<Vec<Entry<'a>>, &'static str> {
    let (content, hash) = bytes.split_last_chunk::<HASH_BYTES>().ok_or(DAMAGED)?;
    if !password.is_empty() && sha1(&[&utf16(password), WHITENER, content]) != *hash {
        return Err("the password is wrong, or the JKS file is damaged");
    }
    Cursor(content).entries().ok_or(DAMAGED)
}

/// A key is salt, the key under a stream of chained hashes, and a check hash.
fn recover_key(protected: &[u8], password: &[u8]) -> Option<Vec<u8>> {
    let (_, info) = Any::from_der(protected).ok()?;
    let (after_algorithm, _) = Any::from_der(info.data).ok()?;
    let (_, sealed) = Any::from_der(after_algorithm).ok()?;
    let (salt, rest) = sealed.data.split_first_chunk::<HASH_BYTES>()?;
    let (encrypted, check) = rest.split_last_chunk::<HASH_BYTES>()?;
    let stream = std::iter::successors(Some(*salt), |block| Some(sha1(&[password, block])));
    let key: Vec<u8> = encrypted
        .iter()
        .zip(stream.skip(1).flatten())
        .map(|(byte, mask)| byte ^ mask)
        .collect();
    (sha1(&[password, &key]) == *check).then_some(key)
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn sha1(parts: &[&[u8]]) -> [u8; HASH_BYTES] {
    Sha1::digest(parts.concat()).into()
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn entries(&mut self) -> Option<Vec<Entry<'a>>> {
        self.take(MAGIC.len())?;
        self.number().filter(|&version| version == VERSION)?;
        (0..self.number()?).map(|_| self.entry()).collect()
    }

    fn entry(&mut self) -> Option<Entry<'a>> {
        let kind = self.number()?;
        let _alias = self.text()?;
        let _created = self.take(size_of::<u64>())?;
        let (protected_key, certificates) = match kind {
            KEY_ENTRY => (Some(self.blob()?), self.number()?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return None,
        };
        let chain = (0..certificates)
            .map(|_| self.certificate())
            .collect::<Option<_>>()?;
        Some(Entry {
            protected_key,
            chain,
        })
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let _kind = self.text()?;
        Some(self.blob()?.to_vec().into())
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_be_bytes(self.take(2)?.try_into().ok()?);
        self.take(length.into())
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length as usize)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}
