//! Decides what each file of a folder needs, and why.

use time::Duration;
use zeroize::Zeroizing;

use super::stage::kubeconfig;
use super::stored::StoredIdentity;
use super::{Action, FolderWork, Reason, Reconciler, Renewal, Task, Work};
use crate::error::{Error, Result};
use crate::formats::kubeconfig::Embedded;
use crate::inventory::KeyPlace;
use crate::names::{CaName, Holder, RelPath, Secrecy, day, is_expiring};
use crate::plan::{Artifact, Content, Difference, FolderPlan, Identity, Text};
use crate::store::{Entry, Folder};
use crate::x509::{Certificate, PrivateKey, Signature};

const MISSING: &str = "it does not exist";
const TRUST_CHANGED: &str = "it does not hold what the store trusts now";

type Decision = Option<(Work, Reason)>;

impl Reconciler<'_> {
    pub(super) fn assess_folder(&self, holder: &Holder) -> Result<FolderWork> {
        let plan = self.plan.folder(holder)?;
        let folder = self.store.folder(holder)?;
        let mut work = FolderWork {
            holder: holder.clone(),
            tasks: Vec::new(),
            obsolete: self.obsolete(&plan, &folder)?,
            surrendered: Vec::new(),
        };
        for artifact in plan.artifacts {
            if !artifact
                .profiles
                .iter()
                .any(|profile| self.profiles.contains(profile))
            {
                continue;
            }
            let entries = artifact
                .files()
                .map(|(path, _)| folder.read(path))
                .collect::<Result<Vec<_>>>()?;
            let mut dropped = Vec::new();
            let decision = match artifact.identity() {
                Some(identity) => {
                    let stored = StoredIdentity::read(&artifact.content, &entries);
                    if plan.keys == KeyPlace::External && stored.key.is_some() {
                        work.surrendered
                            .extend(artifact.files().map(|(path, _)| path.clone()));
                    }
                    let decision =
                        self.decide_identity(&artifact, identity, &stored, &entries, plan.keys)?;
                    if let (Some(_), Some(old)) = (&decision, &stored.certificate) {
                        dropped = identity.would_drop(&old.sans());
                    }
                    decision
                }
                None => self.decide_file(&artifact, &entries[0])?,
            };
            if let Some((task_work, reason)) = decision.or_else(|| wrong_mode(&artifact, &entries))
            {
                let action = if entries.iter().all(|entry| matches!(entry, Entry::Missing)) {
                    Action::Create
                } else {
                    Action::Replace
                };
                let settings = match (&artifact.content, entries[0].bytes()) {
                    (Content::Text(text), Some(old)) => {
                        names_only_in(&text.content, &String::from_utf8_lossy(old))
                    }
                    _ => Vec::new(),
                };
                work.tasks.push(Task {
                    settings,
                    artifact,
                    work: task_work,
                    action,
                    reason,
                    dropped,
                });
            }
        }
        Ok(work)
    }

    /// Files that a chosen profile could write, and no profile in use does. All others are the operator's.
    fn obsolete(&self, plan: &FolderPlan, folder: &Folder) -> Result<Vec<RelPath>> {
        let chosen = || {
            self.plan
                .profiles
                .iter()
                .filter(|profile| self.profiles.contains(&profile.name))
        };
        let mut paths = folder.list()?;
        paths.retain(|path| {
            !plan
                .artifacts
                .iter()
                .flat_map(Artifact::files)
                .any(|(planned, _)| planned == path)
                && chosen().any(|profile| {
                    profile
                        .paths(plan.holder.node().is_some())
                        .any(|known| known == path)
                })
        });
        Ok(paths)
    }

    fn decide_identity(
        &self,
        artifact: &Artifact,
        identity: &Identity,
        stored: &StoredIdentity,
        entries: &[Entry],
        keys: KeyPlace,
    ) -> Result<Decision> {
        let other = |text: &str| Some(Reason::Other(text.to_owned()));
        let stale = match (&stored.certificate, &stored.key, keys) {
            (None, ..) if matches!(entries[0], Entry::Missing) => other(MISSING),
            (None, ..) => other("its certificate cannot be read"),
            (Some(_), Some(_), KeyPlace::External) => other("its key is to be made on the node"),
            (Some(_), None, KeyPlace::Store) => other("its key is missing or cannot be read"),
            (Some(certificate), Some(key), _) if certificate.public_key() != key.public_key() => {
                other("its key is not the certificate's")
            }
            (Some(certificate), ..) => self.staleness(certificate, identity, keys)?,
        };
        match (stale, &stored.certificate, keys) {
            (None, Some(certificate), _) => {
                self.repackage(artifact, certificate, stored, &entries[0])
            }
            // Until the CSR comes, the old certificate stays and its kubeconfig follows the trust bundle.
            (Some(reason), certificate, KeyPlace::External) => {
                let kept = certificate.as_ref().filter(|_| stored.key.is_none());
                let rewritten = kept
                    .map(|kept| self.repackage(artifact, kept, stored, &entries[0]))
                    .transpose()?
                    .flatten();
                Ok(Some(match rewritten {
                    Some((Work::Write(bytes), _)) => (Work::AwaitCsr(bytes), reason),
                    _ => (Work::AwaitCsr(Vec::new()), reason),
                }))
            }
            (reason, ..) => {
                let (_, not_after) = self
                    .authorities
                    .get(&identity.ca)?
                    .term(identity, self.now)?;
                Ok(reason.map(|reason| (Work::Issue(not_after), reason)))
            }
        }
    }

    fn staleness(
        &self,
        certificate: &Certificate,
        identity: &Identity,
        keys: KeyPlace,
    ) -> Result<Option<Reason>> {
        let authority = self.authorities.get(&identity.ca)?;
        let ca = authority.certificate()?;
        let names_its_key = certificate
            .authority_key_id()
            .zip(ca.subject_key_id())
            .is_none_or(|(named, own)| named == own);
        if !names_its_key || certificate.signed_by(ca) != Signature::Valid {
            return Ok(Some(Reason::BehindCa(
                "it is not from the CA that signs now",
            )));
        }
        let (start, end) = (certificate.not_before(), certificate.not_after());
        let ca_end = authority.signer.not_after().unwrap_or(end);
        // One that ends with its CA gains nothing from renewal.
        let is_capped = end >= ca_end;
        let (wanted_start, wanted_end) = identity.validity.term_from(self.now);
        let surplus = (end - start) - (wanted_end - wanted_start);
        let is_theirs = |difference: &Difference| {
            keys == KeyPlace::External && matches!(difference, Difference::KeyType { .. })
        };
        let reason = if self
            .authorities
            .revocations
            .serials
            .contains_key(certificate.serial())
        {
            "it is revoked".to_owned()
        } else if let Some(difference) = identity
            .difference(certificate)
            .filter(|difference| !is_theirs(difference))
        {
            difference.to_string()
        } else if end <= self.now {
            format!("it expired on {}", day(end))
        } else if start > self.now {
            format!("it is not valid until {}", day(start))
        } else if identity
            .sans
            .iter()
            .any(|required| authority.permits(&required.san).is_err())
        {
            "its CA may not sign for its names".to_owned()
        } else if end > ca_end {
            "it outlives its CA".to_owned()
        } else if surplus > Duration::ZERO || surplus < Duration::ZERO && !is_capped {
            format!("its lifetime is not {}", identity.validity)
        } else {
            match self.renewal {
                Renewal::All => "it is rotated".to_owned(),
                Renewal::Within(window) if is_expiring(start, end, self.now, Some(window)) => {
                    format!("it expires on {}", day(end))
                }
                _ if !is_capped && is_expiring(start, end, self.now, None) => {
                    format!("it expires on {}", day(end))
                }
                _ => return Ok(None),
            }
        };
        Ok(Some(Reason::Other(reason)))
    }

    /// The certificate stays; the file around it may still be wrong.
    fn repackage(
        &self,
        artifact: &Artifact,
        certificate: &Certificate,
        stored: &StoredIdentity,
        entry: &Entry,
    ) -> Result<Decision> {
        if !matches!(artifact.content, Content::Kubeconfig { .. }) {
            let pems = std::iter::once(certificate.to_pem().into())
                .chain(stored.key.as_ref().map(PrivateKey::to_pem));
            let rewrite = || {
                (
                    Work::Write(pems.map(into_bytes).collect()),
                    Reason::Other("it is not saved as plain PEM".to_owned()),
                )
            };
            return Ok((!stored.is_plain_pem).then(rewrite));
        }
        let wanted = kubeconfig(
            self.plan,
            self.authorities,
            artifact,
            certificate,
            stored
                .key
                .as_ref()
                .map(PrivateKey::to_pem)
                .as_deref()
                .map(String::as_str),
        )?;
        let old = entry.bytes().unwrap_or_default();
        if old == wanted.as_bytes() {
            return Ok(None);
        }
        let old = Zeroizing::new(String::from_utf8_lossy(old).into_owned());
        let differs = |field| Embedded::field(&old, field) != Embedded::field(&wanted, field);
        let reason = if differs("certificate-authority-data") {
            Reason::BehindCa(TRUST_CHANGED)
        } else if differs("server") {
            Reason::Other("its server is not the inventory's".to_owned())
        } else {
            Reason::Other("it was edited".to_owned())
        };
        Ok(Some((Work::Write(vec![into_bytes(wanted)]), reason)))
    }

    fn decide_file(&self, artifact: &Artifact, entry: &Entry) -> Result<Decision> {
        let reason = |changed: Reason| match entry {
            Entry::Missing => Reason::Other(MISSING.to_owned()),
            Entry::Irregular(what) => Reason::Other(format!("it is {what}")),
            Entry::File(_) => changed,
        };
        match &artifact.content {
            Content::SignerKey(name) => {
                let is_right = |bytes| {
                    PrivateKey::from_pem(bytes).is_ok_and(|key| {
                        key.to_pem().as_bytes() == bytes
                            && Some(key.public_key())
                                == self
                                    .authorities
                                    .get(name)
                                    .ok()
                                    .map(|ca| &ca.signer.public_key)
                    })
                };
                self.check_exportable(name)?;
                Ok((!entry.bytes().is_some_and(is_right)).then(|| {
                    (
                        Work::CopyFromAuthority,
                        reason(Reason::BehindCa("it is not the key that signs now")),
                    )
                }))
            }
            // In a dry run the new list is not signed yet.
            Content::Crl(name) if self.authorities.stale_lists().contains(name) => Ok(Some((
                Work::CopyFromAuthority,
                reason(Reason::Other(
                    "the list of revoked certificates has changed".to_owned(),
                )),
            ))),
            content => {
                let wanted = self.authorities.content_of(content)?;
                if entry.bytes() == Some(&wanted) {
                    return Ok(None);
                }
                let changed = match content {
                    Content::Text(text) => text_change(text, entry.bytes().unwrap_or_default()),
                    Content::Crl(_) => {
                        Reason::Other("the list of revoked certificates has changed".to_owned())
                    }
                    _ => Reason::BehindCa(TRUST_CHANGED),
                };
                Ok(Some((Work::Write(vec![wanted.into()]), reason(changed))))
            }
        }
    }

    fn check_exportable(&self, name: &CaName) -> Result<()> {
        if self.authorities.get(name)?.signer.token().is_none() {
            return Ok(());
        }
        let error = Error::new(format!(
            "csrSigner or a profile puts the {name} CA's key on nodes, but it cannot leave its PKCS#11 token"
        ));
        let at = self
            .plan
            .inventory
            .cluster
            .csr_signer
            .as_ref()
            .and_then(|setting| setting.at.clone());
        Err(Error { at, ..error }.help("set csrSigner: false"))
    }
}

