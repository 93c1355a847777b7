//! Deterministic simulation of an ensemble on a fake network, disk and clock.
