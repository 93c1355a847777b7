//! The numbers that name servers, leaderships and entries.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

/// A member of an ensemble: the number in its `myid` file.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Archive,
    Serialize,
    Deserialize,
)]
pub struct ServerId(pub u64);

/// One leadership. Each has a higher number than all before it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Archive,
    Serialize,
    Deserialize,
)]
pub struct Epoch(pub u32);

/// An entry's place in the history: its epoch, then a counter that starts at 1 in each epoch.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize,
)]
pub struct Zxid(pub u64);

impl Zxid {
    /// The position of an empty history.
    pub const ZERO: Zxid = Zxid(0);

    /// The zxid of entry `counter` in `epoch`.
    #[inline]
    pub const fn new(epoch: Epoch, counter: u32) -> Zxid {
        Zxid((epoch.0 as u64) << 32 | counter as u64)
    }

    /// The epoch whose leader proposed the entry.
    #[inline]
    pub const fn epoch(self) -> Epoch {
        Epoch((self.0 >> 32) as u32)
    }

    /// The entry's number within its epoch.
    #[inline]
    pub const fn counter(self) -> u32 {
        self.0 as u32
    }

    /// The zxid `entries` further on in the same epoch.
    #[inline]
    pub const fn plus(self, entries: u32) -> Zxid {
        Zxid(self.0 + entries as u64)
    }
}

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Zxid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for Zxid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{})", self.epoch(), self.counter())
    }
}
