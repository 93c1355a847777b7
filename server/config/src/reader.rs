//! Merges the sources, judges each key by the table, and hands out typed values.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::keys::{self, Treatment};
use crate::sources::{Entry, Sources, read_properties};
use crate::{Finding, Place, Secret, Severity};

/// What ZooKeeper puts before a file key to make it a system property.
const PREFIX: &str = "zookeeper.";

/// ZooKeeper's numbers are Java `int`s.
pub(crate) const MAX_INT: u64 = i32::MAX as u64;

/// The settings in force, by their names in zoo.cfg. A bad value is recorded and read as absent,
/// so that one pass finds every error.
pub(crate) struct Reader {
    entries: BTreeMap<String, Entry>,
    /// Where a missing key should have been.
    home: Place,
    pub(crate) findings: Vec<Finding>,
}

impl Reader {
    /// As in ZooKeeper, the file wins over `-Dzookeeper.name`, and loses to a bare `-Dname`.
    pub(crate) fn open(sources: &Sources) -> Result<Reader, Finding> {
        let mut reader = Reader {
            entries: BTreeMap::new(),
            home: sources
                .file()
                .map_or(Place::Named("command line"), Place::File),
            findings: Vec::new(),
        };
        let file = sources.file_entries()?;
        let mut bare = Vec::new();
        for entry in sources.property_entries()? {
            match entry.key.strip_prefix(PREFIX) {
                Some(name) => drop(reader.entries.insert(name.to_owned(), entry.clone())),
                None => bare.push(entry),
            }
        }
        reader.add_file(file);
        for entry in bare {
            let honoured = keys::treatment(&entry.key) == Some(Treatment::Honoured);
            if honoured && !keys::is_unprefixed(&entry.key) {
                let advice = format!(
                    "ignored, as in ZooKeeper; write -D{PREFIX}{}",
                    entry.key.escape_debug()
                );
                let severity = if keys::is_security(&entry.key) {
                    Severity::Error
                } else {
                    Severity::Warning
                };
                reader.findings.push(remark(severity, &entry, advice));
            } else if !(entry.needs_shell && reader.entries.contains_key(&entry.key)) {
                reader.entries.insert(entry.key.clone(), entry);
            }
        }
        if let Some(path) = reader.path("dynamicConfigFile") {
            reader.add_dynamic_file(read_properties(&path)?);
            // A member whose file was emptied would otherwise serve its data alone.
            if !reader.entries.keys().any(|key| key.starts_with("server.")) {
                reader.report(
                    Severity::Error,
                    "dynamicConfigFile",
                    "that file lists no server",
                );
            }
        }
        let judged = reader
            .entries
            .iter()
            .filter_map(|(name, entry)| judge(name, entry));
        reader.findings.extend(judged);
        Ok(reader)
    }

    /// A reader of settings that come from no file. Of two with one key, the later wins.
    pub(crate) fn of_entries(entries: impl Iterator<Item = Entry>, home: Place) -> Reader {
        Reader {
            entries: entries.map(|entry| (entry.key.clone(), entry)).collect(),
            home,
            findings: Vec::new(),
        }
    }

    fn add_file(&mut self, file: Vec<Entry>) {
        let mut latest: BTreeMap<String, Entry> = BTreeMap::new();
        for entry in file {
            let (place, value) = (entry.place.clone(), entry.value.clone());
            if let Some(earlier) = latest.insert(entry.key.clone(), entry)
                && earlier.value != value
            {
                let message = format!("overridden by {place}");
                self.findings
                    .push(remark(Severity::Warning, &earlier, message));
            }
        }
        self.entries.extend(latest);
    }

