//! Sessions joined in memory.

mod handshakes;
mod stores;

use std::io;
use std::path::Path;

use zabra_tls::{Context, Session, Settings};

fn settings(key_store: Option<&Path>, trust_store: &Path) -> Settings {
    Settings {
        key_store: key_store.map(|path| path.to_owned().into()),
        trust_store: Some(trust_store.to_owned().into()),
        ..Settings::default()
    }
}

fn context(key_store: &Path, trust_store: &Path) -> Context {
    Context::load(settings(Some(key_store), trust_store)).unwrap()
}

/// The client's and the server's session after a handshake, or the first complaint of either.
fn shake_hands(client: &Context, server: &Context) -> io::Result<(Session, Session)> {
    let (mut client, mut server) = (client.connect("localhost")?, server.accept()?);
    while client.is_handshaking() || server.is_handshaking() {
        server.receive(&client.take_output(), |_| panic!("nothing was sent"))?;
        client.receive(&server.take_output(), |_| panic!("nothing was sent"))?;
    }
    Ok((client, server))
}

#[track_caller]
fn assert_refused(client: &Context, server: &Context, cause: &str) {
    let error = shake_hands(client, server)
        .err()
        .expect("a refusal")
        .to_string();
    assert!(error.contains(cause), "{error}");
}
