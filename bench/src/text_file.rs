//! The one place where users' files become text.

use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Reads a file of at most `limit_bytes`: UTF-8, or whatever its byte order mark says.
///
/// Invalid bytes become U+FFFD, so that the parser reports them with their line.
pub(crate) fn read(path: &Path, limit_bytes: u64) -> Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit_bytes,
        "{} is larger than the limit of {} MiB",
        path.display(),
        limit_bytes >> 20
    );
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