    fn add_dynamic_file(&mut self, file: Vec<Entry>) {
        let (members, others): (Vec<_>, Vec<_>) = file
            .into_iter()
            .partition(|entry| keys::is_membership(&entry.key));
        for entry in others {
            let message = "a dynamic file holds only server, group and weight keys";
            self.findings.push(remark(Severity::Error, &entry, message));
        }
        for (_, entry) in self
            .entries
            .extract_if(.., |name, _| keys::is_membership(name))
        {
            let message = "with dynamicConfigFile set, this belongs in that file";
            self.findings.push(remark(Severity::Error, &entry, message));
        }
        self.add_file(members);
    }

    /// Records a finding about a key, at the place where it was or should have been given.
    pub(crate) fn report(&mut self, severity: Severity, name: &str, message: impl ToString) {
        self.findings.push(match self.entries.get(name) {
            Some(entry) => remark(severity, entry, message),
            None => Finding {
                severity,
                ..Finding::error(self.home.clone(), name, message)
            },
        });
    }

    /// Records an error unless the key was given.
    pub(crate) fn require(&mut self, name: &str, message: &str) {
        if !self.entries.contains_key(name) {
            self.report(Severity::Error, name, message);
        }
    }

    /// The text of any key, unchecked.
    pub(crate) fn glance(&self, name: &str) -> Option<&str> {
        let entry = self.entries.get(name).filter(|entry| !entry.needs_shell)?;
        Some(&entry.value)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity == Severity::Error)
    }

    /// The honoured keys that start with `prefix`.
    pub(crate) fn names_under(&self, prefix: &str) -> Vec<String> {
        let wanted = |name: &&String| {
            name.starts_with(prefix) && keys::treatment(name) == Some(Treatment::Honoured)
        };
        self.entries.keys().filter(wanted).cloned().collect()
    }

    /// The honoured settings, fit to be shown.
    pub(crate) fn given(&self) -> BTreeMap<String, String> {
        let show = |name: String| {
            let value = if keys::is_secret(&name) {
                Secret::HIDDEN
            } else {
                &self.entries[&name].value
            };
            (name, value.to_owned())
        };
        self.names_under("").into_iter().map(show).collect()
    }

    /// The value of a key, through `parse`.
    pub(crate) fn get<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        assert_eq!(keys::treatment(name), Some(Treatment::Honoured), "{name}");
        let entry = self.entries.get(name).filter(|entry| !entry.needs_shell)?;
        let cause = match parse(&entry.value) {
            Ok(value) => return Some(value),
            Err(cause) => cause,
        };
        let mut message = cause.to_string();
        if !keys::is_secret(name) {
            message = format!(
                "cannot use {:?}: {message}",
                format!("{:.200}", entry.value)
            );
        }
        if entry.value.contains('#') {
            message.push_str(" (a comment needs a line of its own)");
        }
        self.report(Severity::Error, name, message);
        None
    }

    pub(crate) fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Option<T> {
        self.get(name, str::parse)
    }

    /// One of some words, in any case.
    pub(crate) fn word(&mut self, name: &str, words: &[&'static str]) -> Option<&'static str> {
        self.get(name, |text| {
            let found = words.iter().find(|word| word.eq_ignore_ascii_case(text));
            found
                .copied()
                .ok_or_else(|| format!("expected {}", words.join(" or ")))
        })
    }

    /// Comma-separated items.
    pub(crate) fn list(&mut self, name: &str) -> Vec<String> {
        let text: String = self.parsed(name).unwrap_or_default();
        let items = text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty());
        items.map(str::to_owned).collect()
    }

    pub(crate) fn flag(&mut self, name: &str, default: bool) -> bool {
        self.word(name, &["true", "false"])
            .map_or(default, |word| word == "true")
    }

    /// A decimal or `0x` number.
    pub(crate) fn number(&mut self, name: &str, range: RangeInclusive<u64>) -> Option<u64> {
        self.get(name, |text| {
            within(parse_number(text), &range, "a whole number")
        })
    }

    /// A count that fits a Java `int`.
    pub(crate) fn count(&mut self, name: &str, least: u64) -> Option<u32> {
        self.number(name, least..=MAX_INT).map(|count| count as u32)
    }

    /// A positive count, where -1 asks for the default.
    pub(crate) fn count_or_default(&mut self, name: &str) -> Option<u32> {
        let is_default = self
            .entries
            .get(name)
            .is_some_and(|entry| entry.value == "-1");
        if is_default {
            None
        } else {
            self.count(name, 1)
        }
    }

    pub(crate) fn millis(&mut self, name: &str, least: u64) -> Option<Duration> {
        self.number(name, least..=MAX_INT)
            .map(Duration::from_millis)
    }

    /// A number of bytes, which may end in K, M, G or T for a power of 1024.
    pub(crate) fn bytes(&mut self, name: &str, range: RangeInclusive<u64>) -> Option<u64> {
        self.get(name, |text| {
            let scaled = |(unit, shift): (&str, u32)| {
                let count = text
                    .to_ascii_uppercase()
                    .strip_suffix(unit)
                    .and_then(parse_number)?;
                count.checked_mul(1 << shift)
            };
            let units = [("K", 10), ("M", 20), ("G", 30), ("T", 40)];
            let bytes = parse_number(text).or_else(|| units.into_iter().find_map(scaled));
            within(bytes, &range, "a size in bytes, such as 64M,")
        })
    }

    pub(crate) fn path(&mut self, name: &str) -> Option<PathBuf> {
        self.get(name, |text| {
            if text.is_empty() {
                Err("expected a path")
            } else if text.contains(char::REPLACEMENT_CHARACTER) {
                Err("the file is not UTF-8; save it as such, or write \\uXXXX escapes")
            } else if text.starts_with(['"', '\'']) || text.contains(" #") || text.contains("\t#") {
                Err("quotes and comments would become part of the path")
            } else {
                Ok(PathBuf::from(text))
            }
        })
    }
}

fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn within(number: Option<u64>, range: &RangeInclusive<u64>, kind: &str) -> Result<u64, String> {
    (number.filter(|number| range.contains(number)))
        .ok_or_else(|| format!("expected {kind} from {} to {}", range.start(), range.end()))
}

fn remark(severity: Severity, entry: &Entry, message: impl ToString) -> Finding {
    Finding {
        severity,
        ..Finding::error(entry.place.clone(), &entry.key, message)
    }
}

/// What the operator should hear about a key. Values stay out of it, since any may be a secret.
fn judge(name: &str, entry: &Entry) -> Option<Finding> {
    let (severity, message) = match keys::treatment(name) {
        Some(Treatment::Honoured) if entry.needs_shell => (
            Severity::Error,
            "only running this script would tell the value; set it in zoo.cfg or JVMFLAGS".into(),
        ),
        Some(Treatment::Honoured) => return None,
        Some(Treatment::JvmOnly) => (Severity::Note, "ignored: it only concerns the JVM".into()),
        Some(Treatment::Superseded(reason)) => (Severity::Note, format!("superseded: {reason}")),
        Some(Treatment::Refused { feature, harmless }) => {
            if harmless
                .iter()
                .any(|value| value.eq_ignore_ascii_case(&entry.value))
            {
                return None;
            }
            let message =
                format!("refused: {feature} is not implemented, and ignoring it is unsafe");
            (Severity::Error, message)
        }
        None => {
            let unprefixed = name.strip_prefix(PREFIX).unwrap_or(name);
            match keys::treatment(unprefixed) {
                Some(Treatment::Refused { .. }) => return judge(unprefixed, entry),
                _ if keys::is_security(unprefixed) => (
                    Severity::Error,
                    format!(
                        "would be ignored; in this file write {}",
                        unprefixed.escape_debug()
                    ),
                ),
                _ => (Severity::Warning, unknown(unprefixed)),
            }
        }
    };
    Some(remark(severity, entry, message))
}

fn unknown(name: &str) -> String {
    match keys::nearest(name) {
        Some(known) => format!(
            "unknown and ignored; did you mean {}?",
            known.escape_debug()
        ),
        None => "unknown and ignored".into(),
    }
}
