//! What the host offers, and which stage runs on which core.
