//! What operators rely on: probes, the admin port, metrics and the commands, against real servers.

mod admin;
mod commands;
mod startup;
mod support;
mod tools;
mod words;
