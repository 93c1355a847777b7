//! `zabra ls`, `get`, `set`, `create`, `delete` and `watch`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, Subcommand};
use zabra_client::{ANY_VERSION, Client, Options};
use zabra_jute::{AddWatchMode, CreateMode, ErrorCode, EventType, Stat};

use super::access::{Login, Servers};
use crate::logging::one_line;

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

#[derive(Args)]
pub(crate) struct Target {
    /// The znode
    path: String,
    #[command(flatten)]
    servers: Servers,
    #[command(flatten)]
    login: Login,
}

#[derive(Subcommand)]
pub(crate) enum ZnodeCommand {
    /// List a znode's children
    Ls {
        #[command(flatten)]
        target: Target,
        /// List every path below it
        #[arg(short, long, short_alias = 'R')]
        recursive: bool,
    },
    /// Print a znode's data
    Get {
        #[command(flatten)]
        target: Target,
        /// Print its Stat instead
        #[arg(long)]
        stat: bool,
    },
    /// Replace a znode's data
    Set {
        #[command(flatten)]
        target: Target,
        /// The data, or - for standard input
        data: OsString,
        /// Only if the znode has this version
        #[arg(long, value_name = "VERSION")]
        if_version: Option<i32>,
    },
    /// Create a znode with the open ACL, and print its path
    Create {
        #[command(flatten)]
        target: Target,
        /// The data, or - for standard input
        data: Option<OsString>,
        /// Append a sequence number to the name
        #[arg(long)]
        sequential: bool,
        /// Create missing parents too
        #[arg(short, long)]
        parents: bool,
    },
    /// Delete a znode
    Delete {
        #[command(flatten)]
        target: Target,
        /// Delete everything below it first
        #[arg(short, long, conflicts_with = "if_version")]
        recursive: bool,
        /// Only if the znode has this version
        #[arg(long, value_name = "VERSION")]
        if_version: Option<i32>,
    },
    /// Print each change to a znode, until Ctrl-C
    Watch {
        #[command(flatten)]
        target: Target,
        /// Watch everything below it too
        #[arg(short, long)]
        recursive: bool,
    },
}

impl ZnodeCommand {
    pub(super) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Ls { target, recursive } => target.with_client(|client, path| {
                let names = if recursive {
                    descendants(client, path)?
                } else {
                    client.get_children(path, false)?
                };
                Ok(names
                    .iter()
                    .try_for_each(|name| writeln!(io::stdout(), "{}", one_line(name)))?)
            }),
            Self::Get {
                target,
                stat: false,
            } => {
                target.with_client(|client, path| Ok(print_data(&client.get_data(path, false)?.0)?))
            }
            Self::Get { target, stat: true } => {
                target.with_client(|client, path| Ok(print_stat(&client.get_data(path, false)?.1)?))
            }
            Self::Set {
                target,
                data,
                if_version,
            } => {
                let (data, version) = (read_data(data)?, if_version.unwrap_or(ANY_VERSION));
                target.with_client(|client, path| {
                    Ok(client.set_data(path, &data, version).map(drop)?)
                })
            }
            Self::Create {
                target,
                data,
                sequential,
                parents,
            } => {
                let data = read_data(data.unwrap_or_default())?;
                let mode = if sequential {
                    CreateMode::PersistentSequential
                } else {
                    CreateMode::Persistent
                };
                target.with_client(|client, path| {
                    if parents {
                        create_parents(client, path)?;
                    }
                    Ok(writeln!(
                        io::stdout(),
                        "{}",
                        client.create(path, &data, mode)?
                    )?)
                })
            }
            Self::Delete {
                target,
                recursive,
                if_version,
            } => target.with_client(|client, path| {
                if recursive {
                    delete_descendants(client, path)?;
                }
                Ok(client.delete(path, if_version.unwrap_or(ANY_VERSION))?)
            }),
            Self::Watch { target, recursive } => {
                target.with_client(|client, path| watch(client, path, recursive))
            }
        }
    }
}

