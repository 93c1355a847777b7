//! Replies and events as text, with clocks, ids and zxids replaced by what they must have in common.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use zabra_client::{Event, Response};
use zabra_jute::{Acl, Buffer, Encode, ErrorCode, List, Outcome, Reply, Stat};

/// Names one server's zxids and sessions by their order of first appearance.
#[derive(Default)]
pub(super) struct Transcriber {
    zxids: Vec<i64>,
    ranks: HashMap<i64, usize>,
    /// The time first reported for each zxid.
    times: HashMap<i64, i64>,
    sessions: Vec<i64>,
}

impl Transcriber {
    pub(super) fn add_session(&mut self, id: i64) {
        self.sessions.push(id);
    }

    /// The zxid that appeared `age` new zxids ago, where 1 is the latest.
    pub(super) fn recent_zxid(&self, age: usize) -> i64 {
        self.zxids[self.zxids.len().saturating_sub(age)]
    }

    pub(super) fn event(&mut self, event: &Event, with_zxid: bool) -> String {
        let zxid = if with_zxid {
            self.zxid(event.zxid)
        } else {
            String::new()
        };
        format!("event {:?} {:?} {zxid}", event.kind, event.path)
    }

    pub(super) fn response(&mut self, response: &Response) -> Result<String> {
        let Response {
            opcode,
            header,
            body,
        } = response;
        match ErrorCode::from_code(header.error) {
            // ZooKeeper may spend a zxid on such a request, and may append half a reply.
            Some(ErrorCode::MarshallingError) => {
                return Ok(format!("{opcode:?} failed with MarshallingError"));
            }
            Some(error) => {
                return Ok(format!(
                    "{opcode:?} {} failed with {error:?} {body:?}",
                    self.zxid(header.zxid)
                ));
            }
            None => {}
        }
        let reply = response.reply()?;
        let mut encoded = Vec::new();
        reply.encode(&mut encoded);
        ensure!(&encoded == body, "{response:?} has stray bytes");
        Ok(format!(
            "{opcode:?} {} {}",
            self.zxid(header.zxid),
            self.reply(reply)
        ))
    }

    fn reply(&mut self, reply: Reply) -> String {
        match reply {
            Reply::Empty => String::new(),
            Reply::Path(bytes) | Reply::Token(bytes) => text(bytes),
            Reply::PathAndStat(bytes, stat) | Reply::Data(bytes, stat) => {
                text(bytes) + &self.stat(stat)
            }
            Reply::Stat(stat) => self.stat(stat),
            Reply::Acl(acl, stat) => acl_text(acl) + &self.stat(stat),
            Reply::Names(names) => sorted(names.iter().map(text)),
            Reply::NamesAndStat(names, stat) => sorted(names.iter().map(text)) + &self.stat(stat),
            Reply::Multi(outcomes) => outcomes
                .iter()
                .map(|outcome| self.outcome(outcome) + "; ")
                .collect(),
            Reply::Number(number) => number.to_string(),
            Reply::Identities(ids) => sorted(ids.iter().map(|id| text(id.scheme) + &text(id.id))),
        }
    }

    fn outcome(&mut self, outcome: Outcome) -> String {
        match outcome {
            Outcome::Create(path) => format!("Create {}", text(path)),
            Outcome::Create2(path, stat) => format!("Create2 {}{}", text(path), self.stat(stat)),
            Outcome::SetData(stat) => format!("SetData{}", self.stat(stat)),
            Outcome::GetData(data, stat) => format!("GetData {}{}", text(data), self.stat(stat)),
            Outcome::GetChildren(names) => {
                format!("GetChildren {}", sorted(names.iter().map(text)))
            }
            Outcome::Delete | Outcome::Check | Outcome::Error(_) => format!("{outcome:?}"),
        }
    }

    fn stat(&mut self, stat: Stat) -> String {
        let Stat {
            version,
            cversion,
            aversion,
            data_length,
            num_children,
            ..
        } = stat;
        let [czxid, mzxid, pzxid] =
            [stat.czxid, stat.mzxid, stat.pzxid].map(|zxid| self.zxid(zxid));
        let (ctime, mtime) = (
            self.time(stat.czxid, stat.ctime),
            self.time(stat.mzxid, stat.mtime),
        );
        let owner = self
            .sessions
            .iter()
            .rposition(|&id| id == stat.ephemeral_owner)
            .ok_or(stat.ephemeral_owner);
        format!(
            " (created {czxid} {ctime}, set {mzxid} {mtime}, children changed {pzxid}, versions \
             {version}/{cversion}/{aversion}, owner {owner:?}, {data_length} bytes, {num_children} children)"
        )
    }

    /// Equal zxids get equal names, and one that first appears out of order is marked.
    fn zxid(&mut self, zxid: i64) -> String {
        if zxid <= 0 {
            return zxid.to_string();
        }
        let mark = if self.zxids.last().is_some_and(|&last| zxid < last) {
            "late"
        } else {
            ""
        };
        if let Some(rank) = self.ranks.get(&zxid) {
            return format!("z{rank}");
        }
        self.zxids.push(zxid);
        self.ranks.insert(zxid, self.zxids.len());
        format!("z{}{mark}", self.zxids.len())
    }

    /// One zxid has one time, wherever it is shown.
    fn time(&mut self, zxid: i64, time: i64) -> &'static str {
        match time {
            0 => "never",
            _ if zxid == 0 || *self.times.entry(zxid).or_insert(time) == time => "then",
            _ => "at another time",
        }
    }
}

pub(super) fn text(bytes: Buffer) -> String {
    bytes.map_or_else(
        || "null".to_owned(),
        |bytes| format!("\"{}\"", bytes.escape_ascii()),
    )
}

fn sorted(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items.join(",")
}

/// ZooKeeper expands `auth` in hash order, so neighbours that it may have made are sorted.
fn acl_text(acl: List<Acl>) -> String {
    let entries: Vec<_> = acl.iter().collect();
    let is_digest = |entry: &Acl| entry.id.scheme == Some(b"digest");
    let runs =
        entries.chunk_by(|one, next| one.perms == next.perms && is_digest(one) && is_digest(next));
    let entry_text = |entry: &Acl| {
        format!(
            "{}{}{}",
            entry.perms,
            text(entry.id.scheme),
            text(entry.id.id)
        )
    };
    runs.map(|run| sorted(run.iter().map(entry_text)) + ",")
        .collect()
}
