//! What operators rely on: probes, the admin port, metrics and the commands, against real servers.

mod admin;
mod backup;
mod commands;
mod inspect;
mod interrupted_import;
mod membership;
mod metrics;
mod migration;
mod snapshot;
mod startup;
mod support;
mod swap;
mod tools;
mod words;
mod znodes;
