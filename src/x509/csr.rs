//! Certificate signing requests.

use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::cri_attributes::ParsedCriAttribute;
use x509_parser::prelude::FromDer;

use super::certificate::Certificate;
use super::extensions::Extensions;
use super::name::Name;
use super::pem;
use super::public_key::PublicKey;
use super::raw_extensions::RawExtensions;
use super::signature::{Signature, SignatureAlgorithm, Signer};
use super::template::{self, Placeholder};
use crate::error::{Error, Result};

/// A request. Only its public key ever reaches a certificate; the rest is there to be reported.
#[derive(Clone, Debug)]
pub struct Csr {
    der: Box<[u8]>,
    subject: Name,
    public_key: PublicKey,
    pub signature_algorithm: SignatureAlgorithm,
    pub requested: Extensions,
}

impl Csr {
    pub(super) fn from_der(der: &[u8]) -> Option<Self> {
        let ([], parsed) = X509CertificationRequest::from_der(der).ok()? else {
            return None;
        };
        let info = &parsed.certification_request_info;
        let mut requested = Vec::new();
        for attribute in info.iter_attributes() {
            if let ParsedCriAttribute::ExtensionRequest(request) = attribute.parsed_attribute() {
                requested.extend_from_slice(&request.extensions);
            }
        }
        // Another signer may read another name in a request that has an empty RDN or a malformed attribute.
        let subject =
            Name::within(der, &info.subject).filter(|all| all.der() == info.subject.as_raw())?;
        Some(Self {
            der: der.into(),
            subject,
            public_key: PublicKey::from_spki(info.subject_pki.raw)?,
            signature_algorithm: SignatureAlgorithm::new(&parsed.signature_algorithm),
            requested: Extensions::read(&requested)?,
        })
    }

    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE REQUEST", &self.der)
    }

    /// Whether the requester proved that it holds the private key.
    pub fn signature(&self) -> Signature {
        self.signature_algorithm
            .check_document(&self.der, &self.public_key)
    }

    /// Refuses a key of a type that kpki does not certify, or one that the requester may not hold.
    pub fn check_key(&self) -> Result<()> {
        let kind = self.public_key.kind();
        if kind.key_type().is_none() {
            return Err(Error::new(format!("its key is {kind}"))
                .help("use ECDSA P-256 or P-384, or RSA of 2048, 3072 or 4096 bits"));
        }
        if self.signature() != Signature::Valid {
            return Err(Error::new(format!(
                "its signature ({}) does not prove that the requester holds the key",
                self.signature_algorithm
            )));
        }
        Ok(())
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    pub fn subject(&self) -> &Name {
        &self.subject
    }

    pub fn asks_for_ca(&self) -> bool {
        self.requested.ca == Some(true)
    }
}

/// A request for what `ca` has, to take to an offline root.
/// A root with no path length asks to become an intermediate that signs only leaves.
pub fn ca_csr(ca: &Certificate, signer: &dyn Signer) -> Result<Csr> {
    // Positions in a CertificationRequestInfo (RFC 2986, 4.1).
    const SUBJECT: usize = 1;
    const KEY: usize = 2;
    const ATTRIBUTES: usize = 3;
    let mut extensions = RawExtensions::of_ca(ca)?;
    extensions.remove_issuer_specific();
    if ca.is_self_signed() && ca.path_len().is_none() {
        extensions.set_path_len(0);
    }
    let unsigned = template::blank_params().serialize_request(&Placeholder::new(signer)?)?;
    let fields = [
        (SUBJECT, ca.subject().der()),
        (KEY, signer.public_key().der()),
        (ATTRIBUTES, &extensions.to_request_attributes()),
    ];
    let der = template::sign(unsigned.der(), &fields, signer)?;
    Csr::from_der(&der).ok_or_else(template::malformed)
}
