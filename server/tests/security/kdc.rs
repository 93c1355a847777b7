//! A private MIT Kerberos KDC on loopback.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use zabra_harness::{Process, wait_for};

pub(crate) const REALM: &str = "ZABRA.TEST";

pub(crate) struct Kdc {
    _process: Process,
    files: Files,
}

struct Files(TempDir);

impl Kdc {
    pub(crate) fn start() -> Result<Kdc> {
        let files = Files(TempDir::new()?);
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let directory = files.0.path().display();
        let configuration = format!(
            "[libdefaults]\ndefault_realm = {REALM}\ndns_lookup_kdc = false\ndns_lookup_realm = false\n\
             udp_preference_limit = 1\n[kdcdefaults]\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
             [realms]\n{REALM} = {{\nkdc = {address}\ndatabase_name = {directory}/database\n\
             key_stash_file = {directory}/stash\n}}\n[logging]\ndefault = FILE:{directory}/log\n"
        );
        fs::write(files.configuration(), configuration)?;
        files.run("kdb5_util", &["create", "-s", "-P", "master"])?;
        let mut server = files.command("krb5kdc", &["-n"]);
        server.stderr(Stdio::null());
        let process = Process::spawn(server)?;
        wait_for("the KDC", || Ok(TcpStream::connect(address)?))?;
        Ok(Kdc {
            _process: process,
            files,
        })
    }

    /// Its `krb5.conf`, as the setting that names it.
    pub(crate) fn property(&self) -> String {
        format!(
            "java.security.krb5.conf={}",
            self.files.configuration().display()
        )
    }

    /// Gives a principal new keys, which spoils its older ones. Returns a JAAS module with them.
    pub(crate) fn enrol(&self, principal: &str) -> Result<String> {
        let keytab = tempfile::tempdir_in(self.files.0.path())?
            .keep()
            .join("keytab");
        let keytab = keytab.display();
        for query in [
            format!("addprinc -randkey {principal}"),
            format!("ktadd -k {keytab} {principal}"),
        ] {
            self.files.run("kadmin.local", &["-q", &query])?;
        }
        Ok(format!(
            "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true \
             keyTab=\"{keytab}\" principal=\"{principal}@{REALM}\""
        ))
    }
}

impl Files {
    fn configuration(&self) -> PathBuf {
        self.0.path().join("krb5.conf")
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).env(
            "PATH",
            format!("{}:/usr/sbin", env::var("PATH").unwrap_or_default()),
        );
        command.envs(["KRB5_CONFIG", "KRB5_KDC_PROFILE"].map(|name| (name, self.configuration())));
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let output = self
            .command(program, arguments)
            .output()
            .context("install krb5-kdc and krb5-admin-server")?;
        ensure!(
            output.status.success(),
            "{program}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}
