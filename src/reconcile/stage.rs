//! Makes the keys, certificates and files that were decided on.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::ProgressBar;
use itertools::Itertools;
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::reconciler::Reconciler;
use crate::authority::Secrets;
use crate::drift::{Files, FolderDrift, Remedy, into_bytes, kubeconfig};
use crate::error::{Error, Result};
use crate::identity::{CaName, KeyType};
use crate::ledger::{LedgerEntry, Run};
use crate::plan::{Artifact, Content, Identity};
use crate::progress;
use crate::store::{FolderEdit, Transaction};
use crate::x509::{Certificate, PrivateKey};

/// The certificates of this many folders are signed together, which is one request for each CA in Vault.
const FOLDERS_PER_BATCH: usize = 64;

/// A new key, and its certificate.
type Leaf = (PrivateKey, Certificate);

impl Reconciler<'_> {
    pub fn stage(&self, transaction: &Transaction<'_>, secrets: &Secrets, run: &Run) -> Result<()> {
        self.unlock(secrets)?;
        let bar = self.progress_bar();
        self.drift
            .par_chunks(FOLDERS_PER_BATCH)
            .try_for_each(|folders| {
                let issued = folders.iter().flat_map(FolderDrift::issued);
                let identities = Vec::from_iter(issued.map(|(_, identity)| identity));
                let mut leaves = self.issue(&identities, secrets, &bar)?.into_iter();
                let own_leaves = |folder: &FolderDrift| {
                    Vec::from_iter(leaves.by_ref().take(folder.issued().count()))
                };
                let leaves = Vec::from_iter(folders.iter().map(own_leaves));
                folders
                    .par_iter()
                    .zip(leaves)
                    .try_for_each(|(folder, leaves)| {
                        let edit = self.edit(folder, leaves, transaction, secrets, run)?;
                        transaction.stage(&folder.principal, edit)
                    })
            })
    }

    /// A leaf for each identity, in order.
    fn issue(
        &self,
        identities: &[&Identity],
        secrets: &Secrets,
        bar: &ProgressBar,
    ) -> Result<Vec<Leaf>> {
        // Even one node keeps several cores busy if its keys are RSA.
        let generate = |it: &&Identity| PrivateKey::generate(it.key_type).inspect(|_| bar.inc(1));
        let keys: Vec<_> = identities.par_iter().map(generate).collect::<Result<_>>()?;
        let by_ca = (0..keys.len()).into_group_map_by(|index| &identities[*index].ca);
        let mut certificates = BTreeMap::new();
        for (name, indexes) in by_ca {
            let request = |index: &usize| (identities[*index], keys[*index].public_key());
            let requests = Vec::from_iter(indexes.iter().map(request));
            let signed =
                self.inputs
                    .authorities
                    .ca(name)?
                    .issue_all(&requests, self.inputs.now, secrets)?;
            certificates.extend(indexes.into_iter().zip(signed));
        }
        Ok(keys.into_iter().zip(certificates.into_values()).collect())
    }

    /// Also adds the folder's certificates to the ledger. `leaves` are in the order of [`FolderDrift::issued`].
    fn edit(
        &self,
        folder: &FolderDrift,
        leaves: Vec<Leaf>,
        transaction: &Transaction<'_>,
        secrets: &Secrets,
        run: &Run,
    ) -> Result<FolderEdit> {
        let (principal, mut leaves) = (&folder.principal, leaves.into_iter());
        for found in &folder.unrecorded {
            let ca = self.inputs.authorities.ca(&found.identity.ca)?;
            LedgerEntry::found(principal, &found.identity.name, ca, &found.certificate)
                .append_to(transaction)?;
        }
        let mut edit = FolderEdit::default();
        (edit.removes).extend(folder.surplus.iter().map(|(path, _)| path.clone()));
        for drift in &folder.artifacts {
            let artifact = &drift.artifact;
            let files = match &drift.remedy {
                Remedy::Write(files) | Remedy::AwaitCsr(files) => files.clone(),
                Remedy::CopyFromAuthority => vec![self.copy(&artifact.content, secrets)?],
                Remedy::Issue => {
                    let none = || Error::new(format!("{} holds no certificate", artifact.path));
                    let (identity, leaf) =
                        artifact.identity().zip(leaves.next()).ok_or_else(none)?;
                    let ca = self.inputs.authorities.ca(&identity.ca)?;
                    let issuance = run.issuance(self.inputs.now, drift.difference.as_reason());
                    LedgerEntry::issued(principal, identity, ca, &leaf.1, issuance)
                        .append_to(transaction)?;
                    self.files_of(artifact, leaf)?
                }
            };
            for ((path, secrecy), bytes) in artifact.files().zip(files) {
                edit.writes.push((path.clone(), bytes, secrecy));
            }
        }
        Ok(edit)
    }

    /// Opens every CA key that the work needs, so that a prompt or a refusal comes before anything is made.
    fn unlock(&self, secrets: &Secrets) -> Result<()> {
        let all = self.drift.iter().flat_map(|folder| &folder.artifacts);
        let needed = all.filter_map(|drift| match drift.remedy {
            Remedy::Issue | Remedy::CopyFromAuthority => drift.artifact.authority(),
            Remedy::Write(_) | Remedy::AwaitCsr(_) => None,
        });
        for name in needed.collect::<BTreeSet<&CaName>>() {
            self.inputs.authorities.get(name)?.signer.unlock(secrets)?;
        }
        Ok(())
    }

    fn progress_bar(&self) -> ProgressBar {
        // Roughly what a key and its certificate cost, in tenths of a millisecond.
        let cost = self.issued().map(|(_, identity)| match identity.key_type {
            KeyType::EcdsaP256 => 1,
            KeyType::EcdsaP384 => 10,
            KeyType::Rsa2048 | KeyType::Rsa3072 | KeyType::Rsa4096 => 2_000,
        });
        let is_slow = cost.sum::<usize>() > 5_000;
        progress::bar("Signing", self.issued().count(), is_slow)
    }

    fn copy(&self, content: &Content, secrets: &Secrets) -> Result<Zeroizing<Vec<u8>>> {
        match content {
            Content::SignerKey(name) => {
                let signer = self.inputs.authorities.get(name)?.signer;
                Ok(into_bytes(signer.private_key(secrets)?.to_pem()))
            }
            other => self.inputs.authorities.content_of(other).map(Into::into),
        }
    }

    fn files_of(&self, artifact: &Artifact, (key, certificate): Leaf) -> Result<Files> {
        let (key, plan, authorities) = (key.to_pem(), self.inputs.plan, self.inputs.authorities);
        if let Content::Kubeconfig { .. } = artifact.content {
            let text = kubeconfig(plan, authorities, artifact, &certificate, Some(&key))?;
            return Ok(vec![into_bytes(text)]);
        }
        Ok([certificate.to_pem().into(), key].map(into_bytes).into())
    }
}
