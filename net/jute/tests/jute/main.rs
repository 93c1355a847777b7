//! Known bytes, round trips and hostile input.

mod known_bytes;
mod properties;

use zabra_jute::Encode;

fn encoded(value: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}
