//! A small HTTP server: one request per connection, within limits on time, size and threads.

use std::fmt::Display;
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
/// The time for a whole request to arrive, and again for each piece of the response to leave.
const TRANSFER_LIMIT: Duration = Duration::from_secs(5);
const PIECE_BYTES: u64 = 256 << 10;
/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) type Responder = fn(&Monitor, &Request) -> Response;

/// The head of a request. No command takes a body.
pub(super) struct Request {
    pub(super) peer: IpAddr,
    /// The subject of the certificate that the asker showed.
    pub(super) certificate: Option<String>,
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

    /// A loopback connection is not enough. A proxy makes one for a stranger, and a browser for any
    /// page it shows, perhaps under a name that the page's owner has pointed at loopback.
    pub(super) fn is_direct_and_local(&self) -> bool {
        let relayed = ["Origin", "Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"];
        self.peer.is_loopback()
            && self.header("Host").is_none_or(names_this_host)
            && relayed.iter().all(|name| self.header(name).is_none())
            && matches!(
                self.header("Sec-Fetch-Site"),
                None | Some(b"none" | b"same-origin")
            )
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
            certificate: None,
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

fn names_this_host(header: &[u8]) -> bool {
    let host = String::from_utf8_lossy(header);
    let endpoint = host.parse().or_else(|_| format!("{host}:80").parse());
    endpoint.is_ok_and(|endpoint: Endpoint| endpoint.is_local())
}

pub(super) struct Response {
    status: u16,
    /// Whole lines.
    headers: String,
    body: Box<dyn Read>,
}

impl Response {
    pub(super) fn new(status: u16, content_type: &str, body: String) -> Response {
        Response::streaming(
            status,
            content_type,
            body.len() as u64,
            io::Cursor::new(body),
        )
    }

    pub(super) fn streaming(
        status: u16,
        content_type: &str,
        length: u64,
        body: impl Read + 'static,
    ) -> Response {
        Response {
            status,
            headers: format!("Content-Type: {content_type}\r\nContent-Length: {length}\r\n"),
            body: Box::new(body),
        }
    }

    pub(super) fn text(status: u16, message: &str) -> Response {
        Response::new(status, "text/plain; charset=utf-8", format!("{message}\n"))
    }

    pub(super) fn with_header(mut self, name: &str, value: impl Display) -> Response {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    fn without_body(self) -> Response {
        let body = Box::new(io::empty());
        Response { body, ..self }
    }

    /// Each piece has a deadline of its own, set on the `socket` under the stream.
    fn write_to<S: Write>(
        self,
        stream: &mut S,
        socket: impl Fn(&mut S) -> &mut TimedSocket,
    ) -> io::Result<()> {
        let Response {
            status,
            headers,
            body,
        } = self;
        let reason = if status == 200 { "OK" } else { "Error" };
        let head = format!(
            "HTTP/1.1 {status} {reason}\r\n{headers}\
             Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n\
             Connection: close\r\n\r\n"
        );
        let mut rest = head.as_bytes().chain(body);
        loop {
            socket(stream).set_deadline(deadline());
            if io::copy(&mut rest.by_ref().take(PIECE_BYTES), stream)? == 0 {
                return stream.flush();
            }
        }
    }
}

fn deadline() -> Instant {
    Instant::now() + TRANSFER_LIMIT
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
    let mut socket = TimedSocket::new(stream, deadline())?;
    let peer = socket.peer()?;
    match tls {
        Some(tls) if zabra_tls::starts_handshake(socket.peek()?) => {
            let mut secure = zabra_tls::Stream::open(tls.context.accept()?, socket)?;
            let certificate = secure.session().peer_subject();
            let response = answer(&mut secure, peer, certificate, respond)?;
            response.write_to(&mut secure, zabra_tls::Stream::socket_mut)?;
            secure.finish()?;
            socket = secure.into_parts().1;
        }
        Some(tls) if !tls.accepts_plain => {
            Response::text(400, "This port needs HTTPS").write_to(&mut socket, |it| it)?
        }
        _ => answer(&mut socket, peer, None, respond)?.write_to(&mut socket, |it| it)?,
    }
    // Closing with input unread would reset the connection, and could lose the response.
    let stream = socket.into_stream();
    stream.shutdown(Shutdown::Write)?;
    let mut rest = TimedSocket::new(stream, deadline())?.take(MAX_HEAD_BYTES as u64 * 64);
    io::copy(&mut rest, &mut io::sink()).map(drop)
}

/// Reads a request, and returns its response.
fn answer(
    stream: &mut impl Read,
    peer: IpAddr,
    certificate: Option<String>,
    respond: impl FnOnce(&Request) -> Response,
) -> io::Result<Response> {
    let request = match read_request(stream, peer)? {
        Ok(request) => Request {
            certificate,
            ..request
        },
        Err(refusal) => return Ok(refusal),
    };
    Ok(match request.method.as_str() {
        "GET" | "POST" => respond(&request),
        "HEAD" => respond(&request).without_body(),
        _ => Response::text(405, "Only GET, HEAD and POST are supported"),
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
