//! Gives the version string its build date. `SOURCE_DATE_EPOCH` fixes it, for reproducible builds.

use std::error::Error;
use std::time::UNIX_EPOCH;

fn main() -> Result<(), Box<dyn Error>> {
    let seconds = match std::env::var("SOURCE_DATE_EPOCH") {
        Ok(text) => text.parse()?,
        Err(_) => UNIX_EPOCH.elapsed()?.as_secs(),
    };
    println!("cargo::rustc-env=BUILD_SECONDS={seconds}");
    println!("cargo::rerun-if-env-changed=SOURCE_DATE_EPOCH");
    println!("cargo::rerun-if-changed=src");
    Ok(())
}
