//! Servers that start on a log that is torn, damaged, subtly wrong, or another ensemble's.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use zabra_harness::{Ensemble, Member, Role, wait_for};
use zabra_jute::CreateMode;

use crate::support::*;

const MARKED: [u8; 8192] = [b'm'; 8192];
/// The polynomial of CRC-32C. Flipping these bits anywhere leaves a checksum as it was.
const UNDETECTABLE: [u8; 5] = [0xf1, 0x76, 0xec, 0x05, 0x01];

in_both_layouts!(
    a_torn_tail_is_cut,
    a_damaged_single_server_stops_and_names_the_place,
    a_damaged_member_does_not_vote_until_it_is_refilled,
    a_follower_whose_state_differs_stops,
    a_leader_whose_state_differs_stops,
    a_server_of_another_ensemble_is_refused,
);

/// The middle of [`MARKED`] in a member's log.
struct Spot {
    segment: PathBuf,
    offset: usize,
}

impl Spot {
    fn find(member: &Member) -> Result<Spot> {
        for segment in files_named(&member.data_directory(), "log-")? {
            let bytes = fs::read(&segment)?;
            if let Some(start) = bytes.windows(MARKED.len()).position(|it| it == MARKED) {
                let offset = start + MARKED.len() / 2;
                return Ok(Spot { segment, offset });
            }
        }
        bail!("server {} has not logged the marked write", member.id())
    }

    /// Changes the bytes from here to the end of the segment.
    fn edit(&self, change: impl FnOnce(&mut [u8])) -> Result<()> {
        let mut rest = fs::read(&self.segment)?.split_off(self.offset);
        change(&mut rest);
        let file = File::options().write(true).open(&self.segment)?;
        Ok(file.write_all_at(&rest, self.offset as u64)?)
    }

    fn flip(&self, bits: &[u8]) -> Result<()> {
        self.edit(|rest| {
            rest.iter_mut()
                .zip(bits)
                .for_each(|(byte, bits)| *byte ^= bits)
        })
    }
}

/// Creates `/before`, `/marked` and `/after`, each in a flush of its own.
fn write_three(member: &Member) -> Result<()> {
    let mut client = connect(member)?;
    create(&mut client, "/before")?;
    client.create("/marked", &MARKED, CreateMode::Persistent)?;
    Ok(create(&mut client, "/after")?)
}

fn assert_holds_three(member: &Member) -> Result<()> {
    assert_eq!(
        children_on(member, "/")?,
        ["after", "before", "marked", "zookeeper"]
    );
    assert!(connect(member)?.get_data("/marked", false)?.0 == MARKED);
    Ok(())
}

/// A single server that was killed after [`write_three`].
fn killed_single_server(variant: Variant) -> Result<(Ensemble, Spot)> {
    let mut ensemble = Ensemble::launch(&variant.plan(1))?;
    write_three(&ensemble[1])?;
    ensemble[1].kill();
    let spot = Spot::find(&ensemble[1])?;
    Ok((ensemble, spot))
}

fn wait_for_line(member: &Member, text: &str) -> Result<()> {
    wait_for(&format!("server {} to say {text:?}", member.id()), || {
        ensure!(member.log().contains(text), "it has not");
        Ok(())
    })
}

fn a_torn_tail_is_cut(variant: Variant) -> Result<()> {
    let (mut ensemble, spot) = killed_single_server(variant)?;
    // This is the disk after a power cut in the middle of the marked write.
    spot.edit(|rest| rest.fill(0))?;
    ensemble[1].start()?;
    create(&mut connect(&ensemble[1])?, "/later")?;
    assert!(ensemble[1].log().contains("cutting a torn write"));

    ensemble[1].kill();
    ensemble[1].start()?;
    assert_eq!(
        children_on(&ensemble[1], "/")?,
        ["before", "later", "zookeeper"]
    );
    assert!(!ensemble[1].log().contains("torn"));
    Ok(())
}

fn a_damaged_single_server_stops_and_names_the_place(variant: Variant) -> Result<()> {
    let (mut ensemble, spot) = killed_single_server(variant)?;
    spot.flip(&[1])?;
    ensemble[1].start()?;
    assert_eq!(ensemble[1].wait_for_exit()?.code(), Some(3));
    let (log, place) = (
        ensemble[1].log(),
        format!("{} at offset ", spot.segment.display()),
    );
    let (_, rest) = log.split_once(&place).context("the file is not named")?;
    let offset: usize = rest.split(':').next().unwrap_or_default().parse()?;
    assert!((offset..offset + MARKED.len()).contains(&spot.offset));

    // The refusal destroyed nothing.
    spot.flip(&[1])?;
    ensemble[1].start()?;
    assert_holds_three(&ensemble[1])
}

