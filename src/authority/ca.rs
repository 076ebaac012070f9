//! A CA: its certificates, and what it may sign.

use time::OffsetDateTime;

use super::key::SigningKey;
use super::rotation::Rotation;
use super::secrets::Secrets;
use crate::address::San;
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::plan::Identity;
use crate::wording::{day, timestamp};
use crate::x509::{Certificate, Crl, Issuer, PublicKey, Revocation, Term};

pub struct Ca {
    pub name: CaName,
    pub rotation: Rotation<Generation>,
    /// Dropped by earlier rotations, and kept so that `probe` can tell who still trusts one.
    pub retired: Vec<Certificate>,
    pub crl: Option<Crl>,
}

/// One key of a CA, with its certificate.
pub struct Generation {
    pub key: SigningKey,
    pub certificate: Certificate,
    /// The CAs above an intermediate. No node trusts them, but their constraints apply.
    pub parents: Vec<Certificate>,
}

impl Generation {
    fn chain(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.certificate).chain(&self.parents)
    }

    /// When it or a CA above it expires.
    pub fn not_after(&self) -> OffsetDateTime {
        let ends = self.parents.iter().map(Certificate::not_after);
        ends.fold(self.certificate.not_after(), OffsetDateTime::min)
    }
}

impl Ca {
    pub fn signer(&self) -> &Generation {
        &self.rotation.signer
    }

    /// The certificate that signs now.
    pub fn certificate(&self) -> &Certificate {
        &self.signer().certificate
    }

    /// The signer's comes first.
    pub fn trusted(&self) -> impl Iterator<Item = &Certificate> {
        self.rotation.generations().map(|own| &own.certificate)
    }

    /// The trusted certificates, and then the retired ones.
    pub fn history(&self) -> impl Iterator<Item = &Certificate> {
        self.trusted().chain(&self.retired)
    }

    pub fn bundle_pem(&self) -> String {
        self.trusted().map(Certificate::to_pem).collect()
    }

    /// The validity period that a certificate for `identity` would get, if this CA may sign it. Needs no key.
    pub fn term(&self, identity: &Identity, now: OffsetDateTime) -> Result<Term> {
        self.check_clock(self.signer(), now)?;
        let (name, limit) = (&self.name, self.signer().not_after());
        if limit <= now {
            let cause = format!("the {name} CA expired on {}, so it cannot sign", day(limit));
            return Err(Error::new(cause).help(
                "run `kpki ca rotate recover` for a new one, or `kpki ca extend` to keep its key",
            ));
        }
        for required in &identity.sans {
            self.permits(&required.san).map_err(|error| Error {
                at: required.origins.iter().find_map(|origin| origin.at.clone()),
                ..error
            })?;
        }
        let (start, end) = identity.validity.term_from(now);
        Ok((start, end.min(limit)))
    }

    /// A clock that is behind the CA's start date would give certificates that have expired, or soon will.
    pub fn check_clock(&self, generation: &Generation, now: OffsetDateTime) -> Result<()> {
        let starts = generation.chain().map(Certificate::not_before);
        let Some(start) = starts.max().filter(|start| *start > now) else {
            return Ok(());
        };
        let (name, now, start) = (&self.name, timestamp(now), timestamp(start));
        let cause = format!("the clock says {now}, and the {name} CA is not valid until {start}");
        Err(Error::new(cause).help("set the clock; if it is right, it was wrong when the CA was created, so replace the CA with `kpki ca rotate recover --force`"))
    }

    pub fn permits(&self, san: &San) -> Result<()> {
        let permitted = self.signer().chain().try_for_each(|ca| ca.permits(san));
        permitted.map_err(|cause| {
            Error::new(format!("the {} CA may not sign this: {cause}", self.name))
                .help("leave the name out, or have the CA's name constraints widened")
        })
    }

    fn issuer(&self, secrets: &Secrets) -> Result<Issuer<'_>> {
        Issuer::new(self.certificate(), self.signer().key.unlock(secrets)?)
    }

    pub fn issue(
        &self,
        identity: &Identity,
        key: &PublicKey,
        now: OffsetDateTime,
        secrets: &Secrets,
    ) -> Result<Certificate> {
        Ok(self.issue_all(&[(identity, key)], now, secrets)?.remove(0))
    }

    /// One certificate for each request, in order. A key on a server signs them in few round trips.
    pub fn issue_all(
        &self,
        requests: &[(&Identity, &PublicKey)],
        now: OffsetDateTime,
        secrets: &Secrets,
    ) -> Result<Vec<Certificate>> {
        let terms = requests
            .iter()
            .map(|(identity, _)| self.term(identity, now));
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let issuer = self.issuer(secrets)?;
        let failed = |what: String, error: Error| Error {
            cause: format!("the {} CA could not sign{what}: {}", self.name, error.cause),
            ..error
        };
        let unsigned = requests.iter().zip(terms).map(|((identity, key), term)| {
            let sans = identity.san_values();
            let leaf = issuer.leaf(&identity.subject, &sans, identity.usages, key, term);
            leaf.map_err(|error| failed(format!(" {}", identity.name), error))
        });
        let signed = issuer.sign_all(&unsigned.collect::<Result<Vec<_>>>()?);
        signed.map_err(|error| failed(String::new(), error))
    }

    pub(super) fn renew_crl(
        &mut self,
        revoked: &[Revocation],
        now: OffsetDateTime,
        secrets: &Secrets,
    ) -> Result<()> {
        self.check_clock(self.signer(), now)?;
        let number = self.crl.as_ref().and_then(|crl| crl.number).unwrap_or(0) + 1;
        // Nothing renews a CRL on a schedule, so it lasts as long as its CA.
        let end = (now + time::Duration::DAY).max(self.certificate().not_after());
        let issuer = self.issuer(secrets)?;
        self.crl = Some(issuer.sign_crl(number, (now, end), revoked)?);
        Ok(())
    }
}
