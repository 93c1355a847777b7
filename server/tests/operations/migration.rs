//! Moving in from ZooKeeper's files, which `zabra export` stands in for here.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use zabra_harness::{Ensemble, Member, wait_for};
use zabra_jute::CreateMode;
use zabra_tree::{Generation, Lifetime, Session, SessionId, StoredStat};
use zabra_zab::Origin;

use crate::backup::restore_handmade;
use crate::membership::{add_fourth, three_of_four};
use crate::support::{assert_has, edit_config, failure, on_files, output, plan};
use crate::znodes::{create, listing, wait_until_gone};

/// Two exports of one history. Both hold `/first` and an ephemeral `/lock`, the later `/second`.
pub(crate) fn exports() -> Result<[TempDir; 2]> {
    let mut source = Ensemble::new(&plan(1).with_settings(&["maxSessionTimeout=6000"]))?;
    let member = &mut source[1];
    let exports = [TempDir::new()?, TempDir::new()?];
    for (path, export) in ["/first", "/second"].into_iter().zip(&exports) {
        member.start()?;
        let mut client = member.connect()?;
        create(&mut client, path)?;
        if client.exists("/lock", false)?.is_none() {
            client.create("/lock", b"", CreateMode::Ephemeral)?;
        }
        member.kill();
        output(on_files(member, &["export", "--to"]).arg(export.path()))?;
    }
    Ok(exports)
}

/// Copies the `version-2` of one directory into another.
pub(crate) fn install(export: &Path, directory: &Path) -> Result<()> {
    let target = directory.join("version-2");
    fs::create_dir_all(&target)?;
    for entry in export.join("version-2").read_dir()? {
        let entry = entry?;
        fs::copy(entry.path(), target.join(entry.file_name()))?;
    }
    Ok(())
}

pub(crate) fn wait_for_line(member: &Member, part: &str) -> Result<()> {
    wait_for(part, || {
        ensure!(member.log().contains(part), "{}", member.log());
        Ok(())
    })
}

fn refusal(member: &mut Member) -> Result<String> {
    member.start()?;
    assert_eq!(member.wait_for_exit()?.code(), Some(3), "{}", member.log());
    Ok(member.log())
}

pub(crate) fn is_retired(directory: &Path) -> bool {
    directory.join("version-2").is_file() && directory.join("version-2.imported").is_dir()
}

#[test]
fn the_most_complete_import_wins_and_its_sessions_expire() -> Result<()> {
    let [earlier, later] = exports()?;
    let mut ensemble = Ensemble::new(&plan(3))?;
    for (id, export) in [(1, &later), (2, &earlier), (3, &earlier)] {
        install(export.path(), &ensemble[id].data_directory())?;
    }
    [1, 2].into_iter().try_for_each(|id| ensemble[id].start())?;
    assert_eq!(ensemble.wait_for_leader()?, 1);
    assert!(listing(&ensemble[2])?.contains_key("/lock"));
    create(&mut ensemble[2].connect()?, "/third")?;
    ensemble[3].start()?;
    wait_until_gone(&ensemble[3], "/lock")?;
    let expected = listing(&ensemble[1])?;
    assert!(expected.contains_key("/second") && expected.contains_key("/third"));
    for id in [2, 3] {
        assert_has(&ensemble[id].log(), "by SNAP");
    }

    ensemble.ids().for_each(|id| ensemble[id].kill());
    ensemble.start_all()?;
    for member in ensemble.members() {
        assert_eq!(listing(member)?, expected);
        assert!(is_retired(&member.data_directory()));
    }
    Ok(())
}

#[test]
fn an_import_is_repeated_until_it_is_adopted() -> Result<()> {
    let [earlier, later] = exports()?;
    let mut ensemble = Ensemble::new(&plan(2).with_settings(&["readonlymode.enabled=true"]))?;
    let directory = ensemble[1].data_directory();
    install(earlier.path(), &directory)?;
    let rehearsal = output(&mut on_files(&ensemble[1], &["import", "--check"]))?;
    assert_has(&rehearsal, "would import 6 znodes");
    assert!(!directory.join("zabra").exists());

    ensemble[1].start()?;
    wait_for_line(&ensemble[1], "listens for clients")?;
    assert_eq!(ensemble[1].ask("isro")?, "null");
    ensemble[1].kill();
    assert!(directory.join("version-2").is_dir());

    install(later.path(), &directory)?;
    ensemble.start_all()?;
    assert!(listing(&ensemble[2])?.contains_key("/second"));
    Ok(())
}

#[test]
fn an_import_whose_files_are_gone_does_not_vote() -> Result<()> {
    let [export, _] = exports()?;
    let mut ensemble = Ensemble::new(&plan(3))?;
    let (directory, member) = (ensemble[1].data_directory(), &mut ensemble[1]);
    install(export.path(), &directory)?;
    member.start()?;
    wait_for_line(member, "listens for clients")?;
    member.kill();
    fs::remove_dir_all(directory.join("version-2"))?;
    assert_has(&refusal(member)?, "no ensemble has adopted");
    Ok(())
}

