//! From a Kerberos principal to the name that ACLs hold.

use std::str::FromStr;

use regex_lite::Regex;

/// A name of the form `service[/host]@REALM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Principal<'a> {
    /// The user or service.
    pub service: &'a str,
    /// The host, if there are two components.
    pub host: Option<&'a str>,
    /// The realm.
    pub realm: &'a str,
}

impl<'a> Principal<'a> {
    /// Splits a name, if it has this form. One with an escaped separator has not.
    pub fn parse(name: &'a str) -> Option<Principal<'a>> {
        let (components, realm) = name.split_once('@')?;
        let (service, host) = components
            .split_once('/')
            .map_or((components, None), |(service, host)| (service, Some(host)));
        let is_plain = [service, host.unwrap_or_default(), realm]
            .iter()
            .all(|part| !part.contains(['/', '@', '\\']));
        is_plain.then_some(Principal {
            service,
            host,
            realm,
        })
    }
}

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Custom {
        components: usize,
        format: String,
        filter: Option<Regex>,
        substitution: Option<Substitution>,
    },
}

#[derive(Clone, Debug)]
struct Substitution {
    from: Regex,
    to: String,
    /// Zero for no limit.
    limit: usize,
}

/// `security.auth_to_local`: `DEFAULT` and `RULE:[n:format](filter)s/from/to/g`, tried in order.
#[derive(Clone, Debug)]
pub struct Rules(Vec<Rule>);

impl Default for Rules {
    fn default() -> Rules {
        Rules(vec![Rule::Default])
    }
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(text: &str) -> Result<Rules, String> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let problem = || {
                format!(
                    "rule {} is not DEFAULT or RULE:[n:format](filter)s/from/to/",
                    rules.len() + 1
                )
            };
            let rule = Rule::take(&mut rest).ok_or_else(problem)?;
            rules.push(rule);
            rest = rest.trim_start();
        }
        Ok(Rules(rules))
    }
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

fn take_until<'a>(rest: &mut &'a str, end: char) -> Option<&'a str> {
    let (taken, after) = rest.split_once(end)?;
    *rest = after;
    Some(taken)
}

impl Rule {
    fn take(rest: &mut &str) -> Option<Rule> {
        if skip(rest, "DEFAULT") {
            return Some(Rule::Default);
        }
        skip(rest, "RULE:[").then_some(())?;
        let components: usize = take_until(rest, ':')?.parse().ok()?;
        let format = take_until(rest, ']')?.to_owned();
        expand(&format, |index| (index <= components).then_some(""))?;
        let (mut filter, mut substitution) = (None, None);
        if skip(rest, "(") {
            filter = Some(Regex::new(&format!("^(?:{})$", take_until(rest, ')')?)).ok()?);
        }
        if skip(rest, "s/") {
            let (from, to) = (
                Regex::new(take_until(rest, '/')?).ok()?,
                take_until(rest, '/')?.to_owned(),
            );
            expand(&to, |index| (index < from.captures_len()).then_some(""))?;
            substitution = Some(Substitution {
                from,
                to,
                limit: usize::from(!skip(rest, "g")),
            });
        }
        Some(Rule::Custom {
            components,
            format,
            filter,
            substitution,
        })
    }

    fn apply(&self, principal: Principal<'_>, default_realm: Option<&str>) -> Option<String> {
        let Rule::Custom {
            components,
            format,
            filter,
            substitution,
        } = self
        else {
            return (Some(principal.realm) == default_realm).then(|| principal.service.to_owned());
        };
        let parts: Vec<&str> = [principal.realm, principal.service]
            .into_iter()
            .chain(principal.host)
            .collect();
        let name = expand(format, |index| parts.get(index).copied())?;
        if parts.len() - 1 != *components
            || filter
                .as_ref()
                .is_some_and(|filter| !filter.is_match(&name))
        {
            return None;
        }
        let Some(Substitution { from, to, limit }) = substitution else {
            return Some(name);
        };
        let replace = |groups: &regex_lite::Captures<'_>| {
            let group = |index| Some(groups.get(index).map_or("", |group| group.as_str()));
            expand(to, group).expect("it was checked when it was read")
        };
        Some(from.replacen(&name, *limit, replace).into_owned())
    }
}

/// Replaces each `$` and digit. A backslash makes the next letter plain.
fn expand<'a>(template: &str, part: impl Fn(usize) -> Option<&'a str>) -> Option<String> {
    let (mut text, mut letters) = (String::new(), template.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '$' => text.push_str(part(letters.next()?.to_digit(10)? as usize)?),
            '\\' => text.push(letters.next()?),
            _ => text.push(letter),
        }
    }
    Some(text)
}

/// How an authenticated name becomes an identity.
#[derive(Clone, Debug, Default)]
pub struct NameMapping {
    /// The rules that give the short name.
    pub rules: Rules,
    /// The realm that the rule `DEFAULT` accepts.
    pub default_realm: Option<String>,
    /// `kerberos.removeHostFromPrincipal`.
    pub remove_host: bool,
    /// `kerberos.removeRealmFromPrincipal`.
    pub remove_realm: bool,
}

impl NameMapping {
    /// The identity of `name`. A principal that no rule shortens keeps its whole name, so that
    /// one of a foreign realm is never taken for one of ours.
    pub fn identity(&self, name: &str) -> String {
        let shortened = Principal::parse(name).and_then(|principal| {
            let mut identity = self
                .rules
                .0
                .iter()
                .find_map(|rule| rule.apply(principal, self.default_realm.as_deref()))?;
            if identity.contains(['/', '@']) {
                return None;
            }
            if let Some(host) = principal.host.filter(|_| !self.remove_host) {
                identity.extend(["/", host]);
            }
            if !self.remove_realm {
                identity.extend(["@", principal.realm]);
            }
            Some(identity)
        });
        shortened.unwrap_or_else(|| name.to_owned())
    }
}
