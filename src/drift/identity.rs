//! Compares a certificate and its key, as a pair of files or inside a kubeconfig.

use time::Duration;

use super::comparison::{Comparison, Renewal};
use super::difference::{Difference, Issuer};
use super::file::absence;
use super::model::{Packaging, Remedy, Verdict, into_bytes};
use super::stored::StoredIdentity;
use crate::authority::Ca;
use crate::error::Result;
use crate::inventory::KeyPlace;
use crate::lifetime::is_expiring;
use crate::plan::{Artifact, Content, Identity, Mismatch};
use crate::store::Entry;
use crate::x509::{Certificate, PrivateKey, Signature};

impl Comparison<'_> {
    pub(super) fn identity(
        &self,
        artifact: &Artifact,
        identity: &Identity,
        stored: &StoredIdentity,
        entries: &[Entry],
        keys: KeyPlace,
    ) -> Result<Verdict> {
        let authority = self.inputs.authorities.ca(&identity.ca)?;
        let is_external = keys == KeyPlace::External;
        let Some(certificate) = &stored.certificate else {
            let difference = absence(&entries[0]).unwrap_or(Difference::CertificateUnreadable);
            let remedy = match is_external {
                true => Remedy::AwaitCsr(Vec::new()),
                false => Remedy::Issue,
            };
            return Ok(Some((vec![difference], remedy)));
        };
        let of_key = match &stored.key {
            Some(_) if is_external => Some(Difference::KeyInStore),
            Some(key) if key.public_key() != certificate.public_key() => {
                Some(Difference::KeyMismatch)
            }
            None if !is_external => Some(Difference::KeyUnreadable),
            _ => None,
        };
        let packaging = match (&of_key, &artifact.content) {
            (Some(_), _) => None,
            (None, Content::Kubeconfig { .. }) => {
                self.kubeconfig(artifact, certificate, stored.key.as_ref(), &entries[0])?
            }
            (None, _) => pair(authority, certificate, stored),
        };
        let (of_packaging, files) = packaging.unzip();
        let of_certificate = self.certificate(authority, certificate, identity, is_external);
        let mut differences: Vec<_> = of_key.into_iter().chain(of_certificate).collect();
        let remedy = match (differences.is_empty(), files) {
            (true, None) => return Ok(None),
            (true, Some(files)) => Remedy::Write(files),
            // Until the CSR comes, the old certificate stays and its kubeconfig follows the trust bundle.
            (false, files) if is_external => Remedy::AwaitCsr(files.unwrap_or_default()),
            (false, _) => Remedy::Issue,
        };
        differences.extend(of_packaging);
        Ok(Some((differences, remedy)))
    }

    pub(super) fn is_unrecorded(&self, identity: &Identity, certificate: &Certificate) -> bool {
        let ca = self.inputs.authorities.ca(&identity.ca);
        let mut trusted = ca.into_iter().flat_map(Ca::trusted);
        !self.inputs.ledger.contains(certificate.serial())
            && certificate.not_after() > self.inputs.now
            && trusted.any(|ca| certificate.signed_by(ca) == Signature::Valid)
    }

    fn certificate(
        &self,
        authority: &Ca,
        certificate: &Certificate,
        identity: &Identity,
        is_external: bool,
    ) -> Option<Difference> {
        let revoked = &self.inputs.authorities.revocations.serials;
        let is_nodes_choice =
            |mismatch: &Mismatch| is_external && matches!(mismatch, Mismatch::KeyType { .. });
        if let Some(issuer) = issuer(authority, certificate) {
            return Some(Difference::Issuer(issuer));
        } else if revoked.contains_key(certificate.serial()) {
            return Some(Difference::Revoked);
        }
        match identity.mismatch(certificate) {
            Some(mismatch) if !is_nodes_choice(&mismatch) => Some(Difference::Identity(mismatch)),
            _ => self.term(authority, certificate, identity),
        }
    }

    fn term(&self, ca: &Ca, leaf: &Certificate, identity: &Identity) -> Option<Difference> {
        let (start, end) = (leaf.not_before(), leaf.not_after());
        let (now, ca_end) = (self.inputs.now, ca.signer().not_after());
        // One that ends with its CA gains nothing from renewal.
        let is_capped = end >= ca_end;
        let (wanted_start, wanted_end) = identity.validity.term_from(now);
        let surplus = (end - start) - (wanted_end - wanted_start);
        let mut sans = identity.sans.iter();
        Some(if end <= now {
            Difference::Expired(end)
        } else if start > now {
            Difference::NotYetValid(start)
        } else if sans.any(|required| ca.permits(&required.san).is_err()) {
            Difference::NameConstraints
        } else if end > ca_end {
            Difference::OutlivesCa
        } else if surplus > Duration::ZERO || surplus < Duration::ZERO && !is_capped {
            Difference::Lifetime(identity.validity)
        } else {
            match self.inputs.renewal {
                Renewal::All => Difference::Rotated,
                Renewal::Within(window) if is_expiring(start, end, now, Some(window)) => {
                    Difference::Expiring(end)
                }
                _ if !is_capped && is_expiring(start, end, now, None) => Difference::Expiring(end),
                _ => return None,
            }
        })
    }
}

/// `None` if it is the CA that signs now.
fn issuer(authority: &Ca, certificate: &Certificate) -> Option<Issuer> {
    let key_ids = (certificate.authority_key_id()).zip(authority.certificate().subject_key_id());
    let mut trusted = authority.trusted();
    match trusted.position(|ca| certificate.signed_by(ca) == Signature::Valid) {
        Some(0) if key_ids.is_none_or(|(named, own)| named == own) => None,
        Some(0) => Some(Issuer::SameKey),
        Some(_) => Some(Issuer::Other),
        None => Some(Issuer::Untrusted),
    }
}

fn pair(authority: &Ca, certificate: &Certificate, stored: &StoredIdentity) -> Packaging {
    // An operator may append the CAs above a certificate, for clients that trust only the root.
    let is_above = |extra: &Certificate| {
        let mut above = authority.trusted().chain(&authority.signer().parents);
        above.any(|ca| ca == extra)
    };
    if stored.is_plain_pem && stored.chain.iter().all(is_above) {
        return None;
    }
    let key = stored.key.as_ref().map(PrivateKey::to_pem);
    let pems = std::iter::once(certificate.to_pem().into()).chain(key);
    Some((Difference::Encoding, pems.map(into_bytes).collect()))
}
