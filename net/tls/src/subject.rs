//! A certificate's subject as Java's `X500Principal.getName` writes it, which is what ACLs hold.

use x509_parser::asn1_rs::{Any, Tag, ToDer};
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

/// The attributes that RFC 2253 names. Others go by number, with their value in hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(crate) fn rfc2253(name: &X509Name<'_>) -> Option<String> {
    let mut parts = Vec::new();
    for part in name.iter() {
        parts.push(
            part.iter()
                .map(attribute)
                .collect::<Option<Vec<_>>>()?
                .join("+"),
        );
    }
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let number = attribute.attr_type().to_id_string();
    let keyword = KEYWORDS
        .iter()
        .find(|(known, _)| *known == number)
        .map(|(_, keyword)| *keyword);
    let value = match keyword.and_then(|_| text(attribute.attr_value())) {
        Some(text) => escape(&text),
        None => {
            let der = attribute.attr_value().to_der_vec().ok()?;
            der.iter()
                .fold("#".to_owned(), |hex, byte| hex + &format!("{byte:02x}"))
        }
    };
    Some(format!("{}={value}", keyword.unwrap_or(&number)))
}

/// The value as text, unless that would lose something and so let two subjects look alike.
pub(crate) fn text(value: &Any<'_>) -> Option<String> {
    match value.tag() {
        Tag::Utf8String
        | Tag::PrintableString
        | Tag::Ia5String
        | Tag::GeneralString
        | Tag::T61String => String::from_utf8(value.data.to_vec()).ok(),
        Tag::BmpString => {
            let (pairs, []) = value.data.as_chunks() else {
                return None;
            };
            char::decode_utf16(pairs.iter().map(|pair| u16::from_be_bytes(*pair)))
                .map(Result::ok)
                .collect()
        }
        _ => None,
    }
}

fn escape(text: &str) -> String {
    const PADDING: [char; 2] = [' ', '\r'];
    let inner =
        text.len() - text.trim_start_matches(PADDING).len()..text.trim_end_matches(PADDING).len();
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        match character {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&position) => {
                escaped.extend(['\\', character])
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
