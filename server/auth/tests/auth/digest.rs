//! DIGEST-MD5 between our client and our server.

use zabra_auth::{Acceptor, Audience, ClientExchange, Initiator, Jaas, ServerExchange, Step};

const MODULE: &str = "org.apache.zookeeper.server.auth.DigestLoginModule required";

fn acceptor() -> Acceptor {
    let text =
        format!(r#"S {{ {MODULE} user_alice=secret user_super=old "user_z\"oë,"="pä✓"; }};"#);
    let jaas = Jaas::parse(&text).unwrap();
    Acceptor::new(jaas.section("S").unwrap(), Audience::Clients, Some("new")).unwrap()
}

fn initiator(user: &str, password: &str, audience: Audience) -> Initiator {
    let text = format!("C {{ {MODULE} username='{user}' password='{password}'; }};");
    Initiator::new(Jaas::parse(&text).unwrap().section("C").unwrap(), audience).unwrap()
}

/// An exchange up to the client's response, which the server has not seen yet.
struct Halfway {
    server: Box<dyn ServerExchange>,
    client: Box<dyn ClientExchange>,
    challenge: Vec<u8>,
    response: Vec<u8>,
}

fn halfway(acceptor: &Acceptor, initiator: &Initiator) -> Halfway {
    let (mut server, mut client) = (acceptor.begin(), initiator.begin(""));
    let Ok(Step::Challenge(challenge)) = server.step(&client.respond(b"").unwrap()) else {
        panic!("no challenge")
    };
    let response = client.respond(&challenge).unwrap();
    Halfway {
        server,
        client,
        challenge,
        response,
    }
}

#[test]
fn the_right_password_proves_both_sides_once() {
    for (user, password) in [("alice", "secret"), ("super", "new"), ("z\"oë,", "pä✓")] {
        let mut exchange = halfway(&acceptor(), &initiator(user, password, Audience::Clients));
        let Ok(Step::Done { name, token }) = exchange.server.step(&exchange.response) else {
            panic!("{user}")
        };
        assert_eq!(name, user);
        assert!(
            exchange
                .client
                .finish(b"rspauth=00000000000000000000000000000000")
                .is_err()
        );
        exchange.client.finish(&token.unwrap()).unwrap();
        assert!(exchange.server.step(&exchange.response).is_err());
    }
}

#[test]
fn wrong_credentials_another_port_and_a_replay_are_refused() {
    let acceptor = acceptor();
    let wrong = [("alice", "guess"), ("nobody", ""), ("super", "old")]
        .map(|(user, password)| initiator(user, password, Audience::Clients));
    for initiator in wrong
        .iter()
        .chain([&initiator("alice", "secret", Audience::Peers)])
    {
        let mut exchange = halfway(&acceptor, initiator);
        assert!(exchange.server.step(&exchange.response).is_err());
    }
    let alice = initiator("alice", "secret", Audience::Clients);
    let (first, mut second) = (halfway(&acceptor, &alice), halfway(&acceptor, &alice));
    assert!(second.server.step(&first.response).is_err());
    assert!(
        second.server.step(&second.response).is_err(),
        "there is no second try"
    );
    assert!(alice.begin("").finish(b"rspauth=").is_err());
}

#[test]
fn a_mutated_message_proves_nothing_new() {
    let (acceptor, mut random) = (acceptor(), fastrand::Rng::with_seed(2));
    let [right, wrong] =
        ["secret", "guess"].map(|password| initiator("alice", password, Audience::Clients));
    for _ in 0..10_000 {
        let mut exchange = halfway(&acceptor, &right);
        if let Ok(step) = exchange
            .server
            .step(&crate::mutate(&exchange.response, &mut random))
        {
            std::assert_matches!(step, Step::Done { name, .. } if name == "alice");
        }
        let mut exchange = halfway(&acceptor, &wrong);
        assert!(
            exchange
                .server
                .step(&crate::mutate(&exchange.response, &mut random))
                .is_err()
        );
        let (mut client, challenge) = (
            right.begin(""),
            crate::mutate(&exchange.challenge, &mut random),
        );
        assert!(
            client
                .respond(&challenge)
                .and_then(|_| client.finish(&challenge))
                .is_err()
        );
    }
}
