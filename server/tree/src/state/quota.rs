//! Quotas. The one on a path is two nodes under `/zookeeper/quota` and that path: one holds the
//! limits, the other the usage. Nothing else is kept, so nothing can fall out of step.

use std::io::Write;

use super::State;
use crate::store::{NodeRef, Nodes, Slot};
use crate::{Tree, path};

const LIMITS: &[u8] = b"zookeeper_limits";
const STATS: &[u8] = b"zookeeper_stats";
const UNSET: i64 = -1;

/// The text of either node.
#[derive(Clone, Copy)]
struct Figures {
    count: i64,
    bytes: i64,
    hard_count: i64,
    hard_bytes: i64,
}

impl Figures {
    /// What cannot be read counts as unset.
    fn parse(text: &[u8]) -> Figures {
        let mut figures = Figures {
            count: UNSET,
            bytes: UNSET,
            hard_count: UNSET,
            hard_bytes: UNSET,
        };
        for pair in str::from_utf8(text).unwrap_or_default().split([',', ';']) {
            let mut parts = pair.split('=').map(str::trim);
            let figure = match parts.next() {
                Some("count") => &mut figures.count,
                Some("bytes") => &mut figures.bytes,
                Some("countHardLimit") => &mut figures.hard_count,
                Some("byteHardLimit") => &mut figures.hard_bytes,
                _ => continue,
            };
            *figure = parts
                .next()
                .and_then(|value| value.parse().ok())
                .unwrap_or(UNSET);
        }
        figures
    }

    fn of(node: NodeRef<'_>) -> Figures {
        Figures::parse(node.data().unwrap_or_default())
    }
}

/// An amount of nodes and data, or a change in one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub(crate) count: i64,
    pub(crate) bytes: i64,
}

/// The worst limit that a write would pass.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Breach {
    Soft,
    Hard,
}

fn breach(used: i64, change: i64, soft: i64, hard: i64) -> Option<Breach> {
    let (limit, kind) = if hard > UNSET {
        (hard, Breach::Hard)
    } else {
        (soft, Breach::Soft)
    };
    (change != 0 && limit > UNSET && used.saturating_add(change) > limit).then_some(kind)
}

/// The config node's data differs between servers, so it must not reach a replicated figure.
pub(crate) fn counted_bytes(slot: Slot, bytes: i64) -> i64 {
    if slot == Slot::CONFIG { 0 } else { bytes }
}

impl State {
    /// Whether there can be any quota.
    #[inline]
    pub(crate) fn has_quotas(&self) -> bool {
        self.node(Slot::QUOTA).extra().children > 0
    }

    /// The limits and stats nodes of the deepest quota at or above `path`.
    fn quota(&self, path: &[u8]) -> Option<(NodeRef<'_>, NodeRef<'_>)> {
        let mirrors = path::names(path)?.scan(Slot::QUOTA, |mirror, name| {
            *mirror = self.child(*mirror, name)?;
            Some(*mirror)
        });
        let (mirror, limits) = mirrors
            .filter_map(|mirror| Some((mirror, self.child(mirror, LIMITS)?)))
            .last()?;
        Some((self.node(limits), self.node(self.child(mirror, STATS)?)))
    }

    /// Tests a change at `path` against the applied usage.
    pub(crate) fn quota_breach(&self, path: &[u8], change: Usage) -> Option<Breach> {
        let (limits, stats) = self.quota(path)?;
        let (limits, used) = (Figures::of(limits), Figures::of(stats));
        let count = breach(used.count, change.count, limits.count, limits.hard_count);
        count.max(breach(
            used.bytes,
            change.bytes,
            limits.bytes,
            limits.hard_bytes,
        ))
    }

    /// Adds a change at `path` to the usage of its quota.
    pub(crate) fn charge_quota(&mut self, path: &[u8], change: Usage) {
        if let Some((_, stats)) = self.quota(path) {
            let used = Figures::of(stats);
            let count = used.count.wrapping_add(change.count);
            let bytes = used.bytes.wrapping_add(change.bytes);
            self.write_usage(stats.slot, Usage { count, bytes });
        }
    }

    /// If the node at `path` is a stats node, counts its subject afresh.
    pub(crate) fn recount_quota(&mut self, slot: Slot, path: &[u8]) {
        let subject = path.strip_prefix(b"/zookeeper/quota").and_then(path::split);
        let Some((subject @ ([] | [b'/', ..]), STATS)) = subject else {
            return;
        };
        let mut usage = Usage::default();
        for node in self
            .resolve(subject)
            .into_iter()
            .flat_map(|top| self.arena.subtree(top))
        {
            usage.count += 1;
            usage.bytes += counted_bytes(node.slot, node.data_length() as i64);
        }
        self.write_usage(slot, usage);
    }

    /// Counts the usage of every quota afresh.
    pub(crate) fn recount_quotas(&mut self) {
        let is_limited = |node: &NodeRef<'_>| self.child(node.fields().parent, LIMITS).is_some();
        let stats = self
            .arena
            .subtree(Slot::QUOTA)
            .filter(|node| node.name() == STATS);
        for slot in stats
            .filter(is_limited)
            .map(|node| node.slot)
            .collect::<Vec<_>>()
        {
            let mut path = Vec::new();
            self.write_path(slot, &mut path);
            self.recount_quota(slot, &path);
        }
    }

    /// As in ZooKeeper, this changes no version and fires no watch.
    fn write_usage(&mut self, stats: Slot, Usage { count, bytes }: Usage) {
        let mut text = std::io::Cursor::new([0; 64]);
        write!(text, "count={count},bytes={bytes}").expect("two numbers fit");
        self.set_data(
            stats,
            Some(&text.get_ref()[..text.position() as usize]),
            |stamp| stamp,
        );
    }
}

/// The sums over some quotas, each as nodes and bytes. A sum of no figures is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QuotaTotals {
    /// The hard limits, and the soft ones where there is no hard one.
    pub limits: [Option<i64>; 2],
    /// What is used.
    pub usage: [Option<i64>; 2],
}

impl Tree {
    /// The quotas at and below the top-level node `name`.
    pub fn quota_totals(&self, name: &[u8]) -> QuotaTotals {
        let (state, mut totals) = (&self.state, QuotaTotals::default());
        let top = state.child(Slot::QUOTA, name).into_iter();
        for node in top.flat_map(|top| state.arena.subtree(top)) {
            let sums = match node.name() {
                LIMITS => &mut totals.limits,
                STATS => &mut totals.usage,
                _ => continue,
            };
            let it = Figures::of(node);
            let figures = [[it.hard_count, it.count], [it.hard_bytes, it.bytes]];
            for (sum, choices) in sums.iter_mut().zip(figures) {
                if let Some(figure) = choices.into_iter().find(|figure| *figure > UNSET) {
                    *sum = Some(sum.unwrap_or(0).saturating_add(figure));
                }
            }
        }
        totals
    }
}
