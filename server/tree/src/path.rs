//! The syntax of paths.

/// The names along `path`, or `None` if it is relative. The empty path is the root too.
#[inline]
pub(crate) fn names(path: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let mut rest = match path {
        [] | [b'/'] => None,
        [b'/', rest @ ..] => Some(rest),
        _ => return None,
    };
    Some(std::iter::from_fn(move || {
        let text = rest?;
        let end = memchr::memchr(b'/', text).unwrap_or(text.len());
        rest = text.get(end + 1..);
        Some(&text[..end])
    }))
}

/// The text before and after the last slash, if there is one and no NUL.
#[inline]
pub(crate) fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = memchr::memrchr(b'/', path)?;
    memchr::memchr(0, path)
        .is_none()
        .then(|| (&path[..slash], &path[slash + 1..]))
}

/// Whether a node may have this path.
pub(crate) fn is_valid(path: &[u8]) -> bool {
    !path.is_empty() && names(path).is_some_and(|mut names| names.all(is_valid_name))
}

/// Whether a node may have this name.
#[inline]
pub(crate) fn is_valid_name(name: &[u8]) -> bool {
    let allowed = |character| matches!(character, ' '..='.' | '0'..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}');
    let plain = |all, &byte| all & (b' '..=b'~').contains(&byte) & (byte != b'/');
    !matches!(name, b"" | b"." | b"..")
        && (name.iter().fold(true, plain)
            || str::from_utf8(name).is_ok_and(|name| name.chars().all(allowed)))
}

#[cfg(test)]
mod tests {
    use super::is_valid;

    #[test]
    fn validity_follows_zookeeper() {
        for path in ["/", "/a", "/a/.b/...", "/é/ ", "/\u{f900}\u{ffef}"] {
            assert!(is_valid(path.as_bytes()), "{path}");
        }
        let bad_characters = ["/\0", "/\u{1f}", "/\u{7f}", "/\u{9f}", "/\u{e000}", "/😀"];
        for path in ["", "a", "//", "/a/", "/a//b", "/.", "/a/../b"]
            .iter()
            .chain(&bad_characters)
        {
            assert!(!is_valid(path.as_bytes()), "{path:?}");
        }
        assert!(!is_valid(b"/\xff"));
    }
}
