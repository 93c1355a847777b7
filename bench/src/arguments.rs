//! Parsers for command-line values.

use std::time::Duration;

const LONGEST_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

/// A finite number above zero.
pub(crate) fn positive(text: &str) -> Result<f64, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| *number > 0.0 && number.is_finite());
    number.ok_or_else(|| "expected a number above zero".to_owned())
}

/// A time in seconds, from zero to a week.
pub(crate) fn seconds_or_zero(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "expected seconds, up to a week".to_owned())
}

/// A time in seconds, above zero and up to a week.
pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    positive(text).and_then(|_| seconds_or_zero(text))
}
