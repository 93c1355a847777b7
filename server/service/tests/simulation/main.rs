//! The service on the simulator: random runs with checked clients, and scripted scenarios.

mod flow;
mod history;
mod scenarios;
mod script;
mod seeds;
mod sessions;
mod wire;
mod worker;
mod world;
