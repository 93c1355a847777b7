//! A small HTTP server: one request per connection, within limits on time, size and threads.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use zabra_config::{Endpoint, Tls};
use zabra_net::TimedSocket;
use zabra_tuning::spawn_background;

use super::Monitor;

const MAX_CONNECTIONS: usize = 64;
const MAX_CONNECTIONS_PER_ADDRESS: usize = 16;
const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 64;
/// The time for a whole request to arrive, and again for the whole response to leave.
const TRANSFER_LIMIT: Duration = Duration::from_secs(5);
/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) type Responder = fn(&Monitor, &Request) -> Response;

/// The head of a request. No command takes a body.
pub(super) struct Request {
    pub(super) peer: IpAddr,
    pub(super) method: String,
    pub(super) path: String,
    query: String,
    headers: Vec<(String, Vec<u8>)>,
}

impl Request {
    pub(super) fn header(&self, name: &str) -> Option<&[u8]> {
        let found = self
            .headers
            .iter()
            .find(|header| header.0.eq_ignore_ascii_case(name));
        found.map(|header| header.1.as_slice())
    }

    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        self.query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// `None` until the head is whole.
    pub(super) fn parse(bytes: &[u8], peer: IpAddr) -> Result<Option<Request>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        if head.parse(bytes)?.is_partial() {
            return Ok(None);
        }
        let target = head.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Ok(Some(Request {
            peer,
            method: head.method.unwrap_or_default().into(),
            path: path.into(),
            query: query.into(),
            headers: head
                .headers
                .iter()
                .map(|header| (header.name.into(), header.value.into()))
                .collect(),
        }))
    }
}

pub(super) struct Response {
    pub(super) status: u16,
    pub(super) content_type: &'static str,
    pub(super) body: String,
}

impl Response {
    pub(super) fn text(status: u16, message: &str) -> Response {
        Response {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{message}\n"),
        }
    }

    fn write_to(&self, stream: &mut impl Write, with_body: bool) -> io::Result<()> {
        let Response {
            status,
            content_type,
            body,
        } = self;
        let reason = if *status == 200 { "OK" } else { "Error" };
        let head = format!(
            "HTTP/1.1 {status} {reason}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        stream.write_all((head + if with_body { body } else { "" }).as_bytes())?;
        stream.flush()
    }
}

/// Answers requests at `address` until the process ends.
pub(super) fn listen(
    address: &Endpoint,
    tls: Option<Arc<Tls>>,
    monitor: Arc<Monitor>,
    respond: Responder,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(&address.bind_addresses()?[..])?;
    let bound = listener.local_addr()?;
    spawn_background("http", move || {
        let mut open: Vec<Weak<IpAddr>> = Vec::new();
        loop {
            let Ok((stream, peer)) = listener.accept() else {
                thread::sleep(ACCEPT_PAUSE);
                continue;
            };
            let peer = Arc::new(peer.ip().to_canonical());
            open.retain(|other| other.strong_count() > 0);
            let from_peer = open
                .iter()
                .filter_map(Weak::upgrade)
                .filter(|other| *other == peer)
                .count();
            if open.len() < MAX_CONNECTIONS && from_peer < MAX_CONNECTIONS_PER_ADDRESS {
                open.push(Arc::downgrade(&peer));
                let (monitor, tls) = (Arc::clone(&monitor), tls.clone());
                // Without a thread the connection is closed, like one past the limits.
                let _ = spawn_background("http", move || {
                    let outcome =
                        serve(stream, tls.as_deref(), |request| respond(&monitor, request));
                    drop(peer);
                    outcome
                });
            }
        }
    })?;
    Ok(bound)
}

fn serve(
    stream: TcpStream,
    tls: Option<&Tls>,
    respond: impl FnOnce(&Request) -> Response,
) -> io::Result<()> {
    let deadline = || Instant::now() + TRANSFER_LIMIT;
    let mut socket = TimedSocket::new(stream, deadline())?;
    let peer = socket.peer()?;
    match tls {
        Some(tls) if zabra_tls::starts_handshake(socket.peek()?) => {
            let mut secure = zabra_tls::Stream::open(tls.context.accept()?, &mut socket)?;
            let (response, with_body) = answer(&mut secure, peer, respond)?;
            secure.socket_mut().set_deadline(deadline());
            response.write_to(&mut secure, with_body)?;
            secure.finish()?;
        }
        Some(tls) if !tls.accepts_plain => {
            Response::text(400, "This port needs HTTPS").write_to(&mut socket, true)?
        }
        _ => {
            let (response, with_body) = answer(&mut socket, peer, respond)?;
            socket.set_deadline(deadline());
            response.write_to(&mut socket, with_body)?;
        }
    }
    // Closing with input unread would reset the connection, and could lose the response.
    let stream = socket.into_stream();
    stream.shutdown(Shutdown::Write)?;
    let mut rest = TimedSocket::new(stream, deadline())?.take(MAX_HEAD_BYTES as u64 * 64);
    io::copy(&mut rest, &mut io::sink()).map(drop)
}

/// Reads a request. Returns its response, and whether that is to have its body.
fn answer(
    stream: &mut impl Read,
    peer: IpAddr,
    respond: impl FnOnce(&Request) -> Response,
) -> io::Result<(Response, bool)> {
    Ok(match read_request(stream, peer)? {
        Ok(request) if ["GET", "HEAD", "POST"].contains(&request.method.as_str()) => {
            (respond(&request), request.method != "HEAD")
        }
        Ok(_) => (
            Response::text(405, "Only GET, HEAD and POST are supported"),
            true,
        ),
        Err(refusal) => (refusal, true),
    })
}

fn read_request(stream: &mut impl Read, peer: IpAddr) -> io::Result<Result<Request, Response>> {
    let (mut head, mut filled) = (vec![0; MAX_HEAD_BYTES], 0);
    while filled < head.len() {
        match stream.read(&mut head[filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
        match Request::parse(&head[..filled], peer) {
            Ok(Some(request)) => return Ok(Ok(request)),
            Ok(None) => {}
            Err(cause) => {
                return Ok(Err(Response::text(
                    400,
                    &format!("Malformed request: {cause}"),
                )));
            }
        }
    }
    Ok(Err(Response::text(
        431,
        "The request's head is larger than 16 KiB",
    )))
}
