//! A server that has lost its quorum.

use std::time::Duration;

use anyhow::Result;
use zabra_client::Options;
use zabra_harness::{Ensemble, PATIENCE, Role};
use zabra_jute::ErrorCode;

use crate::support::*;

in_both_layouts!(
    a_lone_server_serves_reads_to_clients_that_ask,
    by_default_a_lone_server_serves_nobody
);

/// Writes `/before` and then kills every server but the first.
fn lose_quorum(variant: Variant, properties: &[&str]) -> Result<Ensemble> {
    let plan = variant
        .plan(3)
        .with_settings(&["localSessionsEnabled=true"])
        .with_properties(properties);
    let mut ensemble = Ensemble::launch(&plan)?;
    let mut client = connect(&ensemble[1])?;
    create(&mut client, "/before")?;
    ensemble[2].kill();
    ensemble[3].kill();
    assert_lost(client.next_event(PATIENCE));
    Ok(ensemble)
}

fn one_attempt(read_only: bool) -> Options {
    Options {
        read_only,
        connect_timeout: Duration::ZERO,
        ..patient()
    }
}

fn a_lone_server_serves_reads_to_clients_that_ask(variant: Variant) -> Result<()> {
    let mut ensemble = lose_quorum(variant, &["readonlymode.enabled=true"])?;
    ensemble[1].wait_for_role(Role::ReadOnly)?;
    assert_eq!(ensemble[1].ask("isro")?, "ro");
    assert!(connect_with(&ensemble[1], &one_attempt(false)).is_err());

    let mut reader = connect_with(&ensemble[1], &one_attempt(true))?;
    assert!(reader.session().read_only);
    assert_eq!(reader.get_children("/", false)?, ["before", "zookeeper"]);
    assert_refused(create(&mut reader, "/refused"), ErrorCode::NotReadOnly);
    assert_refused(reader.sync(), ErrorCode::NotReadOnly);

    ensemble[2].start()?;
    assert_lost(reader.next_event(PATIENCE));
    ensemble.wait_for_leader()?;
    assert_eq!(ensemble[1].ask("isro")?, "rw");
    Ok(create(&mut connect(&ensemble[1])?, "/after")?)
}

fn by_default_a_lone_server_serves_nobody(variant: Variant) -> Result<()> {
    let ensemble = lose_quorum(variant, &[])?;
    assert!(connect_with(&ensemble[1], &one_attempt(true)).is_err());
    assert!(
        ensemble[1]
            .ask("srvr")?
            .contains("not currently serving requests")
    );
    assert_eq!(ensemble[1].ask("ruok")?, "imok");
    Ok(())
}
