//! The run's own subtree: made with a new name, filled in bulk, and removed in bulk.

use anyhow::{Context, Result, bail};
use zabra_client::{ANY_VERSION, Client, Error, Response};
use zabra_jute::{Create, CreateMode, ErrorCode, Multi, Outcome, Reply, Request, Step};

use crate::interrupt;
use crate::target::Target;

/// The most nodes in one multi, and the most bytes: far below `jute.maxbuffer`.
pub(crate) const BATCH_NODES: usize = 500;
const BATCH_BYTES: usize = 128 << 10;
const NODES_IN_FLIGHT: usize = 8000;
const MOST_REQUESTS_IN_FLIGHT: usize = 500;
/// A late write or a change of leader can spoil one attempt at removal.
const REMOVAL_ATTEMPTS: usize = 3;

/// A path that nobody else uses.
pub(crate) fn new_root(target: &Target) -> String {
    format!("{}/zabra-bench-{:08x}", target.chroot, fastrand::u32(..))
}

/// Creates `root`, runs `work`, and removes all under the root even if the work failed.
pub(crate) fn within<T>(
    target: &Target,
    root: &str,
    work: impl FnOnce(Client) -> Result<T>,
) -> Result<T> {
    let outcome = work(create_root(target, root)?);
    let mut attempts = (1..=REMOVAL_ATTEMPTS).map(|attempt| (attempt, remove(target, root)));
    match attempts.find(|(attempt, removal)| removal.is_ok() || *attempt == REMOVAL_ATTEMPTS) {
        Some((_, Err(error))) if outcome.is_ok() => {
            Err(error.context(format!("cannot remove {root}")))
        }
        Some((_, Err(error))) => {
            outcome.with_context(|| format!("{root} is left behind ({error})"))
        }
        _ => outcome,
    }
}

/// Fails if the root exists, so that nobody else's nodes are ever removed.
pub(crate) fn create_root(target: &Target, root: &str) -> Result<Client> {
    let mut client = target.connect()?;
    client
        .create(root, b"", CreateMode::Persistent)
        .with_context(|| format!("cannot create {root}"))?;
    Ok(client)
}

/// Creates the paths, parents first, `batch_nodes` to a transaction.
pub(crate) fn fill(
    client: &mut Client,
    paths: impl Iterator<Item = String>,
    value: &[u8],
    mode: CreateMode,
    batch_nodes: usize,
) -> Result<()> {
    let send = |client: &mut Client, batch: &Vec<String>| {
        let create = |path| Step::Create(Create::new(path, value, mode));
        let steps: Vec<Step> = batch.iter().map(String::as_bytes).map(create).collect();
        client.send(&Request::Multi {
            steps: Multi::new(&steps),
        });
    };
    let depth = (NODES_IN_FLIGHT / batch_nodes).min(MOST_REQUESTS_IN_FLIGHT);
    pipeline(
        client,
        batches(paths, value.len(), batch_nodes),
        depth,
        send,
        |batch, response| {
            if let Some(error) = multi_error(&response)? {
                bail!("cannot create the nodes from {} on: {error:?}", batch[0]);
            }
            interrupt::check()
        },
    )
}

/// Sets a watch on each of the nodes.
pub(crate) fn watch(client: &mut Client, paths: impl Iterator<Item = String>) -> Result<()> {
    let send = |client: &mut Client, path: &String| {
        client.send(&Request::Exists {
            path: Some(path.as_bytes()),
            watch: true,
        });
    };
    pipeline(
        client,
        paths,
        MOST_REQUESTS_IN_FLIGHT,
        send,
        |_, response| {
            response.reply()?;
            interrupt::check()
        },
    )
}

/// Deletes `root` and all under it.
pub(crate) fn remove(target: &Target, root: &str) -> Result<()> {
    let mut client = target.connect()?;
    remove_trees(&mut client, vec![root.to_owned()])?;
    Ok(client.close()?)
}

