//! Backups, and the way back from losing a majority.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use zabra_client::{Client, Error, Options};
use zabra_harness::{Ensemble, Member, wait_for};
use zabra_jute::CreateMode;
use zabra_tree::{Builder, Session, StoredStat, Tree};
use zabra_types::Archive;
use zabra_wal::{Inspector, RealDisk, Store};
use zabra_zab::Zxid;

use crate::support::{assert_has, edit_config, failure, on_files, output, plan};
use crate::znodes::{Writer, create, listing, wait_until_gone, writes_on};

pub(crate) fn restore(member: &mut Member, file: &Path) -> Result<()> {
    member.wipe()?;
    output(on_files(member, &["restore", "--from"]).arg(file)).map(drop)
}

/// Gives the member a state, as of zxid 1, that clients could not easily bring about.
pub(crate) fn restore_handmade(
    member: &mut Member,
    sessions: &[Session],
    nodes: &[(&str, StoredStat)],
) -> Result<()> {
    let fresh = Tree::new(zabra_tree::Options::default());
    let mut builder = Builder::new(*fresh.options(), 0);
    sessions.iter().for_each(|it| builder.add_session(*it));
    fresh.walk(|path, node| {
        builder.add_node(path, node.data(), node.stored_stat(), node.acl().encoded())
    })?;
    let open = fresh.node(b"/").context("the root")?.acl().encoded();
    for (path, stat) in nodes {
        builder.add_node(path.as_bytes(), None, *stat, open)?;
    }
    let scratch = tempfile::tempdir()?;
    let options = zabra_wal::Options::new(scratch.path(), scratch.path());
    Store::open(Arc::new(RealDisk), options.clone())?
        .write_snapshot(Zxid(1), &mut builder.finish()?.snapshot())?;
    let backup = Inspector::new(Arc::new(RealDisk), &options).read_snapshot(Zxid(1))?;
    restore(member, backup.path())
}

#[test]
fn a_backup_taken_under_load_starts_a_new_ensemble() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3).with_settings(&["maxSessionTimeout=5000"]))?;
    let leader = ensemble.wait_for_leader()?;
    let scratch = TempDir::new()?;
    let file = scratch.path().join("backup");
    let writer = Writer::start(&ensemble[leader])?;
    let mut holder = ensemble[leader].connect()?;
    holder.create("/lock", b"", CreateMode::Ephemeral)?;
    let before = writer.advance()?;
    output(on_files(&ensemble[leader], &["backup", "--to"]).arg(&file))?;
    writer.advance()?;
    assert!(writer.finish().1, "the writer was disturbed");
    assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
    assert_eq!(scratch.path().read_dir()?.count(), 1);
    create(&mut ensemble[leader].connect()?, "/later")?;
    let seen = ensemble[leader].status()?.zxid;

    ensemble.ids().for_each(|id| ensemble[id].kill());
    (ensemble.ids()).try_for_each(|id| restore(&mut ensemble[id], &file))?;
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;
    assert!(ensemble[1].status()?.zxid > seen);
    let resumed = Client::resume(
        &ensemble.connect_string(),
        holder.session(),
        &Options::default(),
    );
    assert!(matches!(resumed, Err(Error::SessionExpired)), "{resumed:?}");
    assert!(writes_on(&ensemble[2])? >= before);
    wait_until_gone(&ensemble[3], "/lock")?;
    let restored = listing(&ensemble[1])?;
    assert!(!restored.contains_key("/later"));
    assert_eq!(listing(&ensemble[3])?, restored);
    Ok(())
}

