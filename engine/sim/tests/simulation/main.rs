//! Random seeds, and scripted schedules by which replicated systems have lost data or hung.
//!
//! The simulator checks its invariants throughout, so a script asserts only what is its own.

mod blank;
mod catch_up;
mod elections;
mod epochs;
mod membership;
mod script;
mod seeds;
mod storage;
