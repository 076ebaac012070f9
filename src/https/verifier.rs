//! Judges a server by Go's rules, so that kpki accepts the servers that kubectl accepts.

use std::sync::OnceLock;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};
use time::OffsetDateTime;

use super::provider::provider;
use crate::x509::Certificate;

#[derive(Debug)]
pub struct Verifier {
    /// With `None` any server is accepted.
    trusted: Option<Vec<Certificate>>,
    first_chain: OnceLock<Vec<Certificate>>,
}

impl Verifier {
    pub fn new(trusted: Option<&[Certificate]>) -> Self {
        Self {
            trusted: trusted.map(<[_]>::to_vec),
            first_chain: OnceLock::new(),
        }
    }

    /// What the first server showed, its own certificate first.
    pub fn first_chain(&self) -> Option<&[Certificate]> {
        self.first_chain.get().map(Vec::as_slice)
    }

    /// A server that is only looked at may have a version 1 certificate, or a key that ring cannot check.
    fn skips_signature(&self, leaf: &CertificateDer<'_>) -> bool {
        let has_usual_key = |leaf: Certificate| leaf.public_key().key_type().is_some();
        self.trusted.is_none()
            && (ParsedCertificate::try_from(leaf).is_err()
                || !Certificate::from_der(leaf).is_some_and(has_usual_key))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = Certificate::from_der(leaf).ok_or(CertificateError::BadEncoding)?;
        let others = intermediates.iter();
        let others = Vec::from_iter(others.filter_map(|der| Certificate::from_der(der)));
        self.first_chain
            .get_or_init(|| [std::slice::from_ref(&leaf), &others].concat());
        if let Some(roots) = &self.trusted {
            let now = OffsetDateTime::now_utc();
            let mut faults = leaf.faults_of_issuers(&others, roots, now);
            faults.extend(leaf.faults_as_server(&name.to_str(), now));
            if let Some(fault) = faults.first() {
                return Err(Error::General(format!("invalid peer certificate: {fault}")));
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.skips_signature(leaf) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => crypto::verify_tls12_signature(message, leaf, signed, &algorithms()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.skips_signature(leaf) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => crypto::verify_tls13_signature(message, leaf, signed, &algorithms()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = algorithms().supported_schemes();
        schemes.extend((self.trusted.is_none()).then_some(SignatureScheme::ECDSA_NISTP521_SHA512));
        schemes
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}
