//! Deterministic simulation of an ensemble on a fake network, disk and clock.
//!
//! Each simulated server runs the real [`Node`](zabra_zab::Node), election, wire encoding, log
//! writer and recovery, with random delays between its stages. A [`Workload`] supplies the state
//! machine and its clients; [`JournalClients`] is a small one.
//!
//! [`explore`] runs one seed of random faults, and a [`Cluster`] can be scripted step by step.
//! Either way the invariants are checked after every event, and a broken one panics.

mod agenda;
mod check;
mod cluster;
mod disk_loss;
mod explore;
mod faults;
mod journal;
mod network;
mod shape;
mod workload;

pub use cluster::{Cluster, Sent};
pub use explore::{Outcome, explore};
pub use journal::{Journal, JournalClients};
pub use network::Port;
pub use shape::{Delay, Shape};
pub use workload::{Scene, Turn, Workload};
