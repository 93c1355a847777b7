//! The places that settings come from, read into plain lists.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use java_properties::{LineContent, PropertiesIter};

use crate::{Finding, Place};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The environment variables that carry a server's `-D` options; the later wins.
const FLAG_VARIABLES: [&str; 2] = ["SERVER_JVMFLAGS", "JVMFLAGS"];

/// The shell scripts that ZooKeeper's launchers read from the directory of zoo.cfg.
const SCRIPTS: [&str; 3] = ["environment", "zookeeper-env.sh", "java.env"];

/// What a server is started with.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The path of zoo.cfg, or `port dataDir [tickTime [maxClientCnxns]]`, or nothing.
    pub arguments: Vec<String>,
    /// The command line's `-D` options, each as `name=value`.
    pub properties: Vec<String>,
    /// The names and values of the environment variables that carry JVM flags.
    pub jvm_flags: Vec<(&'static str, String)>,
}

impl Sources {
    /// A command line, with the JVM flags in this process's environment.
    pub fn with_environment(arguments: Vec<String>, properties: Vec<String>) -> Sources {
        let read = |name| Some((name, std::env::var_os(name)?.to_string_lossy().into_owned()));
        let jvm_flags = FLAG_VARIABLES.into_iter().filter_map(read).collect();
        Sources {
            arguments,
            properties,
            jvm_flags,
        }
    }

    pub(crate) fn file(&self) -> Option<PathBuf> {
        (self.arguments.len() == 1).then(|| PathBuf::from(&self.arguments[0]))
    }

    /// The settings of zoo.cfg, or those that the command line stands for.
    pub(crate) fn file_entries(&self) -> Result<Vec<Entry>, Finding> {
        const POSITIONAL: [&str; 4] = ["clientPort", "dataDir", "tickTime", "maxClientCnxns"];
        let place = Place::Named("command line");
        if let Some(path) = self.file() {
            return read_properties(&path);
        }
        if self.arguments.len() > POSITIONAL.len() {
            let expected = "expected zoo.cfg, or port dataDir [tickTime [maxClientCnxns]]";
            return Err(Finding::error(place, "", expected));
        }
        let pairs = POSITIONAL.iter().zip(&self.arguments);
        Ok(pairs
            .map(|(key, value)| Entry::new(key, value, &place))
            .collect())
    }

    /// The system properties, weakest first.
    pub(crate) fn property_entries(&self) -> Result<Vec<Entry>, Finding> {
        const BUILT_IN: &str = "-Dzookeeper.clientPortAddress=127.0.0.1 -Dzookeeper.clientPort=2181 \
            -Dzookeeper.dataDir=zabra-data -Dzookeeper.tickTime=2000 -Dzookeeper.maxClientCnxns=0 \
            -Dzookeeper.admin.serverAddress=127.0.0.1 -Dzookeeper.4lw.commands.whitelist=ruok,mntr";
        let mut entries = Vec::new();
        if self.arguments.is_empty() {
            entries.extend(flag_entries(
                BUILT_IN,
                &Place::Named("built-in configuration"),
            ));
        }
        if let Some(file) = self.file() {
            for script in SCRIPTS.map(|name| file.with_file_name(name)) {
                if script.is_file() {
                    entries.extend(script_entries(&script)?);
                }
            }
        }
        for (name, flags) in &self.jvm_flags {
            entries.extend(flag_entries(flags, &Place::Named(name)));
        }
        let place = Place::Named("command line");
        entries.extend(
            self.properties
                .iter()
                .map(|text| Entry::property(text, &place)),
        );
        Ok(entries)
    }
}

/// One setting as it was given.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) place: Place,
    /// It comes from a script, and only running that would tell its value or whether it applies.
    pub(crate) needs_shell: bool,
}

impl Entry {
    fn new(key: &str, value: &str, place: &Place) -> Entry {
        let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
        Entry {
            key,
            value,
            place: place.clone(),
            needs_shell: false,
        }
    }

    pub(crate) fn property(text: &str, place: &Place) -> Entry {
        let (key, value) = text.split_once('=').unwrap_or((text, ""));
        Entry::new(key, value, place)
    }
}

/// The text of a small file. A byte order mark decides the encoding; otherwise it is UTF-8.
pub(crate) fn read_text(path: &Path) -> Result<String, Finding> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(io::Error::other("the file is larger than 1 MiB"));
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    read().map_err(|cause| Finding::error(Place::File(path.into()), "", cause))
}

/// The keys of a file in Java's properties syntax.
pub(crate) fn read_properties(path: &Path) -> Result<Vec<Entry>, Finding> {
    let text = read_text(path)?;
    let mut entries = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|cause| {
            let place = Place::Line(path.into(), cause.line_number().unwrap_or(1));
            Finding::error(place, "", "malformed \\uXXXX escape")
        })?;
        let place = Place::Line(path.into(), line.line_number());
        if let LineContent::KVPair(key, value) = line.content() {
            entries.push(Entry::new(key, value, &place));
        }
    }
    Ok(entries)
}

/// The `-D` options among a JVM's flags. Quotes that a shell would have removed are dropped.
fn flag_entries<'a>(flags: &'a str, place: &'a Place) -> impl Iterator<Item = Entry> + 'a {
    flags.split_whitespace().filter_map(move |word| {
        let word = word.replace(['"', '\''], "");
        let (before, property) = word.split_once("-D")?;
        // A shell assignment may run straight into the first option.
        let starts_here = before.is_empty() || before.ends_with(['=', '(', ':', '-']);
        starts_here.then(|| Entry::property(property.trim_end_matches('\\'), place))
    })
}

/// The server's `-D` options in a shell script, which is read but never run.
fn script_entries(path: &Path) -> Result<Vec<Entry>, Finding> {
    let text = read_text(path)?;
    let lines = || {
        text.lines()
            .map(|line| line.trim_start())
            .map(without_comment)
    };
    let is_branch = |word| matches!(word, "if" | "case" | "&&" | "||" | "{" | "unset");
    let branches = lines().flat_map(str::split_whitespace).any(is_branch);
    let mut variable = "";
    let mut entries = Vec::new();
    for (index, line) in lines().enumerate() {
        let place = Place::Line(path.into(), index + 1);
        for word in line.split_whitespace() {
            variable = assigned_variable(word).unwrap_or(variable);
            let reaches_server = variable == "JAVA_OPTS" || FLAG_VARIABLES.contains(&variable);
            for mut entry in flag_entries(word, &place).filter(|_| variable != "CLIENT_JVMFLAGS") {
                let computed = entry.value.contains(['$', '`', '\\', ';']);
                entry.needs_shell = branches || computed || !reaches_server;
                entries.push(entry);
            }
        }
    }
    Ok(entries)
}

fn without_comment(line: &str) -> &str {
    let starts_word = |&at: &usize| at == 0 || line[..at].ends_with(char::is_whitespace);
    let comment = line.match_indices('#').map(|(at, _)| at).find(starts_word);
    &line[..comment.unwrap_or(line.len())]
}

fn assigned_variable(word: &str) -> Option<&str> {
    let name = word.split_once('=')?.0.trim_end_matches('+');
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_')
        .then_some(name)
}
