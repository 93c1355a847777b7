//! Configurations as people write them, loaded from real files.

mod membership;
mod settings;
mod support;
