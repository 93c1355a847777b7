//! Judging the other side's certificate. Host names are checked after the handshake.
//!
//! webpki judges chains. Two things that it rejects are everyday practice with Java, and are
//! judged here: a certificate that is itself in the trust store, and one of X.509 version 1, which
//! `openssl x509 -req` writes by default.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
    TrustAnchor, UnixTime,
};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};
use x509_parser::asn1_rs::FromDer;
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::X509Version;

use crate::ClientAuth;

#[derive(Debug)]
pub(crate) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    anchors: Vec<TrustAnchor<'static>>,
    subjects: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    client_auth: ClientAuth,
}

pub(crate) fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding.into()),
    }
}

impl Trust {
    pub(crate) fn new(
        certificates: Vec<CertificateDer<'static>>,
        algorithms: WebPkiSupportedAlgorithms,
        client_auth: ClientAuth,
    ) -> Result<Trust, Error> {
        let (mut anchors, mut subjects) = (Vec::new(), Vec::new());
        for der in &certificates {
            anchors.push(
                webpki::anchor_from_trusted_cert(der)
                    .map_err(explain)?
                    .to_owned(),
            );
            subjects.push(parse(der)?.subject().as_raw().to_vec().into());
        }
        Ok(Trust {
            certificates,
            anchors,
            subjects,
            algorithms,
            client_auth,
        })
    }

    fn verify(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
        usage: KeyUsage,
    ) -> Result<(), Error> {
        let certificate = parse(der)?;
        let (validity, seconds) = (certificate.validity(), now.as_secs() as i64);
        if seconds > validity.not_after.timestamp() {
            return Err(CertificateError::Expired.into());
        }
        if seconds < validity.not_before.timestamp() {
            return Err(CertificateError::NotValidYet.into());
        }
        if self.certificates.iter().any(|trusted| trusted == der) {
            return Ok(());
        }
        if certificate.version() == X509Version::V1 {
            return self.verify_version_1(&certificate);
        }
        let leaf = EndEntityCert::try_from(der).map_err(explain)?;
        let path = leaf.verify_for_usage(
            self.algorithms.all,
            &self.anchors,
            intermediates,
            now,
            usage,
            None,
            None,
        );
        path.map(drop).map_err(explain)
    }

    /// Such a certificate has no extensions, so all that is left to check is its signature. Its
    /// issuer must be in the trust store, with no name constraints that would go unchecked.
    fn verify_version_1(&self, certificate: &X509Certificate<'_>) -> Result<(), Error> {
        let (signed, signature) = (
            certificate.tbs_certificate.as_ref(),
            &certificate.signature_value.data,
        );
        for (der, anchor) in self.certificates.iter().zip(&self.anchors) {
            let issuer = parse(der)?;
            if issuer.subject().as_raw() == certificate.issuer().as_raw()
                && certificate.extensions().is_empty()
                && anchor.name_constraints.is_none()
                && is_signed_by(&issuer, self.algorithms.all, signed, signature)
            {
                return Ok(());
            }
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let scheme = self
            .algorithms
            .mapping
            .iter()
            .find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = scheme.map_or(&[][..], |(_, algorithms)| algorithms);
        if is_signed_by(&parse(der)?, algorithms, message, signed.signature()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &parse(der)?.public_key().raw.into(),
            signed,
            &self.algorithms,
        )
    }
}

fn is_signed_by(
    signer: &X509Certificate<'_>,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms
            .iter()
            .any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

fn explain(error: webpki::Error) -> Error {
    Error::InvalidCertificate(match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        other => CertificateError::Other(OtherError(std::sync::Arc::new(other))),
    })
}

/// The methods that both of rustls's verifier traits ask for.
macro_rules! signature_methods {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls12(message, der, signed)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify_tls13(message, der, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    signature_methods!();

    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(der, intermediates, now, KeyUsage::server_auth())?;
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Trust {
    signature_methods!();

    fn offer_client_auth(&self) -> bool {
        self.client_auth != ClientAuth::None
    }

    fn client_auth_mandatory(&self) -> bool {
        self.client_auth == ClientAuth::Need
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        // A list of every public authority overflows the handshake messages that Java accepts.
        const MAX_HINTS: usize = 64;
        if self.subjects.len() > MAX_HINTS {
            &[]
        } else {
            &self.subjects
        }
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(der, intermediates, now, KeyUsage::client_auth())?;
        Ok(ClientCertVerified::assertion())
    }
}
