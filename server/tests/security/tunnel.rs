//! Carrying the plain test client over TLS.

use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use zabra_client::{Client, Options};
use zabra_harness::PATIENCE;
use zabra_tls::{Context, Session, Stream};

pub(crate) fn dial(context: &Context, server: SocketAddr) -> io::Result<Stream<TcpStream>> {
    let socket = TcpStream::connect(server)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Stream::open(context.connect(&server.ip().to_string())?, socket)
}

/// Sends `request`, and reads until the server has closed properly.
pub(crate) fn ask(context: &Context, server: SocketAddr, request: &str) -> io::Result<String> {
    let mut stream = dial(context, server)?;
    stream.write_all(request.as_bytes())?;
    io::read_to_string(stream)
}

/// Opens a session over TLS, in one attempt.
pub(crate) fn connect(context: &Context, server: SocketAddr) -> Result<Client> {
    let (session, secure) = dial(context, server)?.into_parts();
    let entrance = TcpListener::bind("127.0.0.1:0")?;
    let address = entrance.local_addr()?.to_string();
    thread::spawn(move || relay(session, &entrance.accept().unwrap().0, &secure));
    let options = Options {
        connect_timeout: Duration::ZERO,
        reply_timeout: PATIENCE,
        ..Options::default()
    };
    Ok(Client::connect_with(&address, &options)?)
}

fn relay(session: Session, plain: &TcpStream, secure: &TcpStream) {
    let session = Mutex::new(session);
    thread::scope(|scope| {
        scope.spawn(|| {
            pump(plain, secure, |text| {
                let mut session = session.lock();
                session.send(&[IoSlice::new(text)]);
                Ok(session.take_output())
            });
        });
        pump(secure, plain, |bytes| {
            let mut text = Vec::new();
            session
                .lock()
                .receive(bytes, |piece| text.extend_from_slice(piece))?;
            Ok(text)
        });
    });
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, convert: impl Fn(&[u8]) -> io::Result<Vec<u8>>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && convert(&buffer[..length])
            .and_then(|bytes| to.write_all(&bytes))
            .is_ok()
    {}
    // It fails only if that side has gone too.
    let _ = to.shutdown(Shutdown::Both);
}
