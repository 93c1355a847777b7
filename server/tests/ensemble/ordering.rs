//! The order of replies, reads and events, and what `sync` promises.

use anyhow::{Result, bail};
use zabra_client::{Client, Message};
use zabra_harness::PATIENCE;
use zabra_jute::{AddWatchMode, Create, CreateMode, ErrorCode, EventType, Reply, Request, Step};

use crate::load::Load;
use crate::support::*;

in_both_layouts!(
    a_pipelined_read_sees_earlier_writes_and_no_later_ones,
    an_event_precedes_any_reply_that_shows_its_change,
    a_read_after_sync_sees_every_acknowledged_write,
    a_deposed_leader_does_not_answer_sync,
    a_multi_is_atomic_on_every_server,
);

fn version_in(reply: Reply) -> Result<i32> {
    match reply {
        Reply::Stat(stat) | Reply::Data(_, stat) => Ok(stat.version),
        other => bail!("{other:?} has no stat"),
    }
}

fn a_pipelined_read_sees_earlier_writes_and_no_later_ones(variant: Variant) -> Result<()> {
    let (ensemble, _) = variant.launch_three(&[])?;
    for member in ensemble.members() {
        let mut client = connect(member)?;
        let path = client.create("/node-", b"", CreateMode::PersistentSequential)?;
        let mut random = fastrand::Rng::with_seed(member.id() as u64);
        let mut version = 0;
        let mut expected = Vec::new();
        for _ in 0..5000 {
            let writes = random.bool();
            client.send(&if writes {
                set_request(&path, b"value")
            } else {
                get_request(&path)
            });
            version += i32::from(writes);
            expected.push(version);
        }
        let mut last_zxid = 0;
        // The client itself fails on a reply that is out of order.
        for version in expected {
            let response = client.receive()?;
            assert_eq!(version_in(response.reply()?)?, version);
            assert!(response.header.zxid >= last_zxid);
            last_zxid = response.header.zxid;
        }
    }
    Ok(())
}

fn an_event_precedes_any_reply_that_shows_its_change(variant: Variant) -> Result<()> {
    let (ensemble, [leader, first, second]) = variant.launch_three(&[])?;
    let load = Load::start(&ensemble, &[first])?;
    for id in [leader, second] {
        let mut client = connect(&ensemble[id])?;
        let path = format!("/{}", client.get_children("/", false)?[0]);
        check_one_shot_watches(&mut client, &path)?;
        check_persistent_watch(&mut client, &path)?;
    }
    assert_eq!(load.finish(&ensemble)?, 0);
    Ok(())
}

/// The reply that sets a watch comes before its event, and the event before any newer version.
fn check_one_shot_watches(client: &mut Client, path: &str) -> Result<()> {
    for _ in 0..50 {
        let watched = client.get_data(path, true)?.1.version;
        assert_eq!(client.take_events(), []);
        while client.get_data(path, false)?.1.version == watched {
            assert_eq!(client.take_events(), []);
        }
        assert_eq!(client.take_events().len(), 1);
    }
    Ok(())
}

/// Each version that a read shows has been announced by exactly one event.
fn check_persistent_watch(client: &mut Client, path: &str) -> Result<()> {
    client.add_watch(path, AddWatchMode::Persistent)?;
    let mut announced = client.get_data(path, false)?.1.version;
    let last = announced + 500;
    while announced < last || client.pending() > 0 {
        while announced < last && client.pending() < 10 {
            client.send(&get_request(path));
        }
        match client.receive_message(PATIENCE)? {
            Message::Response(response) => assert_eq!(version_in(response.reply()?)?, announced),
            Message::Event(event) => {
                assert_eq!(event.kind, EventType::DataChanged);
                announced += 1;
            }
        }
    }
    Ok(())
}

fn a_read_after_sync_sees_every_acknowledged_write(variant: Variant) -> Result<()> {
    let (mut ensemble, [leader, lagging, _]) = variant.launch_three(&[])?;
    let mut writer = connect(&ensemble[leader])?;
    let mut reader = connect(&ensemble[lagging])?;
    for _ in 0..30 {
        ensemble[lagging].pause()?;
        let written = writer.set_data("/", b"value", -1)?.version;
        reader.send(&Request::Sync { path: Some(b"/") });
        reader.send(&get_request("/"));
        reader.flush()?;
        ensemble[lagging].resume()?;
        assert_eq!(reader.receive()?.reply()?, Reply::Path(Some(b"/")));
        assert_eq!(version_in(reader.receive()?.reply()?)?, written);
    }
    Ok(())
}

fn a_deposed_leader_does_not_answer_sync(variant: Variant) -> Result<()> {
    let (ensemble, [leader, ..]) = variant.launch_three_relayed()?;
    let mut client = connect(&ensemble[leader])?;
    ensemble.links().isolate(leader);
    assert_lost(client.sync());
    Ok(())
}

fn a_multi_is_atomic_on_every_server(variant: Variant) -> Result<()> {
    let (ensemble, [_, follower, _]) = variant.launch_three(&[])?;
    let mut client = connect(&ensemble[follower])?;
    let steps = |version| {
        [
            Step::Create(Create::new(b"/parent", b"", CreateMode::Persistent)),
            Step::Create(Create::new(
                b"/parent/item-",
                b"",
                CreateMode::PersistentSequential,
            )),
            Step::SetData {
                path: Some(b"/parent"),
                data: Some(b"value"),
                version: 0,
            },
            Step::Check {
                path: Some(b"/parent"),
                version,
            },
        ]
    };
    assert_refused(client.multi(&steps(0)), ErrorCode::BadVersion);
    assert_eq!(client.exists("/parent", false)?, None);
    client.multi(&steps(1))?;
    for member in ensemble.members() {
        assert_eq!(children_on(member, "/parent")?, ["item-0000000000"]);
    }
    Ok(())
}