#[test]
fn an_interrupted_retirement_is_finished_and_new_files_are_refused() -> Result<()> {
    let [earlier, later] = exports()?;
    let logs = TempDir::new()?;
    let log_directory = format!("dataLogDir={}", logs.path().display());
    let mut ensemble = Ensemble::new(&plan(1).with_settings(&[&log_directory]))?;
    let (directory, member) = (ensemble[1].data_directory(), &mut ensemble[1]);
    install(earlier.path(), &directory)?;
    // A link to nowhere cannot be written through, which stops the retirement halfway.
    let obstacle = logs.path().join("version-2");
    std::os::unix::fs::symlink("nowhere/at/all", &obstacle)?;
    member.start()?;
    create(&mut member.connect()?, "/own")?;
    assert_has(&member.log(), "cannot retire");
    member.kill();
    fs::remove_file(&obstacle)?;
    member.start()?;
    assert!(listing(member)?.contains_key("/own"));
    assert!(is_retired(&directory) && obstacle.is_file());
    member.kill();

    fs::remove_file(directory.join("version-2"))?;
    install(later.path(), &directory)?;
    assert_has(&refusal(member)?, "not imported (\"snapshot.");
    Ok(())
}

#[test]
fn damaged_files_are_refused_by_name_and_left_alone() -> Result<()> {
    for (name, reason) in [
        ("snapshot.5", "snapshot.5 is damaged"),
        ("log.100000001", "snapshot.trust.empty"),
    ] {
        let mut ensemble = Ensemble::new(&plan(1))?;
        let file = ensemble[1].data_directory().join("version-2").join(name);
        fs::create_dir(file.with_file_name(""))?;
        fs::write(&file, "theirs")?;
        assert_has(&refusal(&mut ensemble[1])?, reason);
        let rehearsal = failure(&mut on_files(&ensemble[1], &["import", "--check"]), 1)?;
        assert_has(&rehearsal, reason);
        assert_eq!(fs::read(file)?, b"theirs");
    }
    Ok(())
}

#[test]
fn a_path_that_zookeeper_misread_is_not_taken_for_an_empty_one() -> Result<()> {
    let [export, _] = exports()?;
    for misread in ["donnÃ©es", "donn??es"] {
        let (root, mut ensemble) = (TempDir::new()?, Ensemble::new(&plan(1))?);
        let (old, new) = (ensemble[1].data_directory(), root.path().join("données"));
        edit_config(&ensemble[1], |text| {
            text.replace(&*old.to_string_lossy(), &new.to_string_lossy())
        })?;
        install(export.path(), &root.path().join(misread))?;
        assert_has(&refusal(&mut ensemble[1])?, misread);
    }
    Ok(())
}

#[test]
fn an_export_takes_the_best_of_a_stopped_quorum() -> Result<()> {
    let mut ensemble = Ensemble::launch(&plan(3))?;
    ensemble[1].kill();
    create(&mut ensemble[2].connect()?, "/missed")?;
    let expected = listing(&ensemble[2])?;
    let mut target = Ensemble::new(&plan(1))?;
    let mut export = on_files(&ensemble[1], &["export", "--to"]);
    export.arg(target[1].data_directory());
    assert_has(&failure(&mut export, 1)?, "no quorum");
    export.arg("--peer").arg(ensemble[2].data_directory());
    assert_has(&failure(&mut export, 1)?, "in use");
    ensemble.ids().for_each(|id| ensemble[id].kill());
    output(&mut export)?;
    target.start_all()?;
    assert_eq!(listing(&target[1])?, expected);
    Ok(())
}

#[test]
fn an_export_leaves_out_a_session_that_was_closing_in_steps() -> Result<()> {
    let sessions = [(1, 6000), (2, -1)].map(|(id, timeout_ms)| Session {
        id: SessionId(id),
        password: [0; 16],
        timeout_ms,
        generation: Generation::FIRST,
        owner: Origin::default(),
    });
    let [live, ended] = sessions.map(|session| StoredStat {
        lifetime: Lifetime::Ephemeral(session.id),
        ..StoredStat::default()
    });
    let (mut source, target) = (Ensemble::new(&plan(1))?, Ensemble::new(&plan(1))?);
    let nodes = [("/live", live), ("/left", ended), ("/over", ended)];
    restore_handmade(&mut source[1], &sessions, &nodes)?;
    output(on_files(&source[1], &["export", "--to"]).arg(target[1].data_directory()))?;
    let rehearsal = output(&mut on_files(&target[1], &["import", "--check"]))?;
    assert_has(
        &rehearsal,
        "would import 5 znodes and 1 sessions at zxid 0x1000000000002",
    );
    Ok(())
}

#[test]
fn an_export_needs_a_quorum_of_the_latest_membership() -> Result<()> {
    let mut ensemble = three_of_four()?;
    // The files are rewritten from the first write on.
    let stale = fs::read_to_string(ensemble[1].config_path())?;
    assert!(!stale.contains("dynamicConfigFile"));
    add_fourth(&mut ensemble, 2)?;
    ensemble.ids().for_each(|id| ensemble[id].kill());
    fs::write(ensemble[1].config_path(), stale)?;

    let target = TempDir::new()?;
    let mut export = on_files(&ensemble[1], &["export", "--to"]);
    export.arg(target.path());
    export.arg("--peer").arg(ensemble[2].data_directory());
    assert_has(&failure(&mut export, 1)?, "no quorum");
    output(export.arg("--peer").arg(ensemble[3].data_directory()))?;
    Ok(())
}
