//! The engine's stages: thin shells that move bytes and events for the pure protocol.

pub(crate) mod broadcast;
pub(crate) mod election;
pub(crate) mod learners;
pub(crate) mod log;
