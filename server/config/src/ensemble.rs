//! The membership keys and `myid`: who the servers are, and which of them this one is.

use std::collections::BTreeMap;
use std::path::Path;

use zabra_tuning::Share;
use zabra_zab::{Member, MemberRole, Membership, ServerId, Zxid};

use crate::member::parse_role;
use crate::reader::Reader;
use crate::sources::read_text;
use crate::{Endpoint, Finding, Place, Severity, parse_member};

/// The id of a standalone server that has no `myid`.
const STANDALONE_ID: ServerId = ServerId(1);

const MAX_MEMBERS: usize = 255;

/// The servers as the configuration lists them.
pub(crate) struct Ensemble {
    pub(crate) id: ServerId,
    pub(crate) standalone: bool,
    members: BTreeMap<ServerId, Member>,
}

impl Ensemble {
    pub(crate) fn read(reader: &mut Reader, data_dir: Option<&Path>) -> Ensemble {
        let mut names = reader.names_under("server.");
        if let Some(name) = names.split_off(names.len().min(MAX_MEMBERS)).first() {
            reader.report(
                Severity::Error,
                name,
                format!("more than {MAX_MEMBERS} servers"),
            );
        }
        let mut members = BTreeMap::new();
        for name in &names {
            let member = |text: &str| parse_member(ServerId(suffix(name)?), text);
            if let Some(member) = reader.get(name, member)
                && let Some(twin) = members.insert(member.id, member)
            {
                reader.report(
                    Severity::Error,
                    name,
                    format!("server {} is listed twice", twin.id),
                );
            }
        }
        let standalone = reader.flag("standaloneEnabled", true) && names.len() <= 1;
        let mut ensemble = Ensemble {
            id: STANDALONE_ID,
            standalone,
            members,
        };
        // What follows would only repeat the error in a server line.
        if ensemble.members.len() == names.len() {
            ensemble.read_groups(reader);
            ensemble.check_members(reader);
            if let Some(data_dir) = data_dir {
                ensemble.read_id(reader, &data_dir.join("myid"));
            }
        }
        ensemble
    }

    fn read_groups(&mut self, reader: &mut Reader) {
        let groups = reader.names_under("group.");
        for name in &groups {
            reader.get(name, |ids| {
                for id in ids.split(':') {
                    let member = self.listed(parse_id(id)?)?;
                    if member.group.replace(suffix(name)?).is_some() {
                        return Err(format!("server {} is in a group already", member.id));
                    }
                }
                Ok(())
            });
        }
        for name in reader.names_under("weight.") {
            if groups.is_empty() {
                reader.report(Severity::Error, &name, "weights need group keys");
            } else if let Some(weight) = reader.count(&name, 0) {
                match suffix(&name).and_then(|id| self.listed(id)) {
                    Ok(member) => member.weight = weight,
                    Err(cause) => reader.report(Severity::Error, &name, cause),
                }
            }
        }
        for member in self.members.values().filter(|_| !groups.is_empty()) {
            if member.role == MemberRole::Participant && member.group.is_none() {
                reader.report(
                    Severity::Error,
                    &key_of(member),
                    "this voter is in no group",
                );
            }
        }
    }

    fn listed(&mut self, id: u64) -> Result<&mut Member, String> {
        self.members
            .get_mut(&ServerId(id))
            .ok_or_else(|| format!("there is no server.{id}"))
    }

    fn check_members(&self, reader: &mut Reader) {
        let votes = |member: &Member| member.role == MemberRole::Participant && member.weight > 0;
        let needs_voter = !(self.standalone && self.members.is_empty());
        if needs_voter && !self.members.values().any(votes) {
            reader.report(
                Severity::Error,
                "server.N",
                "an ensemble needs a voter with weight",
            );
        }
        let mut owners = BTreeMap::new();
        for member in self.members.values() {
            for address in member
                .quorum_addresses
                .iter()
                .chain(&member.election_addresses)
            {
                if let Some(owner) = owners.insert(address, member.id) {
                    let message = format!("{address} is also an address of server {owner}");
                    reader.report(Severity::Error, &key_of(member), message);
                }
            }
        }
    }

    fn read_id(&mut self, reader: &mut Reader, myid: &Path) {
        if self.standalone && !myid.exists() {
            self.id = self.members.keys().next().copied().unwrap_or(self.id);
            return;
        }
        let standalone = self.standalone;
        let text = read_text(myid).map_err(|finding| {
            format!(
                "{}; this file must hold the N of this server's server.N",
                finding.message
            )
        });
        let id = text
            .and_then(|text| parse_id(&text))
            .and_then(|id| match self.listed(id) {
                Err(cause) if !standalone => Err(cause),
                _ => Ok(ServerId(id)),
            });
        match id {
            Ok(id) => self.id = id,
            // A standalone server has no use for the id, and Debian ships a sentence in its place.
            Err(_) if self.standalone => {}
            Err(cause) => reader
                .findings
                .push(Finding::error(Place::File(myid.into()), "", cause)),
        }
        if let Some(role) = reader.get("peerType", parse_role)
            && self.own().is_some_and(|member| member.role != role)
        {
            reader.report(
                Severity::Warning,
                "peerType",
                "overridden by this server's server line",
            );
        }
    }

    fn own(&self) -> Option<&Member> {
        let only = self.members.values().next().filter(|_| self.standalone);
        only.or(self.members.get(&self.id))
    }

    /// The client address in this server's own line.
    pub(crate) fn client_address(&self) -> Option<Endpoint> {
        self.own()?.client_address.as_ref()?.parse().ok()
    }

    /// This server's place among the members that are listed on its host.
    pub(crate) fn share(&self) -> Share {
        let endpoint = |member: &Member| member.quorum_addresses[0].parse::<Endpoint>().ok();
        let Some(own) = self.own().and_then(endpoint) else {
            return Share::default();
        };
        let is_near =
            |other: Endpoint| other.is_local() || other.host.eq_ignore_ascii_case(&own.host);
        let near = || {
            self.members
                .values()
                .filter(|member| endpoint(member).is_some_and(is_near))
        };
        let servers = near().count();
        Share {
            index: near().filter(|member| member.id < self.id).count() % servers,
            servers,
        }
    }

    pub(crate) fn membership(&self) -> Membership {
        let members = if self.standalone {
            vec![Member::participant(self.id)]
        } else {
            self.members.values().cloned().collect()
        };
        Membership {
            version: Zxid::ZERO,
            members,
        }
    }
}

fn key_of(member: &Member) -> String {
    format!("server.{}", member.id.0)
}

/// The number after the dot of `server.N`, `group.N` or `weight.N`.
fn suffix(name: &str) -> Result<u64, String> {
    parse_id(name.split_once('.').map_or("", |(_, id)| id))
}

fn parse_id(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let id = text
        .parse::<i64>()
        .ok()
        .and_then(|id| u64::try_from(id).ok());
    id.ok_or_else(|| {
        format!(
            "{:?} is not an id; expected a whole number",
            format!("{text:.40}")
        )
    })
}