fn a_damaged_member_does_not_vote_until_it_is_refilled(variant: Variant) -> Result<()> {
    let (mut ensemble, [holder, damaged, behind]) = variant.launch_three(&[])?;
    ensemble[behind].kill();
    write_three(&ensemble[holder])?;
    ensemble[holder].kill();
    ensemble[damaged].kill();
    Spot::find(&ensemble[damaged])?.flip(&[1])?;

    // These two are a majority, and neither has the acknowledged writes.
    ensemble[behind].start()?;
    for _ in 0..2 {
        ensemble[damaged].kill();
        ensemble[damaged].start()?;
        wait_for_line(&ensemble[damaged], "a flushed write is damaged")?;
        wait_for_line(&ensemble[damaged], &format!("waiting for: [{holder}]"))?;
        assert!(ensemble[damaged].status().is_err() && ensemble[behind].status().is_err());
    }

    ensemble[holder].start()?;
    assert_eq!(ensemble.wait_for_leader()?, holder);
    assert_eq!(catch_up_modes(&ensemble[damaged]), ["SNAP"]);
    ensemble[holder].kill();
    ensemble[damaged].kill();
    ensemble[damaged].start()?;
    ensemble.wait_for_leader()?;
    assert_holds_three(&ensemble[damaged])?;
    assert_holds_three(&ensemble[behind])
}

fn a_follower_whose_state_differs_stops(variant: Variant) -> Result<()> {
    assert_stops_once_outvoted(variant, 1)
}

fn a_leader_whose_state_differs_stops(variant: Variant) -> Result<()> {
    assert_stops_once_outvoted(variant, 3)
}

fn assert_stops_once_outvoted(variant: Variant, wrong: usize) -> Result<()> {
    let (mut ensemble, [leader, ..]) = variant.launch_three(&[])?;
    write_three(&ensemble[leader])?;
    // With equal logs, server 3 leads after the restart.
    for member in ensemble.members() {
        wait_until_logged(member, b"after")?;
    }
    ensemble.ids().for_each(|id| ensemble[id].kill());
    Spot::find(&ensemble[wrong])?.flip(&UNDETECTABLE)?;

    // Two servers cannot tell which of them is wrong.
    ensemble[1].start()?;
    ensemble[3].start()?;
    wait_for_line(&ensemble[3], "differs from this server's")?;
    ensemble[3].wait_for_role(Role::Leader)?;
    ensemble[1].wait_for_role(Role::Follower)?;

    ensemble[2].start()?;
    assert!(ensemble[wrong].wait_for_exit()?.code() > Some(0));
    assert!(ensemble[wrong].log().contains("differs from a quorum's"));
    ensemble.wait_for_leader()?;
    ensemble[wrong].wipe()?;
    ensemble[wrong].start()?;
    ensemble.members().iter().try_for_each(assert_holds_three)
}

fn a_server_of_another_ensemble_is_refused(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, stranger, follower]) = variant.launch_three(&[])?;
    create(&mut connect(&ensemble[leader])?, "/ours")?;
    children_on(&ensemble[follower], "/")?;
    ensemble[stranger].wipe()?;

    // The other ensemble has the later epoch and the longer history.
    let (mut other, _) = killed_single_server(variant)?;
    other[1].start()?;
    assert_holds_three(&other[1])?;
    other[1].kill();
    let [home, away] = [&other[1], &ensemble[stranger]].map(|it| it.data_directory().join("zabra"));
    fs::rename(&home, &away)?;

    ensemble[stranger].start()?;
    wait_for_line(&ensemble[stranger], "belongs to another ensemble")?;
    assert!(ensemble[stranger].status().is_err());
    assert_eq!(
        children_on(&ensemble[follower], "/")?,
        ["ours", "zookeeper"]
    );

    // Nor does it make a majority with one of ours.
    ensemble[leader].kill();
    ensemble[follower].kill();
    ensemble[follower].start()?;
    wait_for_line(&ensemble[follower], "belongs to another ensemble")?;
    assert!(ensemble[stranger].status().is_err() && ensemble[follower].status().is_err());

    ensemble[stranger].kill();
    fs::rename(&away, &home)?;
    other[1].start()?;
    assert_holds_three(&other[1])
}
