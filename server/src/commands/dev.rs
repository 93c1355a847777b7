//! `zabra dev`: three servers on loopback, as child processes.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, process, thread};

use anyhow::{Context, bail, ensure};
use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use zabra_client::four_letter_word;

const SERVERS: u16 = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const PROBE_LIMIT: Duration = Duration::from_millis(500);
/// How long a server may take to stop before it is killed.
const STOP_LIMIT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(crate) struct Dev {
    /// The first of three consecutive client ports; 0 takes any free ones
    #[arg(long, default_value_t = 2181, value_parser = clap::value_parser!(u16).range(..=65533))]
    port: u16,
    /// Keep the data here. By default it is deleted on exit
    #[arg(long, value_name = "DIRECTORY")]
    data_dir: Option<PathBuf>,
    /// A system property for all three servers
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

struct Ports {
    client: u16,
    quorum: u16,
    election: u16,
    admin: u16,
}

/// A running child, which is stopped when this is dropped.
struct Server {
    id: usize,
    child: Child,
}

impl Dev {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGCHLD])?;
        let scratch;
        let root = match &self.data_dir {
            Some(directory) => directory.as_path(),
            None => {
                scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
                scratch.path()
            }
        };
        let ports = self.choose_ports()?;
        let start = |id| self.start(id, &root.join(format!("server-{id}")), &ports);
        let mut servers = (1..=ports.len())
            .map(start)
            .collect::<anyhow::Result<Vec<_>>>()?;

        while !ports.iter().all(Ports::is_serving) {
            if signals.pending().any(|signal| signal != SIGCHLD) {
                return Ok(());
            }
            for server in &mut servers {
                if let Some(status) = server.child.try_wait()? {
                    bail!("server {} did not start ({status})", server.id);
                }
            }
            thread::sleep(POLL_INTERVAL);
        }
        announce(&servers, &ports, root);

        while signals.forever().next() == Some(SIGCHLD) {
            servers.retain_mut(|server| {
                let status = server.child.try_wait().ok().flatten();
                status
                    .inspect(|status| eprintln!("server {} has ended ({status})", server.id))
                    .is_none()
            });
            ensure!(!servers.is_empty(), "every server has ended");
        }
        // All are told at once, so that they do not hold elections while they take turns to stop.
        servers.iter_mut().for_each(Server::terminate);
        Ok(())
    }

    /// Every port stays bound until all are chosen, so that none is chosen twice.
    fn choose_ports(&self) -> anyhow::Result<Vec<Ports>> {
        let mut held = Vec::new();
        let mut reserve = |port: u16| -> anyhow::Result<u16> {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).with_context(|| {
                format!("cannot listen on 127.0.0.1:{port}; choose other ports with --port")
            })?;
            let port = listener.local_addr()?.port();
            held.push(listener);
            Ok(port)
        };
        let choose = |index| {
            Ok(Ports {
                client: reserve(if self.port == 0 { 0 } else { self.port + index })?,
                quorum: reserve(0)?,
                election: reserve(0)?,
                admin: reserve(0)?,
            })
        };
        (0..SERVERS).map(choose).collect()
    }

    fn start(&self, id: usize, home: &Path, ports: &[Ports]) -> anyhow::Result<Server> {
        let write_files = || -> io::Result<()> {
            fs::create_dir_all(home)?;
            fs::write(home.join("myid"), format!("{id}\n"))?;
            fs::write(home.join("zoo.cfg"), zoo_cfg(&ports[id - 1], ports))
        };
        write_files().with_context(|| format!("cannot write to {}", home.display()))?;
        // As properties these are defaults, which the user's own override.
        let defaults = [
            "tickTime=2000",
            "maxClientCnxns=0",
            "4lw.commands.whitelist=*",
            "extendedTypesEnabled=true",
        ];
        let child = Command::new(env::current_exe()?)
            .args(["serve", "zoo.cfg", "--parent", &process::id().to_string()])
            .args(defaults.map(|property| format!("-Dzookeeper.{property}")))
            .args(
                self.properties
                    .iter()
                    .map(|property| format!("-D{property}")),
            )
            .env_remove("JVMFLAGS")
            .env_remove("SERVER_JVMFLAGS")
            .current_dir(home)
            .stdin(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Server { id, child })
    }
}

fn zoo_cfg(own: &Ports, all: &[Ports]) -> String {
    let mut text = format!(
        "dataDir=.\ninitLimit=10\nsyncLimit=5\nadmin.serverAddress=127.0.0.1\nadmin.serverPort={}\n",
        own.admin
    );
    for (
        id,
        Ports {
            client,
            quorum,
            election,
            ..
        },
    ) in (1..).zip(all)
    {
        text += &format!("server.{id}=127.0.0.1:{quorum}:{election};127.0.0.1:{client}\n");
    }
    text
}

/// The connect string is the only line on standard output, for scripts to read.
fn announce(servers: &[Server], ports: &[Ports], root: &Path) {
    for (Server { id, child }, Ports { client, admin, .. }) in servers.iter().zip(ports) {
        let pid = child.id();
        eprintln!(
            "server {id}: pid {pid}, clients 127.0.0.1:{client}, admin http://127.0.0.1:{admin}/commands"
        );
    }
    eprintln!(
        "data in {}; Ctrl-C stops the servers. Connect to:",
        root.display()
    );
    let addresses: Vec<_> = ports
        .iter()
        .map(|ports| format!("127.0.0.1:{}", ports.client))
        .collect();
    println!("{}", addresses.join(","));
}

impl Ports {
    fn is_serving(&self) -> bool {
        let answer = four_letter_word((Ipv4Addr::LOCALHOST, self.client), "srvr", PROBE_LIMIT);
        answer.is_ok_and(|text| text.contains("Mode: "))
    }
}

impl Server {
    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn terminate(&mut self) {
        if self.is_running() {
            // An unreaped child can always be signalled.
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.terminate();
        let deadline = Instant::now() + STOP_LIMIT;
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