impl Target {
    fn with_client(
        &self,
        work: impl FnOnce(&mut Client, &str) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let path = self.path.as_str();
        ensure!(
            path.starts_with('/'),
            "{path:?} is not a path: it must start with /"
        );
        let options = Options {
            connect_timeout: CONNECT_LIMIT,
            ..Options::default()
        };
        let mut client = self.servers.connect(&options)?;
        self.login
            .prove(&mut client)
            .context("cannot authenticate")?;
        // Without this a command could miss what the one before it wrote through another server.
        let outcome = client
            .sync()
            .map_err(Into::into)
            .and_then(|()| work(&mut client, path));
        // The work is done either way, and a session that is left open expires.
        let _ = client.close();
        outcome.map_err(explain).with_context(|| one_line(path))
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    anyhow!(
        match error.downcast_ref().and_then(zabra_client::Error::code) {
            Some(ErrorCode::NoNode) => "no such znode, or no such parent",
            Some(ErrorCode::NodeExists) => "the znode exists",
            Some(ErrorCode::NotEmpty) => "the znode has children; --recursive deletes them too",
            Some(ErrorCode::BadVersion) => "the znode has another version",
            Some(ErrorCode::NoAuth) => "an ACL denies this; see --auth",
            Some(ErrorCode::BadArguments) => "the path is malformed or reserved",
            _ => return error,
        }
    )
}

/// `None` in place of the error `code`, which other clients may cause at any time.
fn tolerating<T>(
    code: ErrorCode,
    outcome: zabra_client::Result<T>,
) -> zabra_client::Result<Option<T>> {
    match outcome {
        Err(error) if error.code() == Some(code) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn read_data(argument: OsString) -> io::Result<Vec<u8>> {
    let mut data = argument.into_vec();
    if data == b"-" {
        data.clear();
        io::stdin().read_to_end(&mut data)?;
    }
    Ok(data)
}

/// A pipe gets the exact bytes. A terminal gets lines of text that cannot control it.
fn print_data(data: &[u8]) -> io::Result<()> {
    let mut out = io::stdout();
    if out.is_terminal() {
        return String::from_utf8_lossy(data)
            .lines()
            .try_for_each(|line| writeln!(out, "{}", one_line(line)));
    }
    out.write_all(data)?;
    out.flush()
}

fn print_stat(stat: &Stat) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "cZxid = {:#x}\nctime = {}\nmZxid = {:#x}\nmtime = {}\npZxid = {:#x}\ncversion = {}\n\
         dataVersion = {}\naclVersion = {}\nephemeralOwner = {:#x}\ndataLength = {}\nnumChildren = {}",
        stat.czxid,
        stat.ctime,
        stat.mzxid,
        stat.mtime,
        stat.pzxid,
        stat.cversion,
        stat.version,
        stat.aversion,
        stat.ephemeral_owner,
        stat.data_length,
        stat.num_children,
    )
}

/// Every path below `root`, each parent before its children.
fn descendants(client: &mut Client, root: &str) -> zabra_client::Result<Vec<String>> {
    let under = |parent: &str, names: Vec<String>| -> Vec<String> {
        names
            .iter()
            .rev()
            .map(|name| format!("{}/{name}", parent.trim_end_matches('/')))
            .collect()
    };
    let (mut found, mut waiting) = (Vec::new(), under(root, client.get_children(root, false)?));
    while let Some(path) = waiting.pop() {
        if let Some(names) = tolerating(ErrorCode::NoNode, client.get_children(&path, false))? {
            waiting.extend(under(&path, names));
            found.push(path);
        }
    }
    Ok(found)
}

fn create_parents(client: &mut Client, path: &str) -> zabra_client::Result<()> {
    for (slash, _) in path.match_indices('/').skip(1) {
        // Asking first spares the need to be allowed to create what is there already.
        if tolerating(ErrorCode::NoAuth, client.exists(&path[..slash], false))? == Some(None) {
            tolerating(
                ErrorCode::NodeExists,
                client.create(&path[..slash], b"", CreateMode::Persistent),
            )?;
        }
    }
    Ok(())
}

fn delete_descendants(client: &mut Client, path: &str) -> anyhow::Result<()> {
    let is_built_in = ["/", "/zookeeper"].contains(&client.server_path(path).as_str());
    ensure!(
        !is_built_in,
        "this znode cannot be deleted, so nothing below it was"
    );
    for path in descendants(client, path)?.iter().rev() {
        tolerating(ErrorCode::NoNode, client.delete(path, ANY_VERSION))?;
    }
    Ok(())
}

fn watch(client: &mut Client, path: &str, recursive: bool) -> anyhow::Result<()> {
    client.add_watch(
        path,
        if recursive {
            AddWatchMode::Recursive
        } else {
            AddWatchMode::Persistent
        },
    )?;
    eprintln!("watching {}", one_line(path));
    loop {
        if let Some(event) = client.next_event(Duration::from_secs(60))? {
            let change = match event.kind {
                EventType::Created => "created",
                EventType::Deleted => "deleted",
                EventType::DataChanged => "changed",
                EventType::ChildrenChanged => "children",
            };
            writeln!(io::stdout(), "{change} {}", one_line(&event.path))?;
        }
    }
}
