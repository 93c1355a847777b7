//! Growing and shrinking an ensemble, and the addresses that containers give its members.

use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use tempfile::TempDir;
use zabra_harness::{Ensemble, Member, Role};
use zabra_jute::Request;

use crate::migration::wait_for_line;
use crate::support::{assert_has, edit_config, output, plan};
use crate::znodes::{Writer, create, listing, writes_on};

/// Set where a test runs in its own namespaces.
const ISOLATED: &str = "ZABRA_TEST_ISOLATED";

fn server_line(member: &Member) -> String {
    let (quorum, election) = (member.quorum_address(), member.election_address());
    let (id, client) = (member.id(), member.client_address());
    format!("server.{id}={quorum}:{};{client}", election.port())
}

fn set_servers(member: &Member, lines: &[String]) -> Result<()> {
    edit_config(member, |text| {
        let others = text.lines().filter(|line| !line.starts_with("server."));
        let all: Vec<_> = others.chain(lines.iter().map(String::as_str)).collect();
        all.join("\n") + "\n"
    })
}

/// Restarts the members one by one with these server lines, the leader last, and writes after each.
fn roll(ensemble: &mut Ensemble, mut ids: [usize; 3], lines: &[String]) -> Result<()> {
    let leader = ensemble.wait_for_leader()?;
    ids.sort_by_key(|&id| id == leader);
    for id in ids {
        ensemble[id].kill();
        set_servers(&ensemble[id], lines)?;
        ensemble[id].start()?;
        ensemble.wait_for_leader()?;
        let path = format!("/after-{id}-of-{}", lines.len());
        create(&mut ensemble[id].connect()?, &path)?;
    }
    Ok(())
}

#[test]
fn rolling_edits_add_a_server_and_remove_another() -> Result<()> {
    let mut ensemble = Ensemble::new(&plan(4))?;
    let lines: Vec<_> = ensemble.members().iter().map(server_line).collect();
    for id in 1..=3 {
        set_servers(&ensemble[id], &lines[..3])?;
        ensemble[id].start()?;
    }
    ensemble.wait_for_leader()?;
    create(&mut ensemble[1].connect()?, "/before")?;
    ensemble[4].start()?;
    roll(&mut ensemble, [1, 2, 3], &lines)?;
    ensemble[1].kill();
    roll(&mut ensemble, [2, 3, 4], &lines[1..])?;

    // Two of the new three are a quorum, which two of four are not.
    ensemble[2].kill();
    ensemble.wait_for_leader()?;
    create(&mut ensemble[4].connect()?, "/after")?;
    assert_eq!(ensemble[4].connect()?.get_children("/", false)?.len(), 9);
    Ok(())
}

/// Three running voters that allow reconfig, and a fourth server that they do not know of.
pub(crate) fn three_of_four() -> Result<Ensemble> {
    let mut ensemble = Ensemble::new(&plan(4).with_settings(&["reconfigEnabled=true"]))?;
    let lines: Vec<_> = ensemble.members().iter().map(server_line).collect();
    for id in 1..=3 {
        set_servers(&ensemble[id], &lines[..3])?;
        ensemble[id].start()?;
    }
    ensemble.wait_for_leader()?;
    Ok(ensemble)
}

/// Starts the fourth server, and makes it a voter by asking the server `through`.
pub(crate) fn add_fourth(ensemble: &mut Ensemble, through: usize) -> Result<()> {
    ensemble[4].start()?;
    listing(&ensemble[4])?;
    let mut client = ensemble[through].connect()?;
    client.add_auth("digest", b"super:test")?;
    let line = server_line(&ensemble[4]);
    let change = Request::Reconfig {
        joining: Some(line.as_bytes()),
        leaving: None,
        new_members: None,
        from_config: -1,
    };
    client.call(&change)?.reply()?;
    Ok(())
}

#[test]
fn a_blank_server_is_added_by_reconfig() -> Result<()> {
    let mut ensemble = three_of_four()?;
    let leader = ensemble.wait_for_leader()?;
    let writer = Writer::start(&ensemble[leader])?;
    add_fourth(&mut ensemble, leader)?;
    ensemble[4].wait_for_role(Role::Follower)?;
    let (acknowledged, undisturbed) = writer.finish();
    assert!(undisturbed);

    // Three of four need the new voter.
    ensemble[leader].kill();
    ensemble.wait_for_leader()?;
    assert!(writes_on(&ensemble[4])? >= acknowledged);
    Ok(())
}

