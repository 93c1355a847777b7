//! Whole engines in this process, replicating the example's counter over real sockets and files.

#[path = "../../examples/counter/ensemble.rs"]
mod ensemble;
mod links;
#[path = "../../examples/counter/machine.rs"]
mod machine;
mod replication;
