//! TLS, SASL, Kerberos, the audit log and what ACLs hide, against real processes.

mod audit;
mod clients;
mod commands;
mod java;
mod kdc;
mod peers;
mod secrecy;
mod settings;
mod site;
mod tunnel;
