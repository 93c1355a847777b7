//! The `name=value, name="value"` lists that DIGEST-MD5 sends.

use std::collections::BTreeMap;

use crate::Failure;

/// RFC 2831's limit on a response.
const MAX_BYTES: usize = 4096;

pub(super) struct Directives(BTreeMap<Vec<u8>, Vec<u8>>);

impl Directives {
    pub(super) fn parse(token: &[u8]) -> Result<Directives, Failure> {
        if token.len() > MAX_BYTES {
            return Err(Failure::new(format!(
                "the DIGEST-MD5 message is longer than {MAX_BYTES} bytes"
            )));
        }
        let (mut directives, mut rest) = (BTreeMap::new(), token.trim_ascii());
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix(b",") {
                rest = after.trim_ascii_start();
                continue;
            }
            let (name, value) = directive(&mut rest)
                .ok_or_else(|| Failure::new("the DIGEST-MD5 message is malformed"))?;
            if directives.insert(name, value).is_some() {
                return Err(Failure::new("the DIGEST-MD5 message repeats a directive"));
            }
        }
        Ok(Directives(directives))
    }

    pub(super) fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(name.as_bytes()).map(Vec::as_slice)
    }

    pub(super) fn require(&self, name: &str) -> Result<&[u8], Failure> {
        self.get(name)
            .ok_or_else(|| Failure::new(format!("the DIGEST-MD5 message has no {name}")))
    }
}

/// Takes one directive, up to the comma that follows it.
fn directive(rest: &mut &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let name = rest
        .split_off(..rest.iter().position(|&byte| byte == b'=')?)?
        .trim_ascii();
    *rest = rest[1..].trim_ascii_start();
    let value = if let Some(quoted) = rest.strip_prefix(b"\"") {
        *rest = quoted;
        let mut value = Vec::new();
        loop {
            match *rest.split_off_first()? {
                b'"' => break value,
                b'\\' => value.push(*rest.split_off_first()?),
                byte => value.push(byte),
            }
        }
    } else {
        let end = rest
            .iter()
            .position(|&byte| byte == b',')
            .unwrap_or(rest.len());
        rest.split_off(..end)?.trim_ascii().to_vec()
    };
    *rest = rest.trim_ascii_start();
    let is_name = !name.is_empty()
        && name
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_name && matches!(rest, [] | [b',', ..])).then(|| (name.to_ascii_lowercase(), value))
}

pub(super) fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
