//! Who gets in, and what passes afterwards.

use std::fs;
use std::io::IoSlice;
use std::path::PathBuf;

use tempfile::TempDir;
use zabra_certificates::Authority;
use zabra_tls::{ClientAuth, Context, HostCheck, Settings};

use crate::{assert_refused, context, settings, shake_hands};

struct Site {
    directory: TempDir,
    authority: Authority,
    server_keys: PathBuf,
    server: Context,
    client: Context,
}

impl Site {
    fn new() -> Site {
        let directory = TempDir::new().unwrap();
        let authority = Authority::create(directory.path(), "home").unwrap();
        let server_keys = authority
            .issue("server", &["*.example.com", "10.0.0.1"])
            .unwrap();
        let server = context(&server_keys, &authority.trust_store());
        let client = context(
            &authority.issue("localhost", &[]).unwrap(),
            &authority.trust_store(),
        );
        Site {
            directory,
            authority,
            server_keys,
            server,
            client,
        }
    }

    fn server_with(&self, change: impl FnOnce(&mut Settings)) -> Result<Context, String> {
        let mut settings = settings(Some(&self.server_keys), &self.authority.trust_store());
        change(&mut settings);
        Context::load(settings).map_err(|error| error.to_string())
    }
}

#[test]
fn text_survives_being_cut_anywhere_in_both_protocols() {
    let site = Site::new();
    let text: Vec<u8> = (0..100_000u32).map(|number| (number % 251) as u8).collect();
    for (protocol, size) in [
        ("TLSv1.2", 1),
        ("TLSv1.3", 7),
        ("TLSv1.2", 5000),
        ("TLSv1.3", 1 << 20),
    ] {
        let server = site
            .server_with(|settings| settings.protocols = vec![protocol.into()])
            .unwrap();
        let (mut client, mut server) = shake_hands(&site.client, &server).unwrap();
        assert_eq!(server.peer_subject().unwrap(), "CN=localhost");
        client.send(&[IoSlice::new(&text[..3]), IoSlice::new(&text[3..])]);
        client.finish();
        let mut received = Vec::new();
        for piece in client.take_output().chunks(size) {
            assert!(!server.has_ended());
            server
                .receive(piece, |text| received.extend_from_slice(text))
                .unwrap();
        }
        assert!(server.has_ended());
        assert_eq!(received, text);
    }
}

#[test]
fn a_changed_record_delivers_nothing() {
    let site = Site::new();
    let (mut client, mut server) = shake_hands(&site.client, &site.server).unwrap();
    client.send(&[IoSlice::new(b"create /a")]);
    let mut bytes = client.take_output();
    bytes[8] ^= 1;
    assert!(
        server
            .receive(&bytes, |_| panic!("it was changed"))
            .is_err()
    );
}

#[test]
fn expired_and_foreign_certificates_are_refused_by_either_side() {
    let site = Site::new();
    let trust = site.authority.trust_store();
    let foreign = Authority::create(site.directory.path(), "foreign").unwrap();
    let expired = site.authority.issue_expired("old", &[]).unwrap();
    for (keys, cause) in [
        (expired, "Expired"),
        (foreign.issue("guest", &[]).unwrap(), "UnknownIssuer"),
    ] {
        assert_refused(&context(&keys, &trust), &site.server, cause);
        assert_refused(&site.client, &context(&keys, &trust), cause);
    }
}

#[test]
fn client_auth_decides_whether_a_certificate_is_needed() {
    let site = Site::new();
    let anonymous = Context::load(settings(None, &site.authority.trust_store())).unwrap();
    assert_refused(&anonymous, &site.server, "no certificates");
    for (client_auth, subject) in [
        (ClientAuth::Want, Some("CN=localhost")),
        (ClientAuth::None, None),
    ] {
        let server = site
            .server_with(|settings| settings.client_auth = client_auth)
            .unwrap();
        assert_eq!(
            shake_hands(&anonymous, &server).unwrap().1.peer_subject(),
            None
        );
        assert_eq!(
            shake_hands(&site.client, &server)
                .unwrap()
                .1
                .peer_subject()
                .as_deref(),
            subject
        );
    }
}

#[test]
fn hosts_are_checked_by_address_name_and_common_name() {
    let site = Site::new();
    let (client, server) = shake_hands(&site.client, &site.server).unwrap();
    let host = |address: &str, name, reverse_lookup| HostCheck {
        address: address.parse().unwrap(),
        name,
        reverse_lookup,
    };
    assert!(client.check_host(host("10.0.0.1", None, false)).is_ok());
    assert!(
        client
            .check_host(host("10.0.0.2", Some("zk.example.com"), false))
            .is_ok()
    );
    assert!(
        client
            .check_host(host("10.0.0.2", Some("zk.example.org"), false))
            .is_err()
    );
    assert!(
        client
            .check_host(host("10.0.0.2", Some("server"), false))
            .is_err()
    );
    assert!(server.check_host(host("127.0.0.1", None, true)).is_ok());
    assert!(server.check_host(host("127.0.0.1", None, false)).is_err());
}

#[test]
fn protocols_and_suites_are_limited_to_those_listed() {
    let site = Site::new();
    let with = |protocols: &str, suites: &str| {
        site.server_with(|settings| {
            settings.protocols = protocols.split_whitespace().map(Into::into).collect();
            settings.cipher_suites = suites.split_whitespace().map(Into::into).collect();
        })
    };
    assert_refused(
        &with("TLSv1.1 TLSv1.2", "").unwrap(),
        &with("TLSv1.3", "").unwrap(),
        "incompatible",
    );
    let [short, long] =
        ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"].map(|suite| with("", suite).unwrap());
    assert_refused(&short, &long, "incompatible");
    assert!(
        with("TLSv1", "")
            .err()
            .unwrap()
            .starts_with("enabledProtocols")
    );
    assert!(
        with("", "TLS_RSA_WITH_AES_128_CBC_SHA")
            .err()
            .unwrap()
            .starts_with("ciphersuites")
    );
    assert!(
        with("TLSv1.2", "TLS_AES_128_GCM_SHA256")
            .err()
            .unwrap()
            .starts_with("ciphersuites")
    );
}

#[test]
fn a_reload_takes_good_keys_and_leaves_bad_ones() {
    let site = Site::new();
    let subject = || {
        shake_hands(&site.client, &site.server)
            .unwrap()
            .0
            .peer_subject()
            .unwrap()
    };
    assert!(!site.server.reload().unwrap());
    fs::write(&site.server_keys, "half written").unwrap();
    assert_eq!(
        site.server.reload().unwrap_err().setting,
        "keyStore.location"
    );
    assert_eq!(subject(), "CN=server");
    fs::rename(
        site.authority.issue("renewed", &[]).unwrap(),
        &site.server_keys,
    )
    .unwrap();
    assert!(site.server.reload().unwrap());
    assert_eq!(subject(), "CN=renewed");
}

#[test]
fn a_pem_store_saved_on_windows_reads_the_same() {
    let site = Site::new();
    let text = fs::read_to_string(&site.server_keys).unwrap();
    fs::write(
        &site.server_keys,
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    )
    .unwrap();
    assert!(site.server.reload().unwrap());
    shake_hands(&site.client, &site.server).unwrap();
}
