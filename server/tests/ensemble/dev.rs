//! `zabra dev`, and the `zookeeper-client` crate against it.

use std::net::TcpStream;

use anyhow::{Result, ensure};
use zabra_client::Client;
use zabra_harness::{Dev, Signal, wait_for};
use zookeeper_client::{Acls, AddWatchMode, CreateMode, Error, EventType};

use crate::support::{BINARY, create, patient};

fn is_listening(dev: &Dev) -> bool {
    dev.connect_string
        .split(',')
        .any(|server| TcpStream::connect(server).is_ok())
}

#[test]
fn ctrl_c_stops_all_three_servers_and_removes_their_data() -> Result<()> {
    let mut dev = Dev::launch(BINARY.as_ref())?;
    for (index, server) in dev.connect_string.split(',').enumerate() {
        let mut client = Client::connect_with(server, &patient())?;
        create(&mut client, &format!("/node-{index}"))?;
        assert_eq!(client.get_children("/", false)?.len(), index + 2);
    }
    dev.process.signal(Signal::INT)?;
    assert!(dev.process.wait()?.success());
    assert!(!is_listening(&dev));
    assert_eq!(dev.scratch.path().read_dir()?.count(), 0);
    Ok(())
}

#[test]
fn the_servers_do_not_outlive_a_killed_dev() -> Result<()> {
    let mut dev = Dev::launch(BINARY.as_ref())?;
    dev.process.signal(Signal::KILL)?;
    wait_for("the servers to end", || {
        ensure!(!is_listening(&dev), "one still listens");
        Ok(())
    })
}

#[test]
fn our_client_keeps_to_its_chroot() -> Result<()> {
    let dev = Dev::launch(BINARY.as_ref())?;
    let mut inside = Client::connect_with(&format!("{}/app", dev.connect_string), &patient())?;
    create(&mut inside, "/")?;
    assert_eq!(inside.exists("/node", true)?, None);
    assert_eq!(
        inside.create("/node", b"", zabra_jute::CreateMode::Persistent)?,
        "/node"
    );
    assert_eq!(inside.take_events()[0].path, "/node");
    assert_eq!(
        Client::connect_with(&dev.connect_string, &patient())?.get_children("/app", false)?,
        ["node"]
    );
    Ok(())
}

#[test]
fn the_zookeeper_client_crate_works() -> Result<()> {
    let dev = Dev::launch(BINARY.as_ref())?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let session = use_the_crate(&dev.connect_string);
        tokio::time::timeout(zabra_harness::PATIENCE, session).await?
    })
}

async fn use_the_crate(connect_string: &str) -> Result<()> {
    let client = zookeeper_client::Client::connect(connect_string).await?;
    let persistent = CreateMode::Persistent.with_acls(Acls::anyone_all());
    let mut recursive = client
        .watch("/app", AddWatchMode::PersistentRecursive)
        .await?;
    client.create("/app", b"first", &persistent).await?;
    assert_eq!(recursive.changed().await.event_type, EventType::NodeCreated);

    let (data, stat, watcher) = client.get_and_watch_data("/app").await?;
    assert_eq!(data, b"first");
    client
        .set_data("/app", b"second", Some(stat.version))
        .await?;
    assert_eq!(
        watcher.changed().await.event_type,
        EventType::NodeDataChanged
    );
    assert_eq!(
        client.set_data("/app", b"stale", Some(stat.version)).await,
        Err(Error::BadVersion)
    );

    let mut multi = client.new_multi_writer();
    multi.add_check_version("/app", 1)?;
    multi.add_create(
        "/app/member-",
        b"",
        &CreateMode::EphemeralSequential.with_acls(Acls::anyone_all()),
    )?;
    assert_eq!(multi.commit().await?.len(), 2);
    assert_eq!(
        client.list_ephemerals("/app").await?,
        ["/app/member-0000000000"]
    );
    assert_eq!(client.delete("/app", None).await, Err(Error::NotEmpty));
    Ok(())
}
