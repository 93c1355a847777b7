//! Waiting for a condition instead of for a time.

use std::time::{Duration, Instant};

use anyhow::Result;

/// How long anything that must happen may take. It allows for a very busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `attempt` until it succeeds. After [`PATIENCE`], fails with its last error.
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > PATIENCE => {
                return Err(error.context(format!("gave up waiting for {what}")));
            }
            // Prompt for what comes soon, and cheap for what does not.
            Err(_) => std::thread::sleep(
                (start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(100)),
            ),
        }
    }
}
