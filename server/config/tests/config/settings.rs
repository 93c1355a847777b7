//! Sources, values, and what is said about each key.

use std::time::Duration;

use zabra_config::{Config, Sources};

use crate::support::{Site, THREE_SERVERS};

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let config = Site::new(
        "\u{feff}tickTime = 500 \r\n# é\r\n  clientPort: 2182\r\nmaxCnxns=\\\r\n  0x10\r",
    )
    .config();
    assert_eq!(config.tick, Duration::from_millis(500));
    assert_eq!(config.clients.address.unwrap().to_string(), "0.0.0.0:2182");
    assert_eq!(config.clients.max_connections, 16);
    assert_eq!(config.clients.max_session_timeout, Duration::from_secs(10));
    assert_eq!(config.notices, []);
}

#[test]
fn the_command_line_can_stand_for_a_file() {
    let arguments = ["2190", "/nonexistent", "100", "7"]
        .map(String::from)
        .to_vec();
    let config = Config::load(&Sources {
        arguments,
        ..Sources::default()
    })
    .unwrap();
    assert_eq!(
        (
            config.tick.as_millis(),
            config.clients.max_connections_per_address
        ),
        (100, 7)
    );
    let built_in = Config::load(&Sources::default()).unwrap();
    assert_eq!(
        built_in.clients.address.unwrap().to_string(),
        "127.0.0.1:2181"
    );
}

#[test]
fn sources_rank_as_in_zookeeper() {
    let mut site = Site::new("clientPort=1\nmaxCnxns=1\nzabra.segmentBytes=1M").with(
        "java.env",
        "# -Dzookeeper.skipACL=yes\nexport JVMFLAGS=\"-Dzookeeper.enforceQuota=true \\\n -Djute.maxbuffer=5\"\n",
    );
    site.sources.jvm_flags = vec![(
        "JVMFLAGS",
        "-Xmx1g -Djute.maxbuffer=6 -Dzookeeper.maxCnxns=2".into(),
    )];
    site.sources.properties = vec!["zabra.segmentBytes=2m".into(), "skipACL=yes".into()];
    let config = site.config();
    assert!(config.znodes.enforce_quota && !config.access.skip_acl);
    assert_eq!(
        (
            config.clients.max_request_bytes,
            config.clients.max_connections
        ),
        (6, 1)
    );
    assert_eq!(config.storage.segment_bytes, Some(2 << 20));
}

#[test]
fn keys_without_effect_are_each_reported_once() {
    let site = Site::new(
        "clientPort=1\nsnapCount=1\nnio.numWorkerThreads=2\nmaxClientCxns=0\nzookeeper.skipACL=yes\nclientPort=2",
    );
    let expected = [
        "zoo.cfg:1: clientPort: overridden by zoo.cfg:6",
        "zoo.cfg:2: snapCount: superseded: snapshots follow the log's growth; see zabra.snapshotLogBytes",
        "zoo.cfg:3: nio.numWorkerThreads: ignored: it only concerns the JVM",
        "zoo.cfg:4: maxClientCxns: unknown and ignored; did you mean maxClientCnxns?",
        "zoo.cfg:5: zookeeper.skipACL: unknown and ignored; did you mean skipACL?",
    ];
    assert_eq!(site.notices(), expected);
    assert!(!site.config().access.skip_acl);
}

#[test]
fn what_is_not_implemented_is_refused_wherever_it_is_given() {
    let key = "ssl.context.supplier.class";
    Site::new(&format!("clientPort=1\n{key}=a.B"))
        .assert_refused(&format!("zoo.cfg:2: {key}: refused"));
    Site::new("clientPort=1\nauthProvider.1=a.B").assert_refused("zoo.cfg:2: authProvider.1: ");
    let script = |name, variable| {
        Site::new("clientPort=1").with(name, &format!("\n{variable}=\"-Dzookeeper.{key}=a.B\""))
    };
    script("java.env", "JVMFLAGS").assert_refused("java.env:2: ");
    script("zookeeper-env.sh", "SERVER_JVMFLAGS").assert_refused("zookeeper-env.sh:2: ");
    assert_eq!(script("java.env", "CLIENT_JVMFLAGS").config().notices, []);
    assert_eq!(
        Site::new("clientPort=1\nelectionAlg=3\nsslQuorum=false")
            .config()
            .notices,
        []
    );
}

#[test]
fn a_script_that_must_be_run_to_be_understood_is_refused() {
    for script in [
        "JVMFLAGS=-Dzookeeper.skipACL=$SKIP",
        "if test -n \"$X\"; then\nJVMFLAGS=-Dzookeeper.skipACL=yes\nfi",
    ] {
        Site::new("clientPort=1")
            .with("java.env", script)
            .assert_refused("skipACL: only running this script");
        assert!(
            !Site::new("clientPort=1\nskipACL=no")
                .with("java.env", script)
                .config()
                .access
                .skip_acl
        );
    }
}

#[test]
fn bad_values_name_their_line_and_the_fix() {
    for (line, cause) in [
        ("tickTime=2000 # ms", "a comment needs a line of its own"),
        ("tickTime=0", "from 1 to"),
        ("enforceQuota=yes", "expected true or false"),
        ("zabra.io=kqueue", "expected auto or io_uring or epoll"),
        ("zabra.pin.log=0-1", "expected one CPU"),
        ("zabra.segmentBytes=99999999999T", "a size in bytes"),
        ("dataLogDir=\"/log\"", "part of the path"),
        ("minSessionTimeout=70000", "above maxSessionTimeout"),
        ("a=\\u12", "escape"),
    ] {
        let site = Site::new(&format!("clientPort=1\n{line}"));
        site.assert_refused("zoo.cfg:2: ");
        site.assert_refused(cause);
    }
    Site::new(&"#".repeat(2 << 20)).assert_refused("larger than 1 MiB");
}

#[test]
fn secrets_are_never_shown() {
    let site = |value| {
        Site::new(&format!(
            "clientPort=1\nother.password=hunter2\nDigestAuthenticationProvider.superDigest={value}"
        ))
    };
    let config = site("super:hunter2").config();
    assert_eq!(
        config.access.super_digest.as_ref().unwrap().expose(),
        "super:hunter2"
    );
    let error = site("hunter2").assert_refused("superDigest: expected user:");
    assert!(!format!("{config:?} {error:?}").contains("hunter2"));
}

#[test]
fn sync_limit_is_the_ceiling_of_silence() {
    let silence = |lines: &str| {
        Site::new(&format!("{THREE_SERVERS}{lines}"))
            .config()
            .engine
            .silence
            .as_millis()
    };
    assert_eq!(silence("tickTime=2000"), 600);
    assert_eq!(silence("tickTime=50"), 250);
    assert_eq!(silence("tickTime=200\nzabra.silenceMs=5000"), 1000);
}
