//! No DIGEST-MD5 message proves anything without the password, even with the right nonce.
#![no_main]

use std::sync::LazyLock;

use zabra_auth::{Acceptor, Audience, Initiator, Jaas, Step};

const FILE: &str = "Both { org.apache.zookeeper.server.auth.DigestLoginModule required
    user_alice=secret username=alice password=secret; };";

static SIDES: LazyLock<(Acceptor, Initiator)> = LazyLock::new(|| {
    let jaas = Jaas::parse(FILE).unwrap();
    let section = jaas.section("Both").unwrap();
    let acceptor = Acceptor::new(section, Audience::Clients, None).unwrap();
    (
        acceptor,
        Initiator::new(section, Audience::Clients).unwrap(),
    )
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut server, mut client) = (SIDES.0.begin(), SIDES.1.begin(""));
    let Ok(Step::Challenge(challenge)) = server.step(b"") else {
        panic!("no challenge")
    };
    // The challenge supplies the realm and the nonce, which no fuzzer would guess.
    assert!(
        server
            .step(&[&challenge[..], b",", bytes].concat())
            .is_err()
    );
    assert!(
        client
            .respond(bytes)
            .and_then(|_| client.finish(bytes))
            .is_err()
    );
});