/// Runs the calling test again with a network and an /etc/hosts of its own, and there runs `body`.
/// As between real hosts, dialling 0.0.0.0 reaches no peer.
pub(crate) fn isolated(body: impl FnOnce() -> Result<()>) -> Result<()> {
    if env::var_os(ISOLATED).is_some() {
        return body();
    }
    let set_up = "ip link set lo up
        nft 'add table ip peers; add chain ip peers out { type filter hook output priority 0; }'
        nft add rule ip peers out ip daddr 127.0.0.1 tcp dport 2880-3889 reject with tcp reset
        touch hosts; echo 'hosts: files' > nsswitch.conf
        mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf
        exec \"$@\"";
    let (scratch, test) = (TempDir::new()?, thread::current());
    let report = output(
        Command::new("unshare")
            .args(["--net", "--mount", "sh", "-ec", set_up, "sh"])
            .arg(env::current_exe()?)
            .args(["--ignored", "--nocapture", "--exact"])
            .arg(test.name().context("a test's thread has its name")?)
            .env(ISOLATED, "yes")
            .current_dir(scratch.path()),
    )?;
    assert_has(&report, " 1 passed");
    Ok(())
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn each_server_may_list_itself_as_the_wildcard() -> Result<()> {
    isolated(|| {
        for reconfig in ["reconfigEnabled=false", "reconfigEnabled=true"] {
            let mut ensemble = Ensemble::new(&plan(3).with_settings(&[reconfig]))?;
            for own in ensemble.members() {
                let line = |member: &Member| match member.id() {
                    id if id == own.id() => format!("server.{id}=0.0.0.0:288{id}:388{id}"),
                    id => format!(
                        "server.{id}={}:288{id}:388{id}",
                        member.quorum_address().ip()
                    ),
                };
                let lines: Vec<_> = ensemble.members().iter().map(line).collect();
                set_servers(own, &lines)?;
            }
            ensemble.start_all()?;
            let first = ensemble.wait_for_leader()?;
            create(&mut ensemble[first].connect()?, "/first")?;
            // A follower must dial the first leader again, from its log and its rewritten files.
            for id in ensemble.ids().filter(|&id| id != first) {
                listing(&ensemble[id])?;
                if reconfig.ends_with("true") {
                    wait_for_line(&ensemble[id], "is in force")?;
                }
                ensemble[id].kill();
                ensemble[id].start()?;
                assert_eq!(ensemble.wait_for_leader()?, first);
            }
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_name_may_resolve_late_and_change_its_address() -> Result<()> {
    isolated(|| {
        let mut ensemble = Ensemble::new(&plan(2))?;
        let lines = [server_line(&ensemble[1]), "server.2=pod:2888:3888".into()];
        (ensemble.members().iter()).try_for_each(|member| set_servers(member, &lines))?;
        ensemble.start_all()?;
        wait_for_line(&ensemble[1], "listens for clients")?;
        wait_for_line(&ensemble[2], "to resolve")?;
        for address in ["127.0.0.2", "127.0.0.3"] {
            // In the test's directory, this is the file that stands for /etc/hosts.
            fs::write("hosts", format!("{address} pod\n"))?;
            ensemble.start_all()?;
            // The histories are equal, so server 1 follows, and has to dial the name.
            assert_eq!(ensemble.wait_for_leader()?, 2);
            ensemble[2].kill();
        }
        Ok(())
    })
}

#[test]
fn weights_decide_the_quorum_and_reconfig_changes_them() -> Result<()> {
    let settings = ["reconfigEnabled=true", "group.1=1:2:3", "weight.1=3"];
    let mut ensemble = Ensemble::new(&plan(3).with_settings(&settings))?;
    let lines: Vec<_> = ensemble.members().iter().map(server_line).collect();
    ensemble[1].start()?;
    ensemble[1].wait_for_role(Role::Leader)?;
    create(&mut ensemble[1].connect()?, "/alone")?;
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;

    let mut client = ensemble[1].connect()?;
    client.add_auth("digest", b"super:test")?;
    let members = format!("{},group.1=1:2:3,weight.3=3", lines.join(","));
    let change = Request::Reconfig {
        joining: None,
        leaving: None,
        new_members: Some(members.as_bytes()),
        from_config: -1,
    };
    client.call(&change)?.reply()?;
    listing(&ensemble[3])?;
    ensemble[1].kill();
    ensemble[2].kill();
    ensemble[3].wait_for_role(Role::Leader)?;
    create(&mut ensemble[3].connect()?, "/alone/too")
}
