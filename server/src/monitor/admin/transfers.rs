//! The admin commands that move a whole state: `snapshot` and `restore`.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tracing::{info, warn};
use zabra_jute::perms;
use zabra_tree::{Identities, Tree};
use zabra_zab::{Control, StateMachine, Zxid};

use super::access::{self, Refusal};
use super::reply;
use crate::data::{self, backup};
use crate::monitor::http::{Request, Response};
use crate::monitor::sample::Sample;
use crate::monitor::{Monitor, NOT_SERVING};

const STORE_LIMIT: Duration = Duration::from_secs(600);
const STORE_POLL: Duration = Duration::from_millis(20);
/// The folder inside `dataDir` where a backup is written before it is sent.
const WORKPLACE: &str = "zabra-outgoing";

const NO_RESTORE: &str = "Replacing the state of one running server would make it differ from \
    the others, and could lose acknowledged writes. Stop every server, and run \
    `zabra restore --from FILE zoo.cfg` on each; it reads the file that `snapshot` sends";
const NOT_AUTHORIZED: &str = "A snapshot holds every znode, so it needs the super user. With \
    admin.snapshot.enabled=true, an identity with every permission on / will do, once the ACL of / \
    is closed to others";

pub(super) fn restore() -> Response {
    reply(501, "restore", Err(NO_RESTORE.into()))
}

pub(super) fn snapshot(monitor: &Monitor, request: &Request) -> Response {
    admit_and_take(monitor, request)
        .unwrap_or_else(|(status, reason)| reply(status, "snapshot", Err(reason.into())))
}

fn admit_and_take(monitor: &Monitor, request: &Request) -> Result<Response, Refusal> {
    // Status 200, as other commands give, would have scripts keep the error as their backup.
    const UNAVAILABLE: Refusal = (503, NOT_SERVING);
    let settings = &monitor.config.monitoring;
    let asker = access::claimed(&monitor.config, request)?;
    let asker = asker.ok_or((401, "Auth info is missing for the command"))?;
    let sample = Sample::take(monitor).filter(Sample::is_serving);
    let sample = sample.ok_or(UNAVAILABLE)?;
    let trusts_root_acl = settings.admin_snapshot == Some(true);
    let is_allowed = monitor.server.query(move |node| {
        access::is_super(&asker) || (trusts_root_acl && owns_root(node.machine().tree(), &asker))
    });
    if !is_allowed.ok_or(UNAVAILABLE)? {
        return Err((403, NOT_AUTHORIZED));
    }
    if settings.admin_snapshot == Some(false) {
        return Err((503, "admin.snapshot.enabled is false"));
    }
    let mut last = (monitor.last_snapshot.try_lock())
        .filter(|last| last.is_none_or(|at| at.elapsed() >= settings.admin_snapshot_interval))
        .ok_or((429, "The last snapshot is too recent, or not finished"))?;
    *last = Some(Instant::now());
    info!("{} asks for a snapshot", request.peer);
    let streaming = request.parameter("streaming");
    let outcome = match streaming.is_none_or(|text| text.eq_ignore_ascii_case("true")) {
        true => send_backup(monitor, &sample),
        false => store_snapshot(monitor, sample.report.status.applied),
    };
    Ok(outcome.unwrap_or_else(|cause| {
        warn!("cannot take a snapshot: {cause:#}");
        reply(500, "snapshot", Err(format!("{cause:#}")))
    }))
}

/// Whether `asker` has every permission on the root, and a stranger could not give itself them.
fn owns_root(tree: &Tree, asker: &Identities) -> bool {
    let acl = tree.node(b"/").expect("the root exists").acl();
    let stranger = Identities::new(Ipv4Addr::UNSPECIFIED.into());
    let each = [
        perms::READ,
        perms::WRITE,
        perms::CREATE,
        perms::DELETE,
        perms::ADMIN,
    ];
    each.iter().all(|one| tree.permits(acl, *one, asker))
        && !tree.permits(acl, perms::ADMIN, &stranger)
}

fn described(response: Response, zxid: Zxid, size: u64) -> Response {
    response
        .with_header("last_zxid", zxid)
        .with_header("snapshot_size", size)
}

/// Answers with a backup of the applied state.
fn send_backup(monitor: &Monitor, sample: &Sample) -> anyhow::Result<Response> {
    let workplace = monitor.config.storage.data_dir.join(WORKPLACE);
    // A crash may have left an unfinished file.
    fs::create_dir_all(&workplace)?;
    fs::remove_dir_all(&workplace)?;
    // A full disk would stop the server.
    let disk = rustix::fs::statvfs(&monitor.config.storage.data_dir)?;
    ensure!(
        disk.f_bavail * disk.f_frsize > 3 * sample.tree.memory_bytes,
        "dataDir has too little free space; `zabra backup` can write elsewhere"
    );
    let frozen =
        (monitor.server).query(|node| (node.status().applied, node.machine_mut().snapshot()));
    let (zxid, snapshot) = frozen.context(NOT_SERVING)?;
    let path = workplace.join("backup");
    fs::create_dir(&workplace)?;
    let file = backup::write(snapshot, zxid, &path).and_then(|()| Ok(File::open(&path)?));
    fs::remove_dir_all(&workplace)?;
    let file = file?;
    let size = file.metadata()?.len();
    let response = Response::streaming(200, "application/octet-stream", size, file);
    Ok(described(response, zxid, size))
}

/// Answers once the server has a snapshot of its own that includes `applied`.
fn store_snapshot(monitor: &Monitor, applied: Zxid) -> anyhow::Result<Response> {
    ensure!(applied > Zxid::ZERO, "nothing has been written yet");
    monitor.server.engine.control(Control::Snapshot);
    let deadline = Instant::now() + STORE_LIMIT;
    loop {
        let last = (monitor.server).query(|node| node.report().counters.last_snapshot);
        if let Some((zxid, _)) = last.context(NOT_SERVING)?.filter(|it| it.0 >= applied) {
            let stored = data::inspector(&monitor.config).read_snapshot(zxid)?;
            let size = fs::metadata(stored.path())?.len();
            return Ok(described(reply(200, "snapshot", Ok(json!({}))), zxid, size));
        }
        ensure!(Instant::now() < deadline, "it was not stored in time");
        thread::sleep(STORE_POLL);
    }
}
