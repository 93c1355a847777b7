//! Paths with variables. Each variable has a fixed width, so requests can be patched in place.

use serde::Deserialize;

/// The digits that a server appends to a sequential node's name.
pub(crate) type Sequence = [u8; 10];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Variable {
    /// A random key, chosen once for each run of a task.
    Key,
    /// The connection's number.
    Client,
    /// Different in every run of a task.
    Unique,
    /// The suffix of the last sequential node that the task created.
    Sequence,
    /// The highest suffix among the children that the task last listed.
    Newest,
}

impl Variable {
    pub(crate) const ALL: [Self; 5] = [
        Self::Key,
        Self::Client,
        Self::Unique,
        Self::Sequence,
        Self::Newest,
    ];

    const fn name(self) -> &'static str {
        ["{key}", "{client}", "{unique}", "{sequence}", "{newest}"][self as usize]
    }

    /// Stands for the variable in an encoded request. No path, value or length contains it.
    pub(crate) fn placeholder(self) -> String {
        let width = [8, 8, 16, 10, 10][self as usize];
        char::from(0x10 + self as u8).to_string().repeat(width)
    }
}

/// A number as eight hexadecimal digits.
#[inline]
pub(crate) fn hexadecimal(number: u32) -> [u8; 8] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (28 - 4 * place)) as usize & 15])
}

/// A path below the run's root. It cannot leave the root.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern(String);

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let plain = Variable::ALL
            .iter()
            .fold(text.clone(), |text, it| text.replace(it.name(), "0"));
        if plain.contains(['{', '}']) {
            return Err("unknown variable; use {key}, {client}, {unique}, {sequence} or {newest}");
        }
        let is_name =
            |name: &str| !["", ".", ".."].contains(&name) && !name.contains(char::is_control);
        match plain.strip_prefix('/') {
            Some(names) if names.split('/').all(is_name) => Ok(Self(text)),
            _ => Err("a path starts with / and has no empty, . or .. name or control character"),
        }
    }
}

impl Pattern {
    pub(crate) fn is_known_in_advance(&self) -> bool {
        let late = [Variable::Unique, Variable::Sequence, Variable::Newest];
        !late.iter().any(|variable| self.0.contains(variable.name()))
    }

    /// The path with placeholders, and `padding` after each key and unique name.
    pub(crate) fn render(&self, padding: &str) -> String {
        Variable::ALL
            .iter()
            .fold(self.0.clone(), |text, &variable| {
                let padded = matches!(variable, Variable::Key | Variable::Unique);
                let padding = if padded { padding } else { "" };
                text.replace(variable.name(), &(variable.placeholder() + padding))
            })
    }
}

/// Every path that a rendered pattern stands for.
pub(crate) fn expand(rendered: &str, keys: u32, clients: u32) -> impl Iterator<Item = String> {
    fn each(path: String, variable: Variable, count: u32) -> impl Iterator<Item = String> {
        let placeholder = variable.placeholder();
        let count = if path.contains(&placeholder) {
            count
        } else {
            1
        };
        (0..count)
            .map(move |it| path.replace(&placeholder, &String::from_utf8_lossy(&hexadecimal(it))))
    }
    each(rendered.to_owned(), Variable::Client, clients)
        .flat_map(move |path| each(path, Variable::Key, keys))
}
