//! SASL by DIGEST-MD5 and Kerberos, set up from a JAAS file.
//!
//! A [`Jaas`] section gives an [`Acceptor`] or an [`Initiator`], and those begin exchanges. An
//! exchange turns the other side's token into ours and owns no socket. Kerberos reads files and
//! asks the KDC, so its steps belong on a thread that may block.

mod digest;
mod exchange;
mod jaas;
mod kerberos;
mod login;
mod names;

pub use exchange::{ClientExchange, Failure, ServerExchange, Step};
pub use jaas::{Jaas, JaasError, Module};
pub use kerberos::{default_realm, use_krb5_conf};
pub use login::{Acceptor, Audience, Initiator};
pub use names::{NameMapping, Principal, Rules};
