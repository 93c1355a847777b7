//! What operators rely on: probes, the admin port, metrics and the commands, against real servers.

mod admin;
mod backup;
mod commands;
mod membership;
mod migration;
mod startup;
mod support;
mod swap;
mod tools;
mod words;
mod znodes;
