//! Real clients, and a real ZooKeeper, against Zabra.

mod clients;
mod differential;

const BINARY: &str = env!("CARGO_BIN_EXE_zabra");
