//! Makes the keys, certificates and files that were decided on.

use std::collections::BTreeSet;

use rayon::prelude::*;
use zeroize::Zeroizing;

use super::assess::into_bytes;
use super::{FolderWork, LedgerEntry, Reconciler, Task, Work};
use crate::authority::{Authorities, Secrets};
use crate::error::{Error, Result};
use crate::formats::kubeconfig::{ClientKey, Embedded};
use crate::names::{CaName, Holder};
use crate::plan::{Artifact, Content, Plan};
use crate::store::{FolderEdit, Transaction};
use crate::x509::{Certificate, PrivateKey};

type Files = Vec<Zeroizing<Vec<u8>>>;

impl Reconciler<'_> {
    /// Opens every CA key that the work needs, so that a prompt or a refusal comes before anything is made.
    pub fn unlock(&self, work: &[FolderWork], secrets: &Secrets) -> Result<()> {
        let needed = work
            .iter()
            .flat_map(|folder| &folder.tasks)
            .filter_map(|task| match task.work {
                Work::Issue(_) | Work::CopyFromAuthority => task.artifact.authority(),
                Work::Write(_) | Work::AwaitCsr(_) => None,
            });
        let needed: BTreeSet<&CaName> = needed.collect();
        needed
            .into_iter()
            .try_for_each(|name| self.authorities.get(name)?.signer.unlock(secrets).map(drop))
    }

    /// `issued` is called once for each certificate.
    pub fn stage(
        &self,
        work: Vec<FolderWork>,
        transaction: &Transaction<'_>,
        secrets: &Secrets,
        issued: &(dyn Fn() + Sync),
    ) -> Result<()> {
        work.into_par_iter().try_for_each(
            |FolderWork {
                 holder,
                 tasks,
                 obsolete,
                 surrendered,
             }| {
                let mut edit = FolderEdit {
                    writes: Vec::new(),
                    removes: [obsolete, surrendered].concat(),
                };
                let make = |task: &Task| match &task.work {
                    Work::Write(files) | Work::AwaitCsr(files) => Ok(files.clone()),
                    Work::CopyFromAuthority => self
                        .copy_from_authority(&task.artifact.content, secrets)
                        .map(|bytes| vec![bytes]),
                    Work::Issue(_) => self
                        .issue(&holder, &task.artifact, transaction, secrets)
                        .inspect(|_| issued()),
                };
                // One node with RSA keys is worth several cores too.
                let made = tasks.par_iter().map(make).collect::<Result<Vec<Files>>>()?;
                for (task, files) in tasks.iter().zip(made) {
                    let named = task.artifact.files().zip(files);
                    edit.writes.extend(
                        named.map(|((path, secrecy), bytes)| (path.clone(), bytes, secrecy)),
                    );
                }
                transaction.stage(&holder, edit)
            },
        )
    }

    fn copy_from_authority(
        &self,
        content: &Content,
        secrets: &Secrets,
    ) -> Result<Zeroizing<Vec<u8>>> {
        match content {
            Content::SignerKey(name) => Ok(into_bytes(
                self.authorities
                    .get(name)?
                    .signer
                    .private_key(secrets)?
                    .to_pem(),
            )),
            other => self.authorities.content_of(other).map(Into::into),
        }
    }

    fn issue(
        &self,
        holder: &Holder,
        artifact: &Artifact,
        transaction: &Transaction<'_>,
        secrets: &Secrets,
    ) -> Result<Files> {
        let identity = artifact
            .identity()
            .ok_or_else(|| Error::new(format!("{} holds no certificate", artifact.path)))?;
        let key = PrivateKey::generate(identity.key_type).map_err(Error::new)?;
        let certificate = self.authorities.get(&identity.ca)?.issue(
            identity,
            key.public_key(),
            self.now,
            secrets,
        )?;
        transaction.append_ledger(&LedgerEntry::new(holder, identity, &certificate).line()?);
        Ok(match artifact.content {
            Content::Kubeconfig { .. } => vec![into_bytes(kubeconfig(
                self.plan,
                self.authorities,
                artifact,
                &certificate,
                Some(&key.to_pem()),
            )?)],
            _ => vec![
                certificate.to_pem().into_bytes().into(),
                into_bytes(key.to_pem()),
            ],
        })
    }
}

/// Without `key_pem` it names the key's file on the node.
pub fn kubeconfig(
    plan: &Plan<'_>,
    authorities: &Authorities,
    artifact: &Artifact,
    certificate: &Certificate,
    key_pem: Option<&str>,
) -> Result<Zeroizing<String>> {
    let Content::Kubeconfig { identity, server } = &artifact.content else {
        return Err(Error::new(format!("{} is not a kubeconfig", artifact.path)));
    };
    let cluster = &plan.inventory.cluster;
    let key_file = || format!("{}.key", cluster.install_dir.join(&artifact.path));
    let key_file = key_pem.is_none().then(key_file).unwrap_or_default();
    let embedded = Embedded {
        cluster: &cluster.name.value,
        server: &server.url(),
        user: &identity.subject.common_name,
        ca_pem: &authorities.get(&CaName::CLUSTER)?.bundle_pem(),
        certificate_pem: &certificate.to_pem(),
        key: key_pem.map_or(ClientKey::File(&key_file), ClientKey::Pem),
    };
    Ok(embedded.render())
}
