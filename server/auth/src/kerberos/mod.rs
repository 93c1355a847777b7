//! SASL's GSSAPI mechanism (RFC 4752) with keys from a keytab, and no security layer.

mod library;

use std::ffi::CString;
use std::sync::Arc;

use library::{Context, Usage};
pub use library::{default_realm, use_krb5_conf};

use crate::{ClientExchange, Failure, Module, ServerExchange, Step};

/// The choice of no security layer, with a buffer size of zero.
const NO_LAYER: [u8; 4] = [1, 0, 0, 0];

fn check_layers(message: &[u8]) -> Result<(), Failure> {
    match message {
        [layers, _, _, _, ..] if layers & NO_LAYER[0] != 0 => Ok(()),
        _ => Err(Failure::new(
            "the other side insists on a SASL security layer",
        )),
    }
}

/// A principal and the file of its keys, which is read anew for each exchange.
pub(crate) struct Keytab {
    /// `None` for any in the file.
    principal: Option<String>,
    file: CString,
}

impl Keytab {
    pub(crate) fn of(module: &Module) -> Result<Keytab, Failure> {
        let option = |name| {
            module
                .options
                .get(name)
                .ok_or_else(|| Failure::new(format!("Kerberos needs the option {name}")))
        };
        let (principal, path) = (option("principal")?, option("keyTab")?);
        let path = path
            .strip_prefix("file:")
            .or(path.strip_prefix("FILE:"))
            .unwrap_or(path);
        let file = CString::new(format!("FILE:{path}"))
            .map_err(|_| Failure::new("keyTab holds a zero byte"))?;
        Ok(Keytab {
            principal: Some(principal.clone()).filter(|principal| principal != "*"),
            file,
        })
    }

    /// Fails unless the library loads and the file has a key for the principal.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.accept().map(drop)
    }

    fn accept(&self) -> Result<Context, Failure> {
        Context::new(
            self.principal.as_deref(),
            Usage::Accept,
            &[(c"keytab", &self.file)],
        )
    }

    /// Tickets are kept in memory, and the library renews them from the keytab.
    fn initiate(&self) -> Result<Context, Failure> {
        let store = [
            (c"client_keytab", self.file.as_c_str()),
            (c"ccache", c"MEMORY:zabra"),
        ];
        Context::new(self.principal.as_deref(), Usage::Initiate, &store)
    }
}

enum ServerState {
    Fresh,
    Accepting(Context),
    /// The client is known, and has yet to acknowledge the proof of who we are.
    Proving(Context, String),
    Offered(Context, String),
    Over,
}

pub(crate) struct KerberosServer {
    keytab: Arc<Keytab>,
    state: ServerState,
}

impl KerberosServer {
    pub(crate) fn new(keytab: Arc<Keytab>) -> KerberosServer {
        KerberosServer {
            keytab,
            state: ServerState::Fresh,
        }
    }

    fn accept(&mut self, mut context: Context, token: &[u8]) -> Result<Step, Failure> {
        let (output, name) = context.accept(token)?;
        self.state = match name {
            Some(name) if output.is_empty() => return self.offer(context, name),
            Some(name) => ServerState::Proving(context, name),
            None => ServerState::Accepting(context),
        };
        Ok(Step::Challenge(output))
    }

    fn offer(&mut self, mut context: Context, name: String) -> Result<Step, Failure> {
        let offer = context.wrap(&NO_LAYER)?;
        self.state = ServerState::Offered(context, name);
        Ok(Step::Challenge(offer))
    }
}

impl ServerExchange for KerberosServer {
    fn step(&mut self, token: &[u8]) -> Result<Step, Failure> {
        match std::mem::replace(&mut self.state, ServerState::Over) {
            ServerState::Fresh if token.is_empty() => {
                Err(Failure::new("the client does not use Kerberos"))
            }
            ServerState::Fresh => self.accept(self.keytab.accept()?, token),
            ServerState::Accepting(context) => self.accept(context, token),
            ServerState::Proving(context, name) => self.offer(context, name),
            // The name that the client asks to act as, which follows the layer, is ignored.
            ServerState::Offered(mut context, name) => {
                check_layers(&context.unwrap(token)?)?;
                Ok(Step::Done { name, token: None })
            }
            ServerState::Over => Err(Failure::out_of_turn()),
        }
    }
}

enum ClientState {
    Fresh,
    Initiating(Context),
    Established(Context),
    Done,
    Failed,
}

pub(crate) struct KerberosClient {
    keytab: Arc<Keytab>,
    server_principal: String,
    state: ClientState,
}

impl KerberosClient {
    pub(crate) fn new(keytab: Arc<Keytab>, server_principal: &str) -> KerberosClient {
        KerberosClient {
            keytab,
            server_principal: server_principal.to_owned(),
            state: ClientState::Fresh,
        }
    }
}

impl ClientExchange for KerberosClient {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut context = match std::mem::replace(&mut self.state, ClientState::Failed) {
            ClientState::Fresh => self.keytab.initiate()?,
            ClientState::Initiating(context) => context,
            ClientState::Established(mut context) => {
                check_layers(&context.unwrap(challenge)?)?;
                let choice = context.wrap(&NO_LAYER)?;
                self.state = ClientState::Done;
                return Ok(choice);
            }
            ClientState::Done | ClientState::Failed => return Err(Failure::out_of_turn()),
        };
        let (token, is_proved) = context.initiate(&self.server_principal, challenge)?;
        self.state = if is_proved {
            ClientState::Established(context)
        } else {
            ClientState::Initiating(context)
        };
        Ok(token)
    }

    fn finish(&mut self, _token: &[u8]) -> Result<(), Failure> {
        matches!(self.state, ClientState::Done).ok_or_else(Failure::out_of_turn)
    }
}
