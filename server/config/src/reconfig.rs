//! The membership that a client's `reconfig` asks for.

use zabra_zab::{Membership, ServerId};

use crate::ensemble::Ensemble;
use crate::reader::Reader;
use crate::sources::Entry;
use crate::{Place, keys, membership_text};

/// Works out the next membership from the comma-separated lists of a `reconfig` request: the
/// servers joining, the ids leaving, and a whole new list, which overrides both. `None` if they
/// make no valid ensemble. The same rules apply as to a file.
pub fn reconfigured(
    current: &Membership,
    [joining, leaving, whole]: [Option<&str>; 3],
) -> Option<Membership> {
    let current_text = membership_text(current);
    let lines: Vec<&str> = match whole {
        Some(whole) => items(whole).collect(),
        // Which group would a joiner be in?
        None if current.members.iter().any(|member| member.group.is_some()) => return None,
        None => {
            let leaving = items(leaving.unwrap_or_default()).map(|id| id.parse().map(ServerId));
            let leaving: Vec<_> = leaving.collect::<Result<_, _>>().ok()?;
            let is_leaving = |line: &&str| {
                leaving
                    .iter()
                    .any(|id| line.starts_with(&format!("server.{id}=")))
            };
            let joining = items(joining.unwrap_or_default());
            if !joining
                .clone()
                .all(|line| line.starts_with("server.") && line.contains(';'))
            {
                return None;
            }
            current_text
                .lines()
                .filter(|line| !is_leaving(line))
                .chain(joining)
                .collect()
        }
    };

    let place = Place::Named("reconfig");
    let entries = lines.iter().map(|line| Entry::property(line, &place));
    let entries: Vec<_> = entries.filter(|entry| entry.key != "version").collect();
    // The lines go into files, where a control character could start a setting of its own.
    let is_plain = |entry: &Entry| !entry.value.contains(|c: char| c.is_control() || c == '\\');
    if !entries
        .iter()
        .all(|entry| keys::is_membership(&entry.key) && is_plain(entry))
    {
        return None;
    }
    let standalone_off = Entry::property("standaloneEnabled=false", &place);
    let reader =
        &mut Reader::of_entries(entries.into_iter().chain([standalone_off]), place.clone());
    let ensemble = Ensemble::read(reader, None);
    (!reader.has_errors()).then(|| ensemble.membership())
}

fn items(list: &str) -> impl Iterator<Item = &str> + Clone {
    list.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use zabra_zab::Zxid;

    use super::*;

    const THREE: &str = "server.1=a:1:2;3, server.2=b:1:2;3, server.3=c:1:2;3";

    fn change(from: &str, lists: [Option<&str>; 3]) -> Option<String> {
        let nothing = Membership {
            version: Zxid::ZERO,
            members: Vec::new(),
        };
        let current = reconfigured(&nothing, [None, None, Some(from)]).unwrap();
        Some(
            membership_text(&reconfigured(&current, lists)?)
                .replace(":1:2:", ":")
                .replace(";0.0.0.0:3", ""),
        )
    }

    #[test]
    fn leavers_go_first_and_a_joiner_replaces_its_id() {
        let lists = [
            Some("server.3=d:1:2:observer;3,server.1=e:1:2;3"),
            Some("1, 2, 77"),
            None,
        ];
        assert_eq!(
            change(THREE, lists).unwrap(),
            "server.1=e:participant\nserver.3=d:observer\nversion=0"
        );
    }

    #[test]
    fn what_a_file_could_not_say_is_refused() {
        for joining in [
            "server.4=d:1:2",
            "server.4=a:1:2;3",
            "server.x=d:1:2;3",
            "server.4=d\nskipACL=yes:1:2;3",
            "weight.1=5;",
        ] {
            assert_eq!(
                change(THREE, [Some(joining), None, None]),
                None,
                "{joining}"
            );
        }
        assert_eq!(change(THREE, [None, Some("one"), None]), None);
        assert_eq!(change(THREE, [None, Some("1,2,3"), None]), None);
        assert_eq!(
            change(THREE, [None, None, Some("server.1=a:1:2;3,skipACL=yes")]),
            None
        );
        assert_eq!(
            change(&format!("{THREE},group.1=1:2:3"), [None, Some("3"), None]),
            None
        );
    }
}
