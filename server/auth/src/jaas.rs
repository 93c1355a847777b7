//! Java's login configuration file:
//!
//! ```text
//! Server {
//!     org.apache.zookeeper.server.auth.DigestLoginModule required
//!     user_alice="secret";
//! };
//! ```

use std::collections::BTreeMap;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// A parsed file. It holds passwords, so it cannot be printed.
#[derive(Default, PartialEq, Eq)]
pub struct Jaas(BTreeMap<String, Vec<Module>>);

/// One login module of a section.
#[derive(PartialEq, Eq)]
pub struct Module {
    /// Its Java class.
    pub class: String,
    /// Its options. Of a repeated one the last counts.
    pub options: BTreeMap<String, String>,
}

/// A mistake in the file. It quotes nothing, since any word may be a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct JaasError {
    /// Counted from one.
    pub line: usize,
    /// What is wrong there.
    pub problem: &'static str,
}

impl Jaas {
    /// Parses a file's text.
    pub fn parse(text: &str) -> Result<Jaas, JaasError> {
        let mut parser = Parser { rest: text };
        parser.file().map_err(|problem| {
            let line = 1 + text[..text.len() - parser.rest.len()].matches('\n').count();
            JaasError { line, problem }
        })
    }

    /// The modules of a section.
    pub fn section(&self, name: &str) -> Option<&[Module]> {
        self.0.get(name).map(Vec::as_slice)
    }
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn file(&mut self) -> Parsed<Jaas> {
        let mut sections = BTreeMap::new();
        self.skip_blanks()?;
        while !self.rest.is_empty() {
            let name = self.text("expected the name of a section")?;
            if sections.contains_key(&name) {
                return Err("a section of this name came before");
            }
            self.expect('{', "expected { after the name of the section")?;
            let mut modules = Vec::new();
            while !self.take('}')? {
                modules.push(self.module()?);
            }
            self.expect(';', "expected ; after }")?;
            sections.insert(name, modules);
        }
        Ok(Jaas(sections))
    }

    fn module(&mut self) -> Parsed<Module> {
        const EXPECTED_FLAG: &str =
            "expected required, requisite, sufficient or optional after the class";
        let class = self.text("expected the class of a login module, or }")?;
        if !FLAGS.contains(&self.text(EXPECTED_FLAG)?.to_ascii_lowercase().as_str()) {
            return Err(EXPECTED_FLAG);
        }
        let mut options = BTreeMap::new();
        while !self.take(';')? {
            let name = self.text("expected an option, or ; after the last one")?;
            self.expect(
                '=',
                "expected = after the option's name; put values in straight double quotes",
            )?;
            let value = self.text("expected a value; put it in straight double quotes")?;
            if value
                .split_once("${")
                .is_some_and(|(_, after)| after.contains('}'))
            {
                return Err("${...} would be replaced by a Java property; write its value");
            }
            options.insert(name, value);
        }
        Ok(Module { class, options })
    }

    /// A word or a quoted string.
    fn text(&mut self, expected: &'static str) -> Parsed<String> {
        let is_in_word = |letter: char| letter.is_alphanumeric() || "$_-*.".contains(letter);
        let text = match self.rest.chars().next() {
            Some(quote @ ('"' | '\'')) => self.quoted(quote)?,
            Some(first) if is_in_word(first) => {
                let (word, rest) = self.rest.split_at(
                    self.rest
                        .find(|letter| !is_in_word(letter))
                        .unwrap_or(self.rest.len()),
                );
                self.rest = rest;
                word.to_owned()
            }
            _ => return Err(expected),
        };
        self.skip_blanks()?;
        Ok(text)
    }

    /// Escapes are those of Java's `StreamTokenizer`.
    fn quoted(&mut self, quote: char) -> Parsed<String> {
        const UNCLOSED: &str = "a quoted value does not end on its line";
        let (mut text, mut letters) = (String::new(), self.rest[1..].chars());
        loop {
            text.push(match letters.next().ok_or(UNCLOSED)? {
                '\n' | '\r' => return Err(UNCLOSED),
                // Many passwords would decode to the same text.
                char::REPLACEMENT_CHARACTER => {
                    return Err("the file is not UTF-8; save it as such");
                }
                letter if letter == quote => break,
                '\\' => unescape(&mut letters).ok_or(UNCLOSED)?,
                letter => letter,
            });
        }
        self.rest = letters.as_str();
        Ok(text)
    }

    fn expect(&mut self, mark: char, expected: &'static str) -> Parsed<()> {
        self.take(mark)?.ok_or(expected)
    }

    fn take(&mut self, mark: char) -> Parsed<bool> {
        let Some(rest) = self.rest.strip_prefix(mark) else {
            return Ok(false);
        };
        self.rest = rest;
        self.skip_blanks()?;
        Ok(true)
    }

    fn skip_blanks(&mut self) -> Parsed<()> {
        loop {
            self.rest = self.rest.trim_start();
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or("a comment never ends")?.1;
            } else if self.rest.starts_with("//") {
                self.rest = self
                    .rest
                    .split_once(['\n', '\r'])
                    .map_or("", |(_, rest)| rest);
            } else {
                return Ok(());
            }
        }
    }
}

fn unescape(letters: &mut std::str::Chars<'_>) -> Option<char> {
    Some(match letters.next()? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        first @ '0'..='7' => {
            let mut code = first.to_digit(8)?;
            for _ in 0..if first <= '3' { 2 } else { 1 } {
                let Some(digit) = letters.clone().next().and_then(|letter| letter.to_digit(8))
                else {
                    break;
                };
                letters.next();
                code = code * 8 + digit;
            }
            char::from_u32(code)?
        }
        other => other,
    })
}
