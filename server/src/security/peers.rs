//! TLS and SASL between servers.
//!
//! A connection begins with TLS, if the dialling server uses it. Then come that server's SASL
//! tokens, each answered; a message is a kind, a 16-bit length and a token. Inside TLS a server
//! that skips SASL says so. Outside it, its greeting does.

use std::io::{self, IoSlice, Read, Write};
use std::sync::OnceLock;

use zabra_auth::{Principal, Step};
use zabra_config::{Endpoint, PeerSasl, SecurityConfig, Tls};
use zabra_net::{Cipher, Guard, TimedSocket, Verdict};
use zabra_tls::{Session, Stream};

use crate::serve::Handle;

const TOKEN: u8 = b'S';
const DONE: u8 = b'D';
const REFUSED: u8 = b'R';
const SKIPPED: u8 = b'N';

pub(crate) struct PeerGuard {
    config: SecurityConfig,
    /// For asking who the members are. Set once the engine runs.
    pub(crate) engine: OnceLock<Handle>,
}

fn refusal(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause.to_string())
}

impl PeerGuard {
    /// `None` if peers are not secured.
    pub(crate) fn new(config: &SecurityConfig) -> Option<PeerGuard> {
        let is_wanted = config.peer_tls.is_some() || config.peer_sasl.is_some();
        is_wanted.then(|| PeerGuard {
            config: config.clone(),
            engine: OnceLock::new(),
        })
    }

    /// Proves who we are, if we are to. Returns whether it did.
    fn prove(&self, stream: &mut (impl Read + Write), host: &str) -> io::Result<bool> {
        let Some(PeerSasl {
            initiator: Some(initiator),
            service_principal,
            ..
        }) = self.config.peer_sasl.as_deref()
        else {
            return Ok(false);
        };
        let mut exchange =
            initiator.begin(&service_principal.replace("_HOST", &host.to_lowercase()));
        let mut challenge = Vec::new();
        loop {
            send(
                stream,
                TOKEN,
                &exchange.respond(&challenge).map_err(refusal)?,
            )?;
            match receive(stream)? {
                (TOKEN, token) => challenge = token,
                (DONE, token) => return exchange.finish(&token).map(|()| true).map_err(refusal),
                _ => return Err(refusal("it refuses our SASL credentials; its log says why")),
            }
        }
    }

    fn examine(&self, stream: &mut (impl Read + Write)) -> io::Result<()> {
        let mut token = match receive(stream)? {
            (SKIPPED, _) => return self.allow_without_sasl(),
            (_, token) => token,
        };
        let sasl = self
            .config
            .peer_sasl
            .as_deref()
            .ok_or_else(|| refusal("it uses SASL, and quorum.auth.enableSasl is off here"))?;
        let mut exchange = sasl.acceptor.begin();
        let cause = loop {
            match exchange.step(&token) {
                Ok(Step::Challenge(challenge)) => send(stream, TOKEN, &challenge)?,
                Ok(Step::Done { name, .. })
                    if sasl.acceptor.is_kerberos() && !self.is_of_member(&name) =>
                {
                    break refusal(format!(
                        "the principal {name:?} is not for the host of a member"
                    ));
                }
                Ok(Step::Done { token, .. }) => {
                    return send(stream, DONE, &token.unwrap_or_default());
                }
                Err(failure) => break refusal(failure),
            }
            token = receive(stream)?.1;
        };
        send(stream, REFUSED, &[]).and(Err(cause))
    }

    fn allow_without_sasl(&self) -> io::Result<()> {
        match &self.config.peer_sasl {
            Some(sasl) if sasl.is_required => Err(refusal("it does not use SASL")),
            _ => Ok(()),
        }
    }

    /// Anybody in the realm can get a ticket for us, so the principal must name a member's host.
    fn is_of_member(&self, name: &str) -> bool {
        let Some(host) = Principal::parse(name).and_then(|principal| principal.host) else {
            return false;
        };
        let members = self.engine.wait().query(|node| {
            let (members, listed) = (
                &node.status().membership.members,
                &node.settings().membership,
            );
            members
                .iter()
                .map(|member| listed.dialable(member))
                .collect::<Vec<_>>()
        });
        let mut endpoints = (members.iter().flatten())
            .flat_map(|member| &member.quorum_addresses)
            .flat_map(|address| address.parse::<Endpoint>());
        endpoints.any(|endpoint| endpoint.host.eq_ignore_ascii_case(host))
    }
}

impl Guard for PeerGuard {
    fn connect(&self, socket: &mut TimedSocket, host: &str) -> Verdict {
        let Some(tls) = self
            .config
            .peer_tls
            .as_ref()
            .filter(|_| self.config.dials_with_tls)
        else {
            return self.prove(socket, host).map(|_| None);
        };
        let mut stream = shake_hands(tls, socket, Some(host))?;
        if !self.prove(&mut stream, host)? {
            send(&mut stream, SKIPPED, &[])?;
        }
        Ok(Some(Box::new(PeerCipher(stream.into_parts().0))))
    }

    fn accept(&self, socket: &mut TimedSocket) -> Verdict {
        let first = socket.peek()?;
        match &self.config.peer_tls {
            Some(tls) if zabra_tls::starts_handshake(first) => {
                let mut stream = shake_hands(tls, socket, None)?;
                self.examine(&mut stream)?;
                Ok(Some(Box::new(PeerCipher(stream.into_parts().0))))
            }
            Some(tls) if !tls.accepts_plain => Err(refusal("it does not use TLS")),
            _ if first == TOKEN => self.examine(socket).map(|()| None),
            _ => self.allow_without_sasl().map(|()| None),
        }
    }
}

fn shake_hands<'a>(
    tls: &Tls,
    socket: &'a mut TimedSocket,
    dialled: Option<&str>,
) -> io::Result<Stream<&'a mut TimedSocket>> {
    let address = socket.peer()?;
    let session = dialled.map_or_else(|| tls.context.accept(), |host| tls.context.connect(host))?;
    let stream = Stream::open(session, socket)?;
    tls.check_host(stream.session(), address, dialled)?;
    Ok(stream)
}

fn send(stream: &mut impl Write, kind: u8, token: &[u8]) -> io::Result<()> {
    let length =
        u16::try_from(token.len()).map_err(|_| refusal("a SASL token is larger than 64 KiB"))?;
    stream.write_all(&[&[kind][..], &length.to_be_bytes(), token].concat())
}

fn receive(stream: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 3];
    stream.read_exact(&mut header)?;
    let [kind @ (TOKEN | DONE | REFUSED | SKIPPED), high, low] = header else {
        return Err(refusal("it does not use SASL"));
    };
    let mut token = vec![0; u16::from_be_bytes([high, low]).into()];
    stream.read_exact(&mut token)?;
    Ok((kind, token))
}

struct PeerCipher(Session);

impl Cipher for PeerCipher {
    fn open(&mut self, bytes: &[u8], deliver: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.0.receive(bytes, deliver)?;
        // Peers never say this, except when TLS 1.2 has used up its keys.
        if self.0.has_ended() {
            return Err(io::Error::other("it has ended the TLS session"));
        }
        Ok(())
    }

    fn seal(&mut self, pieces: &[IoSlice<'_>]) -> Vec<u8> {
        self.0.send(pieces);
        self.0.take_output()
    }
}