#[test]
fn a_survivor_starts_a_new_ensemble_that_old_members_cannot_join() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3))?;
    let survivor = ensemble.wait_for_leader()?;
    let (replaced, old) = (survivor % 3 + 1, (survivor + 1) % 3 + 1);
    // With one voter down, every acknowledged write is on the survivor's disk.
    ensemble[old].kill();
    let mut client = ensemble[survivor].connect()?;
    create(&mut client, "/first")?;
    ensemble[old].start()?;
    listing(&ensemble[old])?;
    ensemble[old].terminate()?;
    let writer = Writer::start(&ensemble[survivor])?;
    ensemble[survivor].kill();
    ensemble[replaced].kill();
    let (acknowledged, _) = writer.finish();

    let scratch = TempDir::new()?;
    let file = scratch.path().join("backup");
    output(on_files(&ensemble[survivor], &["backup", "--to"]).arg(&file))?;
    for id in [survivor, replaced] {
        restore(&mut ensemble[id], &file)?;
        ensemble[id].start()?;
    }
    ensemble.wait_for_leader()?;
    assert!(writes_on(&ensemble[replaced])? >= acknowledged);

    ensemble[old].start()?;
    wait_for("the old member to be refused", || {
        ensure!(ensemble[old].log().contains("belongs to another ensemble"));
        Ok(())
    })?;
    assert!(ensemble[old].status().is_err());
    ensemble[old].wipe()?;
    ensemble[old].start()?;
    assert_eq!(listing(&ensemble[old])?, listing(&ensemble[survivor])?);
    Ok(())
}

#[test]
fn a_restore_takes_the_membership_of_the_files() -> Result<()> {
    let mut old = Ensemble::launch(&plan(3).with_settings(&["reconfigEnabled=true"]))?;
    let leader = old.wait_for_leader()?;
    create(&mut old[leader].connect()?, "/kept")?;
    let expected = listing(&old[leader])?;
    let scratch = TempDir::new()?;
    let file = scratch.path().join("backup");
    output(on_files(&old[leader], &["backup", "--to"]).arg(&file))?;
    drop(old);

    let mut new = Ensemble::new(&plan(2).with_settings(&["reconfigEnabled=true"]))?;
    new.ids().try_for_each(|id| restore(&mut new[id], &file))?;
    new.start_all()?;
    assert_eq!(listing(&new[1])?, expected);
    let (text, _) = new[2].connect()?.get_data("/zookeeper/config", false)?;
    assert_eq!(String::from_utf8(text)?.matches("server.").count(), 2);
    Ok(())
}

#[test]
fn nothing_is_overwritten_and_damage_is_refused() -> Result<()> {
    let mut ensemble = Ensemble::new(&plan(1))?;
    let member = &mut ensemble[1];
    let scratch = TempDir::new()?;
    let file = scratch.path().join("backup");
    let refusal = |member: &Member, words: &[&str]| failure(on_files(member, words).arg(&file), 1);
    let (back_up, restore) = (["backup", "--to"], ["restore", "--from"]);
    assert_has(&refusal(member, &back_up)?, "no complete state");

    let log_directory = scratch.path().join("log");
    edit_config(member, |text| {
        format!("{text}dataLogDir={}\n", log_directory.display())
    })?;
    member.start()?;
    let mut client = member.connect()?;
    for path in ["/damaged-here", "/later", "/last"] {
        create(&mut client, path)?;
    }
    output(on_files(member, &back_up).arg(&file))?;
    assert_has(&refusal(member, &back_up)?, "exists already");
    assert_has(&refusal(member, &restore)?, "in use");
    member.kill();
    assert_has(&refusal(member, &restore)?, "holds data");
    let too_low = ["restore", "--epoch", "1", "--from"];
    assert_has(&refusal(member, &too_low)?, "above the backup's");

    assert!(spoil(&file)?);
    assert_has(&refusal(member, &restore)?, "checksum");
    fs::remove_file(&file)?;
    for segment in log_directory.join("zabra").read_dir()? {
        spoil(&segment?.path())?;
    }
    assert_has(&refusal(member, &back_up)?, "log-");
    assert!(!file.exists());
    Ok(())
}

/// Changes one byte of a certain znode, if the file holds it.
fn spoil(file: &Path) -> Result<bool> {
    let mut bytes = fs::read(file)?;
    let place = bytes.windows(12).position(|it| it == b"damaged-here");
    if let Some(place) = place {
        bytes[place] ^= 1;
        fs::write(file, bytes)?;
    }
    Ok(place.is_some())
}
