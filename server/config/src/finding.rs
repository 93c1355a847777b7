//! What there is to say about a configuration, and where it applies.

use std::fmt;
use std::path::PathBuf;

/// Where a setting was given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// A file as a whole.
    File(PathBuf),
    /// A line of a file.
    Line(PathBuf, usize),
    /// The command line, an environment variable or the built-in configuration.
    Named(&'static str),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::File(path) => write!(f, "{}", path.display()),
            Place::Line(path, line) => write!(f, "{}:{line}", path.display()),
            Place::Named(name) => f.write_str(name),
        }
    }
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The setting has no effect here, and needs none.
    Note,
    /// The setting probably does not do what was meant.
    Warning,
    /// The server does not start.
    Error,
}

/// One remark on one setting. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// Where the setting was given, or was expected.
    pub place: Place,
    /// The setting, as it was spelled. Empty if the finding is about a whole file.
    pub key: String,
    /// The cause, and the fix if there is one.
    pub message: String,
}

impl Finding {
    pub(crate) fn error(place: Place, key: &str, message: impl ToString) -> Finding {
        Finding {
            severity: Severity::Error,
            place,
            key: key.into(),
            message: message.to_string(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.place)?;
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key.escape_debug())?;
        }
        f.write_str(&self.message)
    }
}

/// A configuration that cannot be run: everything found in it, of which some are errors.
#[derive(Debug)]
pub struct ConfigError(pub Vec<Finding>);

impl From<Finding> for ConfigError {
    fn from(finding: Finding) -> ConfigError {
        ConfigError(vec![finding])
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self
            .0
            .iter()
            .filter(|finding| finding.severity == Severity::Error);
        f.write_str(
            &errors
                .map(Finding::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

impl std::error::Error for ConfigError {}
