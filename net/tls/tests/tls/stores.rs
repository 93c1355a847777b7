//! Stores as openssl and keytool write them.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use zabra_tls::{Context, LoadError, Settings, Store};

use crate::{assert_refused, context, shake_hands};

/// A root, a version 1 certificate under it, and a chain through an intermediate authority.
const CERTIFICATES: &str = r#"
request() { openssl req -newkey rsa:2048 -nodes -keyout "$1.key" -out "$1.csr" -subj "/CN=$1"; }
sign() { openssl x509 -req -in "$1.csr" -CA "$2.crt" -CAkey "$2.key" -out "$1.crt" "${@:3}"; }
root() { openssl req -x509 -newkey rsa:2048 -nodes -keyout "$1.key" -out "$1.crt" -subj /CN=root; }
root root; root impostor
request old; sign old root; cat old.key old.crt >old.pem
request forged; sign forged impostor; cat forged.key forged.crt >forged.pem
request middle; sign middle root -extfile <(echo basicConstraints=CA:TRUE)
request leaf; sign leaf middle -extfile <(echo subjectAltName=DNS:localhost)
cat leaf.key leaf.crt middle.crt >leaf.pem
"#;

struct Workshop(TempDir);

impl Workshop {
    fn run(script: &str) -> Workshop {
        let directory = TempDir::new().unwrap();
        let mut bash = Command::new("bash");
        let output = bash
            .args(["-ec", script])
            .env("LC_ALL", "C.UTF-8")
            .current_dir(&directory)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Workshop(directory)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn load(
        &self,
        key_store: &str,
        trust_store: &str,
        password: &str,
    ) -> Result<Context, LoadError> {
        let store = |name| {
            Some(Store {
                password: password.into(),
                ..self.path(name).into()
            })
        };
        Context::load(Settings {
            key_store: store(key_store),
            trust_store: store(trust_store),
            ..Settings::default()
        })
    }

    /// The subject that a side with these stores shows to itself.
    fn subject(&self, key_store: &str, trust_store: &str, password: &str) -> String {
        let side = self
            .load(key_store, trust_store, password)
            .unwrap_or_else(|error| panic!("{key_store}: {error}"));
        shake_hands(&side, &side).unwrap().1.peer_subject().unwrap()
    }

    fn assert_needs_password(&self, key_store: &str) {
        let error = self.load(key_store, key_store, "wrong").err().unwrap();
        assert!(error.cause.contains("password"), "{key_store}: {error}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn stores_from_openssl_open() {
    let workshop = Workshop::run(&format!(
        "{CERTIFICATES}
        chain() {{ cat - middle.crt leaf.crt; }}
        openssl rsa -in leaf.key -traditional | chain >traditional.pem
        openssl pkcs8 -topk8 -in leaf.key -passout pass:secret | chain >aes.pem
        openssl pkcs8 -topk8 -in leaf.key -passout pass:secret -v1 PBE-SHA1-3DES | chain >des.pem
        openssl rsa -in leaf.key -traditional -aes128 -passout pass:secret | chain >ancient.pem
        openssl pkcs12 -export -in leaf.pem -passout pass:secret -out modern.p12
        openssl pkcs12 -export -in leaf.pem -passout pass:secret -out legacy.p12 -legacy
        openssl pkcs12 -export -in root.crt -passout pass:secret -out trust.p12 -nokeys
        cat old.key leaf.crt >mismatched.pem"
    ));
    for store in [
        "leaf.pem",
        "traditional.pem",
        "aes.pem",
        "des.pem",
        "modern.p12",
        "legacy.p12",
    ] {
        assert_eq!(workshop.subject(store, "trust.p12", "secret"), "CN=leaf");
    }
    for store in ["aes.pem", "des.pem", "modern.p12", "legacy.p12"] {
        workshop.assert_needs_password(store);
    }
    for (store, cause) in [
        ("ancient.pem", "pkcs8 -topk8"),
        ("mismatched.pem", "belongs"),
        ("root.crt", "no private key"),
    ] {
        assert!(
            workshop
                .load(store, "root.crt", "secret")
                .err()
                .unwrap()
                .cause
                .contains(cause),
            "{store}"
        );
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_version_1_certificate_needs_its_issuers_signature() {
    let workshop = Workshop::run(CERTIFICATES);
    assert_eq!(workshop.subject("old.pem", "root.crt", ""), "CN=old");
    let side = |keys| context(&workshop.path(keys), &workshop.path("root.crt"));
    assert_refused(&side("forged.pem"), &side("leaf.pem"), "UnknownIssuer");
    assert_refused(&side("leaf.pem"), &side("forged.pem"), "UnknownIssuer");
}

#[test]
#[ignore = "needs Java"]
fn stores_from_keytool_open_and_subjects_read_as_in_java() {
    let workshop = Workshop::run(
        r#"
        name='CN=Zoë\, \"Z\"+UID=z,OU=a\=b\#\ ,O=\ x\;y,EMAILADDRESS=z@example.com,DC=com,SERIALNUMBER=7,C=DE'
        make() {
            keytool -genkeypair -keystore "$1" -storetype "$2" -storepass "$3" -keypass "$3" -keyalg "$4" -dname "$name"
            keytool -exportcert -keystore "$1" -storepass "$3" -file "$1.der"
            keytool -importcert -keystore "trust-$1" -storetype "$2" -storepass "$3" -file "$1.der" -noprompt
        }
        make old.jks JKS pässwörd RSA
        make new.jks PKCS12 secret EC
        echo 'class Name { public static void main(String[] arguments) throws Exception {
            var certificate = java.security.cert.CertificateFactory.getInstance("X.509").generateCertificate(System.in);
            System.out.print(((java.security.cert.X509Certificate) certificate).getSubjectX500Principal().getName());
        } }' >Name.java
        java Name.java <old.jks.der >subject"#,
    );
    let subject = std::fs::read_to_string(workshop.path("subject")).unwrap();
    for (store, password) in [("old.jks", "pässwörd"), ("new.jks", "secret")] {
        assert_eq!(
            workshop.subject(store, &format!("trust-{store}"), password),
            subject
        );
        assert_eq!(workshop.subject(store, store, password), subject);
        workshop.assert_needs_password(store);
    }
}
