//! Servers with an admin port, and ways to ask them.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use zabra_harness::{Member, PATIENCE, Plan, Program, wait_for};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_zabra");

/// The hash in the digest id of `super:test`.
pub(crate) const SUPER_HASH: &str = "D/InIHSb7yEEbrWz8b9l71RjZJU=";

/// Long silences are allowed, so that a busy machine causes no elections.
pub(crate) fn plan(voters: usize) -> Plan {
    Plan::new(Program::Zabra(BINARY.into()), voters).with_settings(&[
        "zabra.silenceMs=5000",
        "admin.enableServer=true",
        "admin.serverAddress=127.0.0.1",
        "admin.serverPort=0",
        "metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider",
        "metricsProvider.httpHost=127.0.0.1",
        "metricsProvider.httpPort=0",
        &format!("DigestAuthenticationProvider.superDigest=super:{SUPER_HASH}"),
    ])
}

/// The address of the `admin` or `metrics` port, from the member's log.
pub(crate) fn port(member: &Member, name: &str) -> Result<SocketAddr> {
    wait_for("the port to open", || {
        let log = member.log();
        let (_, rest) = log
            .split_once(&format!("the {name} port is "))
            .context("not logged yet")?;
        Ok(rest.split_once('\n').context("not logged yet")?.0.parse()?)
    })
}

/// The status, head and body of the answer to a request, which lacks its closing blank line.
pub(crate) fn exchange(address: SocketAddr, head: &str) -> Result<(u16, String, Vec<u8>)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("{head}\r\n\r\n").as_bytes())?;
    let mut response = Vec::new();
    stream.read_to_end(&mut response)?;
    let end = response.windows(4).position(|it| it == b"\r\n\r\n");
    let body = response.split_off(end.context("no response")? + 4);
    let head = String::from_utf8(response)?;
    let status = head.split(' ').nth(1).context("no status")?.parse()?;
    Ok((status, head, body))
}

pub(crate) fn http(address: SocketAddr, head: &str) -> Result<(u16, String)> {
    let (status, _, body) = exchange(address, head)?;
    Ok((status, String::from_utf8(body)?))
}

pub(crate) fn get(address: SocketAddr, target: &str) -> Result<String> {
    let (status, body) = http(address, &format!("GET {target} HTTP/1.0"))?;
    ensure!(status == 200, "{target}: {status} {body}");
    Ok(body)
}

pub(crate) fn admin(member: &Member, command: &str) -> Result<Value> {
    Ok(serde_json::from_str(&get(
        port(member, "admin")?,
        &format!("/commands/{command}"),
    )?)?)
}

/// One number from `mntr`.
pub(crate) fn metric(member: &Member, name: &str) -> Result<f64> {
    let (text, prefix) = (member.ask("mntr")?, format!("zk_{name}\t"));
    let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
    Ok(value
        .with_context(|| format!("no {name} in {text}"))?
        .parse()?)
}

/// The binary, with nothing from the environment.
pub(crate) fn zabra(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).env_clear();
    command
}

/// The binary, given the member's zoo.cfg after the first of `arguments`.
pub(crate) fn on_files(member: &Member, arguments: &[&str]) -> Command {
    let mut command = zabra(&arguments[..1]);
    command.arg(member.config_path()).args(&arguments[1..]);
    command
}

pub(crate) fn edit_config(member: &Member, edit: impl FnOnce(&str) -> String) -> Result<()> {
    let path = member.config_path();
    Ok(fs::write(&path, edit(&fs::read_to_string(&path)?))?)
}

/// The standard output of a command that must succeed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output()?;
    ensure!(
        status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&stderr)
    );
    Ok(String::from_utf8(stdout)?)
}

/// All that a command printed before it ended with `status`.
pub(crate) fn failure(command: &mut Command, status: i32) -> Result<String> {
    let output = command.output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(
        output.status.code() == Some(status),
        "{command:?} gave {}: {text}",
        output.status
    );
    Ok(text)
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
