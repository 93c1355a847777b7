//! JAAS files, DIGEST-MD5 and name rules. Kerberos needs a KDC, and is tested with the server.

mod digest;
mod jaas;
mod names;

/// A few random edits, drawing mostly on the bytes that mean something to the parsers.
fn mutate(original: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    const MARKS: &[u8] = b"\"'\\,=;{}/*$ \r\n\x0007\xc3\xff";
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..20));
        match random.u8(..5) {
            0 => bytes.truncate(start),
            1 => drop(bytes.drain(start..end)),
            2 => bytes.extend_from_within(start..end),
            3 => bytes.insert(start, random.u8(..)),
            _ => bytes.insert(start, MARKS[random.usize(..MARKS.len())]),
        }
    }
    bytes
}
