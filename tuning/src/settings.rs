//! What an operator can ask of the layout and the I/O.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use crate::CpuList;

/// The tuning settings of one server.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// `zabra.layout`.
    pub layout: LayoutChoice,
    /// `zabra.pin.*`.
    pub pins: Pins,
    /// `zabra.profile`.
    pub profile: Profile,
    /// `zabra.io`.
    pub io: IoChoice,
    /// The server's part of the host.
    pub share: Share,
}

/// CPUs chosen by name. Stages given the same CPU share a thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    /// The election stage's CPU.
    pub election: Option<usize>,
    /// The learner handlers' CPU.
    pub learners: Option<usize>,
    /// The broadcast stage's CPU.
    pub broadcast: Option<usize>,
    /// The log stage's CPU.
    pub log: Option<usize>,
    /// One client shard runs on each of these.
    pub shards: Option<CpuList>,
    /// When busy-polling, the kernel's pollers, in the order of the loops.
    pub pollers: Option<CpuList>,
}

/// A server's place among the members of its ensemble that run on the same host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// How many of them have a lower id.
    pub index: usize,
    /// How many there are, this one included.
    pub servers: usize,
}

impl Default for Share {
    fn default() -> Share {
        Share {
            index: 0,
            servers: 1,
        }
    }
}

/// Defines an enum that is read from and printed as fixed words. The first is the default.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident {
        $(#[$first_doc:meta])* $first:ident = $first_word:literal,
        $($(#[$other_doc:meta])* $other:ident = $word:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name {
            $(#[$first_doc])*
            #[default]
            $first,
            $($(#[$other_doc])* $other,)*
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<$name, Self::Err> {
                match text.to_ascii_lowercase().as_str() {
                    $first_word => Ok($name::$first),
                    $($word => Ok($name::$other),)*
                    _ => Err(concat!("expected ", $first_word, $(" or ", $word),*)),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $name::$first => $first_word,
                    $($name::$other => $word,)*
                })
            }
        }
    };
}

/// How stages are spread over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LayoutChoice {
    /// As many threads as the server's cores are worth.
    #[default]
    Auto,
    /// Every stage on one loop.
    Single,
    /// Every stage on its own pinned thread, with two shards, however few the cores.
    Split,
    /// The threads that this many CPUs are worth, pinned, however many there are.
    ForCpus(NonZeroU16),
}

impl FromStr for LayoutChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<LayoutChoice, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(LayoutChoice::Auto),
            "single" => Ok(LayoutChoice::Single),
            "split" => Ok(LayoutChoice::Split),
            number => (number.parse().map(LayoutChoice::ForCpus))
                .map_err(|_| "expected auto, single, split or a number of CPUs"),
        }
    }
}

choice! {
    /// What an idle loop does.
    Profile {
        /// It sleeps.
        Default = "default",
        /// It spins, and where there are CPUs for that the kernel polls its submissions.
        BusyPoll = "busy-poll",
    }
}

choice! {
    /// The kernel interface for I/O.
    IoChoice {
        /// io_uring, or epoll where that is denied.
        Auto = "auto",
        /// io_uring, or an error.
        IoUring = "io_uring",
        /// epoll.
        Epoll = "epoll",
    }
}
