//! One line of the ledger.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::authority::{Ca, Revocations};
use crate::error::{Error, Result};
use crate::identity::{CaName, ProfileName};
use crate::plan::Identity;
use crate::principal::Principal;
use crate::store::Transaction;
use crate::x509::{Certificate, PublicKey, Serial, Signature};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LedgerEntry {
    pub serial: Serial,
    pub ca: CaName,
    /// Null for one that an adoption found in files that are no node's. A line without the field is damaged.
    #[serde(rename = "holder", deserialize_with = "Option::deserialize")]
    pub principal: Option<Principal>,
    pub certificate: ProfileName,
    /// From [`LedgerEntry::key_id`], so that a revoked key is not certified again.
    #[serde(default)]
    pub key: Option<String>,
    #[serde(with = "time::serde::rfc3339")]
    pub not_after: OffsetDateTime,
    #[serde(default, skip_serializing_if = "Kept::is_folder")]
    pub kept: Kept,
    /// Where an adoption found it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// `None` in a line of an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
    /// Also `None` for a certificate that an adoption found, or that was found in a folder after the ledger had lost it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issuance: Option<Issuance>,
}

/// Where a certificate went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kept {
    /// Into its principal's folder in the store.
    #[default]
    Folder,
    /// Into the output of `kubeconfig`.
    Kubeconfig,
    /// Into a kubelet's CSR, by `approve`.
    Kubelet,
    /// Into a file that `sign` wrote outside the store.
    Elsewhere,
    /// Another tool issued it, and `init` found it. It has a line for each node that had it.
    Adopted,
}

impl Kept {
    fn is_folder(&self) -> bool {
        *self == Self::Folder
    }
}

/// What a certificate says, so that it is known after the store has lost or replaced it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    pub common_name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sans: Vec<String>,
    pub server: bool,
    pub client: bool,
    #[serde(with = "time::serde::rfc3339")]
    pub not_before: OffsetDateTime,
    /// The [`LedgerEntry::key_id`] of the CA key that signed it.
    pub signer: String,
    /// Of a client certificate, since that is how the API server names the one that made a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

impl Content {
    pub fn of(certificate: &Certificate, signer: &Certificate) -> Self {
        let subject = certificate.subject();
        let addresses = certificate.ip_addresses().iter().map(ToString::to_string);
        let names = certificate.dns_names().iter().cloned();
        Self {
            common_name: subject.common_name().unwrap_or_default().to_owned(),
            groups: subject.organizations().into_iter().map_into().collect(),
            sans: names.chain(addresses).collect(),
            server: certificate.allows_server(),
            client: certificate.allows_client(),
            not_before: certificate.not_before(),
            signer: LedgerEntry::key_id(signer.public_key()),
            sha256: (certificate.allows_client()).then(|| certificate.fingerprint().to_string()),
        }
    }
}

/// When a certificate was issued, by whom and why.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Issuance {
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    pub operator: String,
    pub command: String,
    pub reason: String,
}

/// This run of kpki, as the ledger records it.
#[derive(Debug, Clone)]
pub struct Run {
    pub operator: String,
    pub command: String,
    /// From `--reason`.
    pub reason: Option<String>,
}

impl Run {
    /// `cause` is what made kpki issue the certificate. The operator's own reason takes its place.
    pub fn issuance(&self, time: OffsetDateTime, cause: impl ToString) -> Issuance {
        Issuance {
            time,
            operator: self.operator.clone(),
            command: self.command.clone(),
            reason: self.reason.clone().unwrap_or_else(|| cause.to_string()),
        }
    }
}

impl LedgerEntry {
    /// For a certificate that `ca` has just signed.
    pub fn issued(
        principal: &Principal,
        identity: &Identity,
        ca: &Ca,
        certificate: &Certificate,
        issuance: Issuance,
    ) -> Self {
        Self {
            content: Some(Content::of(certificate, ca.certificate())),
            issuance: Some(issuance),
            ..Self::bare(
                Some(principal.clone()),
                &identity.name,
                &ca.name,
                certificate,
            )
        }
    }

    /// For a certificate in a folder, which `ca` signed at some time.
    pub fn found(
        principal: &Principal,
        name: &ProfileName,
        ca: &Ca,
        certificate: &Certificate,
    ) -> Self {
        let has_signed = |signer: &&Certificate| certificate.signed_by(signer) == Signature::Valid;
        let signer = ca.history().find(has_signed);
        Self {
            content: signer.map(|signer| Content::of(certificate, signer)),
            ..Self::bare(Some(principal.clone()), name, &ca.name, certificate)
        }
    }

    /// For a certificate in another tool's file, which an adopted CA signed.
    pub fn adopted(
        principal: Option<Principal>,
        (name, file): (ProfileName, &Path),
        (ca, signer): (&CaName, &Certificate),
        certificate: &Certificate,
    ) -> Self {
        Self {
            kept: Kept::Adopted,
            file: Some(file.display().to_string()),
            content: Some(Content::of(certificate, signer)),
            ..Self::bare(principal, &name, ca, certificate)
        }
    }

    /// Other tools may give every certificate the same serial, as minikube does.
    pub fn certificate_id(&self) -> (Serial, Option<String>, OffsetDateTime) {
        (self.serial.clone(), self.key.clone(), self.not_after)
    }

    pub fn is_revoked(&self, revocations: &Revocations) -> bool {
        let revoked = revocations.serials.get(&self.serial);
        revoked.is_some_and(|revoked| revoked.ca == self.ca || self.kept != Kept::Adopted)
    }

    fn bare(
        principal: Option<Principal>,
        name: &ProfileName,
        ca: &CaName,
        certificate: &Certificate,
    ) -> Self {
        Self {
            serial: certificate.serial().clone(),
            ca: ca.clone(),
            principal,
            certificate: name.clone(),
            key: Some(Self::key_id(certificate.public_key())),
            not_after: certificate.not_after(),
            kept: Kept::Folder,
            file: None,
            content: None,
            issuance: None,
        }
    }

    pub fn kept(self, kept: Kept) -> Self {
        Self { kept, ..self }
    }

    pub fn key_id(key: &PublicKey) -> String {
        let mut digest = key.fingerprint().to_string();
        digest.truncate(32);
        digest
    }

    pub fn append_to(&self, transaction: &Transaction<'_>) -> Result<()> {
        transaction.append_ledger(&serde_json::to_vec(self).map_err(Error::new)?);
        Ok(())
    }
}
