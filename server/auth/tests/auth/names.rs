//! `auth_to_local` and the `kerberos.remove*` settings.

use zabra_auth::{NameMapping, Rules};

fn mapping(rules: &str, remove_host: bool, remove_realm: bool) -> NameMapping {
    NameMapping {
        rules: rules.parse().unwrap(),
        default_realm: Some("HOME".into()),
        remove_host,
        remove_realm,
    }
}

#[test]
fn host_and_realm_go_only_when_asked_and_only_for_a_mapped_name() {
    let identity = |host, realm| mapping("DEFAULT", host, realm).identity("kafka/k1@HOME");
    assert_eq!(identity(false, false), "kafka/k1@HOME");
    assert_eq!(identity(true, false), "kafka@HOME");
    assert_eq!(identity(false, true), "kafka/k1");
    assert_eq!(identity(true, true), "kafka");
    for name in [
        "alice",
        "kafka/k1@AWAY",
        "a/b/c@HOME",
        "kafka\\/k1@HOME",
        "a\\@b@HOME",
    ] {
        assert_eq!(mapping("DEFAULT", true, true).identity(name), name);
    }
}

#[test]
fn the_first_rule_that_fits_gives_the_short_name() {
    let rules = r"RULE:[2:$1@$0]([nd]n@AWAY)s/.*/hdfs/ RULE:[1:$1@$0](.*@AWAY)s/(.*)@.*/$1_away/
        RULE:[1:$1](a-.*)s/-/_/g RULE:[2:$1/$2](odd.*) DEFAULT";
    let cases = [
        ("nn/h@AWAY", "hdfs"),
        ("xnn/h@AWAY", "xnn/h@AWAY"),
        ("bob@AWAY", "bob_away"),
        ("a-b-c@HOME", "a_b_c"),
        ("odd/h@HOME", "odd/h@HOME"),
        ("carol@HOME", "carol"),
    ];
    for (name, identity) in cases {
        assert_eq!(mapping(rules, true, true).identity(name), identity);
    }
}

#[test]
fn a_malformed_rule_is_refused() {
    for rules in [
        "default",
        "RULE:[1:$2]",
        "RULE:[x:$1]",
        "RULE:[1:$1]([)",
        "RULE:[1:$1]s/a/$1/",
        "RULE:[1:$1]s/a/b//L",
    ] {
        assert!(rules.parse::<Rules>().is_err(), "{rules}");
    }
}