/// Most nodes are leaves, so children are deleted in batches unseen, and only a batch that
/// fails is looked into. That keeps it to about one request per 500 nodes.
fn remove_trees(client: &mut Client, roots: Vec<String>) -> Result<()> {
    let mut children = Vec::new();
    let list = |client: &mut Client, path: &&String| {
        client.send(&Request::GetChildren {
            path: Some(path.as_bytes()),
            watch: false,
        });
    };
    pipeline(
        client,
        roots.iter(),
        MOST_REQUESTS_IN_FLIGHT,
        list,
        |parent, response| {
            if let Reply::Names(names) = reply_unless_gone(&response)? {
                let names = names.iter().flatten().map(String::from_utf8_lossy);
                children.extend(names.map(|name| format!("{parent}/{name}")));
            }
            Ok(())
        },
    )?;

    let mut stubborn = Vec::new();
    let delete_batch = |client: &mut Client, batch: &Vec<String>| {
        let delete = |path| Step::Delete {
            path: Some(path),
            version: ANY_VERSION,
        };
        let steps: Vec<Step> = batch.iter().map(String::as_bytes).map(delete).collect();
        client.send(&Request::Multi {
            steps: Multi::new(&steps),
        });
    };
    let leaves = batches(children.into_iter(), 0, BATCH_NODES);
    pipeline(
        client,
        leaves,
        NODES_IN_FLIGHT / BATCH_NODES,
        delete_batch,
        |batch, response| {
            stubborn.extend(multi_error(&response)?.map(|_| batch).unwrap_or_default());
            Ok(())
        },
    )?;
    if !stubborn.is_empty() {
        remove_trees(client, stubborn)?;
    }

    let delete = |client: &mut Client, path: &&String| {
        client.send(&Request::Delete {
            path: Some(path.as_bytes()),
            version: ANY_VERSION,
        });
    };
    pipeline(
        client,
        roots.iter(),
        MOST_REQUESTS_IN_FLIGHT,
        delete,
        |_, response| reply_unless_gone(&response).map(drop),
    )
}

fn reply_unless_gone(response: &Response) -> Result<Reply<'_>> {
    match response.reply() {
        Err(Error::Server(ErrorCode::NoNode)) => Ok(Reply::Empty),
        reply => Ok(reply?),
    }
}

fn multi_error(response: &Response) -> Result<Option<ErrorCode>> {
    let Reply::Multi(outcomes) = response.reply()? else {
        bail!("a multi got another reply")
    };
    Ok(outcomes.iter().find_map(|outcome| match outcome {
        Outcome::Error(code) => ErrorCode::from_code(code),
        _ => None,
    }))
}

fn batches(
    mut paths: impl Iterator<Item = String>,
    value_bytes: usize,
    most_nodes: usize,
) -> impl Iterator<Item = Vec<String>> {
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < most_nodes && (batch.is_empty() || bytes + value_bytes < BATCH_BYTES) {
            let Some(path) = paths.next() else { break };
            bytes += path.len() + value_bytes;
            batch.push(path);
        }
        (!batch.is_empty()).then_some(batch)
    })
}

/// Sends one request per item with up to `depth` in flight, and hands back each with its reply.
fn pipeline<T>(
    client: &mut Client,
    mut items: impl Iterator<Item = T>,
    depth: usize,
    send: impl Fn(&mut Client, &T),
    mut answered: impl FnMut(T, Response) -> Result<()>,
) -> Result<()> {
    let mut in_flight = std::collections::VecDeque::new();
    loop {
        // Refilling only at half keeps the sends large.
        if in_flight.len() <= depth / 2 {
            let room = depth - in_flight.len();
            in_flight.extend(items.by_ref().take(room).inspect(|item| send(client, item)));
        }
        let Some(item) = in_flight.pop_front() else {
            return Ok(());
        };
        answered(item, client.receive()?)?;
    }
}
