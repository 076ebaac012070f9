//! Certificate revocation lists.

use std::collections::BTreeSet;

use rcgen::{CertificateRevocationListParams, KeyIdMethod, RevokedCertParams};
use time::OffsetDateTime;

use super::certificate::{Certificate, utc};
use super::issuer::Issuer;
use super::name::Name;
use super::serial::Serial;
use super::signature::{Signature, SignatureAlgorithm};
use super::template::{self, Placeholder, Term};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Crl {
    der: Box<[u8]>,
    pub issuer: Name,
    pub this_update: OffsetDateTime,
    pub next_update: Option<OffsetDateTime>,
    pub number: Option<u64>,
    /// In the file's order.
    pub revoked: Vec<Revocation>,
    pub serials: BTreeSet<Serial>,
    signature_algorithm: SignatureAlgorithm,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revocation {
    pub serial: Serial,
    pub revoked_at: OffsetDateTime,
}

impl Crl {
    pub(super) fn from_der(der: &[u8]) -> Option<Self> {
        let ([], parsed) = x509_parser::parse_x509_crl(der).ok()? else {
            return None;
        };
        let revoked = parsed.iter_revoked_certificates().map(|entry| {
            Some(Revocation {
                serial: Serial::from_bytes(entry.raw_serial()),
                revoked_at: utc(entry.revocation_date)?,
            })
        });
        let revoked: Vec<Revocation> = revoked.collect::<Option<_>>()?;
        Some(Self {
            der: der.into(),
            issuer: Name::within(der, parsed.issuer())?,
            this_update: utc(parsed.last_update())?,
            next_update: parsed.next_update().and_then(utc),
            number: parsed.crl_number().and_then(|n| n.try_into().ok()),
            serials: revoked.iter().map(|entry| entry.serial.clone()).collect(),
            revoked,
            signature_algorithm: SignatureAlgorithm::new(&parsed.signature_algorithm),
        })
    }

    /// The only form that every etcd version reads.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// By serial alone, as etcd decides.
    pub fn revokes(&self, serial: &Serial) -> bool {
        self.serials.contains(serial)
    }

    pub fn signed_by(&self, issuer: &Certificate) -> Signature {
        if self.issuer != *issuer.subject() {
            return Signature::Invalid;
        }
        self.signature_algorithm
            .check_document(&self.der, issuer.public_key())
    }
}

impl Issuer<'_> {
    /// Signs even if the CA lacks cRLSign, as kubeadm's do: etcd does not look at that.
    /// `number` must grow with each CRL that a CA signs.
    pub fn sign_crl(&self, number: u64, term: Term, revoked: &[Revocation]) -> Result<Crl> {
        // The position in a TBSCertList (RFC 5280, 5.1).
        const ISSUER: usize = 2;
        let (this_update, next_update) = template::in_utc(term)?;
        let entries = revoked.iter().map(|entry| RevokedCertParams {
            serial_number: entry.serial.to_rcgen(),
            revocation_time: entry.revoked_at,
            reason_code: None,
            invalidity_date: None,
        });
        let params = CertificateRevocationListParams {
            this_update,
            next_update,
            crl_number: number.into(),
            issuing_distribution_point: None,
            revoked_certs: entries.collect(),
            key_identifier_method: KeyIdMethod::PreSpecified(self.ca.key_id().0),
        };
        let placeholder = Placeholder::new(self.signer)?.into_issuer(self.ca.key_id());
        let unsigned = params.signed_by(&placeholder)?;
        let fields = [(ISSUER, self.ca.subject().der())];
        let der = template::sign(unsigned.der(), &fields, self.signer)?;
        Crl::from_der(&der).ok_or_else(template::malformed)
    }
}
