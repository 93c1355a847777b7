//! Keeping zoo.cfg and its dynamic file in step with the membership, as ZooKeeper does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use zabra_zab::{Member, Membership};

use crate::sources::{read_properties, read_text};
use crate::{Finding, Place, keys, membership_text};

const POINTER: &str = "dynamicConfigFile";

/// Writes `membership` to `<zoo.cfg>.dynamic.<version>`, and points zoo.cfg at that file. A
/// zoo.cfg that listed the servers itself is first copied to `<zoo.cfg>.bak`. `own` is this server.
pub fn store_membership(file: &Path, membership: &Membership, own: &Member) -> io::Result<()> {
    let unreadable = |finding: Finding| io::Error::other(finding.to_string());
    // Replacing a link would cut it from the file that it stands for.
    let file = fs::canonicalize(file)?;
    let entries = read_properties(&file).map_err(unreadable)?;
    if !entries.iter().any(|entry| entry.key == POINTER) {
        fs::copy(&file, with_suffix(&file, ".bak"))?;
    }

    let dynamic = with_suffix(&file, &format!(".dynamic.{:x}", membership.version.0));
    let text = membership_text(membership);
    let lines = text.lines().filter(|line| !line.starts_with("version="));
    replace(
        &dynamic,
        &lines.flat_map(|line| [line, "\n"]).collect::<String>(),
        &file,
    )?;

    let has_moved = |key: &str| {
        let is_client_address = ["clientPort", "clientPortAddress"].contains(&key);
        keys::is_membership(key)
            || [POINTER, "peerType"].contains(&key)
            || (is_client_address && own.client_address.is_some())
    };
    let is_dropped = |number| {
        let place = Place::Line(file.clone(), number);
        entries
            .iter()
            .any(|entry| entry.place == place && has_moved(&entry.key))
    };
    let kept = without_lines(&read_text(&file).map_err(unreadable)?, is_dropped);
    let pointer = dynamic.to_string_lossy().replace('\\', "\\\\");
    replace(&file, &format!("{POINTER}={pointer}\n{kept}"), &file)
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Drops the numbered lines, together with the lines that continue them.
fn without_lines(text: &str, is_dropped: impl Fn(usize) -> bool) -> String {
    let (mut kept, mut continues_dropped) = (String::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let dropped = continues_dropped || is_dropped(number);
        continues_dropped = dropped && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        if !dropped {
            kept.extend([line, "\n"]);
        }
    }
    kept
}

/// Replaces `path` whole or not at all, with the permissions of `model`.
fn replace(path: &Path, text: &str, model: &Path) -> io::Result<()> {
    let directory = path.parent().expect("the path is absolute");
    let mut unfinished = tempfile::NamedTempFile::new_in(directory)?;
    unfinished.write_all(text.as_bytes())?;
    unfinished
        .as_file()
        .set_permissions(fs::metadata(model)?.permissions())?;
    unfinished.as_file().sync_all()?;
    unfinished.persist(path)?;
    File::open(directory)?.sync_all()
}
