//! Any bytes parse as a JAAS file, or give an error that names one of their lines.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = zabra_auth::Jaas::parse(&String::from_utf8_lossy(bytes)) {
        assert!((1..=bytes.split(|&byte| byte == b'\n').count()).contains(&error.line));
    }
});
