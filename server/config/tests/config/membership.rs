//! Server lines, groups, dynamic files and `myid`.

use zabra_config::{member_text, membership_text, parse_member};
use zabra_tuning::Share;
use zabra_zab::ServerId;

use crate::support::{Site, THREE_SERVERS};

#[test]
fn every_form_of_a_server_line_prints_canonically() {
    for (written, canonical) in [
        ("a:1:2 ", "a:1:2:participant"),
        ("a:1:2:OBSERVER;3", "a:1:2:observer;0.0.0.0:3"),
        ("10.0.0.1:1:2; b:3", "10.0.0.1:1:2:participant;b:3"),
        (
            "[2001:db8::1]:1:2;[::]:3",
            "[2001:db8::1]:1:2:participant;[::]:3",
        ),
        ("b:3:4:observer|a:1:2;5", "a:1:2|b:3:4:observer;0.0.0.0:5"),
    ] {
        for text in [written, canonical] {
            assert_eq!(
                member_text(&parse_member(ServerId(1), text).unwrap()),
                canonical
            );
        }
    }
}

#[test]
fn malformed_server_lines_are_refused() {
    let lines =
        "|a|a:1|a:1:1|a:1:65536|a:1:2:voter|::1:1:2|[::1:1:2|a:1:2;|a b:1:2|a\n:1:2:x|a:1:2;3;4";
    for text in lines.split('|').chain(["a:1:2:observer|b:1:2:participant"]) {
        assert!(parse_member(ServerId(1), text).is_err(), "{text:?}");
    }
}

#[test]
fn a_dynamic_file_gives_members_groups_and_the_client_port() {
    let members = "server.1=a:1:2:participant;0.0.0.0:2191\nserver.2=b:1:2:participant\n\
        server.3=c:1:2:observer\ngroup.7=1:2\nweight.1=3\nweight.2=1\n";
    let site = |lines: &str| {
        Site::new(&format!(
            "initLimit=5\nsyncLimit=2\ndynamicConfigFile=HERE/members\n{lines}"
        ))
        .with("members", members)
    };
    let config = site("").config();
    assert_eq!(
        membership_text(&config.engine.membership),
        format!("{members}version=0")
    );
    assert_eq!(config.clients.address.unwrap().port, 2191);
    site("clientPort=2181").assert_refused("zoo.cfg:4: clientPort: disagrees with 0.0.0.0:2191");
    site("server.4=d:1:2").assert_refused("zoo.cfg:4: server.4: with dynamicConfigFile");
    site("")
        .with("members", "tickTime=1")
        .assert_refused("members:1: tickTime: a dynamic file holds only");
}

#[test]
fn inconsistent_memberships_are_refused() {
    for (lines, cause) in [
        ("group.1=1:2", "server.3: this voter is in no group"),
        ("group.1=1:2:3\ngroup.2=3", "server 3 is in a group already"),
        ("group.1=1:2:3:4", "there is no server.4"),
        ("weight.1=2", "weights need group keys"),
        (
            "group.1=1:2:3\nweight.1=0\nweight.2=0\nweight.3=0",
            "needs a voter with weight",
        ),
        (
            "server.4=a:2888:3889",
            "a:2888 is also an address of server 1",
        ),
        ("server.01=d:1:2", "listed twice"),
        ("server.x=d:1:2", "\"x\" is not an id"),
    ] {
        Site::new(&format!("{THREE_SERVERS}{lines}")).assert_refused(cause);
    }
    Site::new("server.1=a:1:2\nserver.2=b:1:2").assert_refused("syncLimit: missing");
}

#[test]
fn an_emptied_dynamic_file_does_not_make_a_standalone_server() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let lines = format!("dynamicConfigFile={}", empty.path().display());
    Site::new(&lines).assert_refused("that file lists no server");
}

#[test]
fn myid_is_read_as_editors_save_it() {
    let site = |myid| Site::new(THREE_SERVERS).with("myid", myid);
    assert_eq!(site("\u{feff} 2 \r\n\r\n").config().engine.id, ServerId(2));
    site("4").assert_refused("myid: there is no server.4");
    site("").assert_refused("myid: \"\" is not an id");
}

#[test]
fn one_server_is_standalone_unless_told_otherwise() {
    let lines = "initLimit=5\nsyncLimit=2\nserver.1=a:1:2;2181\n";
    let config = Site::new(lines).config();
    assert!(config.standalone && config.clients.address.is_some());
    assert_eq!(membership_text(&config.engine.membership), "");
    assert!(
        !Site::new(&format!("{lines}standaloneEnabled=false"))
            .config()
            .standalone
    );
}

#[test]
fn members_on_one_host_share_it() {
    let share = |lines: &str| {
        Site::new(&format!("{THREE_SERVERS}{lines}"))
            .with("myid", "2")
            .config()
            .tuning
            .share
    };
    assert_eq!(share("server.2=0.0.0.0:1:2"), Share::default());
    assert_eq!(
        share("server.1=b:1:2"),
        Share {
            index: 1,
            servers: 2
        }
    );
    assert_eq!(
        share("server.2=localhost:1:2\nserver.3=127.0.0.3:1:2"),
        Share {
            index: 0,
            servers: 2
        }
    );
}
