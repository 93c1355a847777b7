//! Reading JAAS files.

use zabra_auth::{Acceptor, Audience, Initiator, Jaas};

const FILE: &str = r#"// Who may connect.
Server {
    org.apache.zookeeper.server.auth.DigestLoginModule REQUIRED /* two
    users */ user_alice="se;cr//et" "user_bob@example.com"='a\"b\\c\101\t'
    debug=true;
};
Empty {};
"#;

#[test]
fn comments_quotes_and_escapes_are_read_as_in_java() {
    let jaas = Jaas::parse(FILE).unwrap();
    let [module] = jaas.section("Server").unwrap() else {
        panic!("one module")
    };
    let options: Vec<_> = module
        .options
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .collect();
    assert_eq!(
        options,
        [
            ("debug", "true"),
            ("user_alice", "se;cr//et"),
            ("user_bob@example.com", "a\"b\\cA\t")
        ]
    );
    assert!(jaas.section("Empty").unwrap().is_empty());
    assert!(jaas.section("server").is_none());
    assert!(Jaas::parse("").unwrap() == Jaas::default());
}

#[test]
fn a_file_saved_another_way_reads_the_same() {
    for variant in [
        FILE.replace('\n', " \r\n"),
        FILE.replace('\n', "\r"),
        FILE.trim().into(),
    ] {
        assert!(Jaas::parse(&variant).unwrap() == Jaas::parse(FILE).unwrap());
    }
}

#[test]
fn a_mistake_names_its_line_and_shows_no_password() {
    let cases: [(&str, usize, &str); 7] = [
        ("S {\nm required a=\"hunter2\"\n};", 3, "; after the last"),
        ("S {\nm required a=\"hunter2;\n};", 2, "does not end"),
        ("S {\nm hunter2 a=b;};", 2, "required"),
        ("S {};\nS {};", 2, "came before"),
        ("S {m required a=\"${hunter2}\";};", 1, "Java property"),
        ("S {\n\nm required a=\"hunter2\u{fffd}\";};", 3, "UTF-8"),
        ("S {}; /* hunter2", 1, "never ends"),
    ];
    for (text, line, problem) in cases {
        let error = Jaas::parse(text).err().unwrap();
        assert_eq!(
            (error.line, error.problem.contains(problem)),
            (line, true),
            "{error}"
        );
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn a_section_that_cannot_work_is_refused() {
    let text = "Ldap { com.example.LdapLoginModule required; };
        Cache { com.sun.security.auth.module.Krb5LoginModule required useTicketCache=true principal=zk; };";
    let jaas = Jaas::parse(text).unwrap();
    for (section, cause) in [("Ldap", "LdapLoginModule"), ("Cache", "keyTab")] {
        let failure = Acceptor::new(jaas.section(section).unwrap(), Audience::Clients, None)
            .err()
            .unwrap();
        assert!(failure.to_string().contains(cause), "{failure}");
    }
    assert!(Initiator::new(&[], Audience::Peers).is_err());
}

#[test]
fn a_mutated_file_parses_or_names_one_of_its_lines() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut parsed = 0;
    for _ in 0..50_000 {
        let text = crate::mutate(FILE.as_bytes(), &mut random);
        match Jaas::parse(&String::from_utf8_lossy(&text)) {
            Ok(_) => parsed += 1,
            Err(error) => {
                assert!((1..=text.split(|&byte| byte == b'\n').count()).contains(&error.line))
            }
        }
    }
    assert!((1000..49_000).contains(&parsed), "{parsed}");
}
