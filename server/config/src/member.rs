//! A `server.N` line, and the text of `/zookeeper/config`.

use std::collections::BTreeMap;

use zabra_zab::{Member, MemberRole, Membership, ServerId};

use crate::Endpoint;
use crate::endpoint::{ANY_HOST, parse_port, split_host};

const FORM: &str = "expected host:port:port[:role][;[host:]port], with IPv6 addresses in brackets";

/// Parses the value of a `server.N` key. The member has weight one and is in no group.
pub fn parse_member(id: ServerId, text: &str) -> Result<Member, String> {
    let (peer, client) = match text.split_once(';') {
        Some((peer, client)) => (peer, Some(client)),
        None => (text, None),
    };
    let mut member = Member::participant(id);
    let mut stated_role = None;
    for address in peer.split('|') {
        let (host, rest) = split_host(address).map_err(|cause| format!("{cause}; {FORM}"))?;
        let (quorum, election, role) = match rest.unwrap_or("").split(':').collect::<Vec<_>>()[..] {
            [quorum, election] => (quorum, election, None),
            [quorum, election, role] => (quorum, election, Some(parse_role(role)?)),
            _ => return Err(FORM.into()),
        };
        let (quorum, election) = (parse_port(quorum)?, parse_port(election)?);
        if quorum == election {
            return Err("the quorum and election ports must differ".into());
        }
        if role.is_some() && stated_role.is_some() && role != stated_role {
            return Err("the addresses name different roles".into());
        }
        stated_role = stated_role.or(role);
        let at = |port| {
            Endpoint {
                host: host.clone(),
                port,
            }
            .to_string()
        };
        member.quorum_addresses.push(at(quorum));
        member.election_addresses.push(at(election));
    }
    member.role = stated_role.unwrap_or(member.role);
    member.client_address = client.map(parse_client_address).transpose()?;
    Ok(member)
}

fn parse_client_address(text: &str) -> Result<String, String> {
    let endpoint = if text.contains(':') {
        text.parse()?
    } else {
        Endpoint {
            host: ANY_HOST.into(),
            port: parse_port(text)?,
        }
    };
    Ok(endpoint.to_string())
}

pub(crate) fn parse_role(text: &str) -> Result<MemberRole, String> {
    let roles = [MemberRole::Participant, MemberRole::Observer];
    (roles.into_iter())
        .find(|&role| role_name(role).eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| format!("{text:?} is neither participant nor observer"))
}

/// A role as configuration files spell it.
pub fn role_name(role: MemberRole) -> &'static str {
    match role {
        MemberRole::Participant => "participant",
        MemberRole::Observer => "observer",
    }
}

/// The value of a member's `server.N` key, in ZooKeeper's canonical form.
pub fn member_text(member: &Member) -> String {
    let join = |(quorum, election): (&String, &String)| {
        format!(
            "{quorum}:{}",
            election.rsplit(':').next().unwrap_or(election)
        )
    };
    let pairs = member
        .quorum_addresses
        .iter()
        .zip(&member.election_addresses);
    let mut addresses: Vec<_> = pairs.map(join).collect();
    addresses.sort();
    let peer = format!("{}:{}", addresses.join("|"), role_name(member.role));
    match &member.client_address {
        Some(client) => format!("{peer};{client}"),
        None => peer,
    }
}

/// The data of `/zookeeper/config`. It is empty for a standalone server.
pub fn membership_text(membership: &Membership) -> String {
    let mut members: Vec<_> = membership.members.iter().collect();
    if members
        .iter()
        .all(|member| member.quorum_addresses.is_empty())
    {
        return String::new();
    }
    members.sort_by_key(|member| member.id);
    let mut lines = Vec::new();
    let mut groups: BTreeMap<u64, Vec<String>> = BTreeMap::new();
    for member in &members {
        lines.push(format!("server.{}={}", member.id.0, member_text(member)));
        if let Some(group) = member.group {
            groups
                .entry(group)
                .or_default()
                .push(member.id.0.to_string());
        }
    }
    lines.extend(
        groups
            .iter()
            .map(|(group, ids)| format!("group.{group}={}", ids.join(":"))),
    );
    let weighted = members.iter().filter(|member| member.group.is_some());
    lines.extend(weighted.map(|member| format!("weight.{}={}", member.id.0, member.weight)));
    lines.push(format!("version={:x}", membership.version.0));
    lines.join("\n")
}
