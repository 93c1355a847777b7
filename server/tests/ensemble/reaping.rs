//! Containers and TTL nodes go by themselves, whichever server leads.

use anyhow::Result;
use zabra_client::Client;
use zabra_harness::{Ensemble, PATIENCE};
use zabra_jute::{Create, CreateMode, EventType, OpCode, Request};

use crate::support::*;

in_both_layouts!(only_spent_containers_and_ttl_nodes_are_deleted);

fn create_special(client: &mut Client, path: &str, ttl_ms: Option<i64>) -> Result<()> {
    let (opcode, mode) = match ttl_ms {
        Some(_) => (OpCode::CreateTtl, CreateMode::Ttl),
        None => (OpCode::CreateContainer, CreateMode::Container),
    };
    let ttl_ms = ttl_ms.unwrap_or(Create::NO_TTL);
    let create = Create {
        opcode,
        ttl_ms,
        ..Create::new(path.as_bytes(), b"", mode)
    };
    client.call(&Request::Create(create))?.reply()?;
    Ok(())
}

fn wait_for_deletion(client: &mut Client, path: &str) -> Result<()> {
    while client.exists(path, true)?.is_some() {
        assert_eq!(
            client.next_event(PATIENCE)?.map(|event| event.kind),
            Some(EventType::Deleted)
        );
    }
    Ok(())
}

fn only_spent_containers_and_ttl_nodes_are_deleted(variant: Variant) -> Result<()> {
    let plan = variant
        .plan(3)
        .with_settings(&["extendedTypesEnabled=true"]);
    let mut ensemble =
        Ensemble::launch(&plan.with_properties(&["znode.container.checkIntervalMs=50"]))?;
    let [leader, follower, _] = leader_and_followers(&mut ensemble)?;
    let mut client = connect(&ensemble[follower])?;
    create_special(&mut client, "/never-used", None)?;
    create_special(&mut client, "/used", None)?;
    create(&mut client, "/used/child")?;
    create_special(&mut client, "/long-lived", Some(3_600_000))?;
    create_special(&mut client, "/short-lived", Some(100))?;
    wait_for_deletion(&mut client, "/short-lived")?;
    assert_eq!(
        client.get_children("/", false)?,
        ["long-lived", "never-used", "used", "zookeeper"]
    );

    ensemble[leader].kill();
    client.delete("/used/child", -1)?;
    wait_for_deletion(&mut client, "/used")?;
    assert_eq!(
        client.get_children("/", false)?,
        ["long-lived", "never-used", "zookeeper"]
    );
    Ok(())
}