pub(super) fn into_bytes(mut text: Zeroizing<String>) -> Zeroizing<Vec<u8>> {
    std::mem::take(&mut *text).into_bytes().into()
}

/// The name before `=` of each line that `other` lacks; empty for a line without one.
fn names_only_in(text: &str, other: &str) -> Vec<String> {
    let lines = text
        .lines()
        .filter(|line| !other.lines().any(|known| known == *line));
    lines
        .map(|line| line.split_once('=').map_or("", |(name, _)| name).to_owned())
        .collect()
}

/// Names the variables or flags that differ.
fn text_change(wanted: &Text, old: &[u8]) -> Reason {
    let old = String::from_utf8_lossy(old);
    let (added, removed) = (
        names_only_in(&wanted.content, &old),
        names_only_in(&old, &wanted.content),
    );
    if !added.is_empty()
        && added
            .iter()
            .chain(&removed)
            .all(|name| wanted.first_start_only.contains(name))
    {
        return Reason::Harmless("what it says for a first start has changed");
    }
    Reason::Other(match added.is_empty() || added.contains(&String::new()) {
        true => "it differs from what the inventory gives".to_owned(),
        false => format!(
            "the inventory gives another {}",
            crate::names::listed(added)
        ),
    })
}

/// A secret that others can read, or any file that they can write.
fn wrong_mode(artifact: &Artifact, entries: &[Entry]) -> Decision {
    let is_open = |((_, secrecy), entry): ((&RelPath, Secrecy), &Entry)| matches!(entry, Entry::File(file) if secrecy.is_too_open(file.mode));
    artifact.files().zip(entries).any(is_open).then(|| {
        let same = entries
            .iter()
            .filter_map(Entry::bytes)
            .map(|bytes| bytes.to_vec().into());
        (
            Work::Write(same.collect()),
            Reason::Harmless("its mode lets others in"),
        )
    })
}
