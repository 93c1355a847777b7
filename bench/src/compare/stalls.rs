//! The longest pause of small writes while the servers do something large.

use std::time::Instant;

use anyhow::{Context, Result};
use zabra_harness::Ensemble;
use zabra_jute::CreateMode;

use super::probe;
use super::scenarios::{
    LARGE_TREE_BATCH, MARK, Metrics, a_follower, all_but, await_read, grow, paths, with_client,
};
use crate::scratch;

const EPHEMERAL_PARENT: &str = "/ephemerals";
/// Well within what one connection may watch.
const MOST_WATCHES: u32 = 1_000_000;

/// Tables are resized and segments switched on the way.
pub(super) fn growth(ensemble: &mut Ensemble, znodes: u32) -> Result<Metrics> {
    during(ensemble, None, |ensemble| {
        with_client(ensemble, |client| grow(client, znodes, LARGE_TREE_BATCH))
    })
}

/// A wiped follower fetches the tree.
pub(super) fn snap(ensemble: &mut Ensemble) -> Result<Metrics> {
    let follower = a_follower(ensemble)?;
    ensemble[follower].kill();
    ensemble[follower].wipe()?;
    during(ensemble, Some(follower), |ensemble| {
        ensemble[follower].start()?;
        await_read(&mut ensemble[follower], probe::VALUE, Instant::now())
    })
}

/// A session that watches every znode, up to a million, closes.
pub(super) fn unwatching(ensemble: &mut Ensemble, znodes: u32) -> Result<Metrics> {
    let mut watcher = ensemble[1].connect()?;
    scratch::watch(&mut watcher, paths(znodes.min(MOST_WATCHES)))?;
    during(ensemble, None, |_| Ok(watcher.close()?))
}

/// A session that owns `znodes` ephemerals closes.
pub(super) fn closing(ensemble: &mut Ensemble, znodes: u32) -> Result<Metrics> {
    let mut owner = ensemble[1].connect()?;
    owner.create(EPHEMERAL_PARENT, b"", CreateMode::Persistent)?;
    let paths = (0..znodes).map(|number| format!("{EPHEMERAL_PARENT}/{number}"));
    scratch::fill(
        &mut owner,
        paths,
        b"",
        CreateMode::Ephemeral,
        LARGE_TREE_BATCH,
    )?;
    let metrics = during(ensemble, None, |_| Ok(owner.close()?))?;
    with_client(ensemble, |client| {
        Ok(client.delete(EPHEMERAL_PARENT, zabra_client::ANY_VERSION))
    })?
    .context("cannot delete the parent of the closed session's ephemerals")?;
    Ok(metrics)
}

fn during(
    ensemble: &mut Ensemble,
    left_out: Option<usize>,
    work: impl FnOnce(&mut Ensemble) -> Result<()>,
) -> Result<Metrics> {
    let servers = all_but(ensemble, left_out);
    let ((), suffering) = probe::during(&servers, MARK, || work(ensemble))?;
    Ok(suffering.metrics())
}
