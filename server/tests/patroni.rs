//! A real application on top: Patroni keeps one PostgreSQL primary through `zabra dev`.
//!
//! It needs root and Debian's `patroni`, `postgresql` and `python3-kazoo`, so it runs only when it
//! is named: `cargo test -p zabra --test patroni`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;
use zabra_client::{Client, four_letter_word};
use zabra_harness::{Dev, PATIENCE, Process, wait_for};

const LEADER_KEY: &str = "/service/test/leader";
const TTL: Duration = Duration::from_secs(10);

/// One Patroni and its PostgreSQL.
struct Database {
    name: &'static str,
    port: u16,
    patroni: Option<Process>,
    home: TempDir,
}

fn postgres_programs() -> Result<PathBuf> {
    let mut versions = fs::read_dir("/usr/lib/postgresql").context("PostgreSQL is missing")?;
    Ok(versions.next().context("no version")??.path().join("bin"))
}

impl Database {
    fn start(name: &'static str, servers: &str) -> Result<Database> {
        let home = TempDir::new()?;
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (api, sql) = {
            let held = (listen()?, listen()?);
            (held.0.local_addr()?, held.1.local_addr()?)
        };
        let settings = json!({
            "scope": "test",
            "name": name,
            "restapi": { "listen": api.to_string(), "connect_address": api.to_string() },
            "zookeeper": { "hosts": servers.split(',').collect::<Vec<_>>() },
            "bootstrap": { "dcs": { "ttl": TTL.as_secs(), "loop_wait": 2, "retry_timeout": 4 } },
            "postgresql": {
                "listen": sql.to_string(),
                "connect_address": sql.to_string(),
                "bin_dir": postgres_programs()?,
                "data_dir": home.path().join("data"),
                "pgpass": home.path().join("pgpass"),
                "parameters": { "unix_socket_directories": home.path() },
                "pg_hba": [
                    "local all all trust",
                    "local replication all trust",
                    "host all all 127.0.0.1/32 md5",
                    "host replication all 127.0.0.1/32 md5",
                ],
                "authentication": {
                    "superuser": { "username": "postgres", "password": "test" },
                    "replication": { "username": "replicator", "password": "test" },
                },
            },
        });
        fs::write(home.path().join("patroni.yml"), settings.to_string())?;
        let owner = uzers::get_user_by_name("postgres").context("PostgreSQL is missing")?;
        std::os::unix::fs::chown(&home, Some(owner.uid()), None)?;
        let log = File::create(home.path().join("log"))?;
        let mut command = Command::new("setpriv");
        command
            .args(["--reuid=postgres", "--regid=postgres", "--clear-groups"])
            .args(["--pdeathsig=keep", "/usr/bin/patroni", "patroni.yml"])
            .env("HOME", home.path())
            .current_dir(&home)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(Database {
            name,
            port: sql.port(),
            patroni: Some(Process::spawn(command)?),
            home,
        })
    }

    fn query(&self, sql: &str) -> Result<String> {
        let output = Command::new(postgres_programs()?.join("psql"))
            .args(["-U", "postgres", "-p", &self.port.to_string(), "-h"])
            .arg(self.home.path())
            .args(["-XAtqc", sql])
            .output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{complaint}");
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    fn wait_for_answer(&self, sql: &str, expected: &str) -> Result<()> {
        wait_for(&format!("{} to answer {sql:?}", self.name), || {
            let answer = self.query(sql)?;
            ensure!(answer == expected, "it answers {answer:?}");
            Ok(())
        })
    }

    /// Kills Patroni and the postmaster, as the loss of their host would.
    fn kill(&mut self) {
        if self.patroni.take().is_some()
            && let Ok(text) = fs::read_to_string(self.home.path().join("data/postmaster.pid"))
            && let Some(pid) = text.lines().next().and_then(|line| line.parse().ok())
            && let Some(pid) = Pid::from_raw(pid)
        {
            // This ends its children too, and frees its shared memory. It may be gone already.
            let _ = kill_process(pid, Signal::QUIT);
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.kill();
        // The test runner shows this only after a failure.
        let log = fs::read_to_string(self.home.path().join("log"));
        println!("--- {} ---\n{}", self.name, log.unwrap_or_default());
    }
}

/// The name in Patroni's leader key, and the zxid that created the key.
fn primary(dev: &Dev) -> Result<(String, i64)> {
    let mut client = Client::connect(&dev.connect_string)?;
    client.sync()?;
    let (name, stat) = client.get_data(LEADER_KEY, false)?;
    client.close()?;
    Ok((String::from_utf8(name)?, stat.czxid))
}

fn kill_zabras_leader(dev: &Dev) -> Result<()> {
    let leads = |server: &str| {
        four_letter_word(server, "srvr", PATIENCE).is_ok_and(|text| text.contains("Mode: leader"))
    };
    let leader = dev.connect_string.split(',').position(leads);
    let pid = dev.server_pids[leader.context("no server leads")?];
    Ok(kill_process(
        Pid::from_raw(pid).context("no pid")?,
        Signal::KILL,
    )?)
}

#[test]
fn patroni_keeps_its_primary_through_an_election_and_replaces_a_dead_one() -> Result<()> {
    let (is_standby, count) = ("select pg_is_in_recovery()", "select count(*) from notes");
    let dev = Dev::launch(env!("CARGO_BIN_EXE_zabra").as_ref())?;
    let mut first = Database::start("first", &dev.connect_string)?;
    first.wait_for_answer(is_standby, "f")?;
    let elected = wait_for("the leader key", || primary(&dev))?;
    assert_eq!(elected.0, first.name);
    first.query("create table notes as select 1")?;
    let second = Database::start("second", &dev.connect_string)?;
    second.wait_for_answer(count, "1")?;

    kill_zabras_leader(&dev)?;
    let killed = Instant::now();
    while killed.elapsed() < TTL * 3 / 2 {
        assert_eq!(first.query(is_standby)?, "f");
        assert_eq!(second.query(is_standby)?, "t");
        thread::sleep(Duration::from_millis(250));
    }
    assert_eq!(primary(&dev)?, elected);
    first.query("insert into notes values (2)")?;
    second.wait_for_answer(count, "2")?;

    first.kill();
    second.wait_for_answer(is_standby, "f")?;
    assert_eq!(primary(&dev)?.0, second.name);
    second.query("insert into notes values (3)")?;
    second.wait_for_answer(count, "3")
}
