//! One server of an ensemble: its files, addresses and process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use zabra_client::{Client, Options, four_letter_word};

use crate::addresses::{CLIENT_PORT, ELECTION_PORT, QUORUM_PORT};
use crate::{PATIENCE, Placement, Plan, Process, Role, Status, wait_for};

const WORD_TIMEOUT: Duration = Duration::from_secs(5);

/// One server, running or not.
#[derive(Debug)]
pub struct Member {
    id: usize,
    placement: Placement,
    directory: PathBuf,
    command_line: Vec<OsString>,
    process: Option<Process>,
    paused: bool,
    /// Where the latest run's lines begin in the log.
    log_start: usize,
}

impl Member {
    /// Makes the member's directory, with a data directory that holds only `myid`.
    pub(crate) fn new(id: usize, placement: Placement, plan: &Plan, root: &Path) -> Result<Self> {
        let directory = root.join(id.to_string());
        let mut member = Self {
            id,
            placement,
            directory,
            command_line: Vec::new(),
            process: None,
            paused: false,
            log_start: 0,
        };
        member.run_as(plan);
        member.make_data_directory()?;
        Ok(member)
    }

    /// Has later starts use the program and properties of `plan`, on the same files.
    pub fn run_as(&mut self, plan: &Plan) {
        let prefix = self.placement.command_prefix.iter().map(OsString::from);
        let program = plan
            .program
            .command_line(&plan.properties, &self.config_path());
        self.command_line = prefix.chain(program).collect();
    }

    /// The server id.
    pub fn id(&self) -> usize {
        self.id
    }

    /// Where clients connect.
    pub fn client_address(&self) -> SocketAddr {
        SocketAddr::new(self.placement.host, CLIENT_PORT)
    }

    /// Where learners connect while this member leads.
    pub fn quorum_address(&self) -> SocketAddr {
        SocketAddr::new(self.placement.host, QUORUM_PORT)
    }

    /// Where votes arrive.
    pub fn election_address(&self) -> SocketAddr {
        SocketAddr::new(self.placement.host, ELECTION_PORT)
    }

    /// The member's `zoo.cfg`, which may be edited between runs.
    pub fn config_path(&self) -> PathBuf {
        self.directory.join("zoo.cfg")
    }

    /// The member's `dataDir`.
    pub fn data_directory(&self) -> PathBuf {
        self.directory.join("data")
    }

    /// Starts the process, without waiting for it to serve.
    pub fn start(&mut self) -> Result<()> {
        self.start_under(&[])
    }

    /// Starts it behind the words of `wrapper`, which must exec it, not fork.
    pub fn start_under(&mut self, wrapper: &[&str]) -> Result<()> {
        ensure!(
            self.process.is_none(),
            "server {} is running already",
            self.id
        );
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.log_path())?;
        self.log_start = log.metadata()?.len().try_into()?;
        let wrapper = wrapper.iter().map(OsString::from);
        let words: Vec<_> = wrapper.chain(self.command_line.clone()).collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.directory);
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        self.process = Some(Process::spawn(command)?);
        Ok(())
    }

    /// The process id, from a start until a kill or an awaited exit.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// Whether the member was started and has been neither stopped nor paused.
    pub fn is_active(&self) -> bool {
        self.process.is_some() && !self.paused
    }

    /// Sends a signal to the process.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.running()?.signal(signal)
    }

    /// Kills the process with SIGKILL, if it runs, and waits until it is gone.
    pub fn kill(&mut self) {
        self.process = None;
        self.paused = false;
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait_for_exit()
    }

    /// Waits for the process to exit by itself.
    pub fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        let status = self.running()?.wait()?;
        self.kill();
        Ok(status)
    }

    /// How the process exited, or `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.running()?.exit_status()
    }

    /// Freezes the process with SIGSTOP.
    pub fn pause(&mut self) -> Result<()> {
        self.paused = true;
        self.signal(Signal::STOP)
    }

    /// Lets a paused process continue.
    pub fn resume(&mut self) -> Result<()> {
        self.paused = false;
        self.signal(Signal::CONT)
    }

    /// Kills the process and replaces its data with an empty directory, as after a lost disk.
    pub fn wipe(&mut self) -> Result<()> {
        self.kill();
        fs::remove_dir_all(self.data_directory())?;
        self.make_data_directory()
    }

    /// What the latest run has printed so far.
    pub fn log(&self) -> String {
        self.log_from(self.log_start)
    }

    /// What all runs have printed so far.
    pub fn whole_log(&self) -> String {
        self.log_from(0)
    }

    /// The answer to a four-letter word.
    pub fn ask(&self, word: &str) -> Result<String> {
        four_letter_word(self.client_address(), word, WORD_TIMEOUT)
            .with_context(|| format!("server {} did not answer {word}", self.id))
    }

    /// The member's status, or an error if it is not serving.
    pub fn status(&self) -> Result<Status> {
        self.ask("srvr")?
            .parse()
            .with_context(|| format!("server {} is not serving", self.id))
    }

    /// Waits until the member serves in this role.
    pub fn wait_for_role(&self, role: Role) -> Result<Status> {
        wait_for(&format!("server {} to be {role:?}", self.id), || {
            let status = self.status()?;
            ensure!(status.role == role, "it is {:?}", status.role);
            Ok(status)
        })
    }

    /// Opens a session on this member, waiting patiently for it and for each reply.
    pub fn connect(&self) -> Result<Client> {
        let options = Options {
            connect_timeout: PATIENCE,
            reply_timeout: PATIENCE,
            ..Options::default()
        };
        Ok(Client::connect_with(
            &self.client_address().to_string(),
            &options,
        )?)
    }

    fn running(&mut self) -> Result<&mut Process> {
        self.process
            .as_mut()
            .with_context(|| format!("server {} is not running", self.id))
    }

    fn make_data_directory(&self) -> Result<()> {
        fs::create_dir_all(self.data_directory())?;
        Ok(fs::write(
            self.data_directory().join("myid"),
            format!("{}\n", self.id),
        )?)
    }

    fn log_path(&self) -> PathBuf {
        self.directory.join("server.log")
    }

    fn log_from(&self, offset: usize) -> String {
        // A member that never started has no log.
        let bytes = fs::read(self.log_path()).unwrap_or_default();
        String::from_utf8_lossy(bytes.get(offset..).unwrap_or_default()).into_owned()
    }
}
