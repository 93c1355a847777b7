//! Percentiles, namespaces and the sequence counter.

use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use zabra_harness::{Ensemble, Placement, wait_for};
use zabra_jute::{Acl, CreateMode, perms};
use zabra_tree::StoredStat;

use crate::backup::restore_handmade;
use crate::membership::isolated;
use crate::support::{assert_has, get, http, metric, output, plan, port, zabra};
use crate::znodes::{Writer, create};

#[test]
fn percentiles_lie_between_the_extremes_and_a_reset_empties_them() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let server = &ensemble[1];
    let (writes, _) = Writer::start(server)?.finish();
    assert!(metric(server, "cnt_updatelatency")? >= f64::from(writes));
    let ladder = ["min", "p50", "p95", "p99", "p999", "max"].into_iter();
    let ladder = ladder.map(|prefix| metric(server, &format!("{prefix}_zabra_flush_micros")));
    let ladder = ladder.collect::<Result<Vec<_>>>()?;
    assert!(ladder.is_sorted() && ladder[1] > 0.0, "{ladder:?}");

    let quantile = |name: &str| {
        let page = get(port(server, "metrics")?, "/metrics")?;
        let prefix = format!("{name}{{quantile=\"0.99\"}} ");
        let value = page.lines().find_map(|line| line.strip_prefix(&prefix));
        anyhow::Ok(value.context("no quantile")?.parse::<f64>()?)
    };
    for name in ["updatelatency", "fsynctime", "quorum_ack_latency"] {
        assert!(quantile(name)? > 0.0, "{name}");
    }
    server.ask("srst")?;
    assert_eq!(metric(server, "p99_updatelatency")?, 0.0);
    assert!(quantile("readlatency")?.is_nan());
    Ok(())
}

#[test]
fn namespaces_are_measured_and_shown_to_those_who_may_read_them() -> Result<()> {
    let ensemble = Ensemble::launch(&plan(1))?;
    let server = &ensemble[1];
    let mut client = server.connect()?;
    client.add_auth("digest", b"owner:password")?;
    let mine = [Acl::new(perms::ALL, "auth", "")];
    client.create_with_acl("/vault", b"", CreateMode::Persistent, &mine)?;
    for (path, data) in [
        ("/app", ""),
        ("/zookeeper/quota/app", ""),
        ("/zookeeper/quota/app/zookeeper_limits", "count=9,bytes=-1"),
        ("/zookeeper/quota/app/zookeeper_stats", ""),
        ("/app/a", "12345"),
        ("/q\"\\", ""),
    ] {
        client.create(path, data.as_bytes(), CreateMode::Persistent)?;
    }
    client.get_data("/app/a", false)?;
    client.exists("/absent", false)?;
    for (name, value) in [
        ("cnt_app_write_per_namespace", 2),
        ("sum_app_write_per_namespace", 4 + 6 + 5),
        ("cnt_app_read_per_namespace", 1),
        ("app_quota_count_limit_per_namespace", 9),
        ("app_quota_count_usage_per_namespace", 2),
        ("app_quota_bytes_usage_per_namespace", 5),
    ] {
        assert_eq!(metric(server, name)?, f64::from(value), "{name}");
    }
    let page = get(port(server, "metrics")?, "/metrics")?;
    assert_has(&page, r#"write_per_namespace_count{key="q\"\\"} 1"#);
    for text in [page, server.ask("mntr")?] {
        let hidden = ["vault", "absent", "quota_bytes_limit"];
        assert_eq!(hidden.iter().find(|it| text.contains(*it)), None);
    }

    for target in ["/metrics", "/commands/monitor"] {
        let from_afar = |header: &str| {
            let head = format!("GET {target} HTTP/1.1\r\nHost: elsewhere.example{header}");
            anyhow::Ok(http(port(server, "admin")?, &head)?.1)
        };
        assert!(!from_afar("")?.contains("per_namespace"));
        assert_has(&from_afar("\r\nAuthorization: digest super:test")?, "vault");
    }
    for header in ["Host: elsewhere.example", "X-Forwarded-For: 192.0.2.1"] {
        let head = format!("GET /metrics HTTP/1.1\r\n{header}");
        let (_, relayed) = http(port(server, "metrics")?, &head)?;
        assert_has(&relayed, "znode_count");
        assert!(!relayed.contains("per_namespace"), "{header}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn another_host_is_told_no_path_that_the_client_port_would_keep_from_it() -> Result<()> {
    const ANYWHERE: &str = "metricsProvider.httpHost=0.0.0.0";
    const BESIDE_CLIENTS: &str = "metricsProvider.httpHost=192.0.2.1";
    const ENFORCED: [&str; 3] = [
        BESIDE_CLIENTS,
        "enforce.auth.enabled=true",
        "enforce.auth.schemes=digest",
    ];
    isolated(|| {
        output(Command::new("ip").args(["address", "add", "192.0.2.1", "dev", "lo"]))?;
        let host = IpAddr::from([192, 0, 2, 1]);
        let cases: [(&[&str], _, _); 4] = [
            (&[BESIDE_CLIENTS], true, true),
            (&[ANYWHERE, "clientPortAddress=0.0.0.0"], true, true),
            (&[ANYWHERE], false, true),
            (&ENFORCED, false, false),
        ];
        for (settings, on_metrics_port, in_words) in cases {
            let mut plan = plan(1).with_settings(settings);
            plan.placements = vec![Placement {
                host,
                command_prefix: Vec::new(),
            }];
            let ensemble = Ensemble::launch(&plan)?;
            let server = &ensemble[1];
            let mut client = server.connect()?;
            client.add_auth("digest", b"owner:password")?;
            client.create("/tenant", b"", CreateMode::Ephemeral)?;
            client.exists("/tenant", true)?;
            let metrics = SocketAddr::new(host, port(server, "metrics")?.port());
            let is_named = get(metrics, "/metrics")?.contains("tenant");
            assert_eq!(is_named, on_metrics_port, "{settings:?}");
            for word in ["mntr", "dump", "wchc", "wchp"] {
                let is_named = server.ask(word)?.contains("tenant");
                assert_eq!(is_named, in_words, "{word} with {settings:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn a_sequence_counter_near_its_end_is_measured_logged_and_named() -> Result<()> {
    const USED: i32 = 1_800_000_000;
    let stat = StoredStat {
        creations: USED,
        ..StoredStat::default()
    };
    let mut ensemble = Ensemble::new(&plan(1))?;
    restore_handmade(&mut ensemble[1], &[], &[("/queue", stat)])?;
    ensemble.start_all()?;
    ensemble.wait_for_leader()?;
    let server = &ensemble[1];
    wait_for("the warning", || {
        ensure!(server.log().contains("used 83% of its sequence numbers"));
        Ok(())
    })?;
    create(&mut server.connect()?, "/queue/item")?;
    let headroom = metric(server, "zabra_sequence_headroom")?;
    assert_eq!(headroom, f64::from(i32::MAX - USED - 1));
    ensemble[1].terminate()?;
    let report = output(zabra(&["inspect"]).arg(ensemble[1].data_directory()))?;
    assert_has(&report, "the highest counter is 1800000001, of /queue\n");
    Ok(())
}
